/* Takes the actions of specs/Storage.tla and StorageFaults.tla on the engine. */
#include <stdlib.h>

#include "common/crc32c.h"
#include "storage_rig.h"

storage_rig rig;

static void require(wp_status status)
{
    if (status != WP_OK)
        probe_die("setting up", wp_error());
}

static uint32_t bounded_argument(const char *name, uint32_t least, uint32_t most)
{
    uint64_t value = number_argument(name);
    if (value < least || value > most)
        probe_die("out of range", name);
    return (uint32_t)value;
}

static wp_page_id chosen_page(void)
{
    return page_id(bounded_argument("page", 1, rig.page_count));
}

/* The number at the end of the actor's name; the checkpointer has none, and is 0. */
static size_t chosen_actor(void)
{
    const char *name = text_argument("by");
    return wp_min(strtoul(name + strcspn(name, "0123456789"), NULL, 10), MAX_ACTORS);
}

static wp_writer *chosen_writer(void)
{
    return &rig.writers[chosen_actor()];
}

/* ---- Starting and stopping ---- */

static void lose_memory(void)
{
    wp_store_free(rig.store);
    rig.store = NULL;
    memset(rig.backends, 0, sizeof rig.backends);
    for (size_t i = 0; i <= MAX_ACTORS; i++)
        wp_writer_free(&rig.writers[i]);
    wp_sim_free(rig.backup_disk);
    rig.backup_disk = NULL;
    rig.pages_backed_up = 0;
}

static void new_store(void)
{
    rig.options.mode = WP_OFF;
    while (rig.options.mode < WP_ATOMIC_WRITES &&
           strcmp(wp_mode_name(rig.options.mode), text_argument("mode")) != 0)
        rig.options.mode++;
    rig.options.copy_slots = bounded_argument("slots", 1, MAX_SLOTS);
    require(wp_store_new(wp_sim_vfs(rig.disk), &rig.options, &rig.store));
    rig.store->doublewrite.per_extent = rig.slots_per_extent;
}

static void write_raw(uint32_t page, uint8_t *bytes)
{
    wp_relations files = {.vfs = wp_sim_vfs(rig.disk)};
    require(wp_relations_write(&files, page_id(page), &(struct iovec){bytes, WP_PAGE_SIZE}, 1));
    require(wp_relations_sync(&files));
    wp_relations_close(&files);
}

static void init(void)
{
    lose_memory();
    wp_sim_free(rig.disk);
    rig = (storage_rig){.page_count = bounded_argument("pages", 1, MAX_PAGES),
                        .blocks_per_relation = bounded_argument("blocks", 1, MAX_PAGES),
                        .backend_count = bounded_argument("backends", 1, MAX_ACTORS),
                        .evictor_count = bounded_argument("evictors", 1, MAX_ACTORS),
                        .slots_per_extent = bounded_argument("extent", 1, WP_SLOTS_PER_EXTENT),
                        .sector_size = bounded_argument("sector", 512, WP_PAGE_SIZE),
                        .options = {.compression = bounded_argument("compression", 0, WP_ZSTD),
                                    .pool_pages = bounded_argument("pool", 1, MAX_PAGES),
                                    .combine_limit = bounded_argument("combine", 1, MAX_PAGES),
                                    .combine_in_place = number_argument("in_place"),
                                    .checksums = number_argument("checksums"),
                                    .segment_size = bounded_argument("segment", 1, UINT32_MAX)}};
    rig.log.segment_size = rig.options.segment_size;
    rig.disk = wp_sim_new(rig.sector_size);
    new_store();
    require(wp_store_format(rig.store));
    uint8_t bytes[WP_PAGE_SIZE];
    for (uint32_t page = 1; page <= rig.page_count; page++) {
        wp_page_init(bytes, page_id(page));
        if (rig.options.checksums)
            wp_seal(bytes, sizeof bytes);
        if (indexed_argument("exists", page))
            write_raw(page, bytes);
    }
}

static wp_status start_server(void)
{
    if (rig.store)
        return wp_step_start_server(rig.store);
    new_store();
    wp_status status = wp_step_start_server(rig.store);
    if (status != WP_OK)
        lose_memory();
    return status;
}

/* ---- Steps that take arguments ---- */

static wp_status lock_page(wp_store *store)
{
    size_t backend = (chosen_actor() - 1) % MAX_ACTORS;
    wp_change change = {.page = chosen_page(), .bytes = rig.rows[backend], .size = ROW_SIZE};
    const uint8_t *page;
    if (wp_fetch_page(store, change.page, &page) == WP_OK)
        change.row = wp_page_rows(page);
    return wp_step_lock_page(store, &rig.backends[backend], &change);
}

