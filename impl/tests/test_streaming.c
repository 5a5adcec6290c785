/* A primary and a standby, end to end. */
#define _POSIX_C_SOURCE 200809L
#include <sys/socket.h>

#include "test_streaming_pair.h"

static void connect_really(pair *both)
{
    int descriptors[2];
    wp_socket *primary_end, *standby_end;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, descriptors) == 0);
    CHECK_OK(wp_socket_posix(descriptors[0], &primary_end));
    CHECK_OK(wp_socket_posix(descriptors[1], &standby_end));
    CHECK_OK(begin_connecting(both, primary_end, standby_end));
}

static void fail_over_on_real_files(wp_protocol protocol, wp_mode mode)
{
    char *primary_folder = temporary_folder(), *standby_folder = temporary_folder();
    wp_vfs *primary_vfs, *standby_vfs;
    pair both = {0};
    wp_lsn lsn;
    CHECK_OK(wp_vfs_posix(primary_folder, &primary_vfs));
    CHECK_OK(wp_vfs_posix(standby_folder, &standby_vfs));
    CHECK_OK(start_primary(&both, primary_vfs, mode, protocol));
    while (both.inserted < 7)
        CHECK_OK(insert_row(&both, &lsn));
    CHECK_OK(wp_backup_to(both.primary.store, standby_vfs));
    CHECK_OK(start_standby(&both, standby_vfs, mode, WP_MAX_FRAME_SIZE));
    connect_really(&both);
    CHECK_OK(commit_rows(&both, 8));

    CHECK(wp_restartpoint(&both.standby) == WP_WAIT);
    CHECK_OK(wp_checkpoint(both.primary.store));
    CHECK_OK(commit_rows(&both, 8));
    CHECK_OK(wp_restartpoint(&both.standby));
    CHECK(both.standby.store->control.redo == both.primary.store->control.redo);
    crash_standby(&both);
    CHECK(failed_with(wp_step_receive_reply(&both.primary), WP_IO, "closed the connection"));
    CHECK_OK(wp_step_stop_sender(&both.primary));
    CHECK_OK(start_standby(&both, standby_vfs, mode, WP_MAX_FRAME_SIZE));
    connect_really(&both);
    CHECK_OK(commit_rows(&both, 8));

    /* The last row is never flushed, though it may be sent. */
    CHECK_OK(insert_row(&both, &lsn));
    CHECK_OK(settle(&both));
    CHECK((both.standby.receiver.buffered > 0) == (protocol == WP_STAGED));
    wp_lsn switch_point = both.primary.store->wal.flushed;
    crash_primary(&both);
    CHECK_OK(promote(&both));
    wp_store *promoted = both.standby.store;
    wp_standby_free(&both.standby);
    CHECK(both.acknowledged == 31);
    check_rows(promoted, 31);
    CHECK(has_row(promoted, 31) == (protocol == WP_OVERLAPPED));
    CHECK(promoted->control.timeline == 2 && promoted->control.switch_point == switch_point);

    uint8_t bytes[ROW_SIZE];
    wp_change change = row_change(31, bytes);
    CHECK_OK(wp_put(promoted, &change, &lsn));
    CHECK_OK(wp_close(promoted));
    wp_options options = small_options(mode);
    CHECK_OK(wp_open(standby_folder, &options, &promoted));
    check_rows(promoted, 32);
    CHECK_OK(wp_close(promoted));
    primary_vfs->destroy(primary_vfs);
    remove_folder(primary_folder);
    remove_folder(standby_folder);
}

static void every_acknowledged_row_survives_failover(void)
{
    for (wp_protocol protocol = WP_FLUSH_FIRST; protocol <= WP_OVERLAPPED; protocol++) {
        fail_over_on_real_files(protocol, WP_FULL_PAGES);
        fail_over_on_real_files(protocol, WP_DOUBLE_WRITES);
    }
}

static void pass_a_backlog(wp_protocol protocol)
{
    sim_pair sim = new_sim_pair(13);
    wp_lsn lsn;
    CHECK_OK(start_sim_pair(&sim, WP_DOUBLE_WRITES, WP_DOUBLE_WRITES, protocol, 3 * ROW_SIZE));
    while (sim.both.inserted < 40)
        CHECK_OK(insert_row(&sim.both, &lsn));
    CHECK_OK(commit_rows(&sim.both, 1));
    wp_sim_link_cut(sim.link);
    CHECK_OK(promote(&sim.both));
    check_rows(sim.both.standby.store, 41);
    free_sim_pair(&sim);
}

static void a_backlog_passes_a_narrow_link_and_a_small_buffer(void)
{
    for (wp_protocol protocol = WP_FLUSH_FIRST; protocol <= WP_OVERLAPPED; protocol++)
        pass_a_backlog(protocol);
}

