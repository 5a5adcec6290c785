/*
 * Faults inside steps.  A workload runs through the public functions on the simulated disk, and
 * each of its I/O operations in turn fails, once or from then on until the power goes.
 */
#include "store/store.h"

#include "sim_disk.h"
#include "support.h"

#define PAGES 5
#define UPDATES 24
#define ROW_SIZE 5000 /* in both halves of the page, so that any tear shows */

typedef struct {
    uint32_t acked, attempted;
} progress;

static wp_page_id page_of(uint32_t update)
{
    return (wp_page_id){update % PAGES / 3, update % PAGES % 3};
}

static wp_options small_options(wp_mode mode)
{
    wp_options options = wp_default_options();
    options.create = true;
    options.mode = mode;
    options.compression = WP_LZ4;
    options.pool_pages = 3;
    options.copy_slots = 2;
    options.segment_size = 6000;
    return options;
}

static bool toss(void *seed, const char *name, const wp_sim_change *piece)
{
    return next_random(seed) % 4 != 0;
}

static wp_status churn_scratch_relation(wp_store *store, uint32_t update)
{
    wp_lsn lsn;
    WP_TRY(wp_put(store, &(wp_change){.page = {9, 1}, .bytes = "row", .size = 3}, &lsn));
    return update % 2 ? wp_truncate(store, (wp_page_id){9, 1}) : wp_drop(store, 9);
}

static wp_status update_pages(wp_store *store, progress *done)
{
    uint8_t row[ROW_SIZE];
    for (uint32_t update = done->attempted + 1; update <= UPDATES; update++) {
        wp_lsn lsn;
        size_t size = sizeof row;
        memset(row, (int)update, sizeof row);
        done->attempted = update;
        WP_TRY(
            wp_put(store, &(wp_change){.page = page_of(update), .bytes = row, .size = size}, &lsn));
        if (update % 2 == 0) {
            WP_TRY(wp_commit(store, lsn));
            done->acked = update;
        }
        if (update % 7 == 0)
            WP_TRY(churn_scratch_relation(store, update));
        if (update % 9 == 0)
            WP_TRY(wp_checkpoint(store));
        if (update > 3)
            WP_TRY(wp_get(store, page_of(update - 3), 0, row, &size));
    }
    return WP_OK;
}

/* Ends as a process crash does. */
static wp_status run(wp_sim *disk, const wp_options *options, progress *done)
{
    wp_store *store;
    WP_TRY(wp_open_on(wp_sim_vfs(disk), options, &store));
    wp_status status = update_pages(store, done);
    wp_store_check(store);
    wp_store_free(store);
    return status;
}

/* Whether the store recovers to the first n updates, for an n that loses no commit. */
static bool recovers(wp_sim *disk, const wp_options *options, progress done)
{
    wp_store *store;
    if (wp_open_on(wp_sim_vfs(disk), options, &store) != WP_OK)
        return false;
    uint32_t found[PAGES], newest = 0;
    bool whole = true;
    for (uint32_t page = 0; page < PAGES; page++) {
        uint8_t row[ROW_SIZE] = {0};
        wp_status status = wp_get(store, page_of(page), 0, row, &(size_t){sizeof row});
        whole &= (status == WP_OK || status == WP_NOT_FOUND) &&
                 memcmp(row, row + 1, sizeof row - 1) == 0;
        found[page] = row[0];
        newest = (uint32_t)wp_max(newest, row[0]);
    }
    CHECK_OK(wp_close(store));
    for (uint32_t back = 0; back < PAGES; back++)
        whole &= found[(newest + PAGES - back) % PAGES] == (newest > back ? newest - back : 0);
    return whole && newest >= done.acked && newest <= done.attempted;
}

static uint64_t count_operations(const wp_options *options)
{
    wp_sim *disk = wp_sim_new(512);
    CHECK_OK(run(disk, options, &(progress){0}));
    uint64_t operations = wp_sim_operations(disk);
    wp_sim_free(disk);
    CHECK(operations > 100);
    return operations;
}

