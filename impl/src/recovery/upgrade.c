/* Brings a folder of format 1, which has no inventory, to the current format. */
#include <stdlib.h>

#include "store/store.h"

static wp_status list_relation(wp_store *store, uint32_t relation)
{
    uint64_t blocks;
    uint8_t page[WP_PAGE_SIZE];
    WP_TRY(wp_relations_blocks(&store->relations, relation, &blocks));
    for (uint64_t block = 0; block < blocks; block++) {
        wp_page_id id = {relation, (uint32_t)block};
        WP_TRY(wp_relations_read(&store->relations, id, page));
        if (wp_page_is_blank(page))
            continue;
        /* A torn page is yet to be repaired, and its LSN means nothing. */
        bool is_whole = wp_page_is_valid(page, id, store->control.checksums);
        WP_TRY(wp_inventory_note(&store->inventory, id,
                                 is_whole ? wp_page_lsn(page) : WP_ANY_VERSION));
    }
    return WP_OK;
}

wp_status wp_upgrade(wp_store *store)
{
    uint64_t *relations;
    size_t count;
    WP_TRY(wp_vfs_numbers(store->vfs, WP_RELATION_PREFIX, &relations, &count));
    wp_status status = WP_OK;
    for (size_t i = 0; status == WP_OK && i < count; i++)
        status = list_relation(store, (uint32_t)relations[i]);
    free(relations);
    WP_TRY(status);
    WP_TRY(wp_inventory_save(&store->inventory, store->vfs));
    /* Last, so that an upgrade that is cut short begins again. */
    wp_control control = store->control;
    control.version = WP_FORMAT_VERSION;
    return wp_set_control(store, control);
}
