#include "io/tracker.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "doublewrite/doublewrite.h"
#include "pages/relations.h"
#include "wal/wal.h"

static wp_tracker *tracker_of(wp_vfs *vfs)
{
    return (wp_tracker *)vfs;
}

static wp_vfs *inner_of(wp_vfs *vfs)
{
    return tracker_of(vfs)->inner;
}

static wp_file_kind kind_named(const char *name)
{
    static const char *const prefixes[] = {WP_WAL_PREFIX, WP_RELATION_PREFIX, WP_DOUBLEWRITE_NAME};
    wp_file_kind kind = WP_WAL_FILES;
    while (kind < WP_OTHER_FILES && strncmp(name, prefixes[kind], strlen(prefixes[kind])) != 0)
        kind++;
    return kind;
}

static wp_tracked_file *find(wp_tracked_file *files, size_t count, int file)
{
    for (size_t i = 0; i < count; i++)
        if (files[i].file == file)
            return &files[i];
    return NULL;
}

static wp_tracked_file *tracked(wp_vfs *vfs, int file)
{
    wp_tracked_file *found = find(tracker_of(vfs)->open, tracker_of(vfs)->open_count, file);
    assert(found);
    return found;
}

static wp_io_counts *counts_of(wp_vfs *vfs, int file)
{
    return &tracker_of(vfs)->counts[tracked(vfs, file)->kind];
}

static wp_io_counts *note_change(wp_vfs *vfs, int file)
{
    wp_tracked_file *changed = tracked(vfs, file);
    changed->awaits_sync = true;
    tracker_of(vfs)->changes[changed->kind]++;
    return &tracker_of(vfs)->counts[changed->kind];
}

/* ---- Syncing ahead ---- */

static bool is_covered(wp_tracker *tracker, const wp_tracked_file *file)
{
    wp_early_sync *ahead = &tracker->ahead[file->kind];
    return ahead->changes == tracker->changes[file->kind] &&
           find(ahead->files, ahead->count, file->file);
}

/* Waits for the sync ahead, if one is running. */
static int error_ahead(wp_early_sync *ahead)
{
    pthread_mutex_lock(&ahead->running);
    int error = ahead->error;
    pthread_mutex_unlock(&ahead->running);
    return error;
}

bool wp_tracker_plan_sync(wp_tracker *tracker, wp_file_kind kind)
{
    wp_early_sync *ahead = &tracker->ahead[kind];
    const wp_tracked_file *end = tracker->open + tracker->open_count;
    bool is_needed = false;
    for (const wp_tracked_file *each = tracker->open; each < end; each++)
        is_needed |= each->kind == kind && each->awaits_sync && !is_covered(tracker, each);
    if (!is_needed)
        return false;
    pthread_mutex_lock(&ahead->running);
    ahead->count = 0;
    ahead->changes = tracker->changes[kind];
    for (const wp_tracked_file *each = tracker->open; each < end; each++)
        if (each->kind == kind && each->awaits_sync && ahead->count < WP_MAX_SYNCED_AHEAD)
            ahead->files[ahead->count++] = *each;
    tracker->counts[kind].fsyncs += ahead->count;
    return true;
}

wp_status wp_tracker_sync_ahead(wp_tracker *tracker, wp_file_kind kind)
{
    wp_early_sync *ahead = &tracker->ahead[kind];
    for (size_t i = 0; i < ahead->count && ahead->error == 0; i++) {
        ahead->error = tracker->inner->sync(tracker->inner, ahead->files[i].file);
        ahead->failed = ahead->files[i].name;
    }
    wp_status status = wp_io(ahead->error, "sync", ahead->failed.text);
    pthread_mutex_unlock(&ahead->running);
    return status;
}

wp_status wp_tracker_await_sync(wp_tracker *tracker, wp_file_kind kind)
{
    wp_early_sync *ahead = &tracker->ahead[kind];
    return wp_io(error_ahead(ahead), "sync", ahead->failed.text);
}

/* ---- The vfs ---- */

static int open_file(wp_vfs *vfs, const char *name, bool create, int *file)
{
    wp_tracker *tracker = tracker_of(vfs);
    wp_tracked_file *grown = realloc(tracker->open, (tracker->open_count + 1) * sizeof *grown);
    if (!grown)
        return ENOMEM;
    tracker->open = grown;
    int error = tracker->inner->open(tracker->inner, name, create, file);
    if (error != 0)
        return error;
    wp_tracked_file *opened = &grown[tracker->open_count++];
    *opened = (wp_tracked_file){.file = *file, .kind = kind_named(name)};
    snprintf(opened->name.text, sizeof opened->name.text, "%s", name);
    return 0;
}

