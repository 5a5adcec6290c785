/* How pages enter and leave the pool. */
#include "store/store.h"

bool wp_has_room_for(const wp_store *store, wp_page_id id)
{
    return store->pool.free || wp_pool_find(&store->pool, id);
}

bool wp_may_lock(const wp_store *store, wp_page_id id)
{
    const wp_buffer *buffer = wp_pool_find(&store->pool, id);
    if (!buffer)
        return true;
    return store->options.combine_in_place ? !wp_is_busy(buffer) : !buffer->locked;
}

/* Until then, a page may await redo, or be gone by a truncation that is yet to be replayed. */
static bool is_consistent(const wp_store *store)
{
    return store->phase != WP_RECOVERING ||
           (store->control.standby && store->startup.replayed >= store->control.min_recovery);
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
    wp_lsn least = is_consistent(store) ? wp_inventory_find(&store->inventory, id) : 0;
    wp_status status = wp_check_page(store, id, read, least);
    if (status != WP_OK) {
        /* Another thread's sync may just have dropped the page's write, which recovery redoes. */
        WP_MUST(store, wp_tracker_await_sync(&store->tracker, WP_DATA_FILES));
        return status;
    }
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
    wp_inventory_cut(&store->inventory, first);
    return wp_must(store, wp_relations_truncate(&store->relations, first, drop));
}
