/*
 * A page of rows.
 *
 *      0  u32  CRC-32C of the rest; set only in a snapshot, and only with checksums
 *      4  u16  layout version
 *      6  u16  number of rows
 *      8  u64  LSN: the end of the last WAL record that changed the page
 *     16  u32  relation, and
 *     20  u32  block, so that a page in the wrong place is refused
 *     24  u16  upper: where the rows begin
 *     32       for each row, u16 offset and u16 size
 *              the hole, all zeros
 *  upper       the rows, last first
 *   8191  u8   the hint, which a reader sets without WAL and a change clears
 *
 * A page of all zeros is blank: allocated, but never written.
 */
#ifndef WP_PAGE_H
#define WP_PAGE_H

#include "common/bytes.h"
#include "common/status.h"

#define WP_PAGE_HEADER_SIZE 32

static inline bool wp_same_page(wp_page_id a, wp_page_id b)
{
    return a.relation == b.relation && a.block == b.block;
}

/* Compares two wp_page_id, as qsort asks. */
int wp_in_file_order(const void *left, const void *right);

void wp_page_init(uint8_t *page, wp_page_id id);
bool wp_page_is_blank(const uint8_t *page);

/* Whether a page from disk may be used.  Without checksums, most tears pass. */
bool wp_page_is_valid(const uint8_t *page, wp_page_id id, bool checksums);

wp_lsn wp_page_lsn(const uint8_t *page);
void wp_page_set_lsn(uint8_t *page, wp_lsn lsn);
bool wp_page_hint(const uint8_t *page);
void wp_page_set_hint(uint8_t *page);

uint16_t wp_page_rows(const uint8_t *page);
const uint8_t *wp_page_row(const uint8_t *page, uint16_t row, size_t *size);
void wp_page_hole(const uint8_t *page, uint16_t *offset, uint16_t *size);

/* Check first.  A blank page counts as one with no rows. */
wp_status wp_page_check_change(const uint8_t *page, const wp_change *change);
void wp_page_apply(uint8_t *page, const wp_change *change);

#endif
