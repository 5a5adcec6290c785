/* Prints the variables of specs/Storage.tla, decoded from the engine's memory and its disk. */
#include <stdio.h>

#include "storage_rig.h"

static const wp_store no_store;

static void print_lsn(const char *key, wp_lsn lsn)
{
    json_number(key, log_number(&rig.log, lsn));
}

static wp_name actor_name(const char *role, uint32_t number)
{
    wp_name name;
    snprintf(name.text, sizeof name.text, "%s%u", role, number);
    return name;
}

static wp_name writer_name(uint32_t index)
{
    return index == 0 ? (wp_name){"checkpointer"} : actor_name("evictor", index);
}

/* ---- Disk ---- */

static void print_record(int64_t number)
{
    static const char *const kinds[] = {"malformed", "change", "init",      "hint",
                                        "truncate",  "drop",   "checkpoint"};
    wp_frame frame;
    wp_record record = {.kind = WP_RECORD_CHANGE};
    log_frame(&rig.log, number, &frame);
    bool well_formed = wp_record_decode(frame.payload, frame.payload_size, &record) == WP_OK;
    bool is_checkpoint = record.kind == WP_RECORD_CHECKPOINT;
    uint32_t page = page_number(record.change.page);
    uint8_t image[WP_PAGE_SIZE];
    json_open(NULL, '{');
    json_text("kind", kinds[well_formed ? record.kind : 0]);
    json_number("page", is_checkpoint ? 0 : page);
    if (record.has_image && wp_image_unpack(record.change.bytes, record.change.size, image)) {
        wp_page_set_lsn(image, frame.end);
        print_page("image", image, page, false);
    } else {
        print_no_page("image");
    }
    print_lsn("redo", record.redo);
    json_text("mode", is_checkpoint ? wp_mode_name(record.mode) : "");
    json_close('}');
}

static void print_log(void)
{
    const int64_t *removed = rig.log.removed;
    json_open("wal", '[');
    for (int64_t number = removed[WP_SIM_CACHED] + 1; number <= rig.log.inserted; number++)
        print_record(number);
    json_close(']');
    json_number("written", rig.log.written);
    json_number("durable", rig.log.durable);
    json_open("removed", '{');
    json_number("cached", removed[WP_SIM_CACHED]);
    json_number("durable", removed[WP_SIM_DURABLE]);
    json_open("unsynced", '[');
    if (removed[WP_SIM_CACHED] != removed[WP_SIM_DURABLE])
        json_number(NULL, removed[WP_SIM_CACHED]);
    json_close(']');
    json_close('}');
}

static void print_control(const char *key, const wp_control *control)
{
    json_open(key, '{');
    print_lsn("checkpoint", control->checkpoint);
    print_lsn("redo", control->redo);
    json_text("mode", control->segment_size ? wp_mode_name(control->mode) : "");
    json_bool("standby", control->standby);
    print_lsn("minRecovery", control->min_recovery);
    json_close('}');
}

static void print_files(void)
{
    json_open("data", '[');
    for (uint32_t page = 1; page <= rig.page_count; page++)
        print_data_block(page);
    json_close(']');
    json_open("copies", '[');
    for (uint32_t slot = 0; slot < wp_sim_size(rig.disk, WP_DOUBLEWRITE_NAME) / WP_SLOT_SIZE;
         slot++)
        print_slot_block(slot);
    json_close(']');
    uint8_t bytes[WP_CONTROL_SIZE];
    wp_control control = {0};
    wp_sim_peek(rig.disk, WP_SIM_DURABLE, WP_CONTROL_NAME, bytes, sizeof bytes, 0);
    (void)wp_control_decode(bytes, &control);
    print_control("control", &control);
}

static void print_backup(const wp_store *store)
{
    uint8_t bytes[WP_PAGE_SIZE];
    json_open("backup", '{');
    print_control("label", &store->backup.label);
    json_open("pages", '[');
    for (uint32_t page = 1; page <= rig.pages_backed_up; page++) {
        wp_page_id id = page_id(page);
        wp_sim_peek(rig.backup_disk, WP_SIM_CACHED,
                    wp_numbered_name(WP_RELATION_PREFIX, id.relation).text, bytes, sizeof bytes,
                    (uint64_t)id.block * WP_PAGE_SIZE);
        print_page(NULL, bytes, page, true);
    }
    json_close(']');
    json_close('}');
}

/* ---- Memory ---- */

static void print_flagged(const char *key, const wp_pool *pool, size_t flag_offset)
{
    json_open(key, '[');
    for (uint32_t i = 0; i < pool->size; i++)
        if (*(const bool *)((const char *)&pool->buffers[i] + flag_offset))
            json_number(NULL, page_number(pool->buffers[i].id));
    json_close(']');
}