static wp_status log_change(wp_store *store)
{
    size_t backend = (chosen_actor() - 1) % MAX_ACTORS;
    make_row(rig.rows[backend], (uint32_t)rig.log.inserted + 1);
    return wp_step_log_change(store, &rig.backends[backend]);
}

/* The client asks after each of its changes, newest first, and believes what it is told. */
static wp_status commit(wp_store *store)
{
    for (int64_t number = rig.log.inserted; number > rig.acked; number--) {
        if (rig.is_clients[number] && wp_step_commit(store, rig.log.ends[number]) == WP_OK) {
            rig.acked = number;
            return WP_OK;
        }
    }
    return WP_WAIT;
}

static wp_status start_write(wp_store *store)
{
    wp_batch_kind kind = number_argument("eager") ? WP_BATCH_EAGER : WP_BATCH_ALONE;
    return wp_step_start_write(store, chosen_writer(), chosen_page(),
                               chosen_actor() == 0 ? WP_BATCH_CHECKPOINT : kind);
}

static wp_status start_backup(wp_store *store)
{
    if (!rig.backup_disk)
        rig.backup_disk = wp_sim_new(rig.sector_size);
    return wp_step_start_backup(store, wp_sim_vfs(rig.backup_disk));
}

/* If the page is about to be written, the first `overlap` sectors of that write land first. */
static wp_status back_up_page(wp_store *store)
{
    uint32_t page = rig.pages_backed_up + 1;
    if (page > rig.page_count)
        return WP_WAIT;
    for (const wp_writer *writer = rig.writers; writer <= rig.writers + rig.evictor_count;
         writer++) {
        uint32_t index = page - page_number(writer->first);
        if (writer->next == WP_WRITE_PAGES && index < writer->count)
            wp_sim_overlap_read(rig.disk, writer->images[index],
                                number_argument("overlap") * rig.sector_size);
    }
    wp_status status = wp_step_back_up_page(store, page_id(page));
    wp_sim_overlap_read(rig.disk, NULL, 0);
    rig.pages_backed_up += status == WP_OK;
    return status;
}

/* ---- Faults ---- */

static wp_status power_loss(void)
{
    fates_begin();
    lose_memory();
    wp_sim_power_loss(rig.disk, fate_survives, NULL);
    return WP_OK;
}

static wp_status process_crash(wp_store *store)
{
    lose_memory();
    return WP_OK;
}

static wp_status restore_backup(wp_store *store)
{
    WP_TRY(wp_seal_backup(store));
    wp_sim *restored = rig.backup_disk;
    rig.backup_disk = NULL;
    lose_memory();
    wp_sim_free(rig.disk);
    rig.disk = restored;
    return power_loss();
}

/* Call this only when nothing is unsynced: it syncs the file that it damages. */
static wp_status decay(void)
{
    uint8_t garbage[WP_PAGE_SIZE];
    memset(garbage, 0xA5, sizeof garbage);
    if (rig.store)
        return WP_WAIT;
    if (number_argument("slot") == 0) {
        write_raw(bounded_argument("damaged", 1, rig.page_count), garbage);
        return WP_OK;
    }
    wp_vfs *vfs = wp_sim_vfs(rig.disk);
    int file;
    uint64_t offset = last_byte_of_copy(bounded_argument("slot", 1, MAX_SLOTS) - 1);
    if (offset == 0)
        return WP_OK;
    wp_sim_peek(rig.disk, WP_SIM_CACHED, WP_DOUBLEWRITE_NAME, garbage, 1, offset);
    garbage[0]++;
    if (vfs->open(vfs, WP_DOUBLEWRITE_NAME, false, &file) ||
        wp_vfs_write(vfs, file, garbage, 1, offset) || vfs->sync(vfs, file))
        probe_die("Decay", "cannot damage the slot");
    wp_vfs_close(vfs, &file);
    return WP_OK;
}

static wp_status take(const char *action);

/* The step named by `during` meets a failing sync.  An engine that stops then goes down. */
static wp_status fail_sync(const char *prefix)
{
    fates_begin();
    wp_sim_fail_sync(rig.disk, prefix, fate_survives, NULL);
    wp_sim_set_cache_unaware(rig.disk, number_argument("unaware"));
    wp_status status = take(text_argument("during"));
    wp_sim_fail_sync(rig.disk, NULL, NULL, NULL);
    if (status != WP_WAIT && rig.store->phase == WP_FAILED)
        lose_memory();
    return status == WP_WAIT ? WP_WAIT : WP_OK;
}

