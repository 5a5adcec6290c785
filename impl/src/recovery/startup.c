/* The first and last steps of recovery.  Between them come repair.c and redo.c. */
#include <inttypes.h>

#include "store/store.h"
#include "streaming/slot.h"

static bool needs_no_images(wp_mode mode)
{
    return mode == WP_DOUBLE_WRITES || mode == WP_ATOMIC_WRITES;
}

wp_status wp_check_replay(const wp_store *store, wp_mode logged_under)
{
    if (needs_no_images(logged_under) && !needs_no_images(store->options.mode))
        return WP_FAIL(WP_REFUSED,
                       "the WAL to replay has no page images: recover with %s, then change to %s",
                       wp_mode_name(logged_under), wp_mode_name(store->options.mode));
    return WP_OK;
}

/* Finds the end of the log, and refuses if its replay could tear a page that has no image. */
static wp_status scan_wal(wp_store *store, wp_lsn *end)
{
    wp_mode logged_under = store->control.mode;
    wp_frame frame;
    wp_record record;
    wp_status status;
    for (*end = store->control.redo; (status = wp_wal_read(&store->wal, *end, &frame)) == WP_OK;
         *end = frame.end) {
        WP_TRY(wp_record_decode(frame.payload, frame.payload_size, &record));
        if (record.kind == WP_RECORD_CHECKPOINT)
            logged_under = record.mode;
        else
            WP_TRY(wp_check_replay(store, logged_under));
    }
    if (status != WP_NOT_FOUND)
        return status;
    return WP_OK;
}

/* Only WAL that was never synced can be torn.  An earlier end is damage, and would lose commits. */
static wp_status check_end(wp_store *store, wp_lsn end)
{
    const wp_control *control = &store->control;
    wp_lsn synced;
    WP_TRY(wp_flush_mark_read(store->vfs, &synced));
    synced =
        wp_max(wp_max(synced, control->checkpoint), wp_max(control->min_recovery, control->bound));
    if (end >= synced)
        return WP_OK;
    return WP_FAIL(WP_CORRUPT,
                   "the WAL ends at %" PRIu64 ", but was synced up to %" PRIu64
                   ": \"%s\" or the next segment is missing or damaged",
                   end, synced, wp_numbered_name(WP_WAL_PREFIX, end / control->segment_size).text);
}

static wp_status load_inventory(wp_store *store)
{
    if (store->control.version < WP_FIRST_FORMAT_WITH_INVENTORY)
        return WP_OK;
    wp_status status = wp_inventory_load(&store->inventory, store->vfs);
    if (status != WP_NOT_FOUND)
        return status;
    /* The first checkpoint makes it. */
    return store->control.checkpoint == 0 ? WP_OK : WP_CORRUPT;
}

wp_status wp_step_start_server(wp_store *store)
{
    wp_lsn end;
    WP_TRY(wp_await(store, store->phase == WP_DOWN));
    /* After a failed sync, the cache may show a bound or a promotion that the disk lacks. */
    WP_TRY(wp_vfs_drop_caches(store->vfs, WP_CONTROL_NAME));
    WP_TRY(wp_control_read(store->vfs, &store->control));
    WP_TRY(wp_check_mode(store->options.mode, store->control.checksums));
    store->wal.segment_size = store->control.segment_size;
    WP_TRY(wp_vfs_drop_caches(store->vfs, WP_WAL_PREFIX));
    WP_TRY(scan_wal(store, &end));
    WP_TRY(check_end(store, end));
    WP_TRY(load_inventory(store));
    WP_TRY(wp_slot_check_files(store->vfs));
    WP_TRY(wp_wal_load_retention(&store->wal, store->control.redo));
    store->wal.inserted = store->wal.written = store->wal.flushed = end;
    store->redo_point = store->startup.replayed = store->control.redo;
    store->phase = WP_RECOVERING;
    store->startup.next = WP_SYNC_DATA_DIRECTORY;
    return WP_OK;
}

wp_status wp_step_sync_data_directory(wp_store *store)
{
    WP_TRY(wp_await(store, store->startup.next == WP_SYNC_DATA_DIRECTORY));
    WP_MUST(store, wp_wal_trim(&store->wal));
    /* After a process crash, what was just read may be only in the OS cache. */
    WP_MUST(store, wp_vfs_sync_all(store->vfs));
    /* After the sync, as only clean pages are dropped.  A failed sync leaves lost writes clean. */
    WP_MUST(store, wp_vfs_drop_caches(store->vfs, ""));
    WP_MUST(store, wp_flush_mark_set(&store->wal.mark, store->wal.flushed));
    if (store->control.version < WP_FORMAT_VERSION)
        WP_MUST(store, wp_upgrade(store));
    store->startup.next = WP_REPAIR_PAGES;
    return WP_OK;
}

wp_status wp_prepare_redo(wp_store *store)
{
    WP_TRY(wp_step_sync_data_directory(store));
    WP_TRY(wp_step_repair_pages(store));
    WP_TRY(wp_step_sync_repairs(store));
    return wp_step_clear_copies(store);
}

wp_control wp_promoting_control(const wp_store *store)
{
    wp_control control = store->control;
    if (control.limit == WP_PROMOTING)
        return control;
    control.limit = WP_PROMOTING;
    control.timeline++;
    /* The old primary may have other WAL where the tail is, so the tail is the new timeline's. */
    control.switch_point = wp_readable(store);
    return control;
}

wp_status wp_step_end_redo(wp_store *store)
{
    WP_TRY(wp_await(store, store->startup.next == WP_END_REDO &&
                               store->checkpoint.next == WP_BEGIN_CHECKPOINT));
    if (store->startup.invalid_count > 0)
        return wp_must(
            store, WP_FAIL(WP_CORRUPT, "the WAL changes block %u of relation %u, which is missing",
                           store->startup.invalid->block, store->startup.invalid->relation));
    if (store->control.standby) {
        wp_control promoted = wp_promoting_control(store);
        promoted.standby = false;
        promoted.limit = WP_TO_END;
        WP_TRY(wp_set_control(store, promoted));
    }
    store->phase = WP_FINISHING;
    store->startup.next = WP_OPEN_FOR_WRITES;
    return WP_OK;
}

wp_status wp_step_open_for_writes(wp_store *store)
{
    /* No change is logged before a checkpoint has recorded this start's mode. */
    WP_TRY(wp_await(store, store->startup.next == WP_OPEN_FOR_WRITES &&
                               store->control.checkpoint > store->startup.replayed &&
                               store->checkpoint.next == WP_BEGIN_CHECKPOINT));
    store->phase = WP_RUNNING;
    store->startup.replayed = 0;
    store->startup.next = WP_START_SERVER;
    return WP_OK;
}