/* Returns how many crashes lost data. */
static int crash_everywhere(wp_mode mode, size_t sector_size)
{
    wp_options options = small_options(mode);
    int losses = 0;
    for (uint64_t at = count_operations(&options); at-- > 0;) {
        wp_sim *disk = wp_sim_new(sector_size);
        uint64_t seed = at;
        progress done = {0};
        wp_sim_fail_operations(disk, at, UINT64_MAX);
        CHECK(run(disk, &options, &done) == WP_IO);
        /* Half are process crashes.  Either way the power then fails somewhere in recovery. */
        if (at % 2)
            wp_sim_power_loss(disk, toss, &seed);
        wp_sim_fail_operations(disk, 0, 0);
        uint64_t before = wp_sim_operations(disk);
        (void)wp_rehearse_recovery(wp_sim_vfs(disk), &options, true);
        uint64_t rehearsal = wp_sim_operations(disk) - before;
        wp_sim_fail_operations(disk, rehearsal + next_random(&seed) % 100, UINT64_MAX);
        (void)run(disk, &options, &(progress){UPDATES, UPDATES});
        wp_sim_power_loss(disk, toss, &seed);
        wp_sim_fail_operations(disk, 0, 0);
        losses += !recovers(disk, &options, done);
        CHECK(wp_sim_open_files(disk) == 0);
        wp_sim_free(disk);
    }
    return losses;
}

static void protected_modes_survive_a_crash_at_any_operation(void)
{
    CHECK(crash_everywhere(WP_FULL_PAGES, 512) == 0);
    CHECK(crash_everywhere(WP_DOUBLE_WRITES, 512) == 0);
    CHECK(crash_everywhere(WP_ATOMIC_WRITES, WP_PAGE_SIZE) == 0);
}

static void an_unprotected_store_does_not(void)
{
    CHECK(crash_everywhere(WP_OFF, 512) > 0);
}

static void every_io_error_is_reported_and_loses_nothing(void)
{
    wp_options options = small_options(WP_DOUBLE_WRITES);
    for (uint64_t at = count_operations(&options); at-- > 0;) {
        wp_sim *disk = wp_sim_new(512);
        progress done = {0};
        wp_sim_fail_operations(disk, at, 1);
        CHECK(failed_with(run(disk, &options, &done), WP_IO, "Input/output error"));
        CHECK(recovers(disk, &options, done));
        wp_sim_free(disk);
    }
}

static bool never(void *context, const char *name, const wp_sim_change *piece)
{
    return false;
}

static void a_failed_sync_stops_the_store_and_its_writes_are_not_trusted(void)
{
    static const char *const files[] = {WP_RELATION_PREFIX, WP_WAL_PREFIX, WP_DOUBLEWRITE_NAME};
    wp_options options = small_options(WP_DOUBLE_WRITES);
    options.segment_size = 1 << 20;
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        wp_sim *disk = wp_sim_new(512);
        wp_store *store;
        progress done = {0};
        CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
        CHECK_OK(update_pages(store, &done));
        wp_sim_set_cache_unaware(disk, true);
        wp_sim_fail_sync(disk, files[i], never, NULL);
        CHECK(failed_with(wp_checkpoint(store), WP_IO, "could not sync"));
        CHECK(failed_with(wp_close(store), WP_IO, "the store has stopped"));
        CHECK_OK(run(disk, &options, &done));
        wp_sim_power_loss(disk, never, NULL);
        CHECK(recovers(disk, &options, done));
        wp_sim_free(disk);
    }
}

static void a_page_ahead_of_a_damaged_wal_is_refused(void)
{
    wp_options options = small_options(WP_FULL_PAGES);
    options.segment_size = 1 << 20;
    wp_sim *disk = wp_sim_new(512);
    wp_vfs *vfs = wp_sim_vfs(disk);
    wp_store *store;
    wp_change change = {.bytes = (uint8_t[100]){1}, .size = 100};
    CHECK_OK(wp_open_on(vfs, &options, &store));
    for (change.page.block = 0; change.page.block < 8; change.page.block++)
        CHECK_OK(wp_put(store, &change, &(wp_lsn){0}));
    wp_store_free(store);

    int file;
    CHECK(vfs->open(vfs, wp_numbered_name(WP_WAL_PREFIX, 0).text, false, &file) == 0);
    CHECK(wp_vfs_write(vfs, file, "damage", 6, 50) == 0);
    CHECK(failed_with(wp_open_on(vfs, &options, &store), WP_CORRUPT, "but was synced up to"));
    /* Power loss may take the mark. */
    CHECK(vfs->unlink(vfs, WP_FLUSH_MARK_NAME) == 0);
    CHECK_OK(wp_open_on(vfs, &options, &store));
    change.page.block = 2;
    CHECK(failed_with(wp_put(store, &change, &(wp_lsn){0}), WP_CORRUPT,
                      "newer than the end of the WAL"));
    wp_store_free(store);
    wp_sim_free(disk);
}

