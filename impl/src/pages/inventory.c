#define _GNU_SOURCE
#include "pages/inventory.h"

#include <search.h>
#include <stdlib.h>

#include "common/crc32c.h"
#include "pages/page.h"

#define HEADER_SIZE 8
#define ENTRY_SIZE 16

void wp_inventory_free(wp_inventory *inventory)
{
    tdestroy(inventory->pages, free);
    *inventory = (wp_inventory){0};
}

static wp_listed_page *find(const wp_inventory *inventory, wp_page_id id)
{
    wp_listed_page **found = tfind(&id, &inventory->pages, wp_in_file_order);
    return found ? *found : NULL;
}

wp_lsn wp_inventory_find(const wp_inventory *inventory, wp_page_id id)
{
    const wp_listed_page *page = find(inventory, id);
    return page ? page->lsn : 0;
}

wp_status wp_inventory_note(wp_inventory *inventory, wp_page_id id, wp_lsn lsn)
{
    wp_listed_page *page = find(inventory, id);
    inventory->is_saved = false;
    if (page) {
        page->lsn = lsn;
        return WP_OK;
    }
    page = malloc(sizeof *page);
    if (!page)
        return WP_OUT_OF_MEMORY();
    *page = (wp_listed_page){id, lsn};
    if (!tsearch(page, &inventory->pages, wp_in_file_order)) {
        free(page);
        return WP_OUT_OF_MEMORY();
    }
    inventory->count++;
    return WP_OK;
}

/* Every page that a cut removes counts as equal to its first. */
static int against_cut(const void *cut, const void *listed)
{
    const wp_page_id *first = cut, *id = listed;
    bool is_cut = id->relation == first->relation && id->block >= first->block;
    return is_cut ? 0 : wp_in_file_order(first, id);
}

void wp_inventory_cut(wp_inventory *inventory, wp_page_id first)
{
    for (wp_listed_page **found; (found = tfind(&first, &inventory->pages, against_cut));) {
        wp_listed_page *page = *found;
        tdelete(page, &inventory->pages, wp_in_file_order);
        free(page);
        inventory->count--;
        inventory->is_saved = false;
    }
}

static void append(const void *node, VISIT visit, void *context)
{
    wp_listed_page **next = context;
    if (visit == postorder || visit == leaf)
        *(*next)++ = **(wp_listed_page *const *)node;
}

wp_status wp_inventory_list(const wp_inventory *inventory, wp_listed_page **pages)
{
    wp_listed_page *next = *pages = calloc(inventory->count + 1, sizeof *next);
    if (!next)
        return WP_OUT_OF_MEMORY();
    twalk_r(inventory->pages, append, (void *)&next);
    return WP_OK;
}

/* ---- The file ---- */

static wp_status decode(wp_inventory *inventory, const uint8_t *bytes, size_t size)
{
    if (size < HEADER_SIZE || size - HEADER_SIZE != (uint64_t)wp_load32(bytes + 4) * ENTRY_SIZE ||
        !wp_sealed(bytes, size))
        return WP_FAIL(WP_CORRUPT, "\"%s\" is damaged", WP_INVENTORY_NAME);
    for (const uint8_t *entry = bytes + HEADER_SIZE; entry < bytes + size; entry += ENTRY_SIZE)
        WP_TRY(wp_inventory_note(inventory, (wp_page_id){wp_load32(entry), wp_load32(entry + 4)},
                                 wp_load64(entry + 8)));
    inventory->is_saved = true;
    return WP_OK;
}

wp_status wp_inventory_load(wp_inventory *inventory, wp_vfs *vfs)
{
    uint8_t *bytes;
    size_t size;
    wp_inventory_free(inventory);
    WP_TRY(wp_vfs_read_file(vfs, WP_INVENTORY_NAME, &bytes, &size));
    wp_status status = decode(inventory, bytes, size);
    free(bytes);
    return status;
}

static void encode(const void *node, VISIT visit, void *context)
{
    const wp_listed_page *page = *(wp_listed_page *const *)node;
    uint8_t **entry = context;
    if (visit != postorder && visit != leaf)
        return;
    wp_store32(*entry, page->id.relation);
    wp_store32(*entry + 4, page->id.block);
    wp_store64(*entry + 8, page->lsn);
    *entry += ENTRY_SIZE;
}

wp_status wp_inventory_write(const wp_inventory *inventory, wp_vfs *vfs)
{
    size_t size = HEADER_SIZE + inventory->count * ENTRY_SIZE;
    uint8_t *bytes = malloc(size);
    if (!bytes)
        return WP_OUT_OF_MEMORY();
    uint8_t *next = bytes + HEADER_SIZE;
    wp_store32(bytes + 4, (uint32_t)inventory->count);
    twalk_r(inventory->pages, encode, (void *)&next);
    wp_seal(bytes, size);
    wp_status status = wp_vfs_replace_file(vfs, WP_INVENTORY_NAME, bytes, size);
    free(bytes);
    return status;
}

wp_status wp_inventory_save(wp_inventory *inventory, wp_vfs *vfs)
{
    if (!inventory->is_saved)
        WP_TRY(wp_inventory_write(inventory, vfs));
    inventory->is_saved = true;
    return WP_OK;
}
