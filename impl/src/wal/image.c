#include "wal/image.h"

#include <lz4.h>
#include <zstd.h>

#include "common/pglz.h"

/* The size of the result, or 0 if it does not fit. */
static size_t compress(wp_compression method, const uint8_t *input, size_t size, uint8_t *output,
                       size_t room)
{
    switch (method) {
    case WP_PGLZ:
        return wp_pglz_compress(input, size, output, room);
    case WP_LZ4:
        return (size_t)LZ4_compress_default((const char *)input, (char *)output, (int)size,
                                            (int)room);
    case WP_ZSTD: {
        size_t made = ZSTD_compress(output, room, input, size, ZSTD_CLEVEL_DEFAULT);
        return ZSTD_isError(made) ? 0 : made;
    }
    default:
        return 0;
    }
}

static bool decompress(unsigned method, const uint8_t *input, size_t size, uint8_t *output,
                       size_t expected)
{
    switch (method) {
    case WP_UNCOMPRESSED:
        memcpy(output, input, wp_min(size, expected));
        return size == expected;
    case WP_PGLZ:
        return wp_pglz_decompress(input, size, output, expected);
    case WP_LZ4:
        return LZ4_decompress_safe((const char *)input, (char *)output, (int)size, (int)expected) ==
               (int)expected;
    case WP_ZSTD:
        return ZSTD_decompress(output, expected, input, size) == expected;
    default:
        return false;
    }
}

size_t wp_image_pack(const uint8_t *page, wp_compression compression, uint8_t *image)
{
    uint16_t hole_offset, hole_size;
    wp_page_hole(page, &hole_offset, &hole_size);
    size_t size = WP_PAGE_SIZE - hole_size;
    uint8_t solid[WP_PAGE_SIZE];
    memcpy(solid, page, hole_offset);
    memcpy(solid + hole_offset, page + hole_offset + hole_size, size - hole_offset);

    uint8_t *body = image + WP_IMAGE_HEADER_SIZE;
    size_t compressed = compress(compression, solid, size, body, size - 1);
    if (compressed == 0)
        memcpy(body, solid, size);
    image[0] = (uint8_t)(compressed ? compression : WP_UNCOMPRESSED);
    wp_store16(image + 1, hole_offset);
    wp_store16(image + 3, hole_size);
    return WP_IMAGE_HEADER_SIZE + (compressed ? compressed : size);
}

bool wp_image_unpack(const uint8_t *image, size_t size, uint8_t *page)
{
    if (size < WP_IMAGE_HEADER_SIZE)
        return false;
    size_t hole_offset = wp_load16(image + 1), hole_size = wp_load16(image + 3);
    if (hole_offset + hole_size > WP_PAGE_SIZE ||
        !decompress(image[0], image + WP_IMAGE_HEADER_SIZE, size - WP_IMAGE_HEADER_SIZE, page,
                    WP_PAGE_SIZE - hole_size))
        return false;
    uint8_t *hole = page + hole_offset;
    memmove(hole + hole_size, hole, WP_PAGE_SIZE - hole_size - hole_offset);
    memset(hole, 0, hole_size);
    return true;
}
