/* Holds the data files against the inventory, so that nothing is written over a lost page. */
#include <inttypes.h>
#include <stdlib.h>

#include "store/store.h"

wp_status wp_check_page(const wp_store *store, wp_page_id id, const uint8_t *page, wp_lsn least)
{
    if (!wp_page_is_valid(page, id, store->control.checksums))
        return WP_FAIL(WP_CORRUPT, "invalid page in block %u of relation %u", id.block,
                       id.relation);
    /* Redo would skip the changes logged for such a page from now on. */
    if (wp_page_lsn(page) > store->wal.inserted)
        return WP_FAIL(WP_CORRUPT, "block %u of relation %u is newer than the end of the WAL",
                       id.block, id.relation);
    if (wp_page_lsn(page) >= least)
        return WP_OK;
    wp_name file = wp_numbered_name(WP_RELATION_PREFIX, id.relation);
    if (wp_page_is_blank(page))
        return WP_FAIL(WP_CORRUPT,
                       "block %u of relation %u is lost: \"%s\" is missing, cut short or damaged",
                       id.block, id.relation, file.text);
    return WP_FAIL(WP_CORRUPT,
                   "block %u of relation %u has LSN %" PRIu64 ", but was written with %" PRIu64
                   ": \"%s\" is out of date",
                   id.block, id.relation, wp_page_lsn(page), least, file.text);
}

/* A page that redo cuts off, or replaces unread, may be in any state. */
static wp_status allow_for_redo(wp_store *store, wp_inventory *expected)
{
    wp_frame frame;
    wp_record record;
    for (wp_lsn at = store->control.redo; at < wp_readable(store); at = frame.end) {
        WP_TRY(wp_wal_read(&store->wal, at, &frame));
        WP_TRY(wp_record_decode(frame.payload, frame.payload_size, &record));
        if (record.kind == WP_RECORD_TRUNCATE || record.kind == WP_RECORD_DROP)
            wp_inventory_cut(expected, record.change.page);
        else if (record.kind == WP_RECORD_INIT || record.has_image)
            WP_TRY(wp_inventory_note(expected, record.change.page, 0));
    }
    return WP_OK;
}

static wp_status audit_page(wp_store *store, wp_listed_page listed)
{
    uint8_t page[WP_PAGE_SIZE];
    WP_TRY(wp_relations_read(&store->relations, listed.id, page));
    /* Only what was logged before the redo point is sure to be on disk. */
    wp_lsn least = listed.lsn <= store->control.redo ? listed.lsn : WP_ANY_VERSION;
    return wp_check_page(store, listed.id, page, least);
}

wp_status wp_audit_pages(wp_store *store)
{
    wp_inventory expected = {0};
    wp_listed_page *pages;
    size_t count = store->inventory.count;
    WP_TRY(wp_inventory_list(&store->inventory, &pages));
    wp_status status = WP_OK;
    for (size_t i = 0; status == WP_OK && i < count; i++)
        status = wp_inventory_note(&expected, pages[i].id, pages[i].lsn);
    if (status == WP_OK)
        status = allow_for_redo(store, &expected);
    for (size_t i = 0; status == WP_OK && i < count; i++)
        if (wp_inventory_find(&expected, pages[i].id) != 0)
            status = audit_page(store, pages[i]);
    free(pages);
    wp_inventory_free(&expected);
    return status;
}
