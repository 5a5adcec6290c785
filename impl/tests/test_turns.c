/* Syncing ahead of a step, and writing in rounds: they save fsyncs, and lose nothing for it. */
#define _DEFAULT_SOURCE
#include "threads/turns.h"

#include <errno.h>
#include <unistd.h>

#include "sim_disk.h"
#include "support.h"

#define THREADS 8
#define PAGES_EACH 24

static bool never(void *context, const char *name, const wp_sim_change *piece)
{
    return false;
}

static bool toss(void *seed, const char *name, const wp_sim_change *piece)
{
    return next_random(seed) % 2 != 0;
}

/* ---- The tracker alone ---- */

static void write_byte(wp_vfs *vfs, int file, char byte)
{
    CHECK(wp_vfs_write(vfs, file, &byte, 1, 0) == 0);
}

static void sync_ahead(wp_tracker *tracker, wp_status expected)
{
    CHECK(wp_tracker_plan_sync(tracker, WP_COPY_FILES));
    CHECK(wp_tracker_sync_ahead(tracker, WP_COPY_FILES) == expected);
}

static void a_sync_is_skipped_only_if_nothing_changed_since_the_one_ahead(void)
{
    wp_sim *disk = wp_sim_new(512);
    wp_tracker tracker;
    wp_tracker_init(&tracker, wp_sim_vfs(disk));
    wp_vfs *vfs = &tracker.vfs;
    const wp_io_counts *counts = &tracker.counts[WP_COPY_FILES];
    int file, same_file;
    uint8_t durable;
    CHECK(vfs->open(vfs, WP_DOUBLEWRITE_NAME, true, &file) == 0);
    CHECK(vfs->open(vfs, WP_DOUBLEWRITE_NAME, false, &same_file) == 0);
    write_byte(vfs, file, 1);
    sync_ahead(&tracker, WP_OK);
    CHECK(vfs->sync(vfs, file) == 0 && counts->fsyncs == 1);

    write_byte(vfs, file, 2);
    sync_ahead(&tracker, WP_OK);
    write_byte(vfs, same_file, 3);
    CHECK(vfs->sync(vfs, file) == 0 && counts->fsyncs == 3);
    wp_sim_peek(disk, WP_SIM_DURABLE, WP_DOUBLEWRITE_NAME, &durable, 1, 0);
    CHECK(durable == 3 && counts->writes == 3 && counts->write_bytes == 3);

    /* The kernel would tell the second syncer that all is well. */
    write_byte(vfs, file, 4);
    wp_sim_fail_sync(disk, WP_DOUBLEWRITE_NAME, never, NULL);
    sync_ahead(&tracker, WP_IO);
    CHECK(vfs->sync(vfs, file) == EIO && vfs->sync(vfs, same_file) == EIO);
    wp_tracker_free(&tracker);
    wp_sim_free(disk);
}

/* The thread whose sync ahead has failed is still waiting for the mutex, to stop the store. */
static void a_write_that_a_sync_has_just_dropped_is_not_called_damage(void)
{
    wp_sim *disk = wp_sim_new(512);
    wp_options options = wp_default_options();
    options.create = true;
    options.mode = WP_DOUBLE_WRITES;
    wp_change change = {.page = {1, 0}, .bytes = "old", .size = 4};
    char row[4];
    wp_store *store;
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
    CHECK_OK(wp_put(store, &change, &(wp_lsn){0}));
    CHECK_OK(wp_checkpoint(store));
    change.bytes = "new";
    CHECK_OK(wp_put(store, &change, &(wp_lsn){0}));
    pthread_mutex_lock(&store->mutex);
    CHECK_OK(wp_write_and_evict(store, change.page, WP_BATCH_ALONE));
    CHECK(wp_tracker_plan_sync(&store->tracker, WP_DATA_FILES));
    pthread_mutex_unlock(&store->mutex);
    wp_sim_fail_sync(disk, WP_RELATION_PREFIX, never, NULL);
    CHECK(wp_tracker_sync_ahead(&store->tracker, WP_DATA_FILES) == WP_IO);

    CHECK(failed_with(wp_get(store, change.page, 0, row, &(size_t){4}), WP_IO, "could not sync"));
    CHECK(failed_with(wp_close(store), WP_IO, "the store has stopped"));
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
    CHECK_OK(wp_get(store, change.page, 0, row, &(size_t){4}));
    CHECK(strcmp(row, "new") == 0);
    CHECK_OK(wp_close(store));
    wp_sim_free(disk);
}

