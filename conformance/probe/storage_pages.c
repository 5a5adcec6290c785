/* Decodes pages from their bytes, trusting none of the engine's checks. */
#include "common/crc32c.h"
#include "storage_rig.h"

void make_row(uint8_t *row, uint32_t lsn)
{
    /* Rows that compress, and rows that do not. */
    uint32_t noise = lsn;
    for (size_t i = 0; i < ROW_SIZE; i++) {
        noise = noise * 1664525u + 1013904223u;
        row[i] = lsn % 2 ? (uint8_t)(noise >> 24) : 'x';
    }
    wp_store32(row, lsn);
}

static uint32_t row_lsn(const uint8_t *bytes, size_t row)
{
    return wp_load32(bytes + WP_PAGE_SIZE - 8 - (row + 1) * ROW_SIZE);
}

/* Builds the page that these bytes claim to be, and compares. */
static bool is_whole(const uint8_t *bytes, uint32_t page, bool sealed)
{
    uint8_t rebuilt[WP_PAGE_SIZE], row[ROW_SIZE];
    uint16_t rows = wp_page_rows(bytes);
    if (rows > WP_PAGE_SIZE / 2 / ROW_SIZE)
        return false;
    wp_page_init(rebuilt, page_id(page));
    for (uint16_t i = 0; i < rows; i++) {
        make_row(row, row_lsn(bytes, i));
        wp_page_apply(rebuilt, &(wp_change){.row = i, .bytes = row, .size = ROW_SIZE});
    }
    wp_page_set_lsn(rebuilt, wp_page_lsn(bytes));
    if (wp_page_hint(bytes))
        wp_page_set_hint(rebuilt);
    if (memcmp(bytes + 4, rebuilt + 4, WP_PAGE_SIZE - 4) != 0)
        return false;
    if (rig.options.checksums)
        return !sealed || wp_sealed(bytes, WP_PAGE_SIZE);
    /* Then only changes move the LSN, so this tells a header on the rows of another version. */
    return !sealed || rows == 0 ||
           row_lsn(bytes, rows - 1u) == log_number(&rig.log, wp_page_lsn(bytes));
}

static void print_fields(const char *key, const char *kind, const uint8_t *bytes)
{
    json_open(key, '{');
    json_text("kind", kind);
    json_number("lsn", bytes ? log_number(&rig.log, wp_page_lsn(bytes)) : 0);
    json_open("rows", '[');
    for (size_t row = 0; bytes && row < wp_page_rows(bytes); row++)
        json_number(NULL, row_lsn(bytes, row));
    json_close(']');
    json_bool("hint", bytes && wp_page_hint(bytes));
    json_close('}');
}

void print_no_page(const char *key)
{
    print_fields(key, "none", NULL);
}

void print_page(const char *key, const uint8_t *bytes, uint32_t page, bool sealed)
{
    if (wp_all_zero(bytes, WP_PAGE_SIZE))
        print_fields(key, "blank", NULL);
    else if (is_whole(bytes, page, sealed))
        print_fields(key, "page", bytes);
    else
        print_fields(key, "torn", NULL);
}

bool apply_change(uint8_t *bytes, size_t size, uint64_t offset, const wp_sim_change *change)
{
    if (change->kind == WP_SIM_TRUNCATE && change->offset <= offset && !wp_all_zero(bytes, size)) {
        memset(bytes, 0, size);
        return true;
    }
    uint64_t from = wp_max(offset, change->offset),
             to = wp_min(offset + size, change->offset + change->size);
    if (change->kind != WP_SIM_WRITE || from >= to)
        return false;
    memcpy(bytes + (from - offset), change->bytes + (from - change->offset), to - from);
    return true;
}

void print_data_block(uint32_t page)
{
    wp_page_id id = page_id(page);
    wp_name name = wp_numbered_name(WP_RELATION_PREFIX, id.relation);
    uint64_t offset = (uint64_t)id.block * WP_PAGE_SIZE;
    uint8_t bytes[WP_PAGE_SIZE];
    json_open(NULL, '{');
    wp_sim_peek(rig.disk, WP_SIM_CACHED, name.text, bytes, sizeof bytes, offset);
    print_page("cached", bytes, page, true);
    wp_sim_peek(rig.disk, WP_SIM_DURABLE, name.text, bytes, sizeof bytes, offset);
    print_page("durable", bytes, page, true);
    size_t count;
    const wp_sim_change *changes = wp_sim_unsynced(rig.disk, name.text, &count);
    json_open("unsynced", '[');
    for (size_t i = 0; i < count; i++)
        if (apply_change(bytes, sizeof bytes, offset, &changes[i]))
            print_page(NULL, bytes, page, true);
    json_close(']');
    json_close('}');
}
