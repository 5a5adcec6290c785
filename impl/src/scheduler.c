/*
 * The public functions.  Each takes steps on its caller's thread until its work is done.
 *
 * The mutex is held for a step and let go between steps, so threads interleave as the design's
 * processes do.  A thread whose step must wait first does what would enable it.  If that is in
 * another thread's hands, it sleeps until a step is taken; nothing polls.
 */
#include <stdlib.h>

#include "store.h"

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

/* Lets other threads in after a step that was taken. */
static wp_status pass(wp_store *store, wp_status status)
{
    if (status == WP_OK) {
        leave(store, status);
        enter(store);
    }
    return status;
}

static wp_status sleep_until_stepped(wp_store *store)
{
    pthread_cond_wait(&store->stepped, &store->mutex);
    return WP_OK;
}

/* Takes `step`, running `remedy` for as long as it must wait.  The mutex is kept after it. */
#define TAKE(step, remedy)                                                                         \
    do {                                                                                           \
        wp_status taken;                                                                           \
        while ((taken = (step)) == WP_WAIT)                                                        \
            WP_TRY(remedy);                                                                        \
        WP_TRY(taken);                                                                             \
    } while (0)

/* ---- Remedies ---- */

static wp_status flush_wal(wp_store *store)
{
    wp_status status = wp_step_write_wal(store);
    if (status == WP_OK || status == WP_WAIT)
        status = wp_step_sync_wal(store);
    return status == WP_WAIT ? WP_OK : pass(store, status);
}

static wp_status reclaim_slots(wp_store *store)
{
    wp_status status = pass(store, wp_step_note_slots(store));
    if (status == WP_WAIT)
        return sleep_until_stepped(store);
    WP_TRY(status);
    return pass(store, wp_step_free_slots(store));
}

static wp_status finish_batch(wp_store *store, wp_writer *writer)
{
    while (writer->next != WP_START_WRITE)
        TAKE(pass(store, wp_continue_write(store, writer)), reclaim_slots(store));
    return WP_OK;
}

/* WP_WAIT if the page cannot be written now, or need not be. */
static wp_status write_batch(wp_store *store, wp_page_id first, wp_batch_kind kind)
{
    wp_writer writer = {0};
    wp_status status = pass(store, wp_step_start_write(store, &writer, first, kind));
    if (status == WP_OK)
        status = finish_batch(store, &writer);
    wp_writer_free(&writer);
    return status;
}

/* Gives up without error if someone else uses the page meanwhile. */
static wp_status try_to_evict(wp_store *store, wp_page_id id, wp_batch_kind kind)
{
    wp_status status = write_batch(store, id, kind);
    if (status == WP_OK || status == WP_WAIT)
        status = wp_step_evict_page(store, id);
    pthread_cond_broadcast(&store->stepped);
    return status == WP_WAIT ? WP_OK : status;
}

static wp_status make_room(wp_store *store)
{
    const wp_buffer *victim = wp_pool_victim(&store->pool);
    return victim ? try_to_evict(store, victim->id, WP_BATCH_ALONE) : sleep_until_stepped(store);
}

static wp_status free_up(wp_store *store, wp_page_id id)
{
    return wp_has_room_for(store, id) ? sleep_until_stepped(store) : make_room(store);
}

/* ---- Checkpoints ---- */

static int in_file_order(const void *left, const void *right)
{
    const wp_page_id *a = left, *b = right;
    if (a->relation != b->relation)
        return a->relation < b->relation ? -1 : 1;
    return (a->block > b->block) - (a->block < b->block);
}

static wp_status write_if_needed(wp_store *store, wp_page_id id)
{
    const wp_buffer *buffer;
    while ((buffer = wp_pool_find(&store->pool, id)) && buffer->needed) {
        wp_status status = write_batch(store, id, WP_BATCH_CHECKPOINT);
        WP_TRY(status == WP_WAIT ? sleep_until_stepped(store) : status);
    }
    return WP_OK;
}

static wp_status write_needed_pages(wp_store *store)
{
    wp_page_id *pages = calloc(store->pool.size, sizeof *pages);
    if (!pages)
        return WP_OUT_OF_MEMORY();
    size_t count = 0;
    for (uint32_t i = 0; i < store->pool.size; i++)
        if (store->pool.buffers[i].needed)
            pages[count++] = store->pool.buffers[i].id;
    qsort(pages, count, sizeof *pages, in_file_order);
    wp_status status = WP_OK;
    for (size_t i = 0; status == WP_OK && i < count; i++)
        status = write_if_needed(store, pages[i]);
    free(pages);
    return status;
}

