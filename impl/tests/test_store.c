/* The public functions on real files, with real threads and real kills. */
#define _DEFAULT_SOURCE
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim_disk.h"
#include "store/store.h"
#include "support.h"

#define THREADS 4
#define PAGES_EACH 6
#define ROUNDS 12

static wp_options tight_options(wp_mode mode)
{
    wp_options options = wp_default_options();
    options.create = true;
    options.mode = mode;
    options.pool_pages = 4;
    options.copy_slots = 2;
    options.segment_size = 1 << 14;
    return options;
}

static wp_store *open_store(const char *folder, wp_mode mode)
{
    wp_options options = tight_options(mode);
    wp_store *store;
    CHECK_OK(wp_open(folder, &options, &store));
    return store;
}

static void commit_number(wp_store *store, wp_page_id page, uint32_t number)
{
    wp_lsn lsn;
    CHECK_OK(
        wp_put(store, &(wp_change){.page = page, .bytes = &number, .size = sizeof number}, &lsn));
    CHECK_OK(wp_commit(store, lsn));
}

static uint32_t number_on(wp_store *store, wp_page_id page)
{
    uint32_t number;
    CHECK_OK(wp_get(store, page, 0, &number, &(size_t){sizeof number}));
    return number;
}

typedef struct {
    pthread_t thread;
    wp_store *store;
    uint32_t relation;
} worker;

static void *count_up(void *argument)
{
    const worker *self = argument;
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        for (wp_page_id page = {self->relation, 0}; page.block < PAGES_EACH; page.block++) {
            CHECK(number_on(self->store, page) == round - 1);
            commit_number(self->store, page, round);
        }
        if (round % THREADS == self->relation)
            CHECK_OK(wp_checkpoint(self->store));
    }
    return NULL;
}

/* Each counts up its pages in order, so a consistent copy has at most one step down. */
static void check_counts(wp_store *store, uint32_t at_least)
{
    for (uint32_t relation = 0; relation < THREADS; relation++) {
        uint32_t first = number_on(store, (wp_page_id){relation, 0}), previous = first;
        for (uint32_t block = 1; block < PAGES_EACH; block++) {
            uint32_t number = number_on(store, (wp_page_id){relation, block});
            CHECK(number <= previous && number + 1 >= first && number >= at_least);
            previous = number;
        }
    }
}

static void threads_share_a_tiny_pool_and_buffer_beside_a_backup(void)
{
    for (wp_mode mode = WP_FULL_PAGES; mode <= WP_DOUBLE_WRITES; mode++) {
        char *folder = temporary_folder(), *backup = temporary_folder();
        wp_store *store = open_store(folder, mode);
        worker workers[THREADS];
        for (uint32_t i = 0; i < THREADS * PAGES_EACH; i++)
            commit_number(store, (wp_page_id){i % THREADS, i / THREADS}, 0);
        for (uint32_t i = 0; i < THREADS; i++) {
            workers[i] = (worker){.store = store, .relation = i};
            CHECK(pthread_create(&workers[i].thread, NULL, count_up, &workers[i]) == 0);
        }
        CHECK_OK(wp_backup(store, backup));
        for (uint32_t i = 0; i < THREADS; i++)
            CHECK(pthread_join(workers[i].thread, NULL) == 0);
        CHECK_OK(wp_close(store));

        store = open_store(folder, mode);
        check_counts(store, ROUNDS);
        CHECK_OK(wp_close(store));
        store = open_store(backup, mode);
        check_counts(store, 0);
        CHECK_OK(wp_close(store));
        remove_folder(folder);
        remove_folder(backup);
    }
}

/* Returns the last commit that a process reported before it was killed. */
static uint32_t kill_under_load(const char *folder, wp_mode mode)
{
    int reports[2];
    CHECK(pipe(reports) == 0 && fflush(stdout) == 0);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        close(reports[0]);
        wp_store *store = open_store(folder, mode);
        for (uint32_t number = 1;; number++) {
            commit_number(store, (wp_page_id){1, number % PAGES_EACH}, number);
            CHECK(write(reports[1], &number, sizeof number) == sizeof number);
        }
    }
    close(reports[1]);
    uint32_t acked = 0;
    for (uint32_t number; read(reports[0], &number, sizeof number) == sizeof number; acked = number)
        if (number == 40)
            CHECK(kill(child, SIGKILL) == 0);
    close(reports[0]);
    CHECK(waitpid(child, NULL, 0) == child && acked >= 40);
    return acked;
}

static void commits_survive_a_kill_and_wal_without_images_needs_protection(void)
{
    char *folder = temporary_folder();
    uint32_t acked = kill_under_load(folder, WP_DOUBLE_WRITES);
    wp_options unprotected = tight_options(WP_FULL_PAGES);
    wp_store *store;
    CHECK(failed_with(wp_open(folder, &unprotected, &store), WP_REFUSED,
                      "recover with double_writes"));
    store = open_store(folder, WP_DOUBLE_WRITES);
    for (uint32_t number = acked; number > acked - PAGES_EACH; number--)
        CHECK(number_on(store, (wp_page_id){1, number % PAGES_EACH}) >= number);
    CHECK_OK(wp_close(store));
    CHECK_OK(wp_close(open_store(folder, WP_FULL_PAGES)));
    remove_folder(folder);
}

