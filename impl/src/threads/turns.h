/*
 * How threads take turns at a store.  Nothing here is needed for safety, which rests on the steps.
 * It only decides when they are taken, so that no thread holds the mutex through an fsync,
 * or while it compresses a page.
 *
 * Each function is called with the mutex.  It lets other threads in only if the store is shared and
 * running: recovery and a standby keep the mutex, and a test that takes steps alone never has it.
 */
#ifndef WP_TURNS_H
#define WP_TURNS_H

#include "store/store.h"

/* Takes `step`, running `remedy` for as long as it must wait.  The mutex is kept after it. */
#define WP_TAKE(step, remedy)                                                                      \
    do {                                                                                           \
        wp_status taken;                                                                           \
        while ((taken = (step)) == WP_WAIT)                                                        \
            WP_TRY(remedy);                                                                        \
        WP_TRY(taken);                                                                             \
    } while (0)

/* ---- turns.c ---- */

bool wp_lets_others_in(const wp_store *store);

/* Lets other threads in after a step that was taken, and returns its status. */
wp_status wp_pass(wp_store *store, wp_status status);
wp_status wp_sleep_until_stepped(wp_store *store);

/* Around work that needs no mutex.  Give the second what the first returned. */
bool wp_step_out(wp_store *store);
void wp_step_in(wp_store *store, bool was_out);

/* Before a write to such files, which would leave the step after a sync ahead more to sync. */
void wp_await_writable(wp_store *store, wp_file_kind kind);

/*
 * Returns once fewer than `limit` bytes of WAL are unwritten, or they may be written.  A flush that
 * it waits for empties the buffers, though the next may begin at once.
 */
void wp_await_wal_room(wp_store *store, uint64_t limit);

/* Syncs such files without the mutex.  Take the step that syncs them before letting others in. */
wp_status wp_sync_ahead(wp_store *store, wp_file_kind kind);

/* Group commit: one thread flushes all that is inserted, and the others wait for it. */
wp_status wp_flush_wal_to(wp_store *store, wp_lsn lsn);

/* ---- rounds.c ---- */

/* Writes the page's batch if it is dirty, and evicts the page unless it is used meanwhile. */
wp_status wp_write_and_evict(wp_store *store, wp_page_id id, wp_batch_kind kind);

/* Tries to free some buffers.  WP_WAIT if all are in other threads' hands. */
wp_status wp_evict_victims(wp_store *store);

/* Before a page is read: frees buffers if few are left, which other threads use meanwhile. */
wp_status wp_evict_ahead(wp_store *store, wp_page_id wanted);

/* Replays all the WAL that may be read.  No other thread may be at work. */
wp_status wp_redo_all(wp_store *store);

/* Takes the steps of a checkpoint that has begun, up to and with SyncData. */
wp_status wp_write_checkpoint(wp_store *store);

#endif
