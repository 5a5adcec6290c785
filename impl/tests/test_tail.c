/* An overlapped standby's tail: its cut, its bound, and who may start a store that has one. */
#include "test_streaming_pair.h"

#define MODE WP_DOUBLE_WRITES
#define CONFIRMED_ROWS 3
#define TAIL_ROWS 12

static wp_status restart_standby(sim_pair *sim)
{
    crash_standby(&sim->both);
    return start_standby(&sim->both, wp_sim_vfs(sim->standby_disk), MODE, WP_MAX_FRAME_SIZE);
}

/* The standby has synced rows, over several segments, that the primary has not even written. */
static sim_pair with_tail(void)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    wp_lsn lsn;
    sim.both.never_evicts = true;
    CHECK_OK(start_sim_pair(&sim, MODE, MODE, WP_OVERLAPPED, WP_MAX_FRAME_SIZE));
    CHECK_OK(commit_rows(&sim.both, CONFIRMED_ROWS));
    for (int i = 0; i < TAIL_ROWS; i++)
        CHECK_OK(insert_row(&sim.both, &lsn));
    CHECK_OK(settle(&sim.both));
    const wp_store *store = sim.both.standby.store;
    CHECK(store->wal.flushed == lsn && lsn > store->control.bound + 2ull * store->wal.segment_size);
    return sim;
}

/* The primary has lost the tail, and has a checkpoint and one row in its place. */
static sim_pair with_stale_tail(void)
{
    sim_pair sim = with_tail();
    restart_primary(&sim, MODE);
    sim.both.inserted = CONFIRMED_ROWS;
    commit_alone(&sim.both, 1);
    return sim;
}

static void check_promoted_rows(sim_pair *sim, uint32_t count)
{
    wp_sim_link_cut(sim->link);
    CHECK_OK(promote(&sim->both));
    for (uint32_t number = 0; number <= CONFIRMED_ROWS + TAIL_ROWS; number++)
        CHECK(has_row(sim->both.standby.store, number) == (number < count));
}

/* ---- Errors ---- */

static bool never(void *context, const char *name, const wp_sim_change *piece)
{
    return false;
}

static void check_readable_wal_is_the_primarys(const sim_pair *sim)
{
    static uint8_t ours[4096], theirs[4096];
    wp_store *store = sim->both.standby.store;
    size_t size = wp_readable(store);
    CHECK(size <= sizeof ours && size <= sim->both.primary.store->wal.flushed);
    CHECK_OK(wp_wal_read_bytes(&store->wal, 0, ours, size));
    CHECK_OK(wp_wal_read_bytes(&sim->both.primary.store->wal, 0, theirs, size));
    CHECK(memcmp(ours, theirs, size) == 0);
}

/* Seed 0 stands for a process crash, and the others for power loss. */
static void check_recovery(sim_pair *sim, uint64_t seed)
{
    crash_standby(&sim->both);
    if (seed > 0)
        wp_sim_power_loss(sim->standby_disk, by_chance, &seed);
    CHECK_OK(restart_standby(sim));
    check_readable_wal_is_the_primarys(sim);
    CHECK_OK(reconnect(sim));
    CHECK(sim->both.standby.store->control.bound == sim->both.primary.store->wal.flushed);
    check_promoted_rows(sim, CONFIRMED_ROWS + 1);
}

static void an_error_anywhere_from_the_cut_to_the_bound_leaves_no_stale_row(void)
{
    bool was_reached = true;
    uint64_t operation = 0;
    for (; was_reached; operation++) {
        for (uint64_t seed = 0; seed < 4; seed++) {
            sim_pair sim = with_stale_tail();
            uint64_t before = wp_sim_operations(sim.standby_disk);
            wp_sim_fail_operations(sim.standby_disk, operation, 1);
            wp_status status = reconnect(&sim);
            was_reached = wp_sim_operations(sim.standby_disk) - before > operation;
            CHECK(status == (was_reached ? WP_IO : WP_OK));
            wp_sim_fail_operations(sim.standby_disk, 0, 0);
            check_recovery(&sim, seed * (operation + 1));
            free_sim_pair(&sim);
        }
    }
    CHECK(operation > 20);
}

static void a_failed_sync_of_a_cut_stops_the_standby(void)
{
    sim_pair sim = with_stale_tail();
    wp_sim_set_cache_unaware(sim.standby_disk, true);
    wp_sim_fail_sync(sim.standby_disk, WP_WAL_PREFIX, never, NULL);
    CHECK(failed_with(reconnect(&sim), WP_IO, "sync"));
    CHECK(sim.both.standby.store->wal.is_cut);
    CHECK(failed_with(wp_step_standby_write(&sim.both.standby), WP_IO, "has stopped"));
    check_recovery(&sim, 0);
    free_sim_pair(&sim);
}

