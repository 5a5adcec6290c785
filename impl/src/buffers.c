/* How pages enter and leave the pool. */
#include "store.h"

bool wp_has_room_for(const wp_store *store, wp_page_id id)
{
    return store->pool.free || wp_pool_find(&store->pool, id);
}

wp_status wp_fetch_page(wp_store *store, wp_page_id id, const uint8_t **page)
{
    const wp_buffer *buffer = wp_pool_find(&store->pool, id);
    if (buffer) {
        *page = buffer->page;
        return WP_OK;
    }
    if (!store->pool.free)
        return WP_WAIT;
    uint8_t *read = store->pool.free->page;
    WP_TRY(wp_relations_read(&store->relations, id, read));
    if (!wp_page_is_valid(read, id, store->control.checksums))
        return WP_FAIL(WP_CORRUPT, "invalid page in block %u of relation %u", id.block,
                       id.relation);
    /* Redo would skip the changes logged for such a page from now on. */
    if (wp_page_lsn(read) > store->wal.inserted)
        return WP_FAIL(WP_CORRUPT, "block %u of relation %u is newer than the end of the WAL",
                       id.block, id.relation);
    *page = read;
    return WP_OK;
}

wp_buffer *wp_keep_page(wp_store *store, wp_page_id id)
{
    wp_buffer *buffer = wp_pool_find(&store->pool, id);
    if (!buffer)
        return wp_pool_add(&store->pool, id);
    buffer->recently_used = true;
    return buffer;
}

wp_status wp_step_read_page(wp_store *store, wp_page_id id)
{
    const uint8_t *page;
    WP_TRY(wp_await(store, store->phase == WP_RUNNING && !wp_pool_find(&store->pool, id)));
    WP_TRY(wp_fetch_page(store, id, &page));
    wp_keep_page(store, id);
    return WP_OK;
}

wp_status wp_step_evict_page(wp_store *store, wp_page_id id)
{
    wp_buffer *buffer = wp_pool_find(&store->pool, id);
    WP_TRY(wp_await(store, buffer && !buffer->dirty && !wp_is_busy(buffer)));
    wp_pool_remove(&store->pool, buffer);
    return WP_OK;
}

static bool is_cut(const wp_buffer *buffer, wp_page_id first)
{
    return buffer->in_use && buffer->id.relation == first.relation &&
           buffer->id.block >= first.block;
}

bool wp_may_cut(const wp_store *store, wp_page_id first)
{
    for (uint32_t i = 0; i < store->pool.size; i++)
        if (is_cut(&store->pool.buffers[i], first) && wp_is_busy(&store->pool.buffers[i]))
            return false;
    return true;
}

wp_status wp_cut(wp_store *store, wp_page_id first, bool drop)
{
    for (uint32_t i = 0; i < store->pool.size; i++)
        if (is_cut(&store->pool.buffers[i], first))
            wp_pool_remove(&store->pool, &store->pool.buffers[i]);
    return wp_must(store, wp_relations_truncate(&store->relations, first, drop));
}
