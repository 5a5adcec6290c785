#include <stdlib.h>

#include "storage_rig.h"

static struct {
    unsigned pages[MAX_PAGES + 1], slots[MAX_SLOTS + 1], rest;
} asked;
static wp_lsn wal_kept;

void fates_begin(void)
{
    memset(&asked, 0, sizeof asked);
    wal_kept = rig.log.ends[wp_min(rig.log.durable + number_argument("keep"), rig.log.written)];
}

static bool next_bit(uint64_t mask, unsigned *used)
{
    return mask >> (*used)++ % 64 & 1;
}

static bool is_numbered(const char *name, const char *prefix, uint64_t *number)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    *number = strtoull(name + strlen(prefix), NULL, 16);
    return true;
}

bool fate_survives(void *context, const char *name, const wp_sim_change *piece)
{
    uint64_t number;
    /* The spec has no such file.  A mark that survives is the one that could refuse a start. */
    if (strcmp(name, WP_FLUSH_MARK_NAME) == 0)
        return true;
    if (is_numbered(name, WP_WAL_PREFIX, &number) &&
        number * rig.options.segment_size + piece->offset < wal_kept)
        return true;
    if (piece->kind == WP_SIM_WRITE && is_numbered(name, WP_RELATION_PREFIX, &number)) {
        uint32_t page =
            page_number((wp_page_id){(uint32_t)number, (uint32_t)(piece->offset / WP_PAGE_SIZE)});
        if (page <= MAX_PAGES)
            return next_bit(indexed_argument("page", page), &asked.pages[page]);
    }
    uint64_t slot = piece->offset / WP_SLOT_SIZE + 1;
    if (piece->kind == WP_SIM_WRITE && strcmp(name, WP_DOUBLEWRITE_NAME) == 0 && slot <= MAX_SLOTS)
        return next_bit(indexed_argument("slot", slot), &asked.slots[slot]);
    return next_bit(number_argument("rest"), &asked.rest);
}