static void zero_page(wp_sim *disk, wp_page_id id)
{
    wp_relations files = {.vfs = wp_sim_vfs(disk)};
    struct iovec zeros = {(uint8_t[WP_PAGE_SIZE]){0}, WP_PAGE_SIZE};
    CHECK_OK(wp_relations_write(&files, id, &zeros, 1));
    wp_relations_close(&files);
}

static void a_page_lost_under_a_running_store_is_not_written_over_or_backed_up_as_empty(void)
{
    wp_options options = small_options(WP_FULL_PAGES);
    wp_sim *disk = wp_sim_new(512), *backup = wp_sim_new(512);
    wp_store *store;
    CHECK_OK(run(disk, &options, &(progress){0}));
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
    wp_change change = {.page = page_of(0), .bytes = "row", .size = 3};
    (void)wp_step_evict_page(store, change.page);
    zero_page(disk, change.page);
    CHECK(failed_with(wp_put(store, &change, &(wp_lsn){0}), WP_CORRUPT, "is lost"));
    CHECK_OK(wp_backup_to(store, wp_sim_vfs(backup)));
    CHECK_OK(wp_close(store));
    CHECK(failed_with(wp_open_on(wp_sim_vfs(backup), &options, &store), WP_CORRUPT, "is lost"));
    wp_sim_free(disk);
    wp_sim_free(backup);
}

static void a_truncation_excuses_only_the_pages_that_it_removes(void)
{
    wp_options options = small_options(WP_FULL_PAGES);
    wp_sim *disk = wp_sim_new(512);
    wp_store *store;
    CHECK_OK(run(disk, &options, &(progress){0}));
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
    CHECK_OK(wp_truncate(store, (wp_page_id){0, 1}));
    wp_store_free(store);
    CHECK_OK(wp_rehearse_recovery(wp_sim_vfs(disk), &options, true));
    zero_page(disk, (wp_page_id){1, 1});
    CHECK(failed_with(wp_open_on(wp_sim_vfs(disk), &options, &store), WP_CORRUPT,
                      "block 1 of relation 1 is lost"));
    zero_page(disk, (wp_page_id){0, 0});
    CHECK(failed_with(wp_open_on(wp_sim_vfs(disk), &options, &store), WP_CORRUPT,
                      "block 0 of relation 0 is lost"));
    wp_sim_free(disk);
}

/* Format 1 lacks two files.  Its double-write buffer is in test_doublewrite.c. */
static void an_upgrade_may_be_cut_short_anywhere(void)
{
    wp_options options = small_options(WP_DOUBLE_WRITES);
    wp_status status = WP_IO;
    for (uint64_t at = 0; status != WP_OK; at++) {
        wp_sim *disk = wp_sim_new(512);
        wp_vfs *vfs = wp_sim_vfs(disk);
        progress done = {0};
        wp_control control;
        wp_store *store;
        CHECK_OK(run(disk, &options, &done));
        CHECK_OK(wp_control_read(vfs, &control));
        control.version = 1;
        CHECK_OK(wp_control_update(vfs, &control));
        CHECK(!vfs->unlink(vfs, WP_INVENTORY_NAME) && !vfs->unlink(vfs, WP_FLUSH_MARK_NAME));
        CHECK_OK(wp_vfs_sync_folder(vfs));

        CHECK_OK(wp_store_new(vfs, &options, &store));
        CHECK_OK(wp_step_start_server(store));
        wp_sim_fail_operations(disk, at, UINT64_MAX);
        status = wp_step_sync_data_directory(store);
        wp_store_free(store);
        wp_sim_power_loss(disk, toss, &(uint64_t){at});
        wp_sim_fail_operations(disk, 0, 0);
        CHECK(recovers(disk, &options, done));
        zero_page(disk, page_of(0));
        CHECK(failed_with(wp_open_on(vfs, &options, &store), WP_CORRUPT, "is lost"));
        wp_sim_free(disk);
    }
}

