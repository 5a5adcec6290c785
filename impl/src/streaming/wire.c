#include "streaming/wire.h"

#include "common/crc32c.h"
#include "pages/page.h"
#include "wal/image.h"
#include "wal/record.h"
#include "wal/wal.h"

_Static_assert(WP_MAX_FRAME_SIZE <= WP_MAX_WAL_IN_MESSAGE, "a frame fits a message");

static const struct {
    const char *name;
    size_t fields_size, max_tail_size;
} kinds[] = {
    [WP_MESSAGE_REQUEST] = {"request", 49, 0},
    [WP_MESSAGE_ACCEPT] = {"accept", 14, 0},
    [WP_MESSAGE_WAL] = {"WAL", WP_WAL_MESSAGE_OVERHEAD - WP_MESSAGE_HEADER_SIZE,
                        WP_MAX_WAL_IN_MESSAGE},
    [WP_MESSAGE_REPLY] = {"reply", 32, 0},
    [WP_MESSAGE_ERROR] = {"error", 0, WP_ERROR_SIZE - 1},
};

const char *wp_message_name(wp_message_kind kind)
{
    return kinds[kind].name;
}

size_t wp_message_encode(const wp_message *message, uint8_t *bytes)
{
    uint8_t *fields = bytes + WP_MESSAGE_HEADER_SIZE;
    switch (message->kind) {
    case WP_MESSAGE_REQUEST:
        wp_store64(fields, message->system);
        wp_store32(fields + 8, message->timeline);
        wp_store64(fields + 12, message->start);
        wp_store32(fields + 20, message->buffer_size);
        fields[24] = (uint8_t)message->protocol;
        wp_store64(fields + 25, message->history);
        wp_store64(fields + 33, message->claim.held);
        wp_store64(fields + 41, message->claim.asked);
        break;
    case WP_MESSAGE_ACCEPT:
        wp_store64(fields, message->system);
        wp_store32(fields + 8, message->timeline);
        fields[12] = (uint8_t)message->protocol;
        fields[13] = (uint8_t)message->mode;
        break;
    case WP_MESSAGE_WAL:
        wp_store64(fields, message->start);
        wp_store64(fields + 8, message->flush);
        break;
    case WP_MESSAGE_REPLY:
        wp_store64(fields, message->report.write);
        wp_store64(fields + 8, message->report.flush);
        wp_store64(fields + 16, message->report.apply);
        wp_store64(fields + 24, message->report.resume);
        break;
    case WP_MESSAGE_ERROR:
        break;
    }
    size_t tail_at = WP_MESSAGE_HEADER_SIZE + kinds[message->kind].fields_size;
    size_t size = tail_at + message->tail_size;
    if (message->tail_size > 0)
        memmove(bytes + tail_at, message->tail, message->tail_size);
    wp_store32(bytes + 4, (uint32_t)size);
    bytes[8] = WP_WIRE_VERSION;
    bytes[9] = (uint8_t)message->kind;
    wp_seal(bytes, size);
    return size;
}

wp_status wp_header_decode(const uint8_t *bytes, wp_message *message, size_t *size)
{
    unsigned version = bytes[8], kind = bytes[9];
    if (version != WP_WIRE_VERSION)
        return WP_FAIL(WP_REFUSED, "the peer speaks version %u, and this engine speaks %d", version,
                       WP_WIRE_VERSION);
    if (kind < WP_MESSAGE_REQUEST || kind > WP_MESSAGE_ERROR)
        return WP_FAIL(WP_CORRUPT, "a message is of the unknown kind %u", kind);
    size_t least = WP_MESSAGE_HEADER_SIZE + kinds[kind].fields_size;
    *size = wp_load32(bytes + 4);
    if (*size < least || *size - least > kinds[kind].max_tail_size)
        return WP_FAIL(WP_CORRUPT, "%zu bytes are too %s for a message of kind %s", *size,
                       *size < least ? "few" : "many", kinds[kind].name);
    *message = (wp_message){.kind = kind, .tail_size = *size - least};
    return WP_OK;
}

