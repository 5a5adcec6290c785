/* The data files: one for each relation, with block n at byte n * WP_PAGE_SIZE. */
#ifndef WP_RELATIONS_H
#define WP_RELATIONS_H

#include "io/vfs.h"

#define WP_RELATION_PREFIX "rel."
#define WP_MAX_OPEN_RELATIONS 128

typedef struct {
    uint32_t number;
    int file;
    bool unsynced, dropped;
} wp_relation;

typedef struct {
    wp_vfs *vfs;
    wp_relation open[WP_MAX_OPEN_RELATIONS];
    size_t count;
    bool has_new_file;
} wp_relations;

void wp_relations_close(wp_relations *files);

/* A page that does not exist reads as blank. */
wp_status wp_relations_read(wp_relations *files, wp_page_id id, uint8_t *page);
wp_status wp_relations_blocks(wp_relations *files, uint32_t relation, uint64_t *blocks);

/* None of these is durable before wp_relations_sync.  An error in the last three may be a sync's.
 */
wp_status wp_relations_extend(wp_relations *files, wp_page_id id);
wp_status wp_relations_write(wp_relations *files, wp_page_id first, const struct iovec *pages,
                             int count);
wp_status wp_relations_truncate(wp_relations *files, wp_page_id first, bool drop);
wp_status wp_relations_sync(wp_relations *files);

/* Unlinks the dropped relations that are durably empty. */
wp_status wp_relations_unlink_dropped(wp_relations *files);

#endif
