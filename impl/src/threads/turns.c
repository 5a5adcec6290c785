#include "threads/turns.h"

bool wp_lets_others_in(const wp_store *store)
{
    return store->is_shared && store->phase == WP_RUNNING;
}

bool wp_step_out(wp_store *store)
{
    if (!wp_lets_others_in(store))
        return false;
    pthread_cond_broadcast(&store->stepped);
    pthread_mutex_unlock(&store->mutex);
    return true;
}

void wp_step_in(wp_store *store, bool was_out)
{
    if (was_out)
        pthread_mutex_lock(&store->mutex);
}

wp_status wp_pass(wp_store *store, wp_status status)
{
    if (status == WP_OK)
        wp_step_in(store, wp_step_out(store));
    return status;
}

wp_status wp_sleep_until_stepped(wp_store *store)
{
    pthread_cond_wait(&store->stepped, &store->mutex);
    return WP_OK;
}

void wp_await_writable(wp_store *store, wp_file_kind kind)
{
    while (store->syncs[kind].holds_writes)
        pthread_cond_wait(&store->syncs[kind].ended, &store->mutex);
}

void wp_await_wal_room(wp_store *store, uint64_t limit)
{
    wp_sync_turn *turn = &store->syncs[WP_WAL_FILES];
    while (store->wal.inserted - store->wal.written >= limit && turn->holds_writes)
        pthread_cond_wait(&turn->ended, &store->mutex);
}

static wp_status sync_once(wp_store *store, wp_file_kind kind)
{
    WP_TRY(wp_await(store, true));
    if (!wp_tracker_plan_sync(&store->tracker, kind))
        return WP_OK;
    bool is_out = wp_step_out(store);
    wp_status status = wp_tracker_sync_ahead(&store->tracker, kind);
    wp_step_in(store, is_out);
    return wp_must(store, status);
}

wp_status wp_sync_ahead(wp_store *store, wp_file_kind kind)
{
    wp_sync_turn *turn = &store->syncs[kind];
    while (turn->is_taken)
        pthread_cond_wait(&turn->ended, &store->mutex);
    turn->is_taken = true;
    /* A sync of data files is long, so evictions go on, and wait only for a second, short one. */
    wp_status status = kind == WP_DATA_FILES ? sync_once(store, kind) : WP_OK;
    turn->holds_writes = true;
    if (status == WP_OK)
        status = sync_once(store, kind);
    turn->is_taken = turn->holds_writes = false;
    pthread_cond_broadcast(&turn->ended);
    return status;
}

static wp_status unless_needless(wp_status status)
{
    return status == WP_WAIT ? WP_OK : status;
}

wp_status wp_flush_wal_to(wp_store *store, wp_lsn lsn)
{
    wp_sync_turn *turn = &store->syncs[WP_WAL_FILES];
    while (store->wal.flushed < lsn && turn->is_taken)
        pthread_cond_wait(&turn->ended, &store->mutex);
    if (store->wal.flushed >= lsn)
        return WP_OK;
    WP_TRY(unless_needless(wp_step_write_wal(store)));
    WP_TRY(wp_sync_ahead(store, WP_WAL_FILES));
    return unless_needless(wp_step_sync_wal(store));
}
