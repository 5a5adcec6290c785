/*
 * The pages that have been written, each with its LSN then.  A page that was lost or zeroed reads
 * like one that never was, and an old version like the current one: only this list tells them
 * apart.
 *
 *    0  u32  CRC-32C of the rest
 *    4  u32  number of entries
 *    8       for each, u32 relation, u32 block and u64 LSN
 *
 * The file is replaced before the redo point moves, so the WAL has every change that it lacks.
 */
#ifndef WP_INVENTORY_H
#define WP_INVENTORY_H

#include "io/vfs.h"

#define WP_INVENTORY_NAME "inventory"

typedef struct {
    wp_page_id id; /* first, for wp_in_file_order */
    wp_lsn lsn;
} wp_listed_page;

typedef struct {
    void *pages; /* a tree of wp_listed_page */
    size_t count;
    bool is_saved;
} wp_inventory;

void wp_inventory_free(wp_inventory *inventory);

/* 0 for a page that is not listed. */
wp_lsn wp_inventory_find(const wp_inventory *inventory, wp_page_id id);
wp_status wp_inventory_note(wp_inventory *inventory, wp_page_id id, wp_lsn lsn);

/* Takes a page off the list, with all after it in its relation. */
void wp_inventory_cut(wp_inventory *inventory, wp_page_id first);

/* All `count` entries, in file order.  The caller frees them. */
wp_status wp_inventory_list(const wp_inventory *inventory, wp_listed_page **pages);

/* Replaces what is in memory.  WP_NOT_FOUND if there is no file. */
wp_status wp_inventory_load(wp_inventory *inventory, wp_vfs *vfs);

/* Durable on return. */
wp_status wp_inventory_write(const wp_inventory *inventory, wp_vfs *vfs);

/* As wp_inventory_write to the store's own folder, unless nothing has changed. */
wp_status wp_inventory_save(wp_inventory *inventory, wp_vfs *vfs);

#endif
