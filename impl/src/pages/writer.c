/* The steps that take a batch of dirty pages to disk, and that free doublewrite slots. */
#include <stdlib.h>

#include "common/crc32c.h"
#include "store/store.h"

void wp_writer_free(wp_writer *writer)
{
    free(writer->snapshots);
    *writer = (wp_writer){0};
}

static uint8_t *snapshot(const wp_writer *writer, uint32_t index)
{
    return writer->snapshots + (size_t)index * WP_PAGE_SIZE;
}

static uint8_t *copies_of(const wp_writer *writer)
{
    return snapshot(writer, writer->count);
}

static wp_page_id page_after(wp_page_id first, uint32_t distance)
{
    return (wp_page_id){first.relation, first.block + distance};
}

/* This must choose its branch as wp_step_flush_wal does. */
static bool needs_flush(const wp_store *store, wp_lsn lsn)
{
    if (wp_insert_allowed(store))
        return lsn > store->wal.flushed;
    return store->control.standby && lsn > store->control.min_recovery;
}

/* A writer never waits for a page, so it cannot deadlock with a backend that holds another. */
static wp_buffer *writable(const wp_store *store, wp_page_id id)
{
    wp_buffer *buffer = wp_pool_find(&store->pool, id);
    return buffer && buffer->dirty && !wp_is_busy(buffer) ? buffer : NULL;
}

/* Whether the page in `block` may go along with the one that has to be written. */
static bool may_join(const wp_store *store, const wp_buffer *required, uint32_t block,
                     wp_batch_kind kind)
{
    const wp_buffer *buffer = writable(store, (wp_page_id){required->id.relation, block});
    if (!buffer || kind == WP_BATCH_ALONE)
        return false;
    if (kind == WP_BATCH_CHECKPOINT)
        return buffer->needed;
    /* A neighbor must not cost an eviction a flush of the WAL that it would not need anyway. */
    bool flushes_anyway =
        store->options.combine_in_place && needs_flush(store, wp_page_lsn(required->page));
    return flushes_anyway || !needs_flush(store, wp_page_lsn(buffer->page));
}

/* Finds the run of pages around the required one, and returns its length. */
static uint32_t gather(const wp_store *store, const wp_buffer *required, wp_batch_kind kind,
                       wp_page_id *first)
{
    uint64_t limit = store->options.combine_limit;
    /* A batch that the buffer cannot hold would wait for ever. */
    if (store->options.mode == WP_DOUBLE_WRITES)
        limit = wp_min(limit, store->doublewrite.count);
    bool looks_back = store->options.combine_in_place && kind == WP_BATCH_EAGER;
    uint32_t low = required->id.block, high = low;
    while (looks_back && high - low + 1 < limit && low > 0 &&
           may_join(store, required, low - 1, kind))
        low--;
    while (high - low + 1 < limit && high < UINT32_MAX && may_join(store, required, high + 1, kind))
        high++;
    *first = (wp_page_id){required->id.relation, low};
    return high - low + 1;
}

static void go_on_to_write(const wp_store *store, wp_writer *writer)
{
    writer->next = store->options.mode == WP_DOUBLE_WRITES ? WP_COPY_PAGES : WP_WRITE_PAGES;
}

wp_status wp_step_start_write(wp_store *store, wp_writer *writer, wp_page_id id, wp_batch_kind kind)
{
    WP_TRY(wp_await(store, writer->next == WP_START_WRITE));
    const wp_buffer *required = writable(store, id);
    if (!required || (kind == WP_BATCH_CHECKPOINT && !required->needed))
        return WP_WAIT;
    wp_page_id first;
    uint32_t count = gather(store, required, kind, &first);
    size_t for_copy = store->options.mode == WP_DOUBLE_WRITES ? WP_MAX_COPY_SPACE : 0;
    uint8_t *snapshots = realloc(writer->snapshots, count * (WP_PAGE_SIZE + for_copy));
    if (!snapshots)
        return WP_OUT_OF_MEMORY();
    *writer = (wp_writer){
        .first = first, .count = count, .redo = store->redo_point, .snapshots = snapshots};
    for (uint32_t i = 0; i < count; i++) {
        wp_buffer *buffer = wp_pool_find(&store->pool, page_after(first, i));
        buffer->being_written = true;
        /* With the snapshot, so that any later change keeps the page dirty after this write. */
        buffer->just_dirtied = false;
        /* The bytes must not change from the checksum to the write: lock them, or copy them. */
        if (store->options.combine_in_place)
            writer->images[i] = buffer->page;
        else
            writer->images[i] = memcpy(snapshot(writer, i), buffer->page, WP_PAGE_SIZE);
        if (store->control.checksums)
            wp_seal(writer->images[i], WP_PAGE_SIZE);
        writer->highest_lsn = wp_max(writer->highest_lsn, wp_page_lsn(buffer->page));
    }
    /* Any page or copy may reach the disk once it is written, so the WAL of all goes first. */
    if (needs_flush(store, writer->highest_lsn))
        writer->next = WP_FLUSH_WAL;
    else
        go_on_to_write(store, writer);
    return WP_OK;
}