static void a_bound_whose_sync_failed_is_not_believed(void)
{
    sim_pair sim = with_tail();
    wp_lsn bound = sim.both.standby.store->control.bound;
    wp_sim_set_cache_unaware(sim.standby_disk, true);
    wp_sim_fail_sync(sim.standby_disk, WP_CONTROL_NAME, never, NULL);
    commit_alone(&sim.both, 1);
    CHECK(failed_with(settle(&sim.both), WP_IO, WP_CONTROL_NAME));
    CHECK(sim.both.standby.store->startup.replayed == bound);
    CHECK(sim.both.primary.sender.reported.resume == bound);
    CHECK_OK(restart_standby(&sim));
    CHECK(wp_readable(sim.both.standby.store) == bound);
    free_sim_pair(&sim);
}

static void wal_that_ends_before_the_bound_is_damage(void)
{
    sim_pair sim = with_tail();
    wp_vfs *vfs = wp_sim_vfs(sim.standby_disk);
    wp_control control = sim.both.standby.store->control;
    control.bound = sim.both.standby.store->wal.written + 1;
    CHECK_OK(wp_control_update(vfs, &control));
    CHECK(failed_with(restart_standby(&sim), WP_CORRUPT, "but was synced up to"));
    free_sim_pair(&sim);
}

/* ---- Other ways to start it ---- */

static wp_status open_standbys_folder(const sim_pair *sim, wp_store **store)
{
    wp_options options = small_options(MODE);
    return wp_open_on(wp_sim_vfs(sim->standby_disk), &options, store);
}

static void only_the_overlapped_protocol_starts_with_a_tail(void)
{
    sim_pair sim = with_tail();
    wp_store *store;
    crash_standby(&sim.both);
    CHECK(failed_with(open_standbys_folder(&sim, &store), WP_REFUSED, "unconfirmed WAL"));
    for (sim.both.protocol = WP_FLUSH_FIRST; sim.both.protocol < WP_OVERLAPPED;
         sim.both.protocol++) {
        CHECK(failed_with(restart_standby(&sim), WP_REFUSED, "unconfirmed WAL"));
        CHECK(wp_step_replay(&sim.both.standby) == WP_REFUSED);
    }
    CHECK_OK(restart_standby(&sim));
    check_promoted_rows(&sim, CONFIRMED_ROWS + TAIL_ROWS);
    free_sim_pair(&sim);
}

static void with_no_tail_the_protocol_may_change(void)
{
    sim_pair sim = with_stale_tail();
    CHECK_OK(reconnect(&sim));
    sim.both.protocol = WP_STAGED;
    CHECK_OK(restart_standby(&sim));
    CHECK_OK(reconnect(&sim));
    CHECK(!sim.both.primary.sender.early && !sim.both.standby.receiver.early);
    CHECK_OK(commit_rows(&sim.both, 2));
    CHECK(sim.both.standby.store->startup.replayed == sim.both.primary.store->wal.flushed);

    sim.both.protocol = WP_OVERLAPPED;
    CHECK_OK(restart_standby(&sim));
    CHECK(sim.both.standby.store->control.bound == sim.both.primary.store->wal.flushed);
    check_promoted_rows(&sim, CONFIRMED_ROWS + 3);
    free_sim_pair(&sim);
}

static void opening_finishes_a_promotion_that_has_begun(void)
{
    sim_pair sim = with_tail();
    wp_lsn bound = sim.both.standby.store->control.bound;
    wp_store *store;
    wp_sim_link_cut(sim.link);
    CHECK_OK(wp_step_stop_receiver(&sim.both.standby));
    CHECK_OK(wp_step_begin_promotion(&sim.both.standby));
    crash_standby(&sim.both);
    wp_sim_power_loss(sim.standby_disk, never, NULL);
    CHECK_OK(open_standbys_folder(&sim, &store));
    check_rows(store, CONFIRMED_ROWS + TAIL_ROWS);
    CHECK(store->control.timeline == 2 && store->control.switch_point == bound);
    CHECK_OK(wp_close(store));
    free_sim_pair(&sim);
}

int main(void)
{
    RUN(an_error_anywhere_from_the_cut_to_the_bound_leaves_no_stale_row);
    RUN(a_failed_sync_of_a_cut_stops_the_standby);
    RUN(a_bound_whose_sync_failed_is_not_believed);
    RUN(wal_that_ends_before_the_bound_is_damage);
    RUN(only_the_overlapped_protocol_starts_with_a_tail);
    RUN(with_no_tail_the_protocol_may_change);
    RUN(opening_finishes_a_promotion_that_has_begun);
    return 0;
}
