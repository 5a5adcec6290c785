/*
 * The state of a store, and the steps that change it.
 *
 * A step is one atomic action of the design, and has its name.  It never blocks: if it cannot be
 * taken yet, it changes nothing and returns WP_WAIT.  Whoever calls steps, threads or a test,
 * only chooses their order.  Each process has a `next` field that names its next step.
 *
 * Between steps, as wp_store_check asserts:
 *   1. control.redo <= redo point <= inserted, and flushed <= written <= inserted.
 *   2. A buffer that is locked, being written, just dirtied or needed is dirty.
 *   3. No page's LSN is past the insert position.
 *   4. Unless a sync is under way, no slot waits for one.
 *   5. Replay has not passed wp_readable.
 *   6. With combine_in_place, a buffer that is being written is neither locked nor just dirtied.
 *
 * An error that leaves memory and disk in doubt puts the store in WP_FAILED, like a PANIC.
 * A failed sync is such an error: the kernel may have dropped the writes.
 */
#ifndef WP_STORE_H
#define WP_STORE_H

#include <pthread.h>

#include "doublewrite/doublewrite.h"
#include "io/tracker.h"
#include "pages/inventory.h"
#include "pages/pool.h"
#include "pages/relations.h"
#include "store/control.h"
#include "wal/record.h"
#include "wal/wal.h"

#define WP_MAX_COMBINE_LIMIT 128
/* An LSN that every page has reached, unless it is blank. */
#define WP_ANY_VERSION 1

typedef enum {
    WP_DOWN,
    WP_RECOVERING,
    WP_FINISHING,
    WP_RUNNING,
    WP_FAILED
} wp_phase;

/* An image that a thread packed without the mutex.  A step uses it only for this very page. */
typedef struct {
    uint8_t page[WP_PAGE_SIZE], image[WP_MAX_IMAGE_SIZE];
    size_t size;
} wp_early_image;

typedef struct {
    wp_buffer *locked; /* or NULL */
    wp_change change;
    const wp_early_image *early; /* or NULL */
} wp_backend;

typedef struct {
    enum {
        WP_START_WRITE,
        WP_FLUSH_WAL,
        WP_COPY_PAGES,
        WP_SYNC_COPIES,
        WP_WRITE_PAGES
    } next;
    wp_page_id first;
    uint32_t count;
    wp_lsn redo, highest_lsn;
    /* The bytes to write: each a snapshot, or with combine_in_place the locked buffer's own. */
    uint8_t *images[WP_MAX_COMBINE_LIMIT];
    uint8_t *snapshots; /* room for `count` pages, and then for their copies */
    bool has_copies;
    uint32_t slots[WP_MAX_COMBINE_LIMIT], slot_count;
} wp_writer;

typedef enum {
    WP_BATCH_ALONE,
    WP_BATCH_EAGER,
    WP_BATCH_CHECKPOINT
} wp_batch_kind;

typedef struct {
    wp_lsn lsn, redo;
    wp_mode mode;
} wp_checkpoint_record;

/* The right to sync one kind of file ahead of a step. */
typedef struct {
    bool is_taken, holds_writes;
    pthread_cond_t ended;
} wp_sync_turn;

struct wp_store {
    wp_vfs *vfs; /* the tracker's */
    wp_tracker tracker;
    wp_options options;
    wp_phase phase;
    wp_status failure;
    char failure_cause[WP_ERROR_SIZE];

    wp_control control;
    wp_wal wal;
    wp_relations relations;
    wp_inventory inventory;
    wp_doublewrite doublewrite;
    wp_pool pool;
    wp_lsn redo_point;
    uint64_t history; /* of the WAL that is replayed, or after recovery of all; see history.c */
    bool reclaiming;

    struct {
        enum {
            WP_BEGIN_CHECKPOINT,
            WP_SYNC_DATA,
            WP_LOG_CHECKPOINT,
            WP_UPDATE_CONTROL_FILE,
            WP_REMOVE_OLD_WAL,
        } next;
        wp_checkpoint_record record;
    } checkpoint;

