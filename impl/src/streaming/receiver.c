/* The steps of the walreceiver.  Those that deal with a tail are in tail.c. */
#include <inttypes.h>

#include "streaming/streaming.h"

wp_status wp_await_receiving(const wp_standby *standby, bool enabled)
{
    return wp_await(standby->store, standby->receiver.phase == WP_STREAMING && enabled);
}

static wp_lsn received(const wp_standby *standby)
{
    return standby->receiver.written + standby->receiver.buffered;
}

static wp_lsn write_limit(const wp_standby *standby)
{
    if (standby->protocol == WP_OVERLAPPED)
        return received(standby);
    return wp_min(received(standby), standby->receiver.confirmed);
}

void wp_consume(wp_standby *standby, size_t size)
{
    standby->receiver.written += size;
    standby->receiver.buffered -= size;
    memmove(standby->buffer, standby->buffer + size, standby->receiver.buffered);
}

/* ---- Receiving ---- */

static bool has_record_end(const uint8_t *frames, size_t offset)
{
    size_t at = 0;
    while (at < offset)
        at += wp_load32(frames + at + 4);
    return at == offset;
}

/* Writes and the bound stop at the flush position, so it must not split a record. */
static wp_status check_flush_position(wp_standby *standby, const wp_message *message)
{
    wp_lsn flush = message->flush, written = standby->receiver.written;
    wp_status status = WP_OK;
    wp_frame frame;
    if (flush >= message->start + message->tail_size)
        return WP_OK;
    if (flush >= message->start)
        status = has_record_end(message->tail, flush - message->start) ? WP_OK : WP_NOT_FOUND;
    else if (flush >= written)
        status = has_record_end(standby->buffer, flush - written) ? WP_OK : WP_NOT_FOUND;
    else if (flush != standby->receiver.confirmed)
        status = wp_wal_read(&standby->store->wal, flush, &frame);
    if (status == WP_NOT_FOUND)
        return WP_FAIL(WP_CORRUPT, "the primary's flush position is in the middle of a WAL record");
    return status;
}

static wp_status check_positions(wp_standby *standby, const wp_message *message)
{
    const wp_receiver *receiver = &standby->receiver;
    if (message->start != received(standby))
        return WP_FAIL(WP_CORRUPT, "the stream goes on at %" PRIu64 ", and not at %" PRIu64,
                       message->start, received(standby));
    if (message->flush < receiver->confirmed)
        return WP_FAIL(WP_CORRUPT, "the primary's flush position goes back to %" PRIu64,
                       message->flush);
    if (!receiver->early && message->flush < message->start + message->tail_size)
        return WP_FAIL(WP_CORRUPT, "the primary sent unflushed WAL, which was not agreed");
    return check_flush_position(standby, message);
}

wp_status wp_step_receive_wal(wp_standby *standby)
{
    wp_receiver *receiver = &standby->receiver;
    size_t size;
    WP_TRY(wp_await_receiving(standby, true));
    WP_TRY(wp_connection_peek(standby->connection, WP_MESSAGE_WAL, &size));
    if (received(standby) - write_limit(standby) + size > standby->buffer_size)
        return wp_connection_fail(
            standby->connection,
            WP_FAIL(WP_CORRUPT, "%zu bytes of WAL can never fit the standby's buffer", size));
    if (receiver->buffered + size > standby->buffer_size)
        return WP_WAIT;

    wp_message message;
    WP_TRY(wp_connection_receive(standby->connection, WP_MESSAGE_WAL, &message));
    wp_status status = check_positions(standby, &message);
    if (status != WP_OK)
        return wp_connection_fail(standby->connection, status);
    memcpy(standby->buffer + receiver->buffered, message.tail, size);
    receiver->buffered += size;
    receiver->confirmed = receiver->early ? message.flush : received(standby);
    return WP_OK;
}

/* ---- Writing and reporting ---- */

wp_status wp_step_standby_write(wp_standby *standby)
{
    const wp_receiver *receiver = &standby->receiver;
    wp_wal *wal = &standby->store->wal;
    /* Until a cut is durable, power loss could bring old records back behind the new ones. */
    bool tail_is_gone = receiver->written == wal->written && !wal->is_cut;
    WP_TRY(wp_await_receiving(standby, receiver->written < write_limit(standby) && tail_is_gone));
    size_t size = write_limit(standby) - receiver->written;
    WP_TRY(wp_wal_insert_frames(wal, standby->buffer, size));
    WP_MUST(standby->store, wp_wal_write(wal));
    wp_consume(standby, size);
    return WP_OK;
}

static bool needs_sync(const wp_wal *wal)
{
    return wal->flushed < wal->written || wal->is_cut;
}

static wp_status flush_written(wp_store *store)
{
    WP_MUST(store, wp_wal_sync(&store->wal));
    store->startup.next = store->startup.replayed < store->wal.flushed ? WP_REDO : WP_END_REDO;
    return WP_OK;
}

wp_status wp_step_standby_flush(wp_standby *standby)
{
    WP_TRY(wp_await_receiving(standby, needs_sync(&standby->store->wal)));
    return flush_written(standby->store);
}

wp_status wp_step_send_reply(wp_standby *standby)
{
    const wp_store *store = standby->store;
    wp_receiver *receiver = &standby->receiver;
    /* A tail that is yet to be compared is not reported. */
    wp_report report = {.write = receiver->written,
                        .flush = wp_min(receiver->written, store->wal.flushed),
                        .apply = store->startup.replayed,
                        .resume = wp_readable(store)};
    WP_TRY(wp_await_receiving(standby, memcmp(&report, &receiver->reported, sizeof report) != 0));
    WP_TRY(wp_connection_send(standby->connection,
                              &(wp_message){.kind = WP_MESSAGE_REPLY, .report = report}));
    receiver->reported = report;
    return WP_OK;
}

wp_status wp_step_stop_receiver(wp_standby *standby)
{
    WP_TRY(wp_await(standby->store, standby->receiver.phase != WP_STOPPED &&
                                        wp_connection_is_lost(standby->connection)));
    /* The buffer goes: the primary may come back with other records at those positions. */
    standby->receiver = (wp_receiver){0};
    return needs_sync(&standby->store->wal) ? flush_written(standby->store) : WP_OK;
}
