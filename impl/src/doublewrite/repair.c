/* The steps that restore torn pages from the double-write buffer.  They run in every mode. */
#include <stdlib.h>

#include "store/store.h"

/* The best copy found so far of a torn page. */
typedef struct {
    wp_page_id id;
    bool is_current;
    wp_lsn lsn;
    uint64_t slot;
} candidate;

typedef struct {
    candidate *pages;
    size_t count;
} repair_plan;

static void consider(repair_plan *plan, candidate copy)
{
    for (candidate *best = plan->pages; best < plan->pages + plan->count; best++) {
        if (wp_same_page(best->id, copy.id)) {
            if (copy.is_current && (!best->is_current || copy.lsn > best->lsn))
                *best = copy;
            return;
        }
    }
    plan->pages[plan->count++] = copy;
}

static wp_status plan_repairs(wp_store *store, uint64_t slots, repair_plan *plan)
{
    uint8_t slot[WP_SLOT_SIZE], page[WP_PAGE_SIZE];
    for (uint64_t number = 0; number < slots; number++) {
        wp_copy copy;
        WP_TRY(wp_doublewrite_read(&store->doublewrite, number, slot));
        if (!wp_slot_decode(slot, &copy))
            continue;
        WP_TRY(wp_relations_read(&store->relations, copy.id, page));
        /* A snapshot from before the redo point may lack changes that redo will not bring back. */
        bool is_current = copy.redo >= store->control.redo;
        if (!wp_page_is_valid(page, copy.id, store->control.checksums))
            consider(plan, (candidate){copy.id, is_current, wp_page_lsn(copy.page), number});
    }
    for (const candidate *best = plan->pages; best < plan->pages + plan->count; best++)
        if (!best->is_current)
            return WP_FAIL(WP_CORRUPT,
                           "block %u of relation %u is damaged, and its only copy is older than "
                           "the redo point",
                           best->id.block, best->id.relation);
    return WP_OK;
}

static wp_status restore(wp_store *store, const repair_plan *plan)
{
    uint8_t slot[WP_SLOT_SIZE];
    struct iovec page = {slot + WP_SLOT_HEADER_SIZE, WP_PAGE_SIZE};
    for (const candidate *best = plan->pages; best < plan->pages + plan->count; best++) {
        WP_TRY(wp_doublewrite_read(&store->doublewrite, best->slot, slot));
        WP_TRY(wp_relations_write(&store->relations, best->id, &page, 1));
    }
    return WP_OK;
}

wp_status wp_step_repair_pages(wp_store *store)
{
    uint64_t slots;
    WP_TRY(wp_await(store, store->startup.next == WP_REPAIR_PAGES));
    WP_MUST(store, wp_doublewrite_on_disk(&store->doublewrite, &slots));
    repair_plan plan = {.pages = calloc(slots + 1, sizeof(candidate))};
    wp_status status = plan.pages ? plan_repairs(store, slots, &plan) : WP_OUT_OF_MEMORY();
    if (status == WP_OK)
        status = restore(store, &plan);
    free(plan.pages);
    WP_MUST(store, status);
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
    WP_MUST(store, wp_doublewrite_clear(&store->doublewrite));
    store->startup.next = store->startup.replayed < store->wal.flushed ? WP_REDO : WP_END_REDO;
    return WP_OK;
}
