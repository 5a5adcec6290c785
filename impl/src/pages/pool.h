/* The buffer pool: a hash table of pages, with a clock to choose victims. */
#ifndef WP_POOL_H
#define WP_POOL_H

#include "pages/page.h"

typedef struct wp_buffer {
    wp_page_id id;
    uint8_t *page;
    bool in_use;
    bool dirty;
    bool just_dirtied; /* changed since its last snapshot */
    bool needed;       /* the checkpoint under way must write it */
    bool locked;       /* a backend is changing it */
    bool being_written;
    bool recently_used;
    struct wp_buffer *next; /* in its bucket, or among the free */
} wp_buffer;

typedef struct {
    wp_buffer *buffers;
    uint32_t size;
    wp_buffer **buckets;
    wp_buffer *free;
    uint32_t free_count;
    uint8_t *pages;
    uint32_t hand;
} wp_pool;

wp_status wp_pool_init(wp_pool *pool, uint32_t size);
void wp_pool_free(wp_pool *pool);

wp_buffer *wp_pool_find(const wp_pool *pool, wp_page_id id);

/* Gives the page the buffer pool->free, which must exist and may have been filled already. */
wp_buffer *wp_pool_add(wp_pool *pool, wp_page_id id);
void wp_pool_remove(wp_pool *pool, wp_buffer *buffer);

/* A buffer that nobody is changing or writing, or NULL. */
wp_buffer *wp_pool_victim(wp_pool *pool);

static inline void wp_mark_dirty(wp_buffer *buffer)
{
    buffer->dirty = buffer->just_dirtied = true;
}

static inline bool wp_is_busy(const wp_buffer *buffer)
{
    return buffer->locked || buffer->being_written;
}

#endif
