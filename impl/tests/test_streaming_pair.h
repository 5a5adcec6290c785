/* A primary and a standby on any disks and sockets, driven from one thread. */
#ifndef TEST_STREAMING_PAIR_H
#define TEST_STREAMING_PAIR_H

#include "sim_disk.h"
#include "sim_link.h"
#include "streaming/streaming.h"
#include "support.h"

#define ROW_SIZE 200
#define PAGE_COUNT 5

typedef struct {
    wp_protocol protocol; /* of both sides */
    bool never_evicts;    /* the primary, whose evictions would flush its WAL */
    wp_primary primary;
    wp_standby standby;
    uint32_t inserted, acknowledged; /* rows */
    wp_waiter waiter;
} pair;

static inline wp_options small_options(wp_mode mode)
{
    wp_options options = wp_default_options();
    options.create = true;
    options.mode = mode;
    options.pool_pages = options.copy_slots = 2;
    options.segment_size = 1024;
    return options;
}

static inline wp_status start_primary(pair *both, wp_vfs *vfs, wp_mode mode, wp_protocol protocol)
{
    wp_options options = small_options(mode);
    wp_store *store;
    if (both->never_evicts)
        options.pool_pages = PAGE_COUNT;
    WP_TRY(wp_open_on(vfs, &options, &store));
    both->protocol = protocol;
    CHECK_OK(wp_primary_init(&both->primary, store,
                             (wp_primary_settings){.protocol = protocol, .wal_buffers = 1 << 20}));
    return wp_wal_set_retention(&store->wal, true);
}

static inline wp_status start_standby(pair *both, wp_vfs *vfs, wp_mode mode, uint32_t buffer_size)
{
    wp_options options = small_options(mode);
    wp_store *store;
    CHECK_OK(wp_store_new(vfs, &options, &store));
    CHECK_OK(wp_standby_init(&both->standby, store, both->protocol, buffer_size));
    return wp_step_standby_restart(&both->standby);
}

static inline void crash_primary(pair *both)
{
    wp_store *store = both->primary.store;
    wp_primary_free(&both->primary);
    wp_store_free(store);
}

static inline void crash_standby(pair *both)
{
    wp_store *store = both->standby.store;
    wp_standby_free(&both->standby);
    wp_store_free(store);
}

static inline wp_status begin_connecting(pair *both, wp_socket *primary_end, wp_socket *standby_end)
{
    WP_TRY(wp_step_connect_admit(&both->primary, primary_end));
    return wp_step_connect_request(&both->standby, standby_end, true);
}

static inline wp_status connect_over(pair *both, wp_sim_link *link)
{
    return begin_connecting(both, wp_sim_link_socket(link, WP_PRIMARY_END),
                            wp_sim_link_socket(link, WP_STANDBY_END));
}

/* Counts a step that was taken, and returns from the caller on an error. */
#define TRY_STEP(taken, step)                                                                      \
    do {                                                                                           \
        wp_status outcome = (step);                                                                \
        if (outcome != WP_OK && outcome != WP_WAIT)                                                \
            return outcome;                                                                        \
        (taken) += outcome == WP_OK;                                                               \
    } while (0)

static inline size_t unsent(const pair *both)
{
    const wp_connection *a = both->primary.connection, *b = both->standby.connection;
    return a->outbox_size - a->outbox_sent + b->outbox_size - b->outbox_sent;
}

/* Runs sender, receiver and replay until nothing moves.  It never flushes the primary's WAL. */
static inline wp_status settle(pair *both)
{
    wp_primary *primary = &both->primary;
    wp_standby *standby = &both->standby;
    for (int idle_rounds = 0; idle_rounds < 2;) {
        size_t taken = 0, drained = 0, was_unsent = unsent(both);
        TRY_STEP(drained, wp_connection_drain(primary->connection));
        TRY_STEP(drained, wp_connection_drain(standby->connection));
        taken += unsent(both) != was_unsent;
        TRY_STEP(taken, wp_step_connect_accept(primary));
        TRY_STEP(taken, wp_step_connect_finish(standby));
        TRY_STEP(taken, wp_step_send_wal(primary, SIZE_MAX));
        TRY_STEP(taken, wp_step_announce_flush(primary));
        TRY_STEP(taken, wp_step_receive_wal(standby));
        TRY_STEP(taken, wp_step_compare_tail(standby));
        TRY_STEP(taken, wp_step_cut_tail(standby));
        TRY_STEP(taken, wp_step_standby_write(standby));
        TRY_STEP(taken, wp_step_standby_flush(standby));
        TRY_STEP(taken, wp_step_save_bound(standby));
        TRY_STEP(taken, wp_step_replay(standby));
        TRY_STEP(taken, wp_step_send_reply(standby));
        TRY_STEP(taken, wp_step_receive_reply(primary));
        TRY_STEP(taken, wp_step_release_commits(primary));
        wp_store_check(standby->store);
        idle_rounds = taken ? 0 : idle_rounds + 1;
    }
    return WP_OK;
}