static void many_relations_need_few_open_files(void)
{
    wp_options options = small_options(WP_FULL_PAGES);
    wp_sim *disk = wp_sim_new(512);
    wp_store *store;
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
    for (uint32_t n = 0; n < 3 * WP_MAX_OPEN_RELATIONS; n++) {
        CHECK_OK(wp_put(store, &(wp_change){.page = {n, 0}, .bytes = &n, .size = sizeof n},
                        &(wp_lsn){0}));
        CHECK(wp_sim_open_files(disk) < WP_MAX_OPEN_RELATIONS + 5);
    }
    CHECK_OK(wp_close(store));
    wp_sim_power_loss(disk, never, NULL);
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
    for (uint32_t n = 0, found; n < 3 * WP_MAX_OPEN_RELATIONS; n++)
        CHECK(wp_get(store, (wp_page_id){n, 0}, 0, &found, &(size_t){sizeof found}) == WP_OK &&
              found == n);
    CHECK_OK(wp_close(store));
    wp_sim_free(disk);
}

static void an_error_in_a_backup_spares_the_store(void)
{
    wp_options options = small_options(WP_DOUBLE_WRITES);
    wp_sim *disk = wp_sim_new(512);
    wp_store *store;
    progress done = {0};
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
    CHECK_OK(update_pages(store, &done));
    wp_status status = WP_IO;
    for (uint64_t at = 0; status != WP_OK; at++) {
        wp_sim *target = wp_sim_new(512);
        wp_sim_fail_operations(target, at, 1);
        status = wp_backup_to(store, wp_sim_vfs(target));
        CHECK(status == WP_IO || (status == WP_OK && wp_sim_operations(target) == at));
        wp_sim_fail_operations(target, 0, 0);
        wp_sim_power_loss(target, toss, &(uint64_t){at});
        CHECK(status != WP_OK || recovers(target, &options, done));
        wp_sim_free(target);
    }
    CHECK_OK(wp_close(store));
    wp_sim_free(disk);
}

static bool survives_unless_first(void *asked, const char *name, const wp_sim_change *piece)
{
    return ++*(int *)asked > 1;
}

static void a_record_that_outlived_a_lost_one_stays_lost(void)
{
    wp_options options = small_options(WP_FULL_PAGES);
    wp_sim *disk = wp_sim_new(512);
    wp_store *store;
    wp_lsn lsn;
    uint8_t row[8] = {0};
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
    CHECK_OK(wp_checkpoint(store));
    /* The first is as long as the checkpoint record that recovery will put in its place. */
    for (uint32_t block = 0; block < 2; block++) {
        CHECK_OK(wp_put(store, &(wp_change){.page = {1, block}, .bytes = row, .size = sizeof row},
                        &lsn));
        CHECK_OK(wp_step_write_wal(store));
    }
    wp_store_free(store);
    wp_sim_power_loss(disk, survives_unless_first, &(int){0});
    for (int start = 0; start < 2; start++) {
        CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
        CHECK(wp_get(store, (wp_page_id){1, 1}, 0, row, &(size_t){sizeof row}) == WP_NOT_FOUND);
        wp_store_free(store);
    }
    wp_sim_free(disk);
}

int main(void)
{
    RUN(protected_modes_survive_a_crash_at_any_operation);
    RUN(an_unprotected_store_does_not);
    RUN(every_io_error_is_reported_and_loses_nothing);
    RUN(a_failed_sync_stops_the_store_and_its_writes_are_not_trusted);
    RUN(a_page_ahead_of_a_damaged_wal_is_refused);
    RUN(a_page_lost_under_a_running_store_is_not_written_over_or_backed_up_as_empty);
    RUN(a_truncation_excuses_only_the_pages_that_it_removes);
    RUN(an_upgrade_may_be_cut_short_anywhere);
    RUN(many_relations_need_few_open_files);
    RUN(an_error_in_a_backup_spares_the_store);
    RUN(a_record_that_outlived_a_lost_one_stays_lost);
    return 0;
}