/* ---- Dispatch ---- */

static wp_status read_page(wp_store *store)
{
    return wp_step_read_page(store, chosen_page());
}
static wp_status evict_page(wp_store *store)
{
    return wp_step_evict_page(store, chosen_page());
}
static wp_status set_hint(wp_store *store)
{
    return wp_step_set_hint(store, chosen_page(), NULL);
}
static wp_status truncate_from(wp_store *store)
{
    return wp_step_truncate(store, chosen_page());
}
static wp_status drop(wp_store *store)
{
    return wp_step_drop(store, chosen_page().relation);
}

static const struct {
    const char *action;
    wp_status (*by_store)(wp_store *);
    wp_status (*by_writer)(wp_store *, wp_writer *);
    const char *failing_sync;
} steps[] = {
    {"LockPage", .by_store = lock_page},
    {"LogChange", .by_store = log_change},
    {"ReadPage", .by_store = read_page},
    {"EvictPage", .by_store = evict_page},
    {"SetHint", .by_store = set_hint},
    {"Commit", .by_store = commit},
    {"Truncate", .by_store = truncate_from},
    {"Drop", .by_store = drop},
    {"WriteWal", .by_store = wp_step_write_wal},
    {"SyncWal", .by_store = wp_step_sync_wal},
    {"StartWrite", .by_store = start_write},
    {"FlushWal", .by_writer = wp_step_flush_wal},
    {"CopyPages", .by_writer = wp_step_copy_pages},
    {"SyncCopies", .by_writer = wp_step_sync_copies},
    {"WritePages", .by_writer = wp_step_write_pages},
    {"NoteSlots", .by_store = wp_step_note_slots},
    {"FreeSlots", .by_store = wp_step_free_slots},
    {"BeginCheckpoint", .by_store = wp_step_begin_checkpoint},
    {"SyncData", .by_store = wp_step_sync_data},
    {"LogCheckpoint", .by_store = wp_step_log_checkpoint},
    {"UpdateControlFile", .by_store = wp_step_update_control_file},
    {"RemoveOldWal", .by_store = wp_step_remove_old_wal},
    {"SyncDataDirectory", .by_store = wp_step_sync_data_directory},
    {"RepairPages", .by_store = wp_step_repair_pages},
    {"SyncRepairs", .by_store = wp_step_sync_repairs},
    {"ClearCopies", .by_store = wp_step_clear_copies},
    {"Redo", .by_store = wp_step_redo},
    {"EndRedo", .by_store = wp_step_end_redo},
    {"OpenForWrites", .by_store = wp_step_open_for_writes},
    {"StartBackup", .by_store = start_backup},
    {"WriteLabel", .by_store = wp_step_write_label},
    {"BackUpPage", .by_store = back_up_page},
    {"StopBackup", .by_store = wp_step_stop_backup},
    {"RestoreBackup", .by_store = restore_backup},
    {"ProcessCrash", .by_store = process_crash},
    {"DataSyncFails", .failing_sync = WP_RELATION_PREFIX},
    {"CopySyncFails", .failing_sync = WP_DOUBLEWRITE_NAME},
    {"WalSyncFails", .failing_sync = WP_WAL_PREFIX},
};

static wp_status take(const char *action)
{
    if (strcmp(action, "StartServer") == 0)
        return start_server();
    if (strcmp(action, "PowerLoss") == 0)
        return power_loss();
    if (strcmp(action, "Decay") == 0)
        return decay();
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        if (strcmp(action, steps[i].action) != 0)
            continue;
        if (!rig.store)
            return WP_WAIT;
        if (steps[i].failing_sync)
            return fail_sync(steps[i].failing_sync);
        return steps[i].by_store ? steps[i].by_store(rig.store)
                                 : steps[i].by_writer(rig.store, chosen_writer());
    }
    probe_die("unknown action", action);
}

bool probe_take(const char *action)
{
    if (strcmp(action, "Init") == 0) {
        init();
        return true;
    }
    if (!rig.disk)
        probe_die(action, "Init must come first");
    bool had_failed = rig.store && rig.store->phase == WP_FAILED;
    /* If this step logs a record, the client knows whether it is one of its own. */
    rig.is_clients[rig.log.inserted + 1] = strstr("LogChange Truncate Drop", action) != NULL;
    /* Giving up is a step too. */
    return take(action) == WP_OK || (!had_failed && rig.store && rig.store->phase == WP_FAILED);
}
