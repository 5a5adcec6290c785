/* A primary's life, and the steps of its backends. */
#include <stdlib.h>

#include "streaming/streaming.h"

wp_status wp_primary_init(wp_primary *primary, wp_store *store, wp_primary_settings settings)
{
    if (settings.protocol > WP_OVERLAPPED)
        return WP_FAIL(WP_INVALID, "there is no protocol %u", settings.protocol);
    if (settings.wal_buffers == 0)
        return WP_FAIL(WP_INVALID, "the WAL buffers cannot be empty");
    *primary = (wp_primary){
        .store = store, .settings = settings, .connection = calloc(1, sizeof(wp_connection))};
    return primary->connection ? WP_OK : WP_OUT_OF_MEMORY();
}

void wp_primary_free(wp_primary *primary)
{
    if (primary->connection)
        wp_connection_close(primary->connection);
    free(primary->connection);
    *primary = (wp_primary){0};
}

bool wp_primary_may_insert(const wp_primary *primary)
{
    const wp_wal *wal = &primary->store->wal;
    return primary->state == WP_PRIMARY_RUNNING &&
           wal->inserted - wal->written < primary->settings.wal_buffers;
}

void wp_begin_commit(wp_primary *primary, wp_waiter *waiter, wp_lsn lsn)
{
    *waiter = (wp_waiter){.level = waiter->level, .lsn = lsn, .next = primary->waiting};
    primary->waiting = waiter;
}

wp_status wp_step_primary_insert(wp_primary *primary, const wp_change *change, wp_waiter *waiter)
{
    wp_backend backend = {0};
    WP_TRY(wp_await(primary->store, wp_primary_may_insert(primary)));
    WP_TRY(wp_step_lock_page(primary->store, &backend, change));
    WP_TRY(wp_step_log_change(primary->store, &backend));
    if (waiter)
        wp_begin_commit(primary, waiter, primary->store->wal.inserted);
    return WP_OK;
}

wp_status wp_step_primary_write(wp_primary *primary)
{
    return wp_step_write_wal(primary->store);
}

wp_status wp_step_primary_flush(wp_primary *primary)
{
    return wp_step_sync_wal(primary->store);
}

/* How far commits of this level are done.  No reply stands in for the primary's own flush. */
static wp_lsn done_up_to(const wp_primary *primary, wp_commit_level level)
{
    const wp_report *reported = &primary->sender.reported;
    wp_lsn flushed = primary->store->wal.flushed;
    switch (level) {
    case WP_COMMIT_OFF:
        return primary->store->wal.inserted;
    case WP_COMMIT_LOCAL:
        return flushed;
    case WP_COMMIT_REMOTE_WRITE:
        return wp_min(flushed, reported->write);
    case WP_COMMIT_ON:
        return wp_min(flushed, reported->flush);
    default:
        return wp_min(flushed, reported->apply);
    }
}

wp_status wp_step_release_commits(wp_primary *primary)
{
    WP_TRY(wp_await(primary->store, true));
    wp_status status = WP_WAIT;
    for (wp_waiter **link = &primary->waiting; *link;) {
        wp_waiter *waiter = *link;
        if (waiter->lsn > done_up_to(primary, waiter->level)) {
            link = &waiter->next;
            continue;
        }
        *link = waiter->next;
        waiter->released = true;
        status = WP_OK;
    }
    return status;
}

wp_status wp_step_begin_shutdown(wp_primary *primary)
{
    WP_TRY(wp_await(primary->store, primary->state == WP_PRIMARY_RUNNING));
    for (; primary->waiting; primary->waiting = primary->waiting->next)
        primary->waiting->abandoned = true;
    primary->state = WP_PRIMARY_STOPPING;
    return WP_OK;
}

wp_status wp_step_finish_shutdown(wp_primary *primary)
{
    const wp_sender *sender = &primary->sender;
    const wp_wal *wal = &primary->store->wal;
    /* The flush position would not do: it may cover a tail that the standby cannot yet read. */
    bool has_all_wal = sender->reported.resume == wal->inserted;
    WP_TRY(wp_await(primary->store, primary->state == WP_PRIMARY_STOPPING &&
                                        wal->flushed == wal->inserted &&
                                        (sender->phase != WP_STREAMING || has_all_wal)));
    wp_connection_close(primary->connection);
    primary->sender = (wp_sender){0};
    primary->state = WP_PRIMARY_STOPPED;
    return WP_OK;
}
