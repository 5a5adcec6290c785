/* What one thread does while the clock runs. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "driver.h"

void time_recovery(const char *folder)
{
    double began = now();
    wp_store *store = open_store(folder);
    report("recovery_seconds", now() - began);
    wp_vfs *vfs = store->tracker.inner;
    wp_store_free(store);
    vfs->destroy(vfs);
}

/* The folder is the store as it was before a run, with the run's WAL. */
void time_replay(const char *folder)
{
    wp_options options = store_options();
    wp_vfs *vfs;
    wp_control control;
    wp_store *store;
    wp_standby standby;
    must(wp_vfs_posix(folder, &vfs));
    must(wp_control_read(vfs, &control));
    control.standby = true;
    must(wp_control_update(vfs, &control));
    must(wp_store_new(vfs, &options, &store));
    must(wp_standby_init(&standby, store, WP_FLUSH_FIRST, WP_MAX_FRAME_SIZE));
    must(wp_step_standby_restart(&standby));

    /* A standby finds the WAL that it has just received in the OS cache, and its pages too. */
    uint8_t bytes[WP_PAGE_SIZE];
    for (wp_lsn at = control.redo; at + sizeof bytes < store->wal.flushed; at += sizeof bytes)
        must(wp_wal_read_bytes(&store->wal, at, bytes, sizeof bytes));
    for (wp_page_id id = {ACCOUNTS, 0}; id.block < setting("pages"); id.block++)
        must(wp_relations_read(&store->relations, id, bytes));

    double began = now();
    while (store->startup.replayed < store->wal.flushed) {
        must(wp_step_replay(&standby));
        if (store->startup.last_checkpoint.lsn > store->control.checkpoint)
            must(wp_restartpoint(&standby));
    }
    report("replay_seconds", now() - began);
    wp_standby_free(&standby);
    wp_store_free(store);
}

static void report_times(double began, clock_t used)
{
    report("seconds", now() - began);
    report("processor_seconds", (double)(clock() - used) / CLOCKS_PER_SEC);
}

static void must_succeed(bool succeeded, const char *verb)
{
    if (!succeeded)
        give_up(wp_io(errno ? errno : EIO, verb, "the accounts"));
}

static int open_uncached(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder,
             wp_numbered_name(WP_RELATION_PREFIX, ACCOUNTS).text);
    int file = open(path, O_RDWR | O_CLOEXEC);
    must_succeed(file >= 0, "open");
    must_succeed(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0, "uncache");
    return file;
}

void time_checkpoint(const char *folder)
{
    wp_store *store = open_store(folder);
    uint64_t seed = 0;
    prepare_tables(store);
    for (uint32_t block = 0; block < setting("pages"); block++)
        put_account(store, block, &seed);
    must(wp_commit(store, store->wal.inserted));
    if (setting("uncached"))
        close(open_uncached(folder));
    wp_io_counts before = store->tracker.counts[WP_DATA_FILES];
    double began = now();
    clock_t used = clock();
    must(wp_checkpoint(store));
    report_times(began, used);
    const wp_io_counts *after = &store->tracker.counts[WP_DATA_FILES];
    report("writes", (double)(after->writes - before.writes));
    report("write_bytes", (double)(after->write_bytes - before.write_bytes));
    must(wp_close(store));
}

/* The checkpoint's writes to its data file and the sync, and nothing else. */
static void time_writes(const char *folder, bool hints)
{
    size_t pages = setting("pages"), combine = wp_min(setting("combine"), WP_MAX_COMBINE_LIMIT);
    uint8_t *bytes = malloc(pages * WP_PAGE_SIZE);
    must(bytes ? WP_OK : WP_OUT_OF_MEMORY());
    /* It finds the file as the engine does: dropped from the cache, and read again. */
    int file = open_uncached(folder);
    for (size_t at = 0; at < pages * WP_PAGE_SIZE; at += WP_PAGE_SIZE)
        must_succeed(pread(file, bytes + at, WP_PAGE_SIZE, (off_t)at) == WP_PAGE_SIZE, "read");

    double began = now(), writes = 0;
    clock_t used = clock();
    for (size_t first = 0; first < pages; first += combine, writes++) {
        struct iovec parts[WP_MAX_COMBINE_LIMIT];
        int count = (int)wp_min(combine, pages - first);
        for (int i = 0; i < count; i++)
            parts[i] = (struct iovec){bytes + (first + i) * WP_PAGE_SIZE, WP_PAGE_SIZE};
        ssize_t written = pwritev(file, parts, count, (off_t)(first * WP_PAGE_SIZE));
        must_succeed(written == (ssize_t)count * WP_PAGE_SIZE, "write");
        off_t end = (off_t)(first + count) * WP_PAGE_SIZE;
        if (hints && end % WP_WRITEBACK_AFTER == 0)
            (void)sync_file_range(file, end - WP_WRITEBACK_AFTER, WP_WRITEBACK_AFTER,
                                  SYNC_FILE_RANGE_WRITE);
    }
    must_succeed(fdatasync(file) == 0, "sync");
    report_times(began, used);
    report("writes", writes);
    report("write_bytes", (double)(pages * WP_PAGE_SIZE));
    close(file);
    free(bytes);
}

void time_plain_writes(const char *folder)
{
    time_writes(folder, false);
}

void time_hinted_writes(const char *folder)
{
    time_writes(folder, true);
}