static bool has_first_segment(const wp_sim *disk)
{
    return wp_sim_exists(disk, WP_SIM_CACHED, wp_numbered_name(WP_WAL_PREFIX, 0).text);
}

static void wal_is_retained_until_the_standby_has_it(void)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    CHECK_OK(start_sim_pair(&sim, WP_FULL_PAGES, WP_FULL_PAGES, WP_STAGED, WP_MAX_FRAME_SIZE));
    commit_alone(&sim.both, 20);
    restart_primary(&sim, WP_FULL_PAGES);
    CHECK(has_first_segment(sim.primary_disk));
    CHECK_OK(reconnect(&sim));
    CHECK_OK(wp_checkpoint(sim.both.primary.store));
    CHECK(!has_first_segment(sim.primary_disk));

    CHECK_OK(wp_wal_set_retention(&sim.both.primary.store->wal, false));
    commit_alone(&sim.both, 20);
    CHECK_OK(wp_checkpoint(sim.both.primary.store));
    CHECK(failed_with(settle(&sim.both), WP_NOT_FOUND, "is missing"));
    CHECK(failed_with(wp_step_receive_wal(&sim.both.standby), WP_REFUSED, "is missing"));
    CHECK(failed_with(reconnect(&sim), WP_REFUSED, "has been removed"));
    free_sim_pair(&sim);
}

static void a_standby_that_needs_images_refuses_a_primary_without(void)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    CHECK(failed_with(
        start_sim_pair(&sim, WP_DOUBLE_WRITES, WP_FULL_PAGES, WP_STAGED, WP_MAX_FRAME_SIZE),
        WP_REFUSED, "needs page images"));
    CHECK(failed_with(wp_step_receive_reply(&sim.both.primary), WP_REFUSED, "needs page images"));
    free_sim_pair(&sim);
}

static void a_standby_refuses_older_wal_without_images(void)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    CHECK_OK(start_sim_pair(&sim, WP_FULL_PAGES, WP_FULL_PAGES, WP_STAGED, WP_MAX_FRAME_SIZE));
    restart_primary(&sim, WP_DOUBLE_WRITES);
    commit_alone(&sim.both, 3);
    restart_primary(&sim, WP_DOUBLE_WRITES);
    restart_primary(&sim, WP_FULL_PAGES);
    CHECK(failed_with(reconnect(&sim), WP_REFUSED, "no page images"));

    crash_standby(&sim.both);
    CHECK_OK(start_standby(&sim.both, wp_sim_vfs(sim.standby_disk), WP_DOUBLE_WRITES, 1));
    CHECK_OK(promote(&sim.both));
    check_rows(sim.both.standby.store, 3);
    free_sim_pair(&sim);
}

static void a_record_larger_than_the_buffer_is_an_error_and_no_stall(void)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    CHECK_OK(start_sim_pair(&sim, WP_FULL_PAGES, WP_FULL_PAGES, WP_STAGED, ROW_SIZE));
    CHECK(failed_with(commit_rows(&sim.both, 1), WP_REFUSED, "larger than the standby's buffer"));
    free_sim_pair(&sim);
}

static void only_a_standby_starts_as_one(void)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    CHECK_OK(start_sim_pair(&sim, WP_FULL_PAGES, WP_FULL_PAGES, WP_STAGED, WP_MAX_FRAME_SIZE));
    wp_vfs *vfs = wp_sim_vfs(sim.standby_disk);
    CHECK(failed_with(wp_standby_format(sim.both.primary.store, vfs), WP_REFUSED, "not empty"));
    CHECK_OK(wp_checkpoint(sim.both.primary.store));
    CHECK(failed_with(wp_standby_format(sim.both.primary.store, vfs), WP_REFUSED, "backup"));
    wp_sim_link_cut(sim.link);
    CHECK_OK(promote(&sim.both));
    crash_standby(&sim.both);
    CHECK(failed_with(start_standby(&sim.both, vfs, WP_FULL_PAGES, 1), WP_REFUSED, "promoted"));
    free_sim_pair(&sim);
}

static void become_primary_of(sim_pair *sim, wp_sim *disk)
{
    crash_primary(&sim->both);
    CHECK_OK(start_primary(&sim->both, wp_sim_vfs(disk), WP_FULL_PAGES, WP_STAGED));
}

