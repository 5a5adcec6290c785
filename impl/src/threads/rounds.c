/*
 * Writing pages in rounds.  One thread takes the steps of many writers side by side, so that their
 * batches share one flush of the WAL and one sync of the double-write buffer.
 */
#include <stdlib.h>

#include "threads/turns.h"

#define MAX_ROUND_PAGES 128
#define MAX_VICTIMS 64
/* Evicting more than this share of the pool at once would cost hits. */
#define POOL_PER_VICTIM 16
/* Evictions wait for the end of a sync of the data files, and these buffers last meanwhile. */
#define MAX_SPARE_BUFFERS 128

typedef struct {
    wp_writer writers[MAX_ROUND_PAGES];
    uint32_t count, pages;
} write_round;

static void free_round(write_round *round)
{
    for (uint32_t i = 0; i < MAX_ROUND_PAGES; i++)
        wp_writer_free(&round->writers[i]);
    free(round);
}

/* ---- One round ---- */

static wp_status free_noted_slots(wp_store *store)
{
    WP_TRY(wp_sync_ahead(store, WP_DATA_FILES));
    return wp_pass(store, wp_step_free_slots(store));
}

static wp_status reclaim_slots(wp_store *store)
{
    wp_status status = wp_step_note_slots(store);
    if (status == WP_WAIT)
        return wp_sleep_until_stepped(store);
    WP_TRY(status);
    return free_noted_slots(store);
}

/* Evictions take the other half while these are freed. */
static bool slots_run_low(const wp_store *store)
{
    return wp_lets_others_in(store) &&
           wp_doublewrite_room(&store->doublewrite) < store->doublewrite.count / 2;
}

/* By a thread that has finished its writes, so that the sync holds up nobody else. */
static wp_status reclaim_ahead(wp_store *store)
{
    return slots_run_low(store) && wp_step_note_slots(store) == WP_OK ? free_noted_slots(store)
                                                                      : WP_OK;
}

static wp_status copy_when_writable(wp_store *store, wp_writer *writer)
{
    wp_await_writable(store, WP_COPY_FILES);
    return wp_step_copy_pages(store, writer);
}

/* Takes as many as there are slots for.  Waiting for more while holding some could deadlock. */
static wp_status copy_some(wp_store *store, wp_writer *writers, uint32_t *count)
{
    WP_TAKE(copy_when_writable(store, writers), reclaim_slots(store));
    uint32_t copied = 1;
    wp_status status = WP_OK;
    while (copied < *count && (status = wp_step_copy_pages(store, &writers[copied])) == WP_OK)
        copied++;
    if (status != WP_WAIT)
        WP_TRY(status);
    *count = copied;
    WP_TRY(wp_sync_ahead(store, WP_COPY_FILES));
    for (uint32_t i = 0; i < copied; i++)
        WP_TRY(wp_step_sync_copies(store, &writers[i]));
    return WP_OK;
}

static wp_status finish_batches(wp_store *store, wp_writer *writers, uint32_t count)
{
    /* An empty round keeps the mutex, or its caller could sleep through the step that it awaits. */
    if (count > 0 && store->options.mode == WP_DOUBLE_WRITES) {
        bool is_out = wp_step_out(store);
        for (uint32_t i = 0; i < count; i++)
            wp_pack_copies(store, &writers[i]);
        wp_step_in(store, is_out);
    }
    for (uint32_t i = 0; i < count; i++) {
        if (writers[i].next != WP_FLUSH_WAL)
            continue;
        if (wp_insert_allowed(store))
            WP_TRY(wp_flush_wal_to(store, writers[i].highest_lsn));
        WP_TRY(wp_step_flush_wal(store, &writers[i]));
    }
    for (uint32_t done = 0; done < count;) {
        uint32_t ready = count - done;
        if (writers[done].next == WP_COPY_PAGES)
            WP_TRY(copy_some(store, &writers[done], &ready));
        wp_await_writable(store, WP_DATA_FILES);
        for (; ready > 0; ready--)
            WP_TRY(wp_step_write_pages(store, &writers[done++]));
        WP_TRY(wp_pass(store, WP_OK));
    }
    return WP_OK;
}

static wp_status join_round(wp_store *store, write_round *round, wp_page_id id, wp_batch_kind kind)
{
    WP_TRY(wp_step_start_write(store, &round->writers[round->count], id, kind));
    round->pages += round->writers[round->count++].count;
    return WP_OK;
}

static wp_status finish_round(wp_store *store, write_round *round)
{
    uint32_t count = round->count;
    round->count = round->pages = 0;
    return finish_batches(store, round->writers, count);
}

/* ---- Eviction ---- */

static wp_status evict_if_unused(wp_store *store, wp_page_id id)
{
    wp_status status = wp_step_evict_page(store, id);
    pthread_cond_broadcast(&store->stepped);
    return status == WP_WAIT ? WP_OK : status;
}

wp_status wp_write_and_evict(wp_store *store, wp_page_id id, wp_batch_kind kind)
{
    wp_writer writer = {0};
    wp_status status = wp_step_start_write(store, &writer, id, kind);
    if (status == WP_OK)
        status = finish_batches(store, &writer, 1);
    wp_writer_free(&writer);
    WP_TRY(status == WP_OK || status == WP_WAIT ? evict_if_unused(store, id) : status);
    return reclaim_ahead(store);
}

