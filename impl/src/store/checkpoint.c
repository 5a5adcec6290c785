/* The steps of a checkpoint, or on a standby a restartpoint.  Writers write its pages. */
#include "store/store.h"

static bool restartpoint_is_due(const wp_store *store)
{
    return store->phase == WP_RECOVERING && store->control.standby &&
           store->startup.invalid_count == 0 &&
           store->startup.last_checkpoint.lsn > store->control.checkpoint;
}

static bool checkpoint_is_due(const wp_store *store)
{
    return store->phase == WP_RUNNING ||
           (store->phase == WP_FINISHING && store->control.checkpoint <= store->startup.replayed);
}

wp_status wp_step_begin_checkpoint(wp_store *store)
{
    WP_TRY(wp_await(store, store->checkpoint.next == WP_BEGIN_CHECKPOINT &&
                               (restartpoint_is_due(store) || checkpoint_is_due(store))));
    if (restartpoint_is_due(store))
        store->checkpoint.record = store->startup.last_checkpoint;
    else
        store->checkpoint.record =
            (wp_checkpoint_record){0, store->wal.inserted, store->options.mode};
    store->redo_point = store->checkpoint.record.redo;
    /* Not before the redo point is set, or a page changed in between would escape redo and us. */
    for (uint32_t i = 0; i < store->pool.size; i++)
        store->pool.buffers[i].needed = store->pool.buffers[i].dirty;
    store->checkpoint.next = WP_SYNC_DATA;
    return WP_OK;
}

static bool all_needed_are_written(const wp_store *store)
{
    for (uint32_t i = 0; i < store->pool.size; i++)
        if (store->pool.buffers[i].needed)
            return false;
    return true;
}

wp_status wp_step_sync_data(wp_store *store)
{
    WP_TRY(
        wp_await(store, store->checkpoint.next == WP_SYNC_DATA && all_needed_are_written(store)));
    /* Before the control file moves the redo point past the WAL that could redo these writes. */
    WP_MUST(store, wp_relations_sync(&store->relations));
    store->checkpoint.next =
        store->checkpoint.record.lsn ? WP_UPDATE_CONTROL_FILE : WP_LOG_CHECKPOINT;
    return WP_OK;
}

wp_status wp_step_log_checkpoint(wp_store *store)
{
    wp_checkpoint_record *record = &store->checkpoint.record;
    WP_TRY(wp_await(store, store->checkpoint.next == WP_LOG_CHECKPOINT));
    WP_TRY(wp_insert_record(store, &(wp_record){.kind = WP_RECORD_CHECKPOINT,
                                                .redo = record->redo,
                                                .mode = record->mode,
                                                .history = store->history}));
    record->lsn = store->wal.inserted;
    store->checkpoint.next = WP_UPDATE_CONTROL_FILE;
    return WP_OK;
}

wp_status wp_step_update_control_file(wp_store *store)
{
    wp_checkpoint_record *record = &store->checkpoint.record;
    /* The record is flushed first, or a start could find the control file naming lost WAL. */
    WP_TRY(wp_await(store, store->checkpoint.next == WP_UPDATE_CONTROL_FILE &&
                               record->lsn <= store->wal.flushed));
    /* First, as redo will no longer come by the pages and truncations before the redo point. */
    WP_MUST(store, wp_inventory_save(&store->inventory, store->vfs));
    wp_control control = store->control;
    control.checkpoint = record->lsn;
    control.redo = record->redo;
    control.mode = record->mode;
    control.min_recovery = control.standby ? wp_max(control.min_recovery, record->lsn) : 0;
    WP_TRY(wp_set_control(store, control));
    record->lsn = 0;
    store->checkpoint.next = WP_REMOVE_OLD_WAL;
    return WP_OK;
}

wp_status wp_step_remove_old_wal(wp_store *store)
{
    WP_TRY(wp_await(store, store->checkpoint.next == WP_REMOVE_OLD_WAL));
    /* Only now: until the control file was synced, a start needed the WAL of the old redo point. */
    bool backing_up = store->backup.next != WP_START_BACKUP;
    WP_MUST(store, wp_wal_recycle(&store->wal,
                                  backing_up ? store->backup.label.redo : store->control.redo));
    WP_MUST(store, wp_relations_unlink_dropped(&store->relations));
    store->checkpoint.next = WP_BEGIN_CHECKPOINT;
    return WP_OK;
}
