/* The input is records, each after a byte with its size.  They get frames with the right CRC. */
#include "wreck.h"

#include "common/crc32c.h"

#define UNSEALED 255

/* Few relations and blocks, as the simulated disk holds a file whole, holes and all. */
static void keep_near(uint8_t *record, size_t size)
{
    if (size < WP_RECORD_HEADER_SIZE)
        return;
    record[0] %= 8;
    wp_store32(record + 4, record[4] % 3);
    wp_store32(record + 8, record[8] % 6);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    wreck store = new_wreck();
    wp_name segment = wp_numbered_name(WP_WAL_PREFIX, 0);
    const uint8_t *end = bytes + size;
    while (bytes < end && *bytes != UNSEALED) {
        uint8_t frame[WP_FRAME_HEADER_SIZE + UNSEALED];
        size_t payload = wp_min(*bytes, end - bytes - 1), whole = WP_FRAME_HEADER_SIZE + payload;
        memcpy(frame + WP_FRAME_HEADER_SIZE, bytes + 1, payload);
        keep_near(frame + WP_FRAME_HEADER_SIZE, payload);
        wp_store32(frame + 4, (uint32_t)whole);
        wp_store64(frame + 8, store.wal_end);
        wp_seal(frame, whole);
        overwrite(&store, segment.text, store.wal_end, frame, whole);
        store.wal_end += whole;
        bytes += 1 + payload;
    }
    /* What follows that mark goes over the log as it is, at a place that its first byte picks. */
    if (end - bytes > 2)
        overwrite(&store, segment.text, store.wal_end * bytes[1] / 255, bytes + 2, end - bytes - 2);
    judge(store);
    return 0;
}
