/*
 * The public functions.  Each takes steps on its caller's thread until its work is done.
 *
 * The mutex is held for a step and let go between steps, so threads interleave as the design's
 * processes do.  A thread whose step must wait first does what would enable it.  If that is in
 * another thread's hands, it sleeps until a step is taken; nothing polls.  See also turns.h.
 */
#include <stdlib.h>

#include "threads/turns.h"

#define BULK_RING_PAGES 32
#define WAL_BUFFER_SIZE (1u << 20)

static void enter(wp_store *store)
{
    pthread_mutex_lock(&store->mutex);
}

static wp_status leave(wp_store *store, wp_status status)
{
    pthread_cond_broadcast(&store->stepped);
    pthread_mutex_unlock(&store->mutex);
    return status;
}

static wp_status flush_wal(wp_store *store)
{
    return wp_flush_wal_to(store, store->wal.inserted);
}

static wp_status make_room(wp_store *store)
{
    wp_status status = wp_evict_victims(store);
    return status == WP_WAIT ? wp_sleep_until_stepped(store) : status;
}

static wp_status free_up(wp_store *store, wp_page_id id)
{
    return wp_has_room_for(store, id) ? wp_sleep_until_stepped(store) : make_room(store);
}

/* ---- Checkpoints ---- */

static wp_status checkpoint(wp_store *store)
{
    if (store->phase == WP_RECOVERING)
        return WP_FAIL(WP_INVALID, "a standby takes restartpoints, not checkpoints");
    WP_TAKE(wp_pass(store, wp_step_begin_checkpoint(store)), wp_sleep_until_stepped(store));
    WP_TRY(wp_pass(store, wp_write_checkpoint(store)));
    WP_TRY(wp_pass(store, wp_step_log_checkpoint(store)));
    WP_TAKE(wp_pass(store, wp_step_update_control_file(store)), flush_wal(store));
    return wp_pass(store, wp_step_remove_old_wal(store));
}

wp_status wp_checkpoint(wp_store *store)
{
    enter(store);
    return leave(store, checkpoint(store));
}

/* ---- Opening and closing ---- */

static wp_status recover(wp_store *store)
{
    wp_status status = wp_step_start_server(store);
    if (status == WP_NOT_FOUND && store->options.create)
        return wp_store_format(store);
    WP_TRY(status);
    /* Opening promotes.  Whether WAL that the primary may lose is to count is not ours to say. */
    if (wp_has_tail(store))
        return WP_FAIL(WP_REFUSED, "the store is a standby with unconfirmed WAL: "
                                   "start it as an overlapped standby, and promote that");
    WP_TRY(wp_prepare_redo(store));
    WP_TRY(wp_redo_all(store));
    WP_TRY(wp_step_end_redo(store));
    WP_TRY(checkpoint(store));
    return wp_step_open_for_writes(store);
}

wp_status wp_open_unrehearsed(wp_vfs *vfs, const wp_options *options, wp_store **result)
{
    wp_store *store;
    WP_TRY(wp_store_new(vfs, options, &store));
    store->is_shared = true;
    enter(store);
    wp_status status = leave(store, recover(store));
    if (status == WP_OK)
        *result = store;
    else
        wp_store_free(store);
    return status;
}

wp_status wp_open_on(wp_vfs *vfs, const wp_options *options, wp_store **store)
{
    WP_TRY(wp_rehearse_recovery(vfs, options, true));
    return wp_open_unrehearsed(vfs, options, store);
}

wp_status wp_open(const char *folder, const wp_options *options, wp_store **store)
{
    wp_vfs *vfs;
    WP_TRY(wp_vfs_posix(folder, &vfs));
    wp_status status = wp_open_on(vfs, options, store);
    if (status != WP_OK)
        vfs->destroy(vfs);
    return status;
}

wp_status wp_close(wp_store *store)
{
    wp_status status = wp_checkpoint(store);
    wp_vfs *vfs = store->tracker.inner;
    wp_store_free(store);
    vfs->destroy(vfs);
    return status;
}

/* ---- Rows and relations ---- */

/* Compresses the page as it will be after the change, or else after its hint is set. */
static const wp_early_image *pack_early(wp_store *store, const wp_buffer *buffer,
                                        const wp_change *change, wp_early_image *early)
{
    if (store->options.compression == WP_UNCOMPRESSED)
        return NULL;
    memcpy(early->page, buffer->page, WP_PAGE_SIZE);
    bool is_out = wp_step_out(store);
    if (change)
        wp_page_apply(early->page, change);
    else
        wp_page_set_hint(early->page);
    early->size = wp_image_pack(early->page, store->options.compression, early->image);
    wp_step_in(store, is_out);
    return early;
}

