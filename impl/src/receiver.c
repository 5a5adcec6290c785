/* The steps of the walreceiver. */
#include <inttypes.h>

#include "streaming.h"

static wp_status await_streaming(const wp_standby *standby, bool enabled)
{
    return wp_await(standby->store, standby->receiver.phase == WP_STREAMING && enabled);
}

static wp_lsn received(const wp_standby *standby)
{
    return standby->store->wal.written + standby->receiver.buffered;
}

wp_status wp_step_connect_request(wp_standby *standby, wp_socket *socket, bool asks_early)
{
    /* Not wp_await: on an error, the caller could not tell who has the socket. */
    if (standby->store->phase != WP_RECOVERING || standby->receiver.phase != WP_STOPPED)
        return WP_WAIT;
    wp_connection_open(standby->connection, socket);
    standby->receiver.phase = WP_CONNECTING;
    standby->receiver.early = asks_early;
    wp_message request = {.kind = WP_MESSAGE_REQUEST,
                          .start = received(standby),
                          .buffer_size = standby->buffer_size,
                          .early = asks_early};
    return wp_connection_send(standby->connection, &request);
}

wp_status wp_step_connect_finish(wp_standby *standby)
{
    wp_receiver *receiver = &standby->receiver;
    wp_message accept;
    WP_TRY(wp_await(standby->store, receiver->phase == WP_CONNECTING));
    WP_TRY(wp_connection_drain(standby->connection));
    WP_TRY(wp_connection_receive(standby->connection, WP_MESSAGE_ACCEPT, &accept));
    if (accept.early && !receiver->early)
        return wp_connection_fail(standby->connection,
                                  WP_FAIL(WP_CORRUPT, "the primary would send early, unasked"));
    /* Replay would refuse too, but only after commits had come to rely on this standby. */
    if (wp_check_replay(standby->store, accept.mode) != WP_OK)
        return wp_connection_fail(
            standby->connection,
            WP_FAIL(WP_REFUSED,
                    "a standby with %s needs page images, and a primary with %s logs none",
                    wp_mode_name(standby->store->options.mode), wp_mode_name(accept.mode)));
    receiver->phase = WP_STREAMING;
    receiver->early = accept.early;
    receiver->confirmed = standby->store->wal.written;
    return WP_OK;
}

static wp_status check_positions(const wp_standby *standby, const wp_message *message)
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
    return WP_OK;
}

wp_status wp_step_receive_wal(wp_standby *standby)
{
    wp_receiver *receiver = &standby->receiver;
    size_t size;
    WP_TRY(await_streaming(standby, true));
    WP_TRY(wp_connection_peek(standby->connection, WP_MESSAGE_WAL, &size));
    size_t unconfirmed = received(standby) - wp_min(received(standby), receiver->confirmed);
    if (unconfirmed + size > standby->buffer_size)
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

wp_status wp_step_standby_write(wp_standby *standby)
{
    wp_receiver *receiver = &standby->receiver;
    wp_store *store = standby->store;
    wp_lsn limit = wp_min(received(standby), receiver->confirmed);
    WP_TRY(await_streaming(standby, store->wal.written < limit));
    size_t size = limit - store->wal.written, whole;
    WP_MUST(store, wp_check_frames(standby->buffer, size, store->wal.written, &whole));
    if (whole < size) {
        receiver->confirmed = store->wal.written;
        return wp_connection_fail(
            standby->connection,
            WP_FAIL(WP_CORRUPT, "the primary's flush position is in the middle of a WAL record"));
    }
    WP_TRY(wp_wal_insert_frames(&store->wal, standby->buffer, size));
    WP_MUST(store, wp_wal_write(&store->wal));
    receiver->buffered -= size;
    memmove(standby->buffer, standby->buffer + size, receiver->buffered);
    return WP_OK;
}

static wp_status flush_written(wp_store *store)
{
    if (store->wal.flushed == store->wal.written)
        return WP_OK;
    WP_MUST(store, wp_wal_sync(&store->wal));
    store->startup.next = WP_REDO;
    return WP_OK;
}

wp_status wp_step_standby_flush(wp_standby *standby)
{
    const wp_wal *wal = &standby->store->wal;
    WP_TRY(await_streaming(standby, wal->flushed < wal->written));
    return flush_written(standby->store);
}

wp_status wp_step_send_reply(wp_standby *standby)
{
    const wp_store *store = standby->store;
    wp_report report = {store->wal.written, store->wal.flushed, store->startup.replayed};
    wp_report *last = &standby->receiver.reported;
    WP_TRY(await_streaming(standby, memcmp(&report, last, sizeof report) != 0));
    WP_TRY(wp_connection_send(standby->connection,
                              &(wp_message){.kind = WP_MESSAGE_REPLY, .report = report}));
    *last = report;
    return WP_OK;
}

wp_status wp_step_stop_receiver(wp_standby *standby)
{
    WP_TRY(wp_await(standby->store, standby->receiver.phase != WP_STOPPED &&
                                        wp_connection_is_lost(standby->connection)));
    /* The buffer goes: the primary may come back with other records at those positions. */
    standby->receiver = (wp_receiver){0};
    return flush_written(standby->store);
}
