/*
 * The double-write buffer: one file of slots.
 *
 *    0  u32  CRC-32C of the rest, so that a torn slot reads as empty
 *    4  u32  layout version
 *    8  u32  relation
 *   12  u32  block
 *   16  u64  the redo point when the snapshot was taken
 *   32       the page, as it goes to the data file
 */
#ifndef WP_COPIES_H
#define WP_COPIES_H

#include "vfs.h"

#define WP_COPIES_NAME "copies"
#define WP_SLOT_HEADER_SIZE 32
#define WP_SLOT_SIZE ((size_t)WP_SLOT_HEADER_SIZE + WP_PAGE_SIZE)

typedef enum {
    WP_SLOT_FREE,
    WP_SLOT_CLAIMED, /* its page is not yet written */
    WP_SLOT_WRITTEN, /* ... is written, but not synced */
    WP_SLOT_SYNCING, /* ... will be covered by the sync under way */
} wp_slot_state;

typedef struct {
    wp_vfs *vfs;
    int file;
    wp_slot_state *slots;
    uint32_t count;
} wp_copies;

typedef struct {
    wp_page_id id;
    wp_lsn redo;
    const uint8_t *page;
} wp_copy;

/* Completes a slot's image around the page that is in it. */
void wp_slot_seal(uint8_t *slot, wp_page_id id, wp_lsn redo);
bool wp_slot_decode(const uint8_t *slot, wp_copy *copy);

wp_status wp_copies_init(wp_copies *copies, wp_vfs *vfs, uint32_t count);
void wp_copies_close(wp_copies *copies);

/* How many slots the file has.  After a restart this may differ from `count`. */
wp_status wp_copies_on_disk(wp_copies *copies, uint64_t *count);
wp_status wp_copies_read(wp_copies *copies, uint64_t number, uint8_t *slot);

/* Durably empties the file, and gives it `count` slots. */
wp_status wp_copies_clear(wp_copies *copies);

/* Claims the lowest free slots, or none and returns WP_WAIT. */
wp_status wp_copies_claim(wp_copies *copies, uint32_t count, uint32_t *numbers);
wp_status wp_copies_write(wp_copies *copies, const uint8_t *slots, const uint32_t *numbers,
                          uint32_t count);
wp_status wp_copies_sync(wp_copies *copies);

/* Returns how many slots changed. */
uint32_t wp_copies_relabel(wp_copies *copies, wp_slot_state from, wp_slot_state to);

#endif
