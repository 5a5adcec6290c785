/*
 * A page's copy in the double-write buffer.
 *
 *    0  u32  CRC-32C of the rest, so that a torn copy reads as none
 *    4  u16  size of all this
 *    6  u16  its place in its extent
 *    8  u64  its extent's generation, which tells it from the copies that were there before
 *   16  u32  relation
 *   20  u32  block
 *   24  u64  the redo point when the snapshot was taken
 *   32       an image of the page as it goes to the data file, checksum and all
 *
 * Zeros follow, up to a multiple of 8 bytes.
 */
#ifndef WP_COPY_H
#define WP_COPY_H

#include "wal/image.h"

#define WP_COPY_HEADER_SIZE 32
#define WP_COPY_SPACE(size) (((size_t)(size) + 7) / 8 * 8)
#define WP_MAX_COPY_SPACE WP_COPY_SPACE(WP_COPY_HEADER_SIZE + WP_MAX_IMAGE_SIZE)

typedef struct {
    uint64_t generation;
    uint32_t place;
} wp_copy_label;

typedef struct {
    wp_page_id id;
    wp_lsn redo;
    uint8_t page[WP_PAGE_SIZE];
} wp_copy;

/* Fills in all but the label and the CRC.  Each of these two returns the space that it takes. */
size_t wp_copy_pack(uint8_t *bytes, wp_page_id id, wp_lsn redo, const uint8_t *page,
                    wp_compression compression);
size_t wp_copy_seal(uint8_t *bytes, wp_copy_label label);

/* The space of the copy at `bytes`, or 0 if no whole one lies within `room`. */
size_t wp_copy_check(const uint8_t *bytes, size_t room, wp_copy_label *label);

/* Of a copy that has been checked.  Returns whether its image is well formed. */
bool wp_copy_unpack(const uint8_t *bytes, wp_copy *copy);

#endif
