/*
 * The benchmarks' driver: `driver COMMAND FOLDER NAME=NUMBER...`.  A command prints its figures as
 * lines of a name and a number.  Any error ends it with status 1.
 */
#ifndef BENCH_DRIVER_H
#define BENCH_DRIVER_H

#include "streaming/streaming.h"

#define ACCOUNTS 1 /* the relation */

/* ---- driver.c ---- */

_Noreturn void give_up(wp_status status);

static inline void must(wp_status status)
{
    if (status != WP_OK)
        give_up(status);
}

uint32_t setting(const char *name);
double now(void);
void report(const char *name, double value);

/* From the settings mode, compression, pool, slots, combine and in_place. */
wp_options store_options(void);

/* Without the rehearsal, which is this engine's safeguard and no part of any design. */
wp_store *open_store(const char *folder);

/* ---- tables.c: pgbench's.  `noise` of a row's 128 bytes are random, and its filler is blank. */

uint32_t draw(uint64_t *seed, uint32_t below);
void load_tables(const char *folder);
void put_account(wp_store *store, uint32_t block, uint64_t *seed);

/* A TPC-B transaction, with its commit. */
void transact(wp_store *store, uint64_t *seed);

/* Before any of the two above.  Fills the pool and the OS cache. */
void prepare_tables(wp_store *store);

/* ---- clients.c ---- */

/* Runs clients beside checkpoints, and ends as a crash would when the next one is due. */
void run_clients(const char *folder);

/* ---- timings.c ---- */

void time_recovery(const char *folder);
void time_replay(const char *folder);
void time_checkpoint(const char *folder);
void time_plain_writes(const char *folder);
void time_hinted_writes(const char *folder);

#endif
