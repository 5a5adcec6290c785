/* A store's life, its error state, and what several kinds of step share. */
#include "store/store.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#define MAX_POOL_PAGES (1u << 24)
#define MAX_COPY_SLOTS (1u << 20)
#define MAX_SEGMENT_SIZE (1u << 30)

_Static_assert(WP_FRAME_HEADER_SIZE + WP_MAX_RECORD_SIZE <= WP_MAX_FRAME_SIZE,
               "a record fits a frame");

wp_options wp_default_options(void)
{
    return (wp_options){.mode = WP_FULL_PAGES,
                        .pool_pages = 1024,
                        .copy_slots = 256,
                        .combine_limit = 16,
                        .checksums = true,
                        .segment_size = 16 << 20};
}

static wp_status check_range(const char *name, uint32_t value, uint32_t least, uint32_t most)
{
    if (value >= least && value <= most)
        return WP_OK;
    return WP_FAIL(WP_INVALID, "%s must be from %u to %u, not %u", name, least, most, value);
}

static wp_status check_options(const wp_options *options)
{
    WP_TRY(check_range("mode", options->mode, WP_OFF, WP_ATOMIC_WRITES));
    WP_TRY(check_range("compression", options->compression, WP_UNCOMPRESSED, WP_ZSTD));
    WP_TRY(check_range("pool_pages", options->pool_pages, 1, MAX_POOL_PAGES));
    WP_TRY(check_range("copy_slots", options->copy_slots, 1, MAX_COPY_SLOTS));
    WP_TRY(check_range("combine_limit", options->combine_limit, 1, WP_MAX_COMBINE_LIMIT));
    return check_range("segment_size", options->segment_size, WP_MIN_SEGMENT_SIZE,
                       MAX_SEGMENT_SIZE);
}

wp_status wp_store_new(wp_vfs *vfs, const wp_options *options, wp_store **result)
{
    WP_TRY(check_options(options));
    wp_store *store = malloc(sizeof *store);
    if (!store)
        return WP_OUT_OF_MEMORY();
    *store = (wp_store){.options = *options,
                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                        .stepped = PTHREAD_COND_INITIALIZER,
                        .cleaned = PTHREAD_COND_INITIALIZER};
    for (int kind = 0; kind < WP_FILE_KINDS; kind++)
        store->syncs[kind].ended = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    wp_tracker_init(&store->tracker, vfs);
    store->vfs = store->relations.vfs = &store->tracker.vfs;
    wp_wal_init(&store->wal, store->vfs, options->segment_size);
    uint32_t slots = options->mode == WP_DOUBLE_WRITES ? options->copy_slots : 0;
    wp_status status = wp_doublewrite_init(&store->doublewrite, store->vfs, slots);
    if (status == WP_OK)
        status = wp_pool_init(&store->pool, options->pool_pages);
    if (status != WP_OK) {
        wp_store_free(store);
        return status;
    }
    *result = store;
    return WP_OK;
}

void wp_store_free(wp_store *store)
{
    if (!store)
        return;
    wp_end_backup(store);
    wp_wal_close(&store->wal);
    wp_relations_close(&store->relations);
    wp_inventory_free(&store->inventory);
    wp_doublewrite_close(&store->doublewrite);
    wp_pool_free(&store->pool);
    free(store->startup.invalid);
    pthread_mutex_destroy(&store->mutex);
    pthread_cond_destroy(&store->stepped);
    pthread_cond_destroy(&store->cleaned);
    for (int kind = 0; kind < WP_FILE_KINDS; kind++)
        pthread_cond_destroy(&store->syncs[kind].ended);
    wp_tracker_free(&store->tracker);
    free(store);
}

