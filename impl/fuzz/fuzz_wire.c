/*
 * The input is one message.  It is decoded as it is, and again with the right size and CRCs, and
 * then a streaming standby reads it.  A standby that refuses it must not have changed a file.
 */
#include <stdlib.h>

#include "../tests/test_streaming_pair.h"
#include "common/crc32c.h"
#include "wreck.h"

static void mend_frames(uint8_t *frame, size_t left, wp_lsn position)
{
    while (left >= WP_FRAME_HEADER_SIZE) {
        size_t size = wp_min(WP_FRAME_HEADER_SIZE + frame[4], left);
        wp_store32(frame + 4, (uint32_t)size);
        wp_store64(frame + 8, position);
        wp_seal(frame, size);
        frame += size;
        position += size;
        left -= size;
    }
}

static void mend(uint8_t *message, size_t size, wp_lsn start)
{
    wp_store32(message + 4, (uint32_t)size);
    message[8] = WP_WIRE_VERSION;
    message[9] %= 8;
    if (message[9] == WP_MESSAGE_WAL && size >= WP_WAL_MESSAGE_OVERHEAD) {
        wp_store64(message + WP_MESSAGE_HEADER_SIZE, start + (message[10] == 255));
        wp_store64(message + WP_MESSAGE_HEADER_SIZE + 8, start + message[18]);
        mend_frames(message + WP_WAL_MESSAGE_OVERHEAD, size - WP_WAL_MESSAGE_OVERHEAD, start);
    }
    wp_seal(message, size);
}

static void feed_standby(uint8_t *message, size_t size, wp_protocol protocol)
{
    wp_sim *disks[] = {wp_sim_new(512), wp_sim_new(512)};
    wp_sim_link *link = wp_sim_link_new(1 << 16, 1 << 16);
    pair both = {0};
    CHECK_OK(start_primary(&both, wp_sim_vfs(disks[0]), WP_FULL_PAGES, protocol));
    CHECK_OK(wp_standby_format(both.primary.store, wp_sim_vfs(disks[1])));
    CHECK_OK(start_standby(&both, wp_sim_vfs(disks[1]), WP_FULL_PAGES, WP_MAX_FRAME_SIZE));
    CHECK_OK(connect_over(&both, link));
    CHECK_OK(commit_rows(&both, 1));
    wp_store *store = both.standby.store;
    mend(message, size, store->wal.written);

    wp_socket *socket = both.primary.connection->socket;
    uint64_t writes = store->tracker.counts[WP_WAL_FILES].writes;
    CHECK(socket->send(socket, message, size, &(size_t){0}) == 0);
    wp_status received = wp_step_receive_wal(&both.standby);
    (void)wp_step_standby_write(&both.standby);
    CHECK(received == WP_OK || store->tracker.counts[WP_WAL_FILES].writes == writes);
    CHECK(store->phase == WP_RECOVERING);
    wp_store_check(store);
    crash_standby(&both);
    crash_primary(&both);
    wp_sim_link_free(link);
    wp_sim_free(disks[0]);
    wp_sim_free(disks[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    wp_message decoded;
    if (size < WP_MESSAGE_HEADER_SIZE)
        return 0;
    (void)wp_message_decode(bytes, size, &decoded);
    uint8_t *message = malloc(size);
    CHECK(message != NULL);
    memcpy(message, bytes, size);
    feed_standby(message, size, bytes[0] % 3);
    (void)wp_message_decode(message, size, &decoded);
    free(message);
    return 0;
}