/* A record that redo cannot decode would stop every later start, so it must not reach the disk. */
static wp_status check_record(const uint8_t *frame, size_t size, wp_lsn start)
{
    wp_record record;
    uint8_t page[WP_PAGE_SIZE];
    WP_TRY(wp_record_decode(frame + WP_FRAME_HEADER_SIZE, size - WP_FRAME_HEADER_SIZE, &record));
    /* Its restartpoint would remove WAL that is yet to be replayed. */
    if (record.kind == WP_RECORD_CHECKPOINT && record.redo > start)
        return WP_FAIL(WP_CORRUPT, "a checkpoint's redo point is past its record");
    if (record.has_image && !(wp_image_unpack(record.change.bytes, record.change.size, page) &&
                              wp_page_is_valid(page, record.change.page, false)))
        return WP_FAIL(WP_CORRUPT, "a WAL record's page image is malformed");
    return WP_OK;
}

static wp_status check_wal(const wp_message *message)
{
    size_t whole;
    WP_TRY(wp_check_frames(message->tail, message->tail_size, message->start, &whole));
    if (whole < message->tail_size)
        return WP_FAIL(WP_CORRUPT, "a message ends in the middle of a WAL record");
    for (size_t at = 0, size; at < whole; at += size) {
        size = wp_load32(message->tail + at + 4);
        WP_TRY(check_record(message->tail + at, size, message->start + at));
    }
    return WP_OK;
}

static bool is_printable(const uint8_t *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] < ' ' || text[i] > '~')
            return false;
    return true;
}

/* Returns whether each has a value that it may have. */
static bool decode_fields(const uint8_t *fields, wp_message *message)
{
    wp_report *report = &message->report;
    switch (message->kind) {
    case WP_MESSAGE_REQUEST:
        message->system = wp_load64(fields);
        message->timeline = wp_load32(fields + 8);
        message->start = wp_load64(fields + 12);
        message->buffer_size = wp_load32(fields + 20);
        message->protocol = fields[24];
        message->history = wp_load64(fields + 25);
        message->claim = (wp_slot_claim){wp_load64(fields + 33), wp_load64(fields + 41)};
        return message->buffer_size > 0 && fields[24] <= WP_OVERLAPPED;
    case WP_MESSAGE_ACCEPT:
        message->system = wp_load64(fields);
        message->timeline = wp_load32(fields + 8);
        message->protocol = fields[12];
        message->mode = fields[13];
        return fields[12] <= WP_OVERLAPPED && fields[13] <= WP_ATOMIC_WRITES;
    case WP_MESSAGE_WAL:
        message->start = wp_load64(fields);
        message->flush = wp_load64(fields + 8);
        return true;
    case WP_MESSAGE_REPLY:
        *report = (wp_report){wp_load64(fields), wp_load64(fields + 8), wp_load64(fields + 16),
                              wp_load64(fields + 24)};
        return report->apply <= report->resume && report->resume <= report->flush &&
               report->flush <= report->write;
    default:
        return is_printable(message->tail, message->tail_size);
    }
}

wp_status wp_message_decode(const uint8_t *bytes, size_t size, wp_message *message)
{
    size_t claimed = 0;
    if (size >= WP_MESSAGE_HEADER_SIZE)
        WP_TRY(wp_header_decode(bytes, message, &claimed));
    if (size < WP_MESSAGE_HEADER_SIZE || size != claimed)
        return WP_FAIL(WP_CORRUPT, "%zu bytes are not one whole message", size);
    const char *name = wp_message_name(message->kind);
    if (!wp_sealed(bytes, size))
        return WP_FAIL(WP_CORRUPT, "a message of kind %s fails its CRC", name);
    message->tail = bytes + size - message->tail_size;
    if (!decode_fields(bytes + WP_MESSAGE_HEADER_SIZE, message))
        return WP_FAIL(WP_CORRUPT, "a message of kind %s has a field out of range", name);
    return message->kind == WP_MESSAGE_WAL ? check_wal(message) : WP_OK;
}