wp_status wp_store_format(wp_store *store)
{
    const wp_options *options = &store->options;
    WP_TRY(wp_check_mode(options->mode, options->checksums));
    WP_TRY(wp_vfs_require_empty(store->vfs, WP_CONTROL_DRAFT_NAME));
    store->control = (wp_control){.version = WP_FORMAT_VERSION,
                                  .segment_size = options->segment_size,
                                  .checksums = options->checksums,
                                  .mode = options->mode,
                                  .timeline = 1};
    if (getentropy(&store->control.system, sizeof store->control.system) != 0)
        return wp_io(errno, "draw", "a system identifier");
    WP_MUST(store, wp_control_create(store->vfs, &store->control));
    WP_MUST(store, wp_doublewrite_clear(&store->doublewrite, store->control.system));
    store->phase = WP_RUNNING;
    return WP_OK;
}

void wp_store_check(const wp_store *store)
{
    const wp_wal *wal = &store->wal;
    if (store->phase == WP_DOWN || store->phase == WP_FAILED)
        return;
    assert(store->control.redo <= store->redo_point && store->redo_point <= wal->inserted);
    assert(wal->flushed <= wal->written && wal->written <= wal->inserted);
    assert(store->startup.replayed <= wp_readable(store));
    for (uint32_t i = 0; i < store->pool.size; i++) {
        const wp_buffer *buffer = &store->pool.buffers[i];
        assert(buffer->dirty || !(wp_is_busy(buffer) || buffer->just_dirtied || buffer->needed));
        if (store->options.combine_in_place && buffer->being_written)
            assert(!buffer->locked && !buffer->just_dirtied);
        assert(!buffer->in_use || wp_page_lsn(buffer->page) <= wal->inserted);
    }
    for (uint32_t i = 0; i < store->doublewrite.count; i++)
        assert(store->reclaiming || store->doublewrite.slots[i] != WP_SLOT_SYNCING);
}

wp_status wp_must(wp_store *store, wp_status status)
{
    if (status != WP_OK && store->phase != WP_FAILED) {
        store->phase = WP_FAILED;
        store->failure = status;
        snprintf(store->failure_cause, sizeof store->failure_cause, "%s", wp_error());
    }
    return status;
}

wp_status wp_await(const wp_store *store, bool enabled)
{
    if (store->phase == WP_FAILED)
        return WP_FAIL(store->failure, "the store has stopped: %s", store->failure_cause);
    return enabled ? WP_OK : WP_WAIT;
}

wp_status wp_check_mode(wp_mode mode, bool checksums)
{
    if (mode == WP_DOUBLE_WRITES && !checksums)
        return WP_FAIL(WP_REFUSED, "double_writes needs checksums, or a torn page would go unseen");
    return WP_OK;
}

const char *wp_mode_name(wp_mode mode)
{
    static const char *const names[] = {"off", "full_pages", "double_writes", "atomic_writes"};
    return names[mode];
}

bool wp_insert_allowed(const wp_store *store)
{
    return store->phase == WP_RUNNING || store->phase == WP_FINISHING;
}

wp_lsn wp_readable(const wp_store *store)
{
    return store->control.limit == WP_TO_BOUND ? store->control.bound : store->wal.flushed;
}

bool wp_has_tail(const wp_store *store)
{
    return store->control.limit == WP_TO_BOUND && store->control.bound < store->wal.written;
}

wp_status wp_insert_record(wp_store *store, const wp_record *record)
{
    uint8_t payload[WP_MAX_RECORD_SIZE];
    wp_wal *wal = &store->wal;
    size_t at = wal->inserted - wal->written;
    WP_MUST(store, wp_wal_insert(wal, payload, wp_record_encode(record, payload)));
    store->history = wp_history_after(store->history, wal->unwritten + at);
    return WP_OK;
}

wp_status wp_set_control(wp_store *store, wp_control control)
{
    WP_MUST(store, wp_control_update(store->vfs, &control));
    store->control = control;
    return WP_OK;
}

wp_status wp_advance_min_recovery(wp_store *store, wp_lsn lsn)
{
    wp_control control = store->control;
    if (!control.standby || lsn <= control.min_recovery)
        return WP_OK;
    /* Going as far as replay has come spares later updates. */
    control.min_recovery = wp_max(lsn, store->startup.replayed);
    return wp_set_control(store, control);
}
