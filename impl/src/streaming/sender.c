/* The steps of the walsender.  An error in one costs the connection, and not the store. */
#include <inttypes.h>

#include "streaming/streaming.h"

static wp_status await_streaming(const wp_primary *primary, bool enabled)
{
    return wp_await(primary->store, primary->sender.phase == WP_STREAMING && enabled);
}

static wp_status send_frames(wp_primary *primary, const uint8_t *frames, size_t size)
{
    wp_sender *sender = &primary->sender;
    wp_message message = {.kind = WP_MESSAGE_WAL,
                          .start = sender->sent,
                          .flush = primary->store->wal.flushed,
                          .tail = frames,
                          .tail_size = size};
    WP_TRY(wp_connection_send(primary->connection, &message));
    sender->sent += size;
    sender->announced = message.flush;
    return WP_OK;
}

/* Reads `size` bytes of the `available`, and finds how many of them are whole records. */
static wp_status read_frames(wp_primary *primary, uint8_t *frames, size_t size, uint64_t available,
                             size_t *whole)
{
    const wp_sender *sender = &primary->sender;
    WP_TRY(wp_wal_read_inserted(&primary->store->wal, sender->sent, frames, size));
    WP_TRY(wp_check_frames(frames, size, sender->sent, whole));
    if (*whole == 0 && size == available)
        return WP_FAIL(WP_CORRUPT, "no WAL record starts at %" PRIu64, sender->sent);
    if (*whole == 0 && size == sender->window)
        return WP_FAIL(WP_REFUSED,
                       "the WAL record at %" PRIu64
                       " is larger than the standby's buffer of %zu bytes",
                       sender->sent, size);
    return WP_OK;
}

static bool is_worth_sending(const wp_primary *primary, uint64_t size)
{
    const wp_sender *sender = &primary->sender;
    return size > 0 && (!sender->early || size >= primary->settings.min_send ||
                        sender->sent < primary->store->wal.written);
}

/* Staged: the standby can always make room up to here, so no announcement is stuck behind WAL. */
static wp_lsn window_end(const wp_primary *primary)
{
    const wp_sender *sender = &primary->sender;
    bool is_staged = primary->settings.protocol == WP_STAGED;
    return (is_staged ? wp_min(sender->sent, sender->announced) : sender->sent) + sender->window;
}

wp_status wp_step_send_wal(wp_primary *primary, size_t most)
{
    const wp_sender *sender = &primary->sender;
    const wp_wal *wal = &primary->store->wal;
    wp_lsn limit = sender->early ? wal->inserted : wal->flushed;
    wp_lsn end = wp_min(wp_min(limit, window_end(primary)),
                        sender->sent + wp_min(most, WP_MAX_WAL_IN_MESSAGE));
    WP_TRY(await_streaming(primary,
                           sender->sent < end && is_worth_sending(primary, end - sender->sent)));
    WP_TRY(wp_connection_drain(primary->connection));

    uint8_t *frames = primary->connection->outbox + WP_WAL_MESSAGE_OVERHEAD;
    size_t whole;
    wp_status status =
        read_frames(primary, frames, end - sender->sent, limit - sender->sent, &whole);
    if (status != WP_OK)
        return wp_connection_fail(primary->connection, status);
    return is_worth_sending(primary, whole) ? send_frames(primary, frames, whole) : WP_WAIT;
}

wp_status wp_step_announce_flush(wp_primary *primary)
{
    const wp_sender *sender = &primary->sender;
    WP_TRY(
        await_streaming(primary, sender->early && sender->announced < primary->store->wal.flushed));
    return send_frames(primary, NULL, 0);
}

static wp_status check_report(const wp_primary *primary, const wp_report *report)
{
    const wp_sender *sender = &primary->sender;
    wp_lsn confirmed = primary->settings.protocol == WP_OVERLAPPED ? report->resume : report->write;
    if (report->write > sender->sent)
        return WP_FAIL(WP_CORRUPT, "the standby reports WAL up to %" PRIu64 ", which was not sent",
                       report->write);
    if (confirmed > sender->announced)
        return WP_FAIL(WP_CORRUPT,
                       "the standby relies on WAL up to %" PRIu64 ", which was not confirmed to it",
                       confirmed);
    return WP_OK;
}

wp_status wp_step_receive_reply(wp_primary *primary)
{
    wp_wal *wal = &primary->store->wal;
    wp_message reply;
    WP_TRY(await_streaming(primary, true));
    WP_TRY(wp_connection_receive(primary->connection, WP_MESSAGE_REPLY, &reply));
    wp_status status = check_report(primary, &reply.report);
    if (status != WP_OK)
        return wp_connection_fail(primary->connection, status);
    primary->sender.reported = reply.report;
    /* Not the flush position: a tail is streamed again. */
    if (wal->retained != WP_NOTHING_RETAINED)
        wal->retained = reply.report.resume;
    return WP_OK;
}

wp_status wp_step_stop_sender(wp_primary *primary)
{
    WP_TRY(wp_await(primary->store, primary->sender.phase != WP_STOPPED &&
                                        wp_connection_is_lost(primary->connection)));
    primary->sender = (wp_sender){0};
    return WP_OK;
}