/* ---- Threads on the simulated disk ---- */

/* The simulated disk is for one thread, so each operation that threads reach takes this. */
static pthread_mutex_t disk_lock = PTHREAD_MUTEX_INITIALIZER;
static wp_vfs plain;

static int unlocking(int error)
{
    pthread_mutex_unlock(&disk_lock);
    return error;
}

#define LOCKED(call) (pthread_mutex_lock(&disk_lock), unlocking(plain.call))

/* It lingers, so that others write after it, and before the step that relies on it. */
static int locked_sync(wp_vfs *vfs, int file)
{
    int error = LOCKED(sync(vfs, file));
    usleep(200);
    return error;
}

static int locked_open(wp_vfs *vfs, const char *name, bool create, int *file)
{
    return LOCKED(open(vfs, name, create, file));
}

static void locked_close(wp_vfs *vfs, int file)
{
    pthread_mutex_lock(&disk_lock);
    plain.close(vfs, file);
    pthread_mutex_unlock(&disk_lock);
}

static int locked_read(wp_vfs *vfs, int file, void *bytes, size_t size, uint64_t offset)
{
    return LOCKED(read(vfs, file, bytes, size, offset));
}

static int locked_write(wp_vfs *vfs, int file, const struct iovec *parts, int count, uint64_t at)
{
    return LOCKED(writev(vfs, file, parts, count, at));
}

static int locked_allocate(wp_vfs *vfs, int file, uint64_t offset, uint64_t size)
{
    return LOCKED(allocate(vfs, file, offset, size));
}

static int locked_sync_folder(wp_vfs *vfs)
{
    return LOCKED(sync_folder(vfs));
}

static int locked_list(wp_vfs *vfs, wp_visit_name *visit, void *context)
{
    return LOCKED(list(vfs, visit, context));
}

static void lock_for_threads(wp_vfs *vfs)
{
    plain = *vfs;
    vfs->sync = locked_sync;
    vfs->open = locked_open;
    vfs->close = locked_close;
    vfs->read = locked_read;
    vfs->writev = locked_write;
    vfs->allocate = locked_allocate;
    vfs->sync_folder = locked_sync_folder;
    vfs->list = locked_list;
}

typedef struct {
    pthread_t thread;
    wp_store *store;
    uint32_t number;
    uint8_t acked[PAGES_EACH];
} worker;

static wp_page_id page_of(uint32_t worker_number, uint32_t page)
{
    return (wp_page_id){worker_number % 2, page * THREADS + worker_number};
}

/* Until the disk fails.  A row covers several sectors, so that a tear shows. */
static void *update_until_error(void *argument)
{
    worker *self = argument;
    uint8_t row[1500];
    for (uint32_t turn = 0;; turn++) {
        wp_change change = {page_of(self->number, turn % PAGES_EACH), 0, row, sizeof row, false};
        wp_lsn lsn;
        memset(row, (int)(1 + turn / PAGES_EACH), sizeof row);
        if (wp_put(self->store, &change, &lsn) || wp_commit(self->store, lsn))
            return NULL;
        self->acked[turn % PAGES_EACH] = row[0];
        if (self->number == 0 && turn % 16 == 15 && wp_checkpoint(self->store))
            return NULL;
    }
}

