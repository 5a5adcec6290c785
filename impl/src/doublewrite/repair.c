/* The steps that restore torn pages from the double-write buffer.  They run in every mode. */
#include <stdlib.h>

#include "store/store.h"

/* For each torn page, the best copy found so far. */
typedef struct {
    wp_store *store;
    wp_copy *copies;
    size_t count;
} repair_plan;

/* A snapshot from before the redo point may lack changes that redo will not bring back. */
static bool is_current(const wp_store *store, const wp_copy *copy)
{
    return copy->redo >= store->control.redo;
}

static wp_status consider(void *context, const wp_copy *copy)
{
    repair_plan *plan = context;
    wp_store *store = plan->store;
    for (size_t i = 0; i < plan->count; i++) {
        wp_copy *best = &plan->copies[i];
        if (!wp_same_page(best->id, copy->id))
            continue;
        bool is_newer = wp_page_lsn(copy->page) > wp_page_lsn(best->page);
        if (is_current(store, copy) && (is_newer || !is_current(store, best)))
            *best = *copy;
        return WP_OK;
    }
    uint8_t page[WP_PAGE_SIZE];
    WP_TRY(wp_relations_read(&store->relations, copy->id, page));
    if (wp_page_is_valid(page, copy->id, store->control.checksums))
        return WP_OK;
    wp_copy *grown = realloc(plan->copies, (plan->count + 1) * sizeof *grown);
    if (!grown)
        return WP_OUT_OF_MEMORY();
    plan->copies = grown;
    grown[plan->count++] = *copy;
    return WP_OK;
}

static wp_status restore(wp_store *store, const repair_plan *plan)
{
    /* All are judged first, so that a refusal changes no page. */
    for (size_t i = 0; i < plan->count; i++)
        if (!is_current(store, &plan->copies[i]))
            return WP_FAIL(WP_CORRUPT,
                           "block %u of relation %u is damaged, and its only copy is older than "
                           "the redo point",
                           plan->copies[i].id.block, plan->copies[i].id.relation);
    for (size_t i = 0; i < plan->count; i++)
        WP_TRY(wp_relations_write(&store->relations, plan->copies[i].id,
                                  &(struct iovec){plan->copies[i].page, WP_PAGE_SIZE}, 1));
    return WP_OK;
}

wp_status wp_repair_from(wp_store *store, wp_scan_copies *scan)
{
    repair_plan plan = {.store = store};
    wp_status status = scan(store, consider, &plan);
    if (status == WP_OK)
        status = restore(store, &plan);
    free(plan.copies);
    return status;
}

static wp_status scan_buffer(wp_store *store, wp_visit_copy *visit, void *context)
{
    return wp_doublewrite_scan(&store->doublewrite, visit, context);
}

wp_status wp_step_repair_pages(wp_store *store)
{
    WP_TRY(wp_await(store, store->startup.next == WP_REPAIR_PAGES));
    /* Before redo, and for every page: no record leads to one whose only change is a hint. */
    WP_MUST(store, wp_repair_from(store, scan_buffer));
    store->startup.next = WP_SYNC_REPAIRS;
    return WP_OK;
}

wp_status wp_step_sync_repairs(wp_store *store)
{
    WP_TRY(wp_await(store, store->startup.next == WP_SYNC_REPAIRS));
    /* Before the buffer is cleared, or a second power loss could tear a page that has no copy. */
    WP_MUST(store, wp_relations_sync(&store->relations));
    store->startup.next = WP_CLEAR_COPIES;
    return WP_OK;
}

wp_status wp_step_clear_copies(wp_store *store)
{
    WP_TRY(wp_await(store, store->startup.next == WP_CLEAR_COPIES));
    /* Before redo, whose evictions take slots.  The old size was needed until now. */
    WP_MUST(store, wp_doublewrite_clear(&store->doublewrite, store->control.system));
    store->startup.next = store->startup.replayed < store->wal.flushed ? WP_REDO : WP_END_REDO;
    return WP_OK;
}