static void another_system_or_timeline_is_refused(void)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    wp_sim *stranger = wp_sim_new(512), *backup = wp_sim_new(512);
    CHECK_OK(start_sim_pair(&sim, WP_FULL_PAGES, WP_FULL_PAGES, WP_STAGED, WP_MAX_FRAME_SIZE));
    CHECK_OK(wp_backup_to(sim.both.primary.store, wp_sim_vfs(backup)));

    become_primary_of(&sim, stranger);
    CHECK(failed_with(reconnect(&sim), WP_REFUSED, "belongs to another primary"));
    CHECK(failed_with(wp_step_connect_finish(&sim.both.standby), WP_REFUSED, "another primary"));
    become_primary_of(&sim, backup);
    CHECK(failed_with(reconnect(&sim), WP_REFUSED, "on timeline 1, and the primary on 2"));
    become_primary_of(&sim, sim.primary_disk);
    CHECK_OK(reconnect(&sim));
    CHECK_OK(commit_rows(&sim.both, 1));
    free_sim_pair(&sim);
    wp_sim_free(stranger);
    wp_sim_free(backup);
}

/* The slot is not in the way: the standby has not connected since the primary's copy was made. */
static void follows_a_copy(bool has_same_rows, bool removes_wal)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    wp_sim *copy = wp_sim_new(512);
    CHECK_OK(start_sim_pair(&sim, WP_FULL_PAGES, WP_FULL_PAGES, WP_STAGED, WP_MAX_FRAME_SIZE));
    CHECK_OK(wp_control_create(wp_sim_vfs(copy), &sim.both.primary.store->control));
    CHECK_OK(wp_checkpoint(sim.both.primary.store));
    CHECK_OK(commit_rows(&sim.both, 20));

    /* Only its first row can differ, and not in size. */
    uint8_t bytes[ROW_SIZE];
    wp_change first = row_change(0, bytes);
    bytes[0] ^= !has_same_rows;
    become_primary_of(&sim, copy);
    wp_store *store = sim.both.primary.store;
    CHECK_OK(wp_put(store, &first, &(wp_lsn){0}));
    sim.both.inserted = 1;
    commit_alone(&sim.both, 19);
    CHECK(store->wal.flushed == sim.both.standby.store->wal.flushed);
    if (removes_wal) {
        CHECK_OK(wp_wal_set_retention(&store->wal, false));
        CHECK_OK(wp_checkpoint(store));
        CHECK(!has_first_segment(copy));
    }
    wp_status status = reconnect(&sim);
    CHECK(has_same_rows ? status == WP_OK : failed_with(status, WP_REFUSED, "another history"));
    free_sim_pair(&sim);
    wp_sim_free(copy);
}

static void a_history_is_known_by_all_its_records_even_once_they_are_removed(void)
{
    for (int choice = 0; choice < 4; choice++)
        follows_a_copy(choice & 1, choice & 2);
}

/* Returns whether the handshake came as far as that operation. */
static bool keeps_its_slot(bool fails_primary, uint64_t operation)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    wp_sim *disk = fails_primary ? sim.primary_disk : sim.standby_disk;
    wp_vfs *standby_vfs = wp_sim_vfs(sim.standby_disk);
    CHECK_OK(start_sim_pair(&sim, WP_FULL_PAGES, WP_FULL_PAGES, WP_STAGED, WP_MAX_FRAME_SIZE));
    crash_standby(&sim.both);
    CHECK_OK(start_standby(&sim.both, standby_vfs, WP_FULL_PAGES, WP_MAX_FRAME_SIZE));
    CHECK_OK(wp_step_stop_sender(&sim.both.primary));
    wp_sim_link_free(sim.link);
    sim.link = wp_sim_link_new(SIZE_MAX, SIZE_MAX);
    wp_sim_fail_operations(disk, operation, UINT64_MAX);
    bool was_reached = connect_over(&sim.both, sim.link) != WP_OK || settle(&sim.both) != WP_OK;

    crash_primary(&sim.both);
    crash_standby(&sim.both);
    wp_sim_fail_operations(disk, 0, 0);
    wp_sim_power_loss(disk, by_chance, &operation);
    CHECK_OK(start_primary(&sim.both, wp_sim_vfs(sim.primary_disk), WP_FULL_PAGES, WP_STAGED));
    CHECK_OK(start_standby(&sim.both, standby_vfs, WP_FULL_PAGES, WP_MAX_FRAME_SIZE));
    CHECK_OK(reconnect(&sim));
    CHECK_OK(commit_rows(&sim.both, 1));
    free_sim_pair(&sim);
    return was_reached;
}

static void power_loss_while_a_standby_takes_a_new_name_does_not_lock_it_out(void)
{
    for (int fails_primary = 0; fails_primary <= 1; fails_primary++) {
        uint64_t operation = 0;
        while (keeps_its_slot(fails_primary, operation))
            operation++;
        CHECK(operation > 5);
    }
}