static void close_file(wp_vfs *vfs, int file)
{
    wp_tracker *tracker = tracker_of(vfs);
    wp_tracked_file *closing = tracked(vfs, file);
    wp_early_sync *ahead = &tracker->ahead[closing->kind];
    wp_tracked_file *covered = find(ahead->files, ahead->count, file);
    /* The number may come round again for another file.  An error stays for the next sync. */
    if (covered) {
        (void)error_ahead(ahead);
        *covered = ahead->files[--ahead->count];
    }
    *closing = tracker->open[--tracker->open_count];
    tracker->inner->close(tracker->inner, file);
}

static int sync_file(wp_vfs *vfs, int file)
{
    wp_tracker *tracker = tracker_of(vfs);
    wp_tracked_file *syncing = tracked(vfs, file);
    int error = error_ahead(&tracker->ahead[syncing->kind]);
    syncing->awaits_sync = false;
    if (error != 0 || is_covered(tracker, syncing))
        return error;
    counts_of(vfs, file)->fsyncs++;
    return tracker->inner->sync(tracker->inner, file);
}

static int read_file(wp_vfs *vfs, int file, void *bytes, size_t size, uint64_t offset)
{
    wp_io_counts *counts = counts_of(vfs, file);
    counts->reads++;
    counts->read_bytes += size;
    return inner_of(vfs)->read(inner_of(vfs), file, bytes, size, offset);
}

static int write_file(wp_vfs *vfs, int file, const struct iovec *parts, int count, uint64_t offset)
{
    wp_io_counts *counts = note_change(vfs, file);
    counts->writes++;
    for (int i = 0; i < count; i++)
        counts->write_bytes += parts[i].iov_len;
    return inner_of(vfs)->writev(inner_of(vfs), file, parts, count, offset);
}

static int truncate_file(wp_vfs *vfs, int file, uint64_t size)
{
    note_change(vfs, file);
    return inner_of(vfs)->truncate(inner_of(vfs), file, size);
}

static int allocate_file(wp_vfs *vfs, int file, uint64_t offset, uint64_t size)
{
    note_change(vfs, file)->extends++;
    return inner_of(vfs)->allocate(inner_of(vfs), file, offset, size);
}

static int sync_folder(wp_vfs *vfs)
{
    tracker_of(vfs)->counts[WP_OTHER_FILES].fsyncs++;
    return inner_of(vfs)->sync_folder(inner_of(vfs));
}

static int drop_cache(wp_vfs *vfs, int file)
{
    return inner_of(vfs)->drop_cache(inner_of(vfs), file);
}

static int file_size(wp_vfs *vfs, int file, uint64_t *size)
{
    return inner_of(vfs)->size(inner_of(vfs), file, size);
}

static int rename_file(wp_vfs *vfs, const char *from, const char *to)
{
    return inner_of(vfs)->rename(inner_of(vfs), from, to);
}

static int unlink_file(wp_vfs *vfs, const char *name)
{
    return inner_of(vfs)->unlink(inner_of(vfs), name);
}

static int list_files(wp_vfs *vfs, wp_visit_name *visit, void *context)
{
    return inner_of(vfs)->list(inner_of(vfs), visit, context);
}

static void destroy(wp_vfs *vfs)
{
    inner_of(vfs)->destroy(inner_of(vfs));
}

void wp_tracker_init(wp_tracker *tracker, wp_vfs *inner)
{
    *tracker = (wp_tracker){.vfs = {open_file, close_file, read_file, write_file, sync_file,
                                    drop_cache, file_size, truncate_file, allocate_file,
                                    rename_file, unlink_file, sync_folder, list_files, destroy},
                            .inner = inner};
    for (int kind = 0; kind < WP_FILE_KINDS; kind++)
        tracker->ahead[kind].running = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void wp_tracker_free(wp_tracker *tracker)
{
    for (int kind = 0; kind < WP_FILE_KINDS; kind++)
        pthread_mutex_destroy(&tracker->ahead[kind].running);
    free(tracker->open);
}
