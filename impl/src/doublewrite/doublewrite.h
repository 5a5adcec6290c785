/*
 * The double-write buffer: one file of extents, each a short log of compressed copies.
 *
 * A slot is the right to one copy, and 64 slots in a row make an extent.  The file has three blocks
 * for each slot, which is the most that a copy can need.  An extent's copies are packed from its
 * start, in the order of their slots, so that only their compressed bytes are written.
 *
 *   1. An extent is filled in order, and begun again only when all its slots are free.
 *   2. A copy begins where the one before it ends, or on the next block if that one is synced.  So
 *      no write touches a block that holds a copy on which a data write relies.
 *   3. A scan of an extent ends at the first copy that is not whole, or of another generation than
 *      the first.  A sync covers the whole file, so no synced copy lies behind a torn one.
 */
#ifndef WP_DOUBLEWRITE_H
#define WP_DOUBLEWRITE_H

#include "doublewrite/copy.h"
#include "io/vfs.h"

#define WP_DOUBLEWRITE_NAME "doublewrite"
#define WP_DEVICE_BLOCK_SIZE 4096
#define WP_SLOT_SIZE ((size_t)3 * WP_DEVICE_BLOCK_SIZE)
#define WP_SLOTS_PER_EXTENT 64

typedef enum {
    WP_SLOT_FREE,
    WP_SLOT_CLAIMED, /* its page is not yet written */
    WP_SLOT_WRITTEN, /* ... is written, but not synced */
    WP_SLOT_SYNCING, /* ... will be covered by the sync under way */
} wp_slot_state;

typedef struct {
    uint32_t filled, live; /* its slots that hold a copy, and those of them that are not free */
    size_t end;            /* of its last copy */
    uint64_t generation;
    uint64_t syncs; /* of the file, when its last copy was written */
} wp_extent;

typedef struct {
    wp_vfs *vfs;
    int file;
    wp_slot_state *slots;
    wp_extent *extents;
    uint32_t count;
    uint32_t per_extent; /* a test may lower it before the file is used */
    uint64_t generation, syncs;
} wp_doublewrite;

wp_status wp_doublewrite_init(wp_doublewrite *buffer, wp_vfs *vfs, uint32_t count);
void wp_doublewrite_close(wp_doublewrite *buffer);

/* Visits each copy in the file, which after a restart may have more slots than `count`. */
typedef wp_status wp_visit_copy(void *context, const wp_copy *copy);
wp_status wp_doublewrite_scan(wp_doublewrite *buffer, wp_visit_copy *visit, void *context);

/*
 * Durably empties the file, and gives it `count` slots.  Generations count from `secret`, so that a
 * row in an old copy cannot pose as a new copy.
 */
wp_status wp_doublewrite_clear(wp_doublewrite *buffer, uint64_t secret);

/* How many copies it could take now. */
uint32_t wp_doublewrite_room(const wp_doublewrite *buffer);

/* Writes packed copies to the lowest slots that may take them.  There must be room. */
wp_status wp_doublewrite_append(wp_doublewrite *buffer, uint8_t *copies, uint32_t count,
                                uint32_t *slots);
wp_status wp_doublewrite_sync(wp_doublewrite *buffer);

/* Returns how many slots changed. */
uint32_t wp_doublewrite_relabel(wp_doublewrite *buffer, wp_slot_state from, wp_slot_state to);

#endif