static wp_options round_options(wp_mode mode)
{
    wp_options options = wp_default_options();
    options.create = true;
    options.mode = mode;
    options.compression = WP_LZ4;
    options.pool_pages = 128;
    options.copy_slots = 20;
    options.segment_size = 1 << 22;
    return options;
}

static bool keeps_every_commit(wp_sim *disk, const wp_options *options, const worker *workers)
{
    wp_store *store;
    if (wp_open_on(wp_sim_vfs(disk), options, &store) != WP_OK)
        return false;
    bool kept = true;
    for (uint32_t i = 0; i < THREADS * PAGES_EACH; i++) {
        uint8_t row[1500] = {0}, acked = workers[i % THREADS].acked[i / THREADS];
        wp_status status =
            wp_get(store, page_of(i % THREADS, i / THREADS), 0, row, &(size_t){sizeof row});
        kept &= (status == WP_OK || status == WP_NOT_FOUND) && row[0] >= acked &&
                memcmp(row, row + 1, sizeof row - 1) == 0;
    }
    wp_store_free(store);
    return kept;
}

static int losses_under_threads(wp_mode mode, bool in_place)
{
    wp_options options = round_options(mode);
    options.combine_in_place = in_place;
    int losses = 0;
    for (uint64_t seed = 0; seed < 12; seed += in_place ? 3 : 1) {
        wp_sim *disk = wp_sim_new(512);
        wp_store *store;
        worker workers[THREADS];
        CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
        lock_for_threads(wp_sim_vfs(disk));
        wp_sim_fail_operations(disk, 700 + 83 * seed, UINT64_MAX);
        for (uint32_t i = 0; i < THREADS; i++) {
            workers[i] = (worker){.store = store, .number = i};
            CHECK(pthread_create(&workers[i].thread, NULL, update_until_error, &workers[i]) == 0);
        }
        for (uint32_t i = 0; i < THREADS; i++)
            CHECK(pthread_join(workers[i].thread, NULL) == 0);
        wp_store_free(store);
        *wp_sim_vfs(disk) = plain;
        wp_sim_power_loss(disk, toss, &(uint64_t){seed});
        wp_sim_fail_operations(disk, 0, 0);
        losses += !keeps_every_commit(disk, &options, workers);
        wp_sim_free(disk);
    }
    return losses;
}

static void threads_lose_nothing_to_a_power_loss_unless_unprotected(void)
{
    for (int in_place = 0; in_place <= 1; in_place++) {
        CHECK(losses_under_threads(WP_FULL_PAGES, in_place) == 0);
        CHECK(losses_under_threads(WP_DOUBLE_WRITES, in_place) == 0);
    }
    CHECK(losses_under_threads(WP_OFF, false) > 0);
}

static void scattered_pages_share_a_sync_of_the_buffer(void)
{
    wp_sim *disk = wp_sim_new(512);
    wp_options options = round_options(WP_DOUBLE_WRITES);
    wp_store *store;
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
    for (uint32_t block = 0; block < 80; block += 2)
        CHECK_OK(wp_put(store, &(wp_change){{1, block}, 0, "row", 3, false}, &(wp_lsn){0}));
    const wp_io_counts *copies = &store->tracker.counts[WP_COPY_FILES];
    uint64_t before = copies->fsyncs;
    CHECK_OK(wp_checkpoint(store));
    CHECK(copies->writes == 40 && copies->fsyncs - before == 40 / options.copy_slots);
    CHECK_OK(wp_close(store));
    wp_sim_free(disk);
}

int main(void)
{
    alarm(120); /* so that a deadlock fails */
    RUN(a_sync_is_skipped_only_if_nothing_changed_since_the_one_ahead);
    RUN(a_write_that_a_sync_has_just_dropped_is_not_called_damage);
    RUN(threads_lose_nothing_to_a_power_loss_unless_unprotected);
    RUN(scattered_pages_share_a_sync_of_the_buffer);
    return 0;
}