    struct {
        enum {
            WP_START_SERVER,
            WP_SYNC_DATA_DIRECTORY,
            WP_REPAIR_PAGES,
            WP_SYNC_REPAIRS,
            WP_CLEAR_COPIES,
            WP_REDO,
            WP_END_REDO,
            WP_OPEN_FOR_WRITES,
        } next;
        wp_lsn replayed;
        wp_checkpoint_record last_checkpoint;
        wp_page_id *invalid; /* pages that redo missed, which a later truncation must explain */
        size_t invalid_count;
    } startup;

    struct {
        enum {
            WP_START_BACKUP,
            WP_WRITE_LABEL,
            WP_BACK_UP_PAGE,
            WP_BACKUP_DONE
        } next;
        wp_control label;
        wp_relations target;
    } backup;

    /* A thread holds `mutex` for each step, and signals `stepped` after it.  See turns.h. */
    pthread_mutex_t mutex;
    pthread_cond_t stepped;
    bool is_shared;
    wp_sync_turn syncs[WP_FILE_KINDS];
    bool is_cleaning; /* a thread is writing victims, and signals `cleaned` when they are free */
    pthread_cond_t cleaned;
    bool has_cleaned; /* so the data does not fit the pool */
};

/* ---- store.c ---- */

/* A store that is down.  It does no I/O yet, and does not own the vfs. */
wp_status wp_store_new(wp_vfs *vfs, const wp_options *options, wp_store **store);

/* Forgets the store as a crash would. */
void wp_store_free(wp_store *store);

/* Makes a store in an empty folder, and leaves it running. */
wp_status wp_store_format(wp_store *store);

void wp_store_check(const wp_store *store);

/* Fails the store unless the status is WP_OK, and returns the status. */
wp_status wp_must(wp_store *store, wp_status status);
#define WP_MUST(store, call) WP_TRY(wp_must(store, call))

/* How every step begins: WP_OK if `enabled`, else WP_WAIT, or the error that failed the store. */
wp_status wp_await(const wp_store *store, bool enabled);

wp_status wp_check_mode(wp_mode mode, bool checksums);
const char *wp_mode_name(wp_mode mode);
bool wp_insert_allowed(const wp_store *store);

/* Where every reader of a standby's WAL stops, and whether there is unconfirmed WAL past that. */
wp_lsn wp_readable(const wp_store *store);
bool wp_has_tail(const wp_store *store);

wp_status wp_insert_record(wp_store *store, const wp_record *record);
wp_status wp_set_control(wp_store *store, wp_control control);
wp_status wp_advance_min_recovery(wp_store *store, wp_lsn lsn);

/* ---- pages/buffers.c ---- */

/* The page's bytes: in its buffer, or else read into the next free one, which stays free. */
wp_status wp_fetch_page(wp_store *store, wp_page_id id, const uint8_t **page);

/* The page's buffer.  Right after wp_fetch_page, a new one holds what was fetched. */
wp_buffer *wp_keep_page(wp_store *store, wp_page_id id);

bool wp_has_room_for(const wp_store *store, wp_page_id id);
/* Whether no backend or writer holds the page's lock. */
bool wp_may_lock(const wp_store *store, wp_page_id id);
bool wp_may_cut(const wp_store *store, wp_page_id first);
wp_status wp_cut(wp_store *store, wp_page_id first, bool drop);

wp_status wp_step_read_page(wp_store *store, wp_page_id id);
wp_status wp_step_evict_page(wp_store *store, wp_page_id id);

/* ---- backend.c ---- */

/* Whether a change to the page, or its hint, would now be logged with an image. */
bool wp_change_needs_image(const wp_store *store, const wp_buffer *buffer);
bool wp_hint_needs_image(const wp_store *store, const wp_buffer *buffer);

/* The change's bytes must last until it is logged. */
wp_status wp_step_lock_page(wp_store *store, wp_backend *backend, const wp_change *change);
wp_status wp_step_log_change(wp_store *store, wp_backend *backend);
wp_status wp_step_set_hint(wp_store *store, wp_page_id id, const wp_early_image *early);
wp_status wp_step_commit(wp_store *store, wp_lsn lsn);
wp_status wp_step_truncate(wp_store *store, wp_page_id first);
wp_status wp_step_drop(wp_store *store, uint32_t relation);
wp_status wp_step_write_wal(wp_store *store);
wp_status wp_step_sync_wal(wp_store *store);

/* ---- pages/writer.c ---- */

void wp_writer_free(wp_writer *writer);

