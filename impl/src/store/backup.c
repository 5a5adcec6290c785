/* The steps of an online backup.  An error in one costs the backup, and not the store. */
#include "store/store.h"

wp_status wp_step_start_backup(wp_store *store, wp_vfs *target)
{
    WP_TRY(wp_await(store, store->phase == WP_RUNNING && store->backup.next == WP_START_BACKUP &&
                               store->checkpoint.next == WP_BEGIN_CHECKPOINT));
    WP_TRY(wp_vfs_require_empty(target, NULL));
    store->backup.target.vfs = target;
    store->backup.label = store->control;
    store->backup.next = WP_WRITE_LABEL;
    return WP_OK;
}

wp_status wp_step_write_label(wp_store *store)
{
    /* Only a checkpoint that began once images were forced has written all that lacks one. */
    WP_TRY(wp_await(store, store->backup.next == WP_WRITE_LABEL &&
                               store->control.checkpoint > store->backup.label.checkpoint));
    store->backup.label = store->control;
    store->backup.next = WP_BACK_UP_PAGE;
    return WP_OK;
}

wp_status wp_step_back_up_page(wp_store *store, wp_page_id id)
{
    uint8_t page[WP_PAGE_SIZE];
    WP_TRY(wp_await(store, store->backup.next == WP_BACK_UP_PAGE));
    WP_TRY(wp_relations_read(&store->relations, id, page));
    return wp_relations_write(&store->backup.target, id, &(struct iovec){page, sizeof page}, 1);
}

wp_status wp_step_stop_backup(wp_store *store)
{
    WP_TRY(wp_await(store, store->backup.next == WP_BACK_UP_PAGE));
    /* What the copy lacks of these pages is in the WAL up to its minimum recovery point. */
    WP_TRY(wp_inventory_write(&store->inventory, store->backup.target.vfs));
    store->backup.label.standby = true;
    store->backup.label.min_recovery = store->wal.inserted;
    store->backup.next = WP_BACKUP_DONE;
    return WP_OK;
}

wp_status wp_seal_backup(wp_store *store)
{
    wp_vfs *target = store->backup.target.vfs;
    WP_TRY(wp_await(store, store->backup.next == WP_BACKUP_DONE &&
                               store->backup.label.min_recovery <= store->wal.flushed));
    WP_TRY(wp_wal_copy(&store->wal, target));
    WP_TRY(wp_vfs_sync_all(target));
    return wp_control_create(target, &store->backup.label);
}

void wp_end_backup(wp_store *store)
{
    wp_relations_close(&store->backup.target);
    store->backup.label = (wp_control){0};
    store->backup.next = WP_START_BACKUP;
}