static wp_status put(wp_store *store, const wp_change *change, wp_lsn *lsn)
{
    wp_backend backend = {0};
    wp_early_image early;
    wp_page_id id = change->page;
    wp_await_wal_room(store, WAL_BUFFER_SIZE);
    if (store->wal.inserted - store->wal.written >= WAL_BUFFER_SIZE)
        WP_TRY(wp_pass(store, wp_step_write_wal(store)));
    /* A sequential load's ring is the pages just behind it. */
    if (change->bulk && id.block >= BULK_RING_PAGES)
        WP_TRY(wp_write_and_evict(store, (wp_page_id){id.relation, id.block - BULK_RING_PAGES},
                                  WP_BATCH_EAGER));
    WP_TRY(wp_evict_ahead(store, id));
    WP_TAKE(wp_step_lock_page(store, &backend, change), free_up(store, id));
    /* Others come in only while an image is packed, as they would just wait for a hot page. */
    if (wp_change_needs_image(store, backend.locked))
        backend.early = pack_early(store, backend.locked, change, &early);
    WP_TRY(wp_step_log_change(store, &backend));
    *lsn = store->wal.inserted;
    return WP_OK;
}

wp_status wp_put(wp_store *store, const wp_change *change, wp_lsn *lsn)
{
    enter(store);
    return leave(store, put(store, change, lsn));
}

static wp_status commit(wp_store *store, wp_lsn lsn)
{
    if (lsn > store->wal.inserted)
        return WP_FAIL(WP_INVALID, "the LSN to commit is past the end of the WAL");
    WP_TAKE(wp_step_commit(store, lsn), wp_flush_wal_to(store, lsn));
    return WP_OK;
}

wp_status wp_commit(wp_store *store, wp_lsn lsn)
{
    enter(store);
    return leave(store, commit(store, lsn));
}

static wp_status get(wp_store *store, wp_page_id id, uint16_t row, void *bytes, size_t *size)
{
    WP_TRY(wp_await(store, true));
    WP_TRY(wp_evict_ahead(store, id));
    WP_TAKE(wp_pool_find(&store->pool, id) ? WP_OK : wp_step_read_page(store, id),
            make_room(store));
    const wp_buffer *buffer = wp_keep_page(store, id);
    const uint8_t *page = buffer->page;
    if (row >= wp_page_rows(page))
        return WP_FAIL(WP_NOT_FOUND, "block %u of relation %u has no row %u", id.block, id.relation,
                       row);
    size_t room = *size;
    const uint8_t *found = wp_page_row(page, row, size);
    if (*size > room)
        return WP_FAIL(WP_INVALID, "the row has %zu bytes, and there is room for %zu", *size, room);
    memcpy(bytes, found, *size);
    wp_early_image early;
    bool has_image = !wp_page_hint(page) && wp_hint_needs_image(store, buffer);
    wp_status status =
        wp_step_set_hint(store, id, has_image ? pack_early(store, buffer, NULL, &early) : NULL);
    return status == WP_WAIT ? WP_OK : status;
}

wp_status wp_get(wp_store *store, wp_page_id page, uint16_t row, void *bytes, size_t *size)
{
    enter(store);
    return leave(store, get(store, page, row, bytes, size));
}

static wp_status cut(wp_store *store, wp_page_id first, bool drop)
{
    WP_TAKE(drop ? wp_step_drop(store, first.relation) : wp_step_truncate(store, first),
            wp_sleep_until_stepped(store));
    return WP_OK;
}

wp_status wp_truncate(wp_store *store, wp_page_id first)
{
    enter(store);
    return leave(store, cut(store, first, false));
}

wp_status wp_drop(wp_store *store, uint32_t relation)
{
    enter(store);
    return leave(store, cut(store, (wp_page_id){relation, 0}, true));
}

/* ---- Backups ---- */

static wp_status back_up_relation(wp_store *store, uint32_t relation)
{
    uint64_t blocks;
    WP_TRY(wp_relations_blocks(&store->relations, relation, &blocks));
    for (uint64_t block = 0; block < blocks; block++)
        WP_TRY(
            wp_pass(store, wp_step_back_up_page(store, (wp_page_id){relation, (uint32_t)block})));
    return WP_OK;
}

static wp_status finish_backup(wp_store *store)
{
    uint64_t *relations;
    size_t count;
    WP_TAKE(wp_pass(store, wp_step_write_label(store)), checkpoint(store));
    WP_TRY(wp_vfs_numbers(store->vfs, WP_RELATION_PREFIX, &relations, &count));
    wp_status status = WP_OK;
    for (size_t i = 0; status == WP_OK && i < count; i++)
        status = back_up_relation(store, (uint32_t)relations[i]);
    free(relations);
    WP_TRY(status);
    WP_TRY(wp_pass(store, wp_step_stop_backup(store)));
    WP_TAKE(wp_seal_backup(store), flush_wal(store));
    return WP_OK;
}

static wp_status back_up(wp_store *store, wp_vfs *target)
{
    WP_TAKE(wp_pass(store, wp_step_start_backup(store, target)), wp_sleep_until_stepped(store));
    wp_status status = finish_backup(store);
    wp_end_backup(store);
    return status;
}

wp_status wp_backup_to(wp_store *store, wp_vfs *target)
{
    enter(store);
    return leave(store, back_up(store, target));
}

wp_status wp_backup(wp_store *store, const char *folder)
{
    wp_vfs *target;
    WP_TRY(wp_vfs_posix(folder, &target));
    wp_status status = wp_backup_to(store, target);
    target->destroy(target);
    return status;
}
