/* The input is read as pglz and as a page image, and must itself survive a round trip. */
#include <stdlib.h>

#include "wreck.h"

#include "common/pglz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size < 2)
        return 0;
    /* Each is of the exact size, so that ASan sees one byte too many. */
    size_t expected = 1 + wp_load16(bytes) % WP_PAGE_SIZE, room = size + size / 8 + 1;
    uint8_t *output = malloc(expected), *page = malloc(WP_PAGE_SIZE);
    uint8_t *packed = malloc(room), *again = malloc(size);
    CHECK(output && page && packed && again);
    (void)wp_pglz_decompress(bytes + 2, size - 2, output, expected);
    if (wp_image_unpack(bytes, size, page))
        (void)wp_page_is_valid(page, (wp_page_id){0, 0}, false);
    size_t made = wp_pglz_compress(bytes, size, packed, room);
    CHECK(made > 0 && wp_pglz_decompress(packed, made, again, size));
    CHECK(memcmp(again, bytes, size) == 0);
    free(output);
    free(page);
    free(packed);
    free(again);
    return 0;
}
