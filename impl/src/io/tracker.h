/*
 * A vfs around the store's own.  It counts I/O by kind of file, as pg_stat_io does, and lets a
 * thread sync files ahead of a step, without the store's mutex.
 *
 * The step still asks for its sync.  That is skipped only if a sync ahead has covered the file and
 * no file of its kind has changed since that sync began.  So syncing ahead can save a step time,
 * but cannot make it promise more than is on disk.
 *
 * A sync waits for one that is running ahead, and fails if any has failed: the kernel tells only
 * one of two syncers about a lost write.
 *
 * Everything here needs the store's mutex, except wp_tracker_sync_ahead.
 */
#ifndef WP_TRACKER_H
#define WP_TRACKER_H

#include <pthread.h>

#include "io/vfs.h"

#define WP_MAX_SYNCED_AHEAD 128

typedef enum {
    WP_WAL_FILES,
    WP_DATA_FILES,
    WP_COPY_FILES,
    WP_OTHER_FILES, /* the control file, and the folder itself */
    WP_FILE_KINDS
} wp_file_kind;

typedef struct {
    uint64_t reads, read_bytes, writes, write_bytes, extends, fsyncs;
} wp_io_counts;

typedef struct {
    int file;
    wp_file_kind kind;
    bool awaits_sync; /* it has changed since a step last synced it */
    wp_name name;
} wp_tracked_file;

typedef struct {
    pthread_mutex_t running; /* also guards `error` and `failed` */
    wp_tracked_file files[WP_MAX_SYNCED_AHEAD];
    size_t count;
    uint64_t changes; /* of its kind, when it began */
    int error;
    wp_name failed;
} wp_early_sync;

typedef struct {
    wp_vfs vfs;
    wp_vfs *inner;
    wp_tracked_file *open;
    size_t open_count;
    uint64_t changes[WP_FILE_KINDS];
    wp_early_sync ahead[WP_FILE_KINDS];
    wp_io_counts counts[WP_FILE_KINDS];
} wp_tracker;

/* It does not own `inner`. */
void wp_tracker_init(wp_tracker *tracker, wp_vfs *inner);
void wp_tracker_free(wp_tracker *tracker);

/* Notes the files that await a sync.  If it returns true, wp_tracker_sync_ahead must follow. */
bool wp_tracker_plan_sync(wp_tracker *tracker, wp_file_kind kind);
wp_status wp_tracker_sync_ahead(wp_tracker *tracker, wp_file_kind kind);

/* Waits for the sync ahead, if one is running, and fails if any has. */
wp_status wp_tracker_await_sync(wp_tracker *tracker, wp_file_kind kind);

#endif
