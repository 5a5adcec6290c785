#include "pages/pool.h"

#include <stdlib.h>

static wp_buffer **bucket_of(const wp_pool *pool, wp_page_id id)
{
    return &pool->buckets[(id.relation * 2654435761u + id.block) % pool->size];
}

static void release(wp_pool *pool, wp_buffer *buffer)
{
    *buffer = (wp_buffer){.page = buffer->page, .next = pool->free};
    pool->free = buffer;
    pool->free_count++;
}

wp_status wp_pool_init(wp_pool *pool, uint32_t size)
{
    *pool = (wp_pool){.size = size,
                      .buffers = calloc(size, sizeof(wp_buffer)),
                      .buckets = calloc(size, sizeof(wp_buffer *)),
                      .pages = calloc(size, WP_PAGE_SIZE)};
    if (!pool->buffers || !pool->buckets || !pool->pages)
        return WP_OUT_OF_MEMORY();
    for (size_t i = size; i-- > 0;) {
        pool->buffers[i].page = pool->pages + i * WP_PAGE_SIZE;
        release(pool, &pool->buffers[i]);
    }
    return WP_OK;
}

void wp_pool_free(wp_pool *pool)
{
    free(pool->buffers);
    free(pool->buckets);
    free(pool->pages);
}

wp_buffer *wp_pool_find(const wp_pool *pool, wp_page_id id)
{
    wp_buffer *buffer = *bucket_of(pool, id);
    while (buffer && !wp_same_page(buffer->id, id))
        buffer = buffer->next;
    return buffer;
}

wp_buffer *wp_pool_add(wp_pool *pool, wp_page_id id)
{
    wp_buffer *buffer = pool->free, **bucket = bucket_of(pool, id);
    pool->free = buffer->next;
    pool->free_count--;
    *buffer = (wp_buffer){
        .id = id, .page = buffer->page, .in_use = true, .recently_used = true, .next = *bucket};
    *bucket = buffer;
    return buffer;
}

void wp_pool_remove(wp_pool *pool, wp_buffer *buffer)
{
    wp_buffer **link = bucket_of(pool, buffer->id);
    while (*link != buffer)
        link = &(*link)->next;
    *link = buffer->next;
    release(pool, buffer);
}

wp_buffer *wp_pool_victim(wp_pool *pool)
{
    for (uint64_t looked = 0; looked < 2 * (uint64_t)pool->size; looked++) {
        wp_buffer *buffer = &pool->buffers[pool->hand];
        pool->hand = (pool->hand + 1) % pool->size;
        if (buffer->in_use && !buffer->recently_used && !wp_is_busy(buffer))
            return buffer;
        buffer->recently_used = false;
    }
    return NULL;
}
