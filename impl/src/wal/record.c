#include "wal/record.h"

size_t wp_record_encode(const wp_record *record, uint8_t *bytes)
{
    bool is_checkpoint = record->kind == WP_RECORD_CHECKPOINT;
    bytes[0] = (uint8_t)record->kind;
    bytes[1] = is_checkpoint ? (uint8_t)record->mode : record->has_image;
    wp_store16(bytes + 2, record->change.row);
    wp_store32(bytes + 4, record->change.page.relation);
    wp_store32(bytes + 8, record->change.page.block);
    if (is_checkpoint) {
        wp_store64(bytes + 4, record->history);
        wp_store64(bytes + WP_RECORD_HEADER_SIZE, record->redo);
        return WP_RECORD_HEADER_SIZE + sizeof record->redo;
    }
    if (record->change.size > 0)
        memcpy(bytes + WP_RECORD_HEADER_SIZE, record->change.bytes, record->change.size);
    return WP_RECORD_HEADER_SIZE + record->change.size;
}

static bool is_well_formed(unsigned kind, unsigned flag, size_t body_size)
{
    switch (kind) {
    case WP_RECORD_CHANGE:
        return flag <= 1;
    case WP_RECORD_INIT:
        return flag == 0;
    case WP_RECORD_HINT:
        return flag == 1;
    case WP_RECORD_TRUNCATE:
    case WP_RECORD_DROP:
        return flag == 0 && body_size == 0;
    case WP_RECORD_CHECKPOINT:
        return flag <= WP_ATOMIC_WRITES && body_size == sizeof(wp_lsn);
    default:
        return false;
    }
}

wp_status wp_record_decode(const uint8_t *bytes, size_t size, wp_record *record)
{
    if (size < WP_RECORD_HEADER_SIZE ||
        !is_well_formed(bytes[0], bytes[1], size - WP_RECORD_HEADER_SIZE))
        return WP_FAIL(WP_CORRUPT, "a WAL record is malformed, though its CRC is right");
    const uint8_t *body = bytes + WP_RECORD_HEADER_SIZE;
    *record = (wp_record){.kind = bytes[0]};
    if (record->kind == WP_RECORD_CHECKPOINT) {
        record->mode = bytes[1];
        record->history = wp_load64(bytes + 4);
        record->redo = wp_load64(body);
    } else {
        record->has_image = bytes[1];
        record->change = (wp_change){.page = {wp_load32(bytes + 4), wp_load32(bytes + 8)},
                                     .row = wp_load16(bytes + 2),
                                     .bytes = body,
                                     .size = size - WP_RECORD_HEADER_SIZE};
    }
    return WP_OK;
}