static wp_status checkpoint(wp_store *store)
{
    if (store->phase == WP_RECOVERING)
        return WP_FAIL(WP_INVALID, "a standby takes restartpoints, not checkpoints");
    TAKE(pass(store, wp_step_begin_checkpoint(store)), sleep_until_stepped(store));
    /* Nobody else would finish this checkpoint. */
    WP_MUST(store, write_needed_pages(store));
    WP_TRY(pass(store, wp_step_sync_data(store)));
    WP_TRY(pass(store, wp_step_log_checkpoint(store)));
    TAKE(pass(store, wp_step_update_control_file(store)), flush_wal(store));
    return pass(store, wp_step_remove_old_wal(store));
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
    WP_TRY(wp_step_sync_data_directory(store));
    WP_TRY(wp_step_repair_pages(store));
    WP_TRY(wp_step_sync_repairs(store));
    WP_TRY(wp_step_clear_copies(store));
    while (store->startup.next == WP_REDO)
        TAKE(wp_step_redo(store), make_room(store));
    WP_TRY(wp_step_end_redo(store));
    WP_TRY(checkpoint(store));
    return wp_step_open_for_writes(store);
}

wp_status wp_open_on(wp_vfs *vfs, const wp_options *options, wp_store **result)
{
    wp_store *store;
    WP_TRY(wp_store_new(vfs, options, &store));
    enter(store);
    wp_status status = leave(store, recover(store));
    if (status == WP_OK)
        *result = store;
    else
        wp_store_free(store);
    return status;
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
    wp_vfs *vfs = store->vfs;
    wp_store_free(store);
    vfs->destroy(vfs);
    return status;
}

/* ---- Rows and relations ---- */

static wp_status put(wp_store *store, const wp_change *change, wp_lsn *lsn)
{
    wp_backend backend = {0};
    wp_page_id id = change->page;
    if (store->wal.inserted - store->wal.written >= WAL_BUFFER_SIZE)
        WP_TRY(pass(store, wp_step_write_wal(store)));
    /* A sequential load's ring is the pages just behind it. */
    if (change->bulk && id.block >= BULK_RING_PAGES)
        WP_TRY(try_to_evict(store, (wp_page_id){id.relation, id.block - BULK_RING_PAGES},
                            WP_BATCH_EAGER));
    TAKE(pass(store, wp_step_lock_page(store, &backend, change)), free_up(store, id));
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
    TAKE(wp_step_commit(store, lsn), flush_wal(store));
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
    TAKE(wp_pool_find(&store->pool, id) ? WP_OK : wp_step_read_page(store, id), make_room(store));
    const uint8_t *page = wp_keep_page(store, id)->page;
    if (row >= wp_page_rows(page))
        return WP_FAIL(WP_NOT_FOUND, "block %u of relation %u has no row %u", id.block, id.relation,
                       row);
    size_t room = *size;
    const uint8_t *found = wp_page_row(page, row, size);
    if (*size > room)
        return WP_FAIL(WP_INVALID, "the row has %zu bytes, and there is room for %zu", *size, room);
    memcpy(bytes, found, *size);
    wp_status status = wp_step_set_hint(store, id);
    return status == WP_WAIT ? WP_OK : status;
}

wp_status wp_get(wp_store *store, wp_page_id page, uint16_t row, void *bytes, size_t *size)
{
    enter(store);
    return leave(store, get(store, page, row, bytes, size));
}

static wp_status cut(wp_store *store, wp_page_id first, bool drop)
{
    TAKE(drop ? wp_step_drop(store, first.relation) : wp_step_truncate(store, first),
         sleep_until_stepped(store));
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
        WP_TRY(pass(store, wp_step_back_up_page(store, (wp_page_id){relation, (uint32_t)block})));
    return WP_OK;
}

static wp_status finish_backup(wp_store *store)
{
    uint64_t *relations;
    size_t count;
    TAKE(pass(store, wp_step_write_label(store)), checkpoint(store));
    WP_TRY(wp_vfs_numbers(store->vfs, WP_RELATION_PREFIX, &relations, &count));
    wp_status status = WP_OK;
    for (size_t i = 0; status == WP_OK && i < count; i++)
        status = back_up_relation(store, (uint32_t)relations[i]);
    free(relations);
    WP_TRY(status);
    WP_TRY(pass(store, wp_step_stop_backup(store)));
    TAKE(wp_seal_backup(store), flush_wal(store));
    return WP_OK;
}

static wp_status back_up(wp_store *store, wp_vfs *target)
{
    TAKE(pass(store, wp_step_start_backup(store, target)), sleep_until_stepped(store));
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
