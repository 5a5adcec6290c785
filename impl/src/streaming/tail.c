/*
 * The walreceiver's steps under the overlapped protocol.  The tail is the WAL past the bound.  Each
 * connection streams it again: what is equal stays, and from the first difference on it is cut.
 */
#include "streaming/streaming.h"

static bool meets_tail(const wp_standby *standby)
{
    const wp_receiver *receiver = &standby->receiver;
    return receiver->buffered > 0 && receiver->written < standby->store->wal.written;
}

/* The size of the buffer's record at `offset` if the tail has the same record there, else 0. */
static wp_status match_record(wp_standby *standby, size_t offset, size_t *size)
{
    wp_wal *wal = &standby->store->wal;
    const uint8_t *frame = standby->buffer + offset;
    wp_lsn start = standby->receiver.written + offset;
    size_t frame_size = wp_load32(frame + 4);
    uint8_t old[WP_MAX_FRAME_SIZE];
    *size = 0;
    if (start + frame_size > wal->written)
        return WP_OK;
    WP_MUST(standby->store, wp_wal_read_bytes(wal, start, old, frame_size));
    *size = memcmp(frame, old, frame_size) == 0 ? frame_size : 0;
    return WP_OK;
}

wp_status wp_step_compare_tail(wp_standby *standby)
{
    size_t matching = 0;
    WP_TRY(wp_await_receiving(standby, meets_tail(standby)));
    for (size_t size = 1; size > 0 && matching < standby->receiver.buffered; matching += size)
        WP_TRY(match_record(standby, matching, &size));
    if (matching == 0)
        return WP_WAIT;
    wp_consume(standby, matching);
    return WP_OK;
}

wp_status wp_step_cut_tail(wp_standby *standby)
{
    size_t matching;
    WP_TRY(wp_await_receiving(standby, meets_tail(standby)));
    WP_TRY(match_record(standby, 0, &matching));
    if (matching > 0)
        return WP_WAIT;
    return wp_must(standby->store, wp_wal_cut(&standby->store->wal, standby->receiver.written));
}

wp_status wp_step_save_bound(wp_standby *standby)
{
    const wp_receiver *receiver = &standby->receiver;
    wp_store *store = standby->store;
    wp_control control = store->control;
    /* Compared, confirmed and synced. */
    control.bound = wp_min(wp_min(receiver->written, receiver->confirmed), store->wal.flushed);
    WP_TRY(wp_await_receiving(standby, control.limit == WP_TO_BOUND &&
                                           store->control.bound < control.bound));
    return wp_set_control(store, control);
}
