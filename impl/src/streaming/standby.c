/* A standby's life, and the steps of its startup process. */
#include <stdlib.h>

#include "streaming/streaming.h"

wp_status wp_standby_format(const wp_store *primary, wp_vfs *target)
{
    /* Otherwise the mode under which its first WAL was written is no longer on record. */
    if (primary->phase != WP_RUNNING || primary->control.checkpoint > 0)
        return WP_FAIL(WP_REFUSED, "the primary is not new: make the standby from a backup");
    WP_TRY(wp_vfs_require_empty(target, WP_CONTROL_DRAFT_NAME));
    wp_control control = primary->control;
    control.standby = true;
    return wp_control_create(target, &control);
}

wp_status wp_standby_init(wp_standby *standby, wp_store *store, wp_protocol protocol,
                          uint32_t buffer_size)
{
    if (protocol > WP_OVERLAPPED)
        return WP_FAIL(WP_INVALID, "there is no protocol %u", protocol);
    if (buffer_size == 0)
        return WP_FAIL(WP_INVALID, "a standby's buffer cannot be empty");
    *standby = (wp_standby){.store = store,
                            .protocol = protocol,
                            .connection = calloc(1, sizeof(wp_connection)),
                            .buffer = malloc(buffer_size),
                            .buffer_size = buffer_size};
    if (standby->connection && standby->buffer)
        return WP_OK;
    wp_standby_free(standby);
    return WP_OUT_OF_MEMORY();
}

void wp_standby_free(wp_standby *standby)
{
    if (standby->connection)
        wp_connection_close(standby->connection);
    free(standby->connection);
    free(standby->buffer);
    *standby = (wp_standby){0};
}

/* With no tail, all the WAL is confirmed, so a change of protocol can set or lift the bound. */
static wp_status adopt_protocol(wp_standby *standby)
{
    wp_control control = standby->store->control;
    wp_replay_limit limit = standby->protocol == WP_OVERLAPPED ? WP_TO_BOUND : WP_TO_END;
    if (control.limit == limit || control.limit == WP_PROMOTING)
        return WP_OK;
    control.limit = limit;
    control.bound = limit == WP_TO_BOUND ? standby->store->wal.flushed : 0;
    return wp_set_control(standby->store, control);
}

wp_status wp_step_standby_restart(wp_standby *standby)
{
    wp_store *store = standby->store;
    WP_TRY(wp_step_start_server(store));
    if (!store->control.standby)
        return wp_must(store, WP_FAIL(WP_REFUSED, "the store is not a standby, or was promoted"));
    if (wp_has_tail(store) && standby->protocol != WP_OVERLAPPED)
        return wp_must(
            store,
            WP_FAIL(
                WP_REFUSED,
                "the standby has unconfirmed WAL, which only the overlapped protocol keeps safe"));
    WP_TRY(wp_prepare_redo(store));
    return adopt_protocol(standby);
}

/* ---- Replay ---- */

wp_status wp_step_replay(wp_standby *standby)
{
    wp_store *store = standby->store;
    WP_TRY(wp_await(store,
                    store->phase == WP_RECOVERING && store->startup.replayed < wp_readable(store)));
    wp_status status = wp_step_redo(store);
    if (status != WP_WAIT || store->pool.free)
        return status;
    WP_TRY(wp_evict_victims(store));
    return wp_step_redo(store);
}

wp_status wp_restartpoint(wp_standby *standby)
{
    wp_store *store = standby->store;
    /* Its sync of the folder would make a part of the cut durable. */
    WP_TRY(wp_await(store, store->phase == WP_RECOVERING && !store->wal.is_cut));
    WP_TRY(wp_step_begin_checkpoint(store));
    WP_TRY(wp_write_checkpoint(store));
    WP_TRY(wp_step_update_control_file(store));
    return wp_step_remove_old_wal(store);
}

/* ---- Promotion ---- */

wp_status wp_step_begin_promotion(wp_standby *standby)
{
    wp_store *store = standby->store;
    WP_TRY(wp_await(store, store->phase == WP_RECOVERING && standby->receiver.phase == WP_STOPPED &&
                               store->control.limit != WP_PROMOTING));
    return wp_set_control(store, wp_promoting_control(store));
}

wp_status wp_step_promote(wp_standby *standby)
{
    /* EndRedo waits until all the WAL is replayed, and the receiver flushed it as it stopped. */
    WP_TRY(wp_await(standby->store, standby->store->control.limit == WP_PROMOTING));
    return wp_step_end_redo(standby->store);
}

wp_status wp_finish_promotion(wp_standby *standby)
{
    wp_store *store = standby->store;
    pthread_mutex_lock(&store->mutex);
    wp_status status = wp_await(store, store->phase == WP_FINISHING);
    pthread_mutex_unlock(&store->mutex);
    WP_TRY(status);
    WP_TRY(wp_checkpoint(store));
    pthread_mutex_lock(&store->mutex);
    status = wp_step_open_for_writes(store);
    pthread_cond_broadcast(&store->stepped);
    pthread_mutex_unlock(&store->mutex);
    return status;
}