static wp_status clean_victims(wp_store *store, write_round *round, const wp_buffer *victim)
{
    wp_page_id victims[MAX_VICTIMS];
    uint64_t count = 0, most = wp_min(MAX_VICTIMS, store->pool.size / POOL_PER_VICTIM);
    wp_batch_kind kind = store->options.combine_in_place ? WP_BATCH_EAGER : WP_BATCH_ALONE;
    wp_status status = WP_OK;
    do {
        victims[count++] = victim->id;
        if (victim->dirty)
            status = join_round(store, round, victim->id, kind);
    } while (status == WP_OK && count < most && (victim = wp_pool_victim(&store->pool)));
    /* Even after an error, or the pages that joined would stay under I/O for ever. */
    WP_TRY(finish_round(store, round));
    for (uint64_t i = 0; i < count; i++)
        WP_TRY(evict_if_unused(store, victims[i]));
    return status;
}

wp_status wp_evict_victims(wp_store *store)
{
    WP_TRY(wp_await(store, true));
    if (store->is_cleaning) {
        pthread_cond_wait(&store->cleaned, &store->mutex);
        return WP_OK;
    }
    const wp_buffer *victim = wp_pool_victim(&store->pool);
    if (!victim)
        return WP_WAIT;
    if (!victim->dirty)
        return evict_if_unused(store, victim->id);
    write_round *round = calloc(1, sizeof *round);
    if (!round)
        return WP_OUT_OF_MEMORY();
    store->is_cleaning = store->has_cleaned = true;
    wp_status status = clean_victims(store, round, victim);
    store->is_cleaning = false;
    pthread_cond_broadcast(&store->cleaned);
    free_round(round);
    return status == WP_OK ? reclaim_ahead(store) : status;
}

wp_status wp_evict_ahead(wp_store *store, wp_page_id wanted)
{
    uint64_t spare = wp_min(MAX_SPARE_BUFFERS, store->pool.size / POOL_PER_VICTIM);
    if (!store->has_cleaned || store->is_cleaning || store->pool.free_count >= spare ||
        wp_pool_find(&store->pool, wanted))
        return WP_OK;
    wp_status status = wp_evict_victims(store);
    return status == WP_WAIT ? WP_OK : status;
}

wp_status wp_redo_all(wp_store *store)
{
    while (store->startup.replayed < wp_readable(store))
        WP_TAKE(wp_step_redo(store), wp_evict_victims(store));
    return WP_OK;
}

/* ---- A checkpoint's pages ---- */

static bool is_needed(const wp_store *store, wp_page_id id)
{
    const wp_buffer *buffer = wp_pool_find(&store->pool, id);
    return buffer && buffer->needed;
}

/* One pass, which leaves out the pages that are in another thread's hands. */
static wp_status write_those_ready(wp_store *store, write_round *round, const wp_page_id *pages,
                                   size_t count, bool *wrote)
{
    for (size_t i = 0; i < count; i++) {
        wp_status status = join_round(store, round, pages[i], WP_BATCH_CHECKPOINT);
        if (status == WP_WAIT)
            continue;
        WP_TRY(status);
        *wrote = true;
        if (round->pages < MAX_ROUND_PAGES)
            continue;
        WP_TRY(finish_round(store, round));
        /* The spare slots are for evictions, which commits wait for. */
        while (store->reclaiming && store->phase == WP_RUNNING)
            WP_TRY(wp_sleep_until_stepped(store));
        WP_TRY(reclaim_ahead(store));
    }
    return finish_round(store, round);
}

static wp_status write_needed_pages(wp_store *store, write_round *round, wp_page_id *pages)
{
    size_t count = 0;
    for (uint32_t i = 0; i < store->pool.size; i++)
        if (store->pool.buffers[i].needed)
            pages[count++] = store->pool.buffers[i].id;
    qsort(pages, count, sizeof *pages, wp_in_file_order);
    while (count > 0) {
        bool wrote = false;
        WP_TRY(write_those_ready(store, round, pages, count, &wrote));
        if (!wrote)
            WP_TRY(wp_sleep_until_stepped(store));
        size_t left = 0;
        for (size_t i = 0; i < count; i++)
            if (is_needed(store, pages[i]))
                pages[left++] = pages[i];
        count = left;
    }
    return WP_OK;
}

wp_status wp_write_checkpoint(wp_store *store)
{
    wp_page_id *pages = calloc(store->pool.size, sizeof *pages);
    write_round *round = calloc(1, sizeof *round);
    wp_status status =
        pages && round ? write_needed_pages(store, round, pages) : WP_OUT_OF_MEMORY();
    free(pages);
    if (round)
        free_round(round);
    /* Nobody else would finish this checkpoint. */
    WP_MUST(store, status);
    WP_TRY(wp_sync_ahead(store, WP_DATA_FILES));
    WP_TRY(wp_step_sync_data(store));
    /* With the data files just synced, freeing slots costs no I/O. */
    return wp_step_note_slots(store) == WP_OK ? wp_step_free_slots(store) : WP_OK;
}
