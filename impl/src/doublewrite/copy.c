#include "doublewrite/copy.h"

#include "common/crc32c.h"

static size_t size_of(const uint8_t *bytes)
{
    return wp_load16(bytes + 4);
}

size_t wp_copy_pack(uint8_t *bytes, wp_page_id id, wp_lsn redo, const uint8_t *page,
                    wp_compression compression)
{
    size_t size =
        WP_COPY_HEADER_SIZE + wp_image_pack(page, compression, bytes + WP_COPY_HEADER_SIZE);
    wp_store16(bytes + 4, (uint16_t)size);
    wp_store32(bytes + 16, id.relation);
    wp_store32(bytes + 20, id.block);
    wp_store64(bytes + 24, redo);
    memset(bytes + size, 0, WP_COPY_SPACE(size) - size);
    return WP_COPY_SPACE(size);
}

size_t wp_copy_seal(uint8_t *bytes, wp_copy_label label)
{
    wp_store16(bytes + 6, (uint16_t)label.place);
    wp_store64(bytes + 8, label.generation);
    wp_seal(bytes, size_of(bytes));
    return WP_COPY_SPACE(size_of(bytes));
}

size_t wp_copy_check(const uint8_t *bytes, size_t room, wp_copy_label *label)
{
    if (room < WP_COPY_HEADER_SIZE)
        return 0;
    size_t size = size_of(bytes);
    if (size < WP_COPY_HEADER_SIZE || WP_COPY_SPACE(size) > wp_min(room, WP_MAX_COPY_SPACE) ||
        !wp_sealed(bytes, size))
        return 0;
    *label = (wp_copy_label){wp_load64(bytes + 8), wp_load16(bytes + 6)};
    return WP_COPY_SPACE(size);
}

bool wp_copy_unpack(const uint8_t *bytes, wp_copy *copy)
{
    copy->id = (wp_page_id){wp_load32(bytes + 16), wp_load32(bytes + 20)};
    copy->redo = wp_load64(bytes + 24);
    return wp_image_unpack(bytes + WP_COPY_HEADER_SIZE, size_of(bytes) - WP_COPY_HEADER_SIZE,
                           copy->page);
}