static inline wp_change row_change(uint32_t number, uint8_t *bytes)
{
    uint64_t seed = number + 1;
    for (size_t i = 0; i < ROW_SIZE; i++)
        bytes[i] = (uint8_t)next_random(&seed);
    return (wp_change){.page = {1, number % PAGE_COUNT},
                       .row = (uint16_t)(number / PAGE_COUNT),
                       .bytes = bytes,
                       .size = ROW_SIZE};
}

static inline wp_status insert_row(pair *both, wp_lsn *lsn)
{
    uint8_t bytes[ROW_SIZE];
    wp_change change = row_change(both->inserted++, bytes);
    return wp_put(both->primary.store, &change, lsn);
}

/* Each row is a synchronous commit, which has a chance to be sent before it is flushed. */
static inline wp_status commit_rows(pair *both, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        wp_lsn lsn;
        WP_TRY(insert_row(both, &lsn));
        both->waiter.level = WP_COMMIT_ON;
        wp_begin_commit(&both->primary, &both->waiter, lsn);
        wp_status status = settle(both);
        if (status == WP_OK)
            status = wp_commit(both->primary.store, lsn);
        if (status == WP_OK)
            status = settle(both);
        if (both->waiter.released)
            both->acknowledged = both->inserted;
        WP_TRY(status);
        CHECK(both->waiter.released);
    }
    return WP_OK;
}

/* The connection must be lost already. */
static inline wp_status promote(pair *both)
{
    wp_status status = wp_step_stop_receiver(&both->standby);
    if (status == WP_OK || status == WP_WAIT)
        status = wp_step_begin_promotion(&both->standby);
    while (status == WP_OK || status == WP_WAIT) {
        status = wp_step_promote(&both->standby);
        if (status != WP_WAIT)
            return status == WP_OK ? wp_finish_promotion(&both->standby) : status;
        WP_TRY(wp_step_replay(&both->standby));
    }
    return status;
}

static inline bool has_row(wp_store *store, uint32_t number)
{
    uint8_t expected[ROW_SIZE], found[ROW_SIZE];
    size_t size = sizeof found;
    wp_change change = row_change(number, expected);
    wp_status status = wp_get(store, change.page, change.row, found, &size);
    CHECK(status == WP_NOT_FOUND ||
          (status == WP_OK && size == ROW_SIZE && memcmp(found, expected, size) == 0));
    return status == WP_OK;
}

static inline void check_rows(wp_store *store, uint32_t count)
{
    for (uint32_t number = 0; number < count; number++)
        CHECK(has_row(store, number));
}

static inline void commit_alone(pair *both, uint32_t count)
{
    wp_lsn lsn = 0;
    for (uint32_t i = 0; i < count; i++)
        CHECK_OK(insert_row(both, &lsn));
    CHECK_OK(wp_commit(both->primary.store, lsn));
}

/* ---- A pair in memory ---- */

typedef struct {
    pair both;
    wp_sim *primary_disk, *standby_disk;
    wp_sim_link *link;
} sim_pair;

static inline sim_pair new_sim_pair(size_t link_capacity)
{
    return (sim_pair){.primary_disk = wp_sim_new(512),
                      .standby_disk = wp_sim_new(512),
                      .link = wp_sim_link_new(link_capacity, link_capacity)};
}

static inline wp_status start_sim_pair(sim_pair *sim, wp_mode primary_mode, wp_mode standby_mode,
                                       wp_protocol protocol, uint32_t buffer_size)
{
    wp_vfs *standby_vfs = wp_sim_vfs(sim->standby_disk);
    WP_TRY(start_primary(&sim->both, wp_sim_vfs(sim->primary_disk), primary_mode, protocol));
    WP_TRY(wp_standby_format(sim->both.primary.store, standby_vfs));
    WP_TRY(start_standby(&sim->both, standby_vfs, standby_mode, buffer_size));
    WP_TRY(connect_over(&sim->both, sim->link));
    return settle(&sim->both);
}

/* Begins the handshake on a new link. */
static inline void relink(sim_pair *sim)
{
    wp_sim_link_cut(sim->link);
    (void)wp_step_stop_sender(&sim->both.primary);
    (void)wp_step_stop_receiver(&sim->both.standby);
    wp_sim_link_free(sim->link);
    sim->link = wp_sim_link_new(SIZE_MAX, SIZE_MAX);
    CHECK_OK(connect_over(&sim->both, sim->link));
}

static inline wp_status reconnect(sim_pair *sim)
{
    relink(sim);
    return settle(&sim->both);
}

static inline void restart_primary(sim_pair *sim, wp_mode mode)
{
    crash_primary(&sim->both);
    CHECK_OK(start_primary(&sim->both, wp_sim_vfs(sim->primary_disk), mode, sim->both.protocol));
}

static inline bool by_chance(void *seed, const char *name, const wp_sim_change *piece)
{
    return next_random(seed) % 2;
}

static inline void free_sim_pair(sim_pair *sim)
{
    crash_primary(&sim->both);
    crash_standby(&sim->both);
    CHECK(wp_sim_open_files(sim->primary_disk) + wp_sim_open_files(sim->standby_disk) == 0);
    wp_sim_free(sim->primary_disk);
    wp_sim_free(sim->standby_disk);
    wp_sim_link_free(sim->link);
}

#endif