wp_status wp_step_flush_wal(wp_store *store, wp_writer *writer)
{
    WP_TRY(wp_await(store, writer->next == WP_FLUSH_WAL));
    if (wp_insert_allowed(store))
        WP_MUST(store, wp_wal_flush(&store->wal, writer->highest_lsn));
    else
        WP_TRY(wp_advance_min_recovery(store, writer->highest_lsn));
    go_on_to_write(store, writer);
    return WP_OK;
}

void wp_pack_copies(const wp_store *store, wp_writer *writer)
{
    wp_compression method = store->options.compression;
    uint8_t *copy = copies_of(writer);
    for (uint32_t i = 0; i < writer->count && !writer->has_copies; i++)
        copy += wp_copy_pack(copy, page_after(writer->first, i), writer->redo, writer->images[i],
                             method == WP_UNCOMPRESSED ? WP_LZ4 : method);
    writer->has_copies = true;
}

wp_status wp_step_copy_pages(wp_store *store, wp_writer *writer)
{
    /* All its slots at once, or two writers could each hold some and wait for more. */
    WP_TRY(wp_await(store, writer->next == WP_COPY_PAGES &&
                               wp_doublewrite_room(&store->doublewrite) >= writer->count));
    wp_pack_copies(store, writer);
    WP_MUST(store, wp_doublewrite_append(&store->doublewrite, copies_of(writer), writer->count,
                                         writer->slots));
    writer->slot_count = writer->count;
    writer->next = WP_SYNC_COPIES;
    return WP_OK;
}

wp_status wp_step_sync_copies(wp_store *store, wp_writer *writer)
{
    WP_TRY(wp_await(store, writer->next == WP_SYNC_COPIES));
    /* Before the data write begins, or one power loss could tear both a page and its copy. */
    WP_MUST(store, wp_doublewrite_sync(&store->doublewrite));
    writer->next = WP_WRITE_PAGES;
    return WP_OK;
}

wp_status wp_step_write_pages(wp_store *store, wp_writer *writer)
{
    WP_TRY(wp_await(store, writer->next == WP_WRITE_PAGES));
    struct iovec pages[WP_MAX_COMBINE_LIMIT];
    for (uint32_t i = 0; i < writer->count; i++)
        pages[i] = (struct iovec){writer->images[i], WP_PAGE_SIZE};
    WP_MUST(store, wp_relations_write(&store->relations, writer->first, pages, (int)writer->count));
    /* These slots are not free yet: the pages can tear until the data files are synced. */
    for (uint32_t i = 0; i < writer->slot_count; i++)
        store->doublewrite.slots[writer->slots[i]] = WP_SLOT_WRITTEN;
    for (uint32_t i = 0; i < writer->count; i++) {
        wp_buffer *buffer = wp_pool_find(&store->pool, page_after(writer->first, i));
        WP_MUST(store,
                wp_inventory_note(&store->inventory, buffer->id, wp_page_lsn(writer->images[i])));
        buffer->being_written = false;
        buffer->dirty = buffer->just_dirtied;
        /* A snapshot from before the redo point serves the checkpoint only if it is current. */
        if (!buffer->dirty || writer->redo == store->redo_point)
            buffer->needed = false;
    }
    *writer = (wp_writer){.snapshots = writer->snapshots};
    return WP_OK;
}

wp_status wp_step_note_slots(wp_store *store)
{
    WP_TRY(wp_await(store, !store->reclaiming));
    /* Before the sync, which covers only the writes that came before it. */
    store->reclaiming =
        wp_doublewrite_relabel(&store->doublewrite, WP_SLOT_WRITTEN, WP_SLOT_SYNCING) > 0;
    return wp_await(store, store->reclaiming);
}

wp_status wp_step_free_slots(wp_store *store)
{
    WP_TRY(wp_await(store, store->reclaiming));
    /* Until its page is durable in the data file, a copy may be the only whole version. */
    WP_MUST(store, wp_relations_sync(&store->relations));
    wp_doublewrite_relabel(&store->doublewrite, WP_SLOT_SYNCING, WP_SLOT_FREE);
    store->reclaiming = false;
    return WP_OK;
}
