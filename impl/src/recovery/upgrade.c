/*
 * Brings an older folder to the current format.  Format 1 has no inventory.  Formats 1 and 2 keep
 * the double-write buffer in another file, whose slots each hold a whole page:
 *
 *    0  u32  CRC-32C of the rest
 *    4  u32  1
 *    8  u32  relation, u32 block, and u64 the redo point when the snapshot was taken
 *   32       the page
 */
#include <errno.h>
#include <stdlib.h>

#include "common/crc32c.h"
#include "store/store.h"

#define OLD_BUFFER_NAME "copies"
#define OLD_HEADER_SIZE 32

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

static wp_status make_inventory(wp_store *store)
{
    uint64_t *relations;
    size_t count;
    WP_TRY(wp_vfs_numbers(store->vfs, WP_RELATION_PREFIX, &relations, &count));
    wp_status status = WP_OK;
    for (size_t i = 0; status == WP_OK && i < count; i++)
        status = list_relation(store, (uint32_t)relations[i]);
    free(relations);
    WP_TRY(status);
    return wp_inventory_save(&store->inventory, store->vfs);
}

static wp_status scan_old_slots(wp_vfs *vfs, int file, wp_visit_copy *visit, void *context)
{
    uint8_t slot[OLD_HEADER_SIZE + WP_PAGE_SIZE];
    uint64_t size;
    WP_TRY(wp_io(vfs->size(vfs, file, &size), "measure", OLD_BUFFER_NAME));
    for (uint64_t at = 0; at + sizeof slot <= size; at += sizeof slot) {
        WP_TRY(wp_io(vfs->read(vfs, file, slot, sizeof slot, at), "read", OLD_BUFFER_NAME));
        if (wp_load32(slot + 4) != 1 || !wp_sealed(slot, sizeof slot))
            continue;
        wp_copy copy = {.id = {wp_load32(slot + 8), wp_load32(slot + 12)},
                        .redo = wp_load64(slot + 16)};
        memcpy(copy.page, slot + OLD_HEADER_SIZE, WP_PAGE_SIZE);
        WP_TRY(visit(context, &copy));
    }
    return WP_OK;
}

static wp_status scan_old_buffer(wp_store *store, wp_visit_copy *visit, void *context)
{
    int file;
    int error = store->vfs->open(store->vfs, OLD_BUFFER_NAME, false, &file);
    if (error != 0)
        return wp_io(error == ENOENT ? 0 : error, "open", OLD_BUFFER_NAME);
    wp_status status = scan_old_slots(store->vfs, file, visit, context);
    wp_vfs_close(store->vfs, &file);
    return status;
}

static wp_status retire_old_buffer(wp_store *store)
{
    WP_TRY(wp_repair_from(store, scan_old_buffer));
    /* Before the copies go, or a power loss could undo a repair that cannot be made again. */
    WP_TRY(wp_relations_sync(&store->relations));
    int error = store->vfs->unlink(store->vfs, OLD_BUFFER_NAME);
    WP_TRY(wp_io(error == ENOENT ? 0 : error, "remove", OLD_BUFFER_NAME));
    return wp_vfs_sync_folder(store->vfs);
}

wp_status wp_upgrade(wp_store *store)
{
    if (store->control.version < WP_FIRST_FORMAT_WITH_INVENTORY)
        WP_TRY(make_inventory(store));
    WP_TRY(retire_old_buffer(store));
    /* Last, so that an upgrade that is cut short begins again. */
    wp_control control = store->control;
    control.version = WP_FORMAT_VERSION;
    return wp_set_control(store, control);
}