static void bad_input_is_refused_with_its_cause(void)
{
    char *folder = temporary_folder();
    wp_options options = wp_default_options();
    wp_store *store;
    CHECK(failed_with(wp_open(folder, &options, &store), WP_NOT_FOUND, "no control file"));
    options = tight_options(WP_DOUBLE_WRITES);
    options.checksums = false;
    CHECK(failed_with(wp_open(folder, &options, &store), WP_REFUSED, "needs checksums"));
    options.pool_pages = 0;
    CHECK(failed_with(wp_open(folder, &options, &store), WP_INVALID, "pool_pages"));

    store = open_store(folder, WP_FULL_PAGES);
    options = tight_options(WP_FULL_PAGES);
    CHECK(failed_with(wp_open(folder, &options, &(wp_store *){NULL}), WP_IO, "could not lock"));
    wp_page_id page = {1, 0};
    wp_lsn lsn;
    char byte;
    commit_number(store, page, 5);
    CHECK(failed_with(wp_put(store, &(wp_change){page, 2, "x", 1, false}, &lsn), WP_INVALID,
                      "has 1 rows"));
    CHECK(failed_with(wp_put(store, &(wp_change){page, 0, "x", 1, false}, &lsn), WP_INVALID,
                      "has 4 bytes"));
    CHECK(failed_with(wp_get(store, page, 0, &byte, &(size_t){1}), WP_INVALID, "room for 1"));
    CHECK(failed_with(wp_commit(store, UINT64_MAX), WP_INVALID, "past the end"));
    CHECK(number_on(store, page) == 5);
    CHECK_OK(wp_close(store));
    remove_folder(folder);
}

static void a_folder_with_other_files_is_not_taken_over(void)
{
    wp_sim *disk = wp_sim_new(512);
    wp_vfs *vfs = wp_sim_vfs(disk);
    wp_options options = tight_options(WP_FULL_PAGES);
    CHECK(vfs->open(vfs, "notes", true, &(int){0}) == 0);
    CHECK(failed_with(wp_open_on(vfs, &options, &(wp_store *){NULL}), WP_REFUSED, "notes"));
    wp_sim_free(disk);
}

static void a_bulk_load_keeps_to_its_ring_and_combines_writes(void)
{
    wp_sim *disk = wp_sim_new(512);
    wp_options options = tight_options(WP_FULL_PAGES);
    options.pool_pages = 200;
    wp_store *store;
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
    for (uint32_t block = 0; block < 100; block++) {
        wp_change change = {.page = {1, block}, .bytes = "row", .size = 3, .bulk = true};
        CHECK_OK(wp_put(store, &change, &(wp_lsn){0}));
    }
    CHECK(!wp_pool_find(&store->pool, (wp_page_id){1, 60}));
    size_t count, largest = 0;
    const wp_sim_change *changes =
        wp_sim_unsynced(disk, wp_numbered_name(WP_RELATION_PREFIX, 1).text, &count);
    for (size_t i = 0; i < count; i++)
        largest = wp_max(largest, changes[i].size);
    CHECK(largest == options.combine_limit * WP_PAGE_SIZE);

    CHECK_OK(wp_drop(store, 1));
    CHECK_OK(wp_close(store));
    CHECK(!wp_sim_exists(disk, WP_SIM_DURABLE, wp_numbered_name(WP_RELATION_PREFIX, 1).text));
    wp_sim_free(disk);
}

static uint64_t writes_to_make_room(bool in_place)
{
    wp_sim *disk = wp_sim_new(512);
    wp_options options = tight_options(WP_FULL_PAGES);
    options.pool_pages = 8;
    options.combine_in_place = in_place;
    wp_store *store;
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), &options, &store));
    /* Downwards, so that each victim's neighbors are before it. */
    for (uint32_t block = 16; block-- > 0;) {
        wp_change change = {.page = {1, block}, .bytes = "row", .size = 3};
        CHECK_OK(wp_put(store, &change, &(wp_lsn){0}));
    }
    uint64_t writes = store->tracker.counts[WP_DATA_FILES].writes;
    CHECK_OK(wp_close(store));
    wp_sim_free(disk);
    return writes;
}

static void in_place_a_victim_takes_its_neighbors_along(void)
{
    CHECK(writes_to_make_room(false) == 8);
    CHECK(writes_to_make_room(true) == 1);
}

int main(void)
{
    alarm(600); /* so that a deadlock fails */
    RUN(threads_share_a_tiny_pool_and_buffer_beside_a_backup);
    RUN(commits_survive_a_kill_and_wal_without_images_needs_protection);
    RUN(bad_input_is_refused_with_its_cause);
    RUN(a_folder_with_other_files_is_not_taken_over);
    RUN(a_bulk_load_keeps_to_its_ring_and_combines_writes);
    RUN(in_place_a_victim_takes_its_neighbors_along);
    return 0;
}
