/* The input is edits of the double-write buffer: a copy with flags, an offset, and a byte. */
#include "wreck.h"

#include "common/crc32c.h"

#define EDIT_SIZE 4
#define IN_PAGE 4 /* the edit is of the page, which is then packed again */
#define SEAL_PAGE 8
#define SEAL_COPY 16
#define COMPRESSION_SHIFT 5

/* Where the nth copy begins, or the last that is whole. */
static size_t find_copy(const uint8_t *file, size_t size, unsigned nth)
{
    size_t found = 0;
    for (size_t at = 0; at < size; at += 8) {
        if (wp_copy_check(file + at, size - at, &(wp_copy_label){0}) == 0)
            continue;
        found = at;
        if (nth-- == 0)
            break;
    }
    return found;
}

static void edit_page(uint8_t *bytes, const uint8_t *edit)
{
    wp_copy copy;
    wp_copy_label label;
    if (!wp_copy_check(bytes, WP_MAX_COPY_SPACE, &label) || !wp_copy_unpack(bytes, &copy))
        return;
    /* Past the header, whose numbers wp_copy_pack trusts.  Edits of the copy reach those. */
    copy.page[wp_max(wp_load16(edit + 1) % WP_PAGE_SIZE, WP_PAGE_HEADER_SIZE)] = edit[3];
    if (edit[0] & SEAL_PAGE)
        wp_seal(copy.page, WP_PAGE_SIZE);
    if (!wp_page_is_valid(copy.page, copy.id, false))
        return;
    wp_copy_pack(bytes, copy.id, copy.redo, copy.page, (edit[0] >> COMPRESSION_SHIFT) % 4);
    wp_copy_seal(bytes, label);
}

static void edit_copy(uint8_t *bytes, const uint8_t *edit)
{
    bytes[wp_load16(edit + 1) % (wp_load16(bytes + 4) % WP_MAX_COPY_SPACE + 1)] = edit[3];
    size_t size = wp_load16(bytes + 4);
    if (edit[0] & SEAL_COPY && size >= 4 && size <= WP_MAX_COPY_SPACE)
        wp_seal(bytes, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static uint8_t file[3 * WP_SLOT_SIZE];
    size_t searched = sizeof file - WP_SLOT_SIZE, copies[4];
    wreck store = new_wreck();
    wp_sim_peek(store.disk, WP_SIM_CACHED, WP_DOUBLEWRITE_NAME, file, sizeof file, 0);
    CHECK(wp_copy_check(file, sizeof file, &(wp_copy_label){0}) > 0);
    for (unsigned nth = 0; nth < 4; nth++)
        copies[nth] = find_copy(file, searched, nth);
    for (; size >= EDIT_SIZE; bytes += EDIT_SIZE, size -= EDIT_SIZE)
        (bytes[0] & IN_PAGE ? edit_page : edit_copy)(file + copies[bytes[0] % 4], bytes);
    overwrite(&store, WP_DOUBLEWRITE_NAME, 0, file, sizeof file);
    judge(store);
    return 0;
}
