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
#ifndef WP_DOUBLEWRITE_H
#define WP_DOUBLEWRITE_H

#include "io/vfs.h"

#define WP_DOUBLEWRITE_NAME "copies"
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
} wp_doublewrite;

typedef struct {
    wp_page_id id;
    wp_lsn redo;
    const uint8_t *page;
} wp_copy;

/* Completes a slot's image around the page that is in it. */
void wp_slot_seal(uint8_t *slot, wp_page_id id, wp_lsn redo);
bool wp_slot_decode(const uint8_t *slot, wp_copy *copy);

wp_status wp_doublewrite_init(wp_doublewrite *copies, wp_vfs *vfs, uint32_t count);
void wp_doublewrite_close(wp_doublewrite *copies);

/* How many slots the file has.  After a restart this may differ from `count`. */
wp_status wp_doublewrite_on_disk(wp_doublewrite *copies, uint64_t *count);
wp_status wp_doublewrite_read(wp_doublewrite *copies, uint64_t number, uint8_t *slot);

/* Durably empties the file, and gives it `count` slots. */
wp_status wp_doublewrite_clear(wp_doublewrite *copies);

/* Claims the lowest free slots, or none and returns WP_WAIT. */
wp_status wp_doublewrite_claim(wp_doublewrite *copies, uint32_t count, uint32_t *numbers);
wp_status wp_doublewrite_write(wp_doublewrite *copies, const uint8_t *slots,
                               const uint32_t *numbers, uint32_t count);
wp_status wp_doublewrite_sync(wp_doublewrite *copies);

/* Returns how many slots changed. */
uint32_t wp_doublewrite_relabel(wp_doublewrite *copies, wp_slot_state from, wp_slot_state to);

#endif
