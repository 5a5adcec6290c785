/* A primary's WAL writer and checkpointer.  wal_moved in recovery.c traces their WAL steps. */
#include "node.h"

/* One flush serves every commit so far.  Sending here saves waiting for the walsender to wake. */
static void write_and_flush(server_node *node)
{
    wp_await_writable(node->store, WP_WAL_FILES);
    taken(node, NULL, wp_step_primary_write(&node->primary));
    send_what_is_ready(node);
    must(wp_sync_ahead(node->store, WP_WAL_FILES));
    taken(node, NULL, wp_step_primary_flush(&node->primary));
    send_what_is_ready(node);
    let_others_in(node);
}

void *run_wal_writer(void *argument)
{
    server_node *node = argument;
    enter(node);
    while (node->life != STOPPED) {
        if (node->store->wal.flushed < node->flush_wanted)
            write_and_flush(node);
        else
            sleep_until_stepped(node);
    }
    leave(node);
    return NULL;
}

static bool checkpoint_is_due(const server_node *node)
{
    const wp_store *store = node->store;
    return node->life == STOPPING || node->checkpoints_done < node->checkpoints_wanted ||
           store->wal.inserted - store->redo_point >= node->options->checkpoint_after;
}

static void take_checkpoint(server_node *node)
{
    uint64_t requests = node->checkpoints_wanted;
    leave(node);
    must(wp_checkpoint(node->store));
    enter(node);
    node->checkpoints_done = requests;
    wake_all(node);
}

/* No client has inserted since the last checkpoint began, and that has flushed all the WAL. */
static void shut_down(server_node *node)
{
    taken(node, "BeginShutdown", wp_step_begin_shutdown(&node->primary));
    while (!taken(node, "FinishShutdown", wp_step_finish_shutdown(&node->primary)))
        sleep_until_stepped(node);
    declare_stopped(node);
}

void *run_checkpointer(void *argument)
{
    server_node *node = argument;
    enter(node);
    while (node->life != STOPPED) {
        if (node->is_standby || !checkpoint_is_due(node)) {
            sleep_until_stepped(node);
            continue;
        }
        bool is_last = node->life == STOPPING;
        take_checkpoint(node);
        if (is_last)
            shut_down(node);
    }
    leave(node);
    return NULL;
}