/* The batch begins with this page, unless an eager one gathers on both sides of it. */
wp_status wp_step_start_write(wp_store *store, wp_writer *writer, wp_page_id id,
                              wp_batch_kind kind);
wp_status wp_step_flush_wal(wp_store *store, wp_writer *writer);
/* Compresses the copies, which CopyPages otherwise does.  It needs no mutex. */
void wp_pack_copies(const wp_store *store, wp_writer *writer);
wp_status wp_step_copy_pages(wp_store *store, wp_writer *writer);
wp_status wp_step_sync_copies(wp_store *store, wp_writer *writer);
wp_status wp_step_write_pages(wp_store *store, wp_writer *writer);

wp_status wp_step_note_slots(wp_store *store);
wp_status wp_step_free_slots(wp_store *store);

/* ---- checkpoint.c ---- */

wp_status wp_step_begin_checkpoint(wp_store *store);
wp_status wp_step_sync_data(wp_store *store);
wp_status wp_step_log_checkpoint(wp_store *store);
wp_status wp_step_update_control_file(wp_store *store);
wp_status wp_step_remove_old_wal(wp_store *store);

/* ---- recovery/startup.c, doublewrite/repair.c, recovery/redo.c ---- */

/* Refuses WAL whose replay in this store's mode could tear a page that has no image. */
wp_status wp_check_replay(const wp_store *store, wp_mode logged_under);

/* The control file of a standby whose promotion begins now. */
wp_control wp_promoting_control(const wp_store *store);

/* Writes the newest copy that a scan finds of each torn page.  The caller syncs. */
typedef wp_status wp_scan_copies(wp_store *store, wp_visit_copy *visit, void *context);
wp_status wp_repair_from(wp_store *store, wp_scan_copies *scan);

/* Takes the steps between StartServer and Redo, none of which has to wait. */
wp_status wp_prepare_redo(wp_store *store);

wp_status wp_step_start_server(wp_store *store);
wp_status wp_step_sync_data_directory(wp_store *store);
wp_status wp_step_repair_pages(wp_store *store);
wp_status wp_step_sync_repairs(wp_store *store);
wp_status wp_step_clear_copies(wp_store *store);
wp_status wp_step_redo(wp_store *store);
wp_status wp_step_end_redo(wp_store *store);
wp_status wp_step_open_for_writes(wp_store *store);

/* ---- recovery/audit.c ---- */

/* Whether a page from disk is sound, and has at least this LSN. */
wp_status wp_check_page(const wp_store *store, wp_page_id id, const uint8_t *page, wp_lsn least);

/* Before redo, reads every page of the inventory that redo will not replace. */
wp_status wp_audit_pages(wp_store *store);

/* ---- recovery/upgrade.c ---- */

wp_status wp_upgrade(wp_store *store);

/* ---- streaming/history.c ---- */

uint64_t wp_history_after(uint64_t before, const uint8_t *frame);

/* A standby's digest at wp_readable. */
wp_status wp_readable_history(wp_store *store, uint64_t *history);

/* Fails unless a primary's WAL before `lsn` has this digest. */
wp_status wp_check_history(wp_store *store, wp_lsn lsn, uint64_t claimed);

/* ---- recovery/rehearsal.c ---- */

/*
 * Fails as recovery would, but changes no file.  A folder with no store passes.  Without
 * `to_the_end` it stops where a standby would wait for more WAL.
 */
wp_status wp_rehearse_recovery(wp_vfs *vfs, const wp_options *options, bool to_the_end);

/* ---- backup.c ---- */

wp_status wp_step_start_backup(wp_store *store, wp_vfs *target);
wp_status wp_step_write_label(wp_store *store);
wp_status wp_step_back_up_page(wp_store *store, wp_page_id id);
wp_status wp_step_stop_backup(wp_store *store);

/* Adds the WAL flushed so far and the control file, which makes the target a standby. */
wp_status wp_seal_backup(wp_store *store);
void wp_end_backup(wp_store *store);

/* ---- threads/scheduler.c: wp_open and wp_backup on any vfs ---- */

/* On success the store owns the vfs. */
wp_status wp_open_on(wp_vfs *vfs, const wp_options *options, wp_store **store);
wp_status wp_open_unrehearsed(wp_vfs *vfs, const wp_options *options, wp_store **store);
wp_status wp_backup_to(wp_store *store, wp_vfs *target);

#endif
