#include "pages/page.h"

#include "common/crc32c.h"

#define LAYOUT_VERSION 1
#define POINTER_SIZE 4
#define ROWS_END (WP_PAGE_SIZE - 8)

enum {
    VERSION_AT = 4,
    ROWS_AT = 6,
    LSN_AT = 8,
    RELATION_AT = 16,
    BLOCK_AT = 20,
    UPPER_AT = 24,
    HINT_AT = WP_PAGE_SIZE - 1,
};

static size_t pointer_at(size_t row)
{
    return WP_PAGE_HEADER_SIZE + row * POINTER_SIZE;
}

static size_t lower(const uint8_t *page)
{
    return pointer_at(wp_page_rows(page));
}

static size_t upper(const uint8_t *page)
{
    return wp_load16(page + VERSION_AT) == 0 ? ROWS_END : wp_load16(page + UPPER_AT);
}

int wp_in_file_order(const void *left, const void *right)
{
    const wp_page_id *a = left, *b = right;
    if (a->relation != b->relation)
        return a->relation < b->relation ? -1 : 1;
    return (a->block > b->block) - (a->block < b->block);
}

void wp_page_init(uint8_t *page, wp_page_id id)
{
    memset(page, 0, WP_PAGE_SIZE);
    wp_store16(page + VERSION_AT, LAYOUT_VERSION);
    wp_store32(page + RELATION_AT, id.relation);
    wp_store32(page + BLOCK_AT, id.block);
    wp_store16(page + UPPER_AT, ROWS_END);
}

bool wp_page_is_blank(const uint8_t *page)
{
    return wp_all_zero(page, WP_PAGE_SIZE);
}

bool wp_page_is_valid(const uint8_t *page, wp_page_id id, bool checksums)
{
    if (wp_page_is_blank(page))
        return true;
    if (checksums && !wp_sealed(page, WP_PAGE_SIZE))
        return false;
    wp_page_id claimed = {wp_load32(page + RELATION_AT), wp_load32(page + BLOCK_AT)};
    if (wp_load16(page + VERSION_AT) != LAYOUT_VERSION || !wp_same_page(claimed, id) ||
        lower(page) > upper(page) || upper(page) > ROWS_END)
        return false;
    for (uint16_t row = 0; row < wp_page_rows(page); row++) {
        size_t offset = wp_load16(page + pointer_at(row));
        if (offset < upper(page) || offset + wp_load16(page + pointer_at(row) + 2) > ROWS_END)
            return false;
    }
    return true;
}

wp_lsn wp_page_lsn(const uint8_t *page)
{
    return wp_load64(page + LSN_AT);
}

void wp_page_set_lsn(uint8_t *page, wp_lsn lsn)
{
    wp_store64(page + LSN_AT, lsn);
}

bool wp_page_hint(const uint8_t *page)
{
    return page[HINT_AT] != 0;
}

void wp_page_set_hint(uint8_t *page)
{
    page[HINT_AT] = 1;
}

uint16_t wp_page_rows(const uint8_t *page)
{
    return wp_load16(page + ROWS_AT);
}

const uint8_t *wp_page_row(const uint8_t *page, uint16_t row, size_t *size)
{
    *size = wp_load16(page + pointer_at(row) + 2);
    return page + wp_load16(page + pointer_at(row));
}

void wp_page_hole(const uint8_t *page, uint16_t *offset, uint16_t *size)
{
    *offset = (uint16_t)lower(page);
    *size = (uint16_t)(upper(page) - lower(page));
}

wp_status wp_page_check_change(const uint8_t *page, const wp_change *change)
{
    uint16_t rows = wp_page_rows(page);
    if (change->size == 0 || change->size > WP_MAX_ROW_SIZE)
        return WP_FAIL(WP_INVALID, "a row has 1 to %d bytes, not %zu", WP_MAX_ROW_SIZE,
                       change->size);
    if (change->row > rows)
        return WP_FAIL(WP_INVALID, "the page has %u rows, so it cannot take row %u", rows,
                       change->row);
    if (change->row == rows) {
        if (lower(page) + POINTER_SIZE + change->size > upper(page))
            return WP_FAIL(WP_INVALID, "the page has no room for %zu bytes", change->size);
        return WP_OK;
    }
    size_t size;
    wp_page_row(page, change->row, &size);
    if (size != change->size)
        return WP_FAIL(WP_INVALID, "row %u has %zu bytes, not %zu", change->row, size,
                       change->size);
    return WP_OK;
}

void wp_page_apply(uint8_t *page, const wp_change *change)
{
    if (wp_page_is_blank(page))
        wp_page_init(page, change->page);
    uint8_t *pointer = page + pointer_at(change->row);
    if (change->row == wp_page_rows(page)) {
        uint16_t offset = (uint16_t)(upper(page) - change->size);
        wp_store16(pointer, offset);
        wp_store16(pointer + 2, (uint16_t)change->size);
        wp_store16(page + UPPER_AT, offset);
        wp_store16(page + ROWS_AT, change->row + 1);
    }
    memcpy(page + wp_load16(pointer), change->bytes, change->size);
    page[HINT_AT] = 0;
}