static void print_pool(const wp_pool *pool)
{
    json_open("buffer", '[');
    for (uint32_t page = 1; page <= rig.page_count; page++) {
        const wp_buffer *buffer = pool->size ? wp_pool_find(pool, page_id(page)) : NULL;
        if (buffer)
            print_page(NULL, buffer->page, page, false);
        else
            print_no_page(NULL);
    }
    json_close(']');
    print_flagged("dirty", pool, offsetof(wp_buffer, dirty));
    print_flagged("justDirtied", pool, offsetof(wp_buffer, just_dirtied));
    print_flagged("needed", pool, offsetof(wp_buffer, needed));
    json_open("locked", '{');
    for (uint32_t i = 0; i < rig.backend_count; i++) {
        const wp_buffer *buffer = rig.backends[i].locked;
        json_number(actor_name("backend", i + 1).text,
                    buffer && buffer->locked ? page_number(buffer->id) : 0);
    }
    json_close('}');
}

static void print_batch(const char *key, const wp_writer *writer)
{
    uint32_t first = writer->count ? page_number(writer->first) : 0;
    json_open(key, '{');
    json_number("first", first);
    json_open("images", '[');
    for (uint32_t i = 0; i < writer->count; i++)
        print_page(NULL, writer->images[i], first + i, true);
    json_close(']');
    print_lsn("redo", writer->redo);
    json_open("slots", '[');
    for (uint32_t i = 0; i < writer->slot_count; i++)
        json_number(NULL, writer->slots[i] + 1);
    json_close(']');
    json_close('}');
}

static void print_writers(const wp_store *store)
{
    static const char *const states[] = {"free", "claimed", "written", "syncing"};
    json_open("batch", '{');
    for (uint32_t i = 0; i <= rig.evictor_count; i++)
        print_batch(writer_name(i).text, &rig.writers[i]);
    json_close('}');
    json_open("slotState", '[');
    for (uint32_t slot = 0; slot < store->doublewrite.count; slot++)
        json_text(NULL, states[store->doublewrite.slots[slot]]);
    json_close(']');
}

static void print_next_steps(const wp_store *store)
{
    static const char *const writer[] = {"StartWrite", "FlushWal", "CopyPages", "SyncCopies",
                                         "WritePages"};
    static const char *const checkpoint[] = {"BeginCheckpoint", "SyncData", "LogCheckpoint",
                                             "UpdateControlFile", "RemoveOldWal"};
    static const char *const startup[] = {"StartServer", "SyncDataDirectory", "RepairPages",
                                          "SyncRepairs", "ClearCopies",       "Redo",
                                          "EndRedo",     "OpenForWrites"};
    static const char *const backup[] = {"StartBackup", "WriteLabel", "BackUpPage", "Done"};
    json_open("pc", '{');
    for (uint32_t i = 0; i < rig.backend_count; i++)
        json_text(actor_name("backend", i + 1).text,
                  rig.backends[i].locked ? "LogChange" : "LockPage");
    for (uint32_t i = 0; i <= rig.evictor_count; i++)
        json_text(writer_name(i).text, writer[rig.writers[i].next]);
    json_text("reclaim", store->reclaiming ? "FreeSlots" : "NoteSlots");
    json_text("checkpoint", checkpoint[store->checkpoint.next]);
    json_text("startup", startup[store->startup.next]);
    /* It is the backup's client that knows when it has all pages. */
    bool has_all = store->backup.next == WP_BACK_UP_PAGE && rig.pages_backed_up == rig.page_count;
    json_text("backup", has_all ? "StopBackup" : backup[store->backup.next]);
    json_close('}');
}

void probe_print_state(void)
{
    static const char *const phases[] = {"down", "recovering", "finishing", "running", "failed"};
    const wp_store *store = rig.store ? rig.store : &no_store;
    rig.log.disk = rig.disk;
    rig.log.memory = rig.store ? &store->wal : NULL;
    log_refresh(&rig.log);

    json_text("mode", rig.store ? wp_mode_name(store->options.mode) : "");
    json_text("phase", phases[store->phase]);
    print_log();
    print_lsn("flushed", store->wal.flushed);
    json_number("acked", rig.acked);
    print_files();
    print_pool(&store->pool);
    print_writers(store);
    print_lsn("redoPtr", store->redo_point);
    print_lsn("checkpointLsn", store->checkpoint.record.lsn);
    print_lsn("replayed", store->startup.replayed);
    json_open("invalid", '[');
    for (size_t i = 0; i < store->startup.invalid_count; i++)
        json_number(NULL, page_number(store->startup.invalid[i]));
    json_close(']');
    print_backup(store);
    print_next_steps(store);
}