static void a_shutdown_abandons_commits_and_takes_no_new_standby(void)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    wp_primary *primary = &sim.both.primary;
    wp_waiter waiter = {.level = WP_COMMIT_ON};
    CHECK_OK(start_sim_pair(&sim, WP_FULL_PAGES, WP_FULL_PAGES, WP_STAGED, WP_MAX_FRAME_SIZE));
    commit_alone(&sim.both, 1);
    wp_begin_commit(primary, &waiter, primary->store->wal.inserted);
    relink(&sim);
    CHECK_OK(wp_step_begin_shutdown(primary));
    CHECK(waiter.abandoned && !waiter.released);
    CHECK(failed_with(settle(&sim.both), WP_REFUSED, "shutting down"));
    CHECK_OK(wp_step_finish_shutdown(primary));
    free_sim_pair(&sim);
}

/* ---- An error at every operation ---- */

typedef enum {
    PRIMARY_DISK,
    STANDBY_DISK,
    LINK
} device;

static wp_status whole_run(sim_pair *sim, wp_protocol protocol, wp_mode mode)
{
    WP_TRY(start_sim_pair(sim, mode, mode, protocol, WP_MAX_FRAME_SIZE));
    WP_TRY(commit_rows(&sim->both, 6));
    WP_TRY(wp_checkpoint(sim->both.primary.store));
    WP_TRY(commit_rows(&sim->both, 3));
    WP_TRY(wp_restartpoint(&sim->both.standby));
    WP_TRY(commit_rows(&sim->both, 2));
    wp_sim_link_fail_operation(sim->link, UINT32_MAX);
    wp_sim_link_cut(sim->link);
    return promote(&sim->both);
}

/* Returns whether the run came as far as that operation. */
static bool survives_an_error(wp_protocol protocol, wp_mode mode, device failing,
                              uint64_t operation)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    wp_sim *disk = failing == PRIMARY_DISK ? sim.primary_disk : sim.standby_disk;
    if (failing == LINK)
        wp_sim_link_fail_operation(sim.link, operation);
    else
        wp_sim_fail_operations(disk, operation, 1);
    wp_status status = whole_run(&sim, protocol, mode);
    /* After the cut, promotion looks at the link once more. */
    uint64_t count = failing == LINK ? wp_sim_link_operations(sim.link) - (status == WP_OK)
                                     : wp_sim_operations(disk);
    bool was_reached = count > operation;
    CHECK(status == (was_reached ? WP_IO : WP_OK));

    crash_primary(&sim.both);
    crash_standby(&sim.both);
    wp_sim_fail_operations(disk, 0, 0);
    wp_sim_power_loss(sim.standby_disk, by_chance, &operation);
    wp_control control;
    wp_vfs *vfs = wp_sim_vfs(sim.standby_disk);
    if (wp_control_read(vfs, &control) == WP_OK && control.standby) {
        CHECK_OK(start_standby(&sim.both, vfs, mode, 1));
        CHECK_OK(promote(&sim.both));
        crash_standby(&sim.both);
    }
    wp_options options = small_options(mode);
    wp_store *survivor;
    CHECK_OK(wp_open_on(vfs, &options, &survivor));
    check_rows(survivor, sim.both.acknowledged);
    CHECK_OK(wp_close(survivor));
    free_sim_pair(&sim);
    return was_reached;
}

static void fail_each_operation(wp_protocol protocol, wp_mode mode)
{
    for (device failing = PRIMARY_DISK; failing <= LINK; failing++) {
        uint64_t operation = 0;
        while (survives_an_error(protocol, mode, failing, operation))
            operation++;
        CHECK(operation > 50);
    }
}

static void no_error_is_missed_or_costs_an_acknowledged_row(void)
{
    fail_each_operation(WP_STAGED, WP_FULL_PAGES);
    fail_each_operation(WP_STAGED, WP_DOUBLE_WRITES);
    fail_each_operation(WP_OVERLAPPED, WP_DOUBLE_WRITES);
}

int main(void)
{
    RUN(every_acknowledged_row_survives_failover);
    RUN(a_backlog_passes_a_narrow_link_and_a_small_buffer);
    RUN(wal_is_retained_until_the_standby_has_it);
    RUN(a_standby_that_needs_images_refuses_a_primary_without);
    RUN(a_standby_refuses_older_wal_without_images);
    RUN(a_record_larger_than_the_buffer_is_an_error_and_no_stall);
    RUN(only_a_standby_starts_as_one);
    RUN(another_system_or_timeline_is_refused);
    RUN(a_history_is_known_by_all_its_records_even_once_they_are_removed);
    RUN(power_loss_while_a_standby_takes_a_new_name_does_not_lock_it_out);
    RUN(a_shutdown_abandons_commits_and_takes_no_new_standby);
    RUN(no_error_is_missed_or_costs_an_acknowledged_row);
    return 0;
}
