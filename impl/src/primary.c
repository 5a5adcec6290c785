/* A primary's life, and the steps of its backends. */
#include <stdlib.h>

#include "streaming.h"

wp_status wp_primary_init(wp_primary *primary, wp_store *store, wp_protocol protocol)
{
    *primary = (wp_primary){
        .store = store, .protocol = protocol, .connection = calloc(1, sizeof(wp_connection))};
    return primary->connection ? WP_OK : WP_OUT_OF_MEMORY();
}

void wp_primary_free(wp_primary *primary)
{
    if (primary->connection)
        wp_connection_close(primary->connection);
    free(primary->connection);
    *primary = (wp_primary){0};
}

void wp_wait_for_standby(wp_primary *primary, wp_waiter *waiter, wp_lsn lsn)
{
    *waiter = (wp_waiter){.lsn = lsn, .next = primary->waiting};
    primary->waiting = waiter;
}

wp_status wp_step_primary_insert(wp_primary *primary, const wp_change *change, wp_waiter *waiter)
{
    wp_backend backend = {0};
    WP_TRY(wp_step_lock_page(primary->store, &backend, change));
    WP_TRY(wp_step_log_change(primary->store, &backend));
    if (waiter)
        wp_wait_for_standby(primary, waiter, primary->store->wal.inserted);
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

wp_status wp_step_release_commits(wp_primary *primary)
{
    WP_TRY(wp_await(primary->store, true));
    wp_lsn limit = wp_min(primary->store->wal.flushed, primary->sender.reported.flush);
    wp_status status = WP_WAIT;
    for (wp_waiter **link = &primary->waiting; *link;) {
        wp_waiter *waiter = *link;
        if (waiter->lsn > limit) {
            link = &waiter->next;
            continue;
        }
        *link = waiter->next;
        waiter->released = true;
        status = WP_OK;
    }
    return status;
}
