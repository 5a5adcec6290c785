/* The steps that change pages and commit. */
#include "store/store.h"

/* A backup may read a page half-written, so it needs images in every mode. */
static bool needs_image(const wp_store *store, const uint8_t *page)
{
    bool backing_up = store->backup.next == WP_WRITE_LABEL || store->backup.next == WP_BACK_UP_PAGE;
    return (store->options.mode == WP_FULL_PAGES || backing_up) &&
           wp_page_lsn(page) <= store->redo_point;
}

bool wp_change_needs_image(const wp_store *store, const wp_buffer *buffer)
{
    return !wp_page_is_blank(buffer->page) && needs_image(store, buffer->page);
}

bool wp_hint_needs_image(const wp_store *store, const wp_buffer *buffer)
{
    /* The hint changes the checksum too, so its write can tear. */
    return !buffer->just_dirtied && store->control.checksums && needs_image(store, buffer->page);
}

static wp_status log_image(wp_store *store, wp_record_kind kind, const wp_buffer *buffer,
                           const wp_early_image *early)
{
    uint8_t image[WP_MAX_IMAGE_SIZE];
    wp_change change = {.page = buffer->id, .bytes = image};
    if (early && memcmp(early->page, buffer->page, WP_PAGE_SIZE) == 0) {
        change.bytes = early->image;
        change.size = early->size;
    } else {
        change.size = wp_image_pack(buffer->page, store->options.compression, image);
    }
    return wp_insert_record(store, &(wp_record){.kind = kind, .change = change, .has_image = true});
}

wp_status wp_step_lock_page(wp_store *store, wp_backend *backend, const wp_change *change)
{
    const uint8_t *page;
    WP_TRY(wp_await(store, store->phase == WP_RUNNING && !backend->locked &&
                               wp_may_lock(store, change->page)));
    WP_TRY(wp_fetch_page(store, change->page, &page));
    WP_TRY(wp_page_check_change(page, change));
    /* A full disk shows now, while the change can still be refused. */
    if (wp_page_is_blank(page))
        WP_TRY(wp_relations_extend(&store->relations, change->page));
    wp_buffer *buffer = wp_keep_page(store, change->page);
    buffer->locked = true;
    /* Before it is logged, or a checkpoint could begin after the record and miss the page. */
    wp_mark_dirty(buffer);
    *backend = (wp_backend){.locked = buffer, .change = *change};
    return WP_OK;
}

wp_status wp_step_log_change(wp_store *store, wp_backend *backend)
{
    wp_buffer *buffer = backend->locked;
    WP_TRY(wp_await(store, buffer != NULL));
    wp_record_kind kind = wp_page_is_blank(buffer->page) ? WP_RECORD_INIT : WP_RECORD_CHANGE;
    bool has_image = wp_change_needs_image(store, buffer);
    wp_page_apply(buffer->page, &backend->change);
    if (has_image)
        WP_TRY(log_image(store, kind, buffer, backend->early));
    else
        WP_TRY(wp_insert_record(store, &(wp_record){.kind = kind, .change = backend->change}));
    /* Before the lock goes, as a writer flushes the WAL only as far as the page's LSN. */
    wp_page_set_lsn(buffer->page, store->wal.inserted);
    buffer->locked = false;
    backend->locked = NULL;
    return WP_OK;
}

wp_status wp_step_set_hint(wp_store *store, wp_page_id id, const wp_early_image *early)
{
    const uint8_t *page;
    WP_TRY(wp_await(store, store->phase == WP_RUNNING && wp_may_lock(store, id)));
    WP_TRY(wp_fetch_page(store, id, &page));
    WP_TRY(wp_await(store, !wp_page_is_blank(page) && !wp_page_hint(page)));
    wp_buffer *buffer = wp_keep_page(store, id);
    wp_page_set_hint(buffer->page);
    if (wp_hint_needs_image(store, buffer)) {
        WP_TRY(log_image(store, WP_RECORD_HINT, buffer, early));
        if (!buffer->dirty)
            wp_page_set_lsn(buffer->page, store->wal.inserted);
    }
    wp_mark_dirty(buffer);
    return WP_OK;
}

wp_status wp_step_commit(wp_store *store, wp_lsn lsn)
{
    return wp_await(store, store->phase == WP_RUNNING && lsn <= store->wal.flushed);
}

static wp_status log_and_cut(wp_store *store, wp_record_kind kind, wp_page_id first)
{
    WP_TRY(wp_await(store, store->phase == WP_RUNNING && wp_may_cut(store, first)));
    WP_TRY(wp_insert_record(store, &(wp_record){.kind = kind, .change.page = first}));
    /* The pages may be gone from disk at once, so the record must be there first. */
    WP_MUST(store, wp_wal_flush(&store->wal, store->wal.inserted));
    return wp_cut(store, first, kind == WP_RECORD_DROP);
}

wp_status wp_step_truncate(wp_store *store, wp_page_id first)
{
    return log_and_cut(store, WP_RECORD_TRUNCATE, first);
}

wp_status wp_step_drop(wp_store *store, uint32_t relation)
{
    return log_and_cut(store, WP_RECORD_DROP, (wp_page_id){relation, 0});
}

wp_status wp_step_write_wal(wp_store *store)
{
    WP_TRY(wp_await(store, store->wal.written < store->wal.inserted));
    return wp_must(store, wp_wal_write(&store->wal));
}

wp_status wp_step_sync_wal(wp_store *store)
{
    WP_TRY(wp_await(store, wp_insert_allowed(store) && store->wal.flushed < store->wal.written));
    return wp_must(store, wp_wal_sync(&store->wal));
}
