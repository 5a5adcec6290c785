/* The four steps by which a standby and a primary agree to stream. */
#include <inttypes.h>

#include "streaming/streaming.h"

static wp_status check_identity(const wp_control *own, const wp_message *peer)
{
    bool is_primary = peer->kind == WP_MESSAGE_REQUEST;
    if (peer->system != own->system)
        return WP_FAIL(
            WP_REFUSED,
            "the standby belongs to another primary: its system identifier is %016" PRIx64
            ", not %016" PRIx64,
            is_primary ? peer->system : own->system, is_primary ? own->system : peer->system);
    if (peer->timeline != own->timeline)
        return WP_FAIL(
            WP_REFUSED,
            "a promotion has parted them: the standby is on timeline %u, and the primary on %u",
            is_primary ? peer->timeline : own->timeline,
            is_primary ? own->timeline : peer->timeline);
    return WP_OK;
}

/* ---- The standby asks ---- */

static wp_status introduce(wp_standby *standby, wp_message *request)
{
    wp_store *store = standby->store;
    WP_MUST(store, wp_readable_history(store, &request->history));
    if (!standby->is_renamed)
        WP_MUST(store, wp_slot_prepare_claim(store->vfs, &standby->claim));
    request->claim = standby->claim;
    return WP_OK;
}

wp_status wp_step_connect_request(wp_standby *standby, wp_socket *socket, bool asks_early)
{
    const wp_store *store = standby->store;
    /* Not wp_await: on an error, the caller could not tell who has the socket. */
    if (store->phase != WP_RECOVERING || store->control.limit == WP_PROMOTING ||
        standby->receiver.phase != WP_STOPPED)
        return WP_WAIT;
    wp_connection_open(standby->connection, socket);
    /* A tail may hold acknowledged commits, or WAL that is lost.  It stays, and is compared. */
    wp_lsn start = wp_readable(store);
    wp_message request = {.kind = WP_MESSAGE_REQUEST,
                          .system = store->control.system,
                          .timeline = store->control.timeline,
                          .start = start,
                          .buffer_size = standby->buffer_size,
                          .protocol = asks_early ? standby->protocol : WP_FLUSH_FIRST};
    standby->receiver.phase = WP_CONNECTING;
    standby->receiver.early = request.protocol != WP_FLUSH_FIRST;
    standby->receiver.written = standby->receiver.confirmed = start;
    wp_status status = introduce(standby, &request);
    if (status != WP_OK)
        return wp_connection_fail(standby->connection, status);
    return wp_connection_send(standby->connection, &request);
}

/* ---- The primary answers ---- */

wp_status wp_step_connect_admit(wp_primary *primary, wp_socket *socket)
{
    /* Not wp_await, for the same reason. */
    if (!wp_insert_allowed(primary->store) || primary->state != WP_PRIMARY_RUNNING ||
        primary->sender.phase != WP_STOPPED)
        return WP_WAIT;
    wp_connection_open(primary->connection, socket);
    primary->sender.phase = WP_CONNECTING;
    return WP_OK;
}

static wp_status check_request(const wp_primary *primary, const wp_message *request)
{
    const wp_wal *wal = &primary->store->wal;
    WP_TRY(check_identity(&primary->store->control, request));
    if (primary->state != WP_PRIMARY_RUNNING)
        return WP_FAIL(WP_REFUSED, "the primary is shutting down");
    if (request->start > wal->flushed)
        return WP_FAIL(WP_REFUSED,
                       "the standby is at %" PRIu64
                       ", ahead of the primary's flush position, %" PRIu64,
                       request->start, wal->flushed);
    if (request->start < wal->removed)
        return WP_FAIL(WP_REFUSED,
                       "the standby is at %" PRIu64 ", and the WAL before %" PRIu64
                       " has been removed",
                       request->start, wal->removed);
    return wp_check_history(primary->store, request->start, request->history);
}

static wp_status grant_slot(wp_store *store, const wp_message *request)
{
    uint64_t holder;
    if (store->wal.retained == WP_NOTHING_RETAINED)
        return WP_OK;
    WP_TRY(wp_slot_holder(store->vfs, &holder));
    if (holder != WP_NO_HOLDER && holder != request->claim.held && holder != request->claim.asked)
        return WP_FAIL(WP_REFUSED, "the primary's one slot belongs to another standby");
    /* A copy of a running standby has its name, but falls behind it. */
    if (request->start < store->wal.retained)
        return WP_FAIL(
            WP_REFUSED,
            "the primary's one slot belongs to another standby, which has reached %" PRIu64
            ": this one is at %" PRIu64,
            store->wal.retained, request->start);
    if (holder != request->claim.asked)
        WP_MUST(store, wp_slot_rename_holder(store->vfs, request->claim.asked));
    return WP_OK;
}

wp_status wp_step_connect_accept(wp_primary *primary)
{
    const wp_store *store = primary->store;
    wp_message request;
    WP_TRY(wp_await(store, primary->sender.phase == WP_CONNECTING));
    WP_TRY(wp_connection_receive(primary->connection, WP_MESSAGE_REQUEST, &request));
    wp_status status = check_request(primary, &request);
    if (status == WP_OK)
        status = grant_slot(primary->store, &request);
    if (status != WP_OK)
        return wp_connection_fail(primary->connection, status);
    wp_protocol agreed =
        request.protocol == primary->settings.protocol ? request.protocol : WP_FLUSH_FIRST;
    wp_message accept = {.kind = WP_MESSAGE_ACCEPT,
                         .system = store->control.system,
                         .timeline = store->control.timeline,
                         .protocol = agreed,
                         .mode = store->options.mode};
    WP_TRY(wp_connection_send(primary->connection, &accept));
    primary->sender = (wp_sender){.phase = WP_STREAMING,
                                  .early = agreed != WP_FLUSH_FIRST,
                                  .window = request.buffer_size,
                                  .sent = request.start,
                                  .announced = request.start};
    return WP_OK;
}

/* ---- The standby checks the answer ---- */

static wp_status check_accept(const wp_standby *standby, const wp_message *accept)
{
    WP_TRY(check_identity(&standby->store->control, accept));
    if (accept->protocol != WP_FLUSH_FIRST &&
        (!standby->receiver.early || accept->protocol != standby->protocol))
        return WP_FAIL(WP_CORRUPT, "the primary would use a protocol that was not asked for");
    /* Replay would refuse too, but only after commits had come to rely on this standby. */
    if (wp_check_replay(standby->store, accept->mode) != WP_OK)
        return WP_FAIL(WP_REFUSED,
                       "a standby with %s needs page images, and a primary with %s logs none",
                       wp_mode_name(standby->store->options.mode), wp_mode_name(accept->mode));
    return WP_OK;
}

wp_status wp_step_connect_finish(wp_standby *standby)
{
    wp_message accept;
    WP_TRY(wp_await(standby->store, standby->receiver.phase == WP_CONNECTING));
    WP_TRY(wp_connection_drain(standby->connection));
    WP_TRY(wp_connection_receive(standby->connection, WP_MESSAGE_ACCEPT, &accept));
    wp_status status = check_accept(standby, &accept);
    if (status == WP_OK && !standby->is_renamed)
        status =
            wp_must(standby->store, wp_slot_settle_claim(standby->store->vfs, &standby->claim));
    if (status != WP_OK)
        return wp_connection_fail(standby->connection, status);
    standby->is_renamed = true;
    standby->receiver.phase = WP_STREAMING;
    standby->receiver.early = accept.protocol != WP_FLUSH_FIRST;
    return WP_OK;
}
