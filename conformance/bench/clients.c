/*
 * Client threads, with this one as the checkpointer.  What is measured spans whole cycles, from one
 * checkpoint's being due to another's, so that every page that is dirtied is also paid for.
 */
#define _DEFAULT_SOURCE
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "driver.h"

#define MAX_CLIENTS 256
#define MAX_LATENCIES (1u << 24)
#define MICROSECONDS_BETWEEN_LOOKS 500

typedef struct {
    double time;
    uint64_t transactions;
    wp_lsn wal;
    wp_io_counts counts[WP_FILE_KINDS];
} reading;

static wp_store *store;
static atomic_bool stopping;
static _Atomic uint64_t transactions;
static float latencies[MAX_LATENCIES];

static void *run_client(void *seed)
{
    while (!stopping) {
        double began = now();
        transact(store, seed);
        uint64_t number = transactions++;
        if (number >= MAX_LATENCIES)
            give_up(WP_FAIL(WP_INVALID, "the run is too long"));
        latencies[number] = (float)(now() - began);
    }
    return NULL;
}

static reading take_reading(void)
{
    pthread_mutex_lock(&store->mutex);
    reading taken = {.time = now(), .transactions = transactions, .wal = store->wal.inserted};
    memcpy(taken.counts, store->tracker.counts, sizeof taken.counts);
    pthread_mutex_unlock(&store->mutex);
    return taken;
}

/* Either so much WAL, as with max_wal_size, or so many transactions since the last one began. */
static reading await_due(reading last)
{
    uint32_t after_wal = setting("after_wal"), after_transactions = setting("after_transactions");
    for (;; usleep(MICROSECONDS_BETWEEN_LOOKS)) {
        reading taken = take_reading();
        if (after_wal ? taken.wal - last.wal >= after_wal
                      : taken.transactions - last.transactions >= after_transactions)
            return taken;
    }
}

/* At least one cycle.  Returns how many. */
static int run_cycles(reading *due, double seconds)
{
    int cycles = 0;
    for (double began = due->time; cycles == 0 || due->time - began < seconds; cycles++) {
        must(wp_checkpoint(store));
        *due = await_due(*due);
    }
    return cycles;
}

static int ascending(const void *left, const void *right)
{
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static void report_count(const char *kind, const char *what, uint64_t count)
{
    char name[64];
    snprintf(name, sizeof name, "%s_%s", kind, what);
    report(name, (double)count);
}

static void report_span(const reading *first, const reading *last)
{
    static const char *const kinds[] = {"wal", "data", "copies", "other"};
    uint64_t count = last->transactions - first->transactions;
    if (count == 0)
        give_up(WP_FAIL(WP_INVALID, "no transaction ended while the run was measured"));
    qsort(latencies + first->transactions, count, sizeof *latencies, ascending);
    report("seconds", last->time - first->time);
    report("transactions", (double)count);
    report("p99_seconds", latencies[first->transactions + count * 99 / 100]);
    report("logged_bytes", (double)(last->wal - first->wal));
    for (int kind = 0; kind < WP_FILE_KINDS; kind++) {
        const wp_io_counts *from = &first->counts[kind], *to = &last->counts[kind];
        report_count(kinds[kind], "reads", to->reads - from->reads);
        report_count(kinds[kind], "writes", to->writes - from->writes);
        report_count(kinds[kind], "write_bytes", to->write_bytes - from->write_bytes);
        report_count(kinds[kind], "extends", to->extends - from->extends);
        report_count(kinds[kind], "fsyncs", to->fsyncs - from->fsyncs);
    }
}

void run_clients(const char *folder)
{
    static pthread_t threads[MAX_CLIENTS];
    static uint64_t seeds[MAX_CLIENTS];
    uint64_t clients = wp_min(setting("clients"), MAX_CLIENTS);
    double seconds = setting("milliseconds") / 1e3;
    store = open_store(folder);
    prepare_tables(store);
    /* For the standby that replays this run. */
    must(wp_wal_set_retention(&store->wal, true));
    reading due = take_reading();
    for (uint64_t i = 0; i < clients; i++) {
        seeds[i] = (i + 1) * 0x9E3779B97F4A7C15u;
        must(wp_io(pthread_create(&threads[i], NULL, run_client, &seeds[i]), "start", "a client"));
    }
    due = await_due(due);
    /* Checkpoints that follow each other at once take some cycles to find their length. */
    if (setting("after_wal"))
        run_cycles(&due, seconds / 3);
    reading first = due;
    report("checkpoints", run_cycles(&due, seconds));
    stopping = true;
    for (uint64_t i = 0; i < clients; i++)
        must(wp_io(pthread_join(threads[i], NULL), "join", "a client"));
    report_span(&first, &due);
    report("all_transactions", (double)transactions);
}
