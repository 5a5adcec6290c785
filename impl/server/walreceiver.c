/* The standby's thread that connects, takes in WAL, and connects again. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <unistd.h>

#include "node.h"
#include "words.h"

#define FIRST_PAUSE_MILLISECONDS 10
#define LONGEST_PAUSE_MILLISECONDS 1000

/* What follows the receiving of all that is there.  A reply goes before and after each fsync. */
static const struct {
    const char *name;
    wp_status (*take)(wp_standby *);
} ROUND[] = {
    {"CompareTail", wp_step_compare_tail},   {"CutTail", wp_step_cut_tail},
    {"StandbyWrite", wp_step_standby_write}, {"SendReply", wp_step_send_reply},
    {"StandbyFlush", wp_step_standby_flush}, {"SendReply", wp_step_send_reply},
    {"SaveBound", wp_step_save_bound},       {"SendReply", wp_step_send_reply},
};

static bool is_wanted(const server_node *node)
{
    return node->life == SERVING && !node->promotion_wanted;
}

static bool take_round(server_node *node)
{
    bool moved = false;
    while (taken(node, "ReceiveWal", wp_step_receive_wal(&node->standby)))
        moved = true;
    for (size_t i = 0; i < sizeof ROUND / sizeof *ROUND; i++) {
        if (taken(node, ROUND[i].name, ROUND[i].take(&node->standby))) {
            moved = true;
            let_others_in(node);
        }
    }
    return moved;
}

/* Returns whether the primary accepted.  wp_error() then says why the connection ended. */
static bool stream(server_node *node, int socket)
{
    wp_standby *standby = &node->standby;
    bool accepted = false;
    for (;;) {
        if (!is_wanted(node) && standby->connection->socket)
            wp_connection_fail(standby->connection,
                               WP_FAIL(WP_REFUSED, "the standby is %s",
                                       node->life == SERVING ? "being promoted" : "shutting down"));
        if (taken(node, "ConnectFinish", wp_step_connect_finish(standby))) {
            accepted = true;
            say("streaming from %s: %s", node->options->primary.text,
                PROTOCOL_NAMES[standby->receiver.early ? standby->protocol : WP_FLUSH_FIRST]);
        }
        if (take_round(node))
            continue;
        if (taken(node, "StopReceiver", wp_step_stop_receiver(standby)))
            break;
        sleep_on_link(node, socket, standby->connection, standby->receiver.phase);
    }
    wp_set_error("%s", standby->connection->cause);
    return accepted;
}

static wp_status ask_to_stream(const server_key *key, int socket, patience limit, uint32_t *id)
{
    line_reader reader = {.socket = socket};
    char *line;
    WP_TRY(write_line(socket, "auth %s", key->text));
    WP_TRY(read_line(&reader, limit, &line));
    if (strcmp(line, "ok") == 0) {
        WP_TRY(write_line(socket, "stream"));
        WP_TRY(read_line(&reader, limit, &line));
    }
    if (strncmp(line, "ok ", strlen("ok ")) != 0)
        return WP_FAIL(WP_REFUSED, "it answers \"%.200s\"", line);
    if (reader.start < reader.end)
        return WP_FAIL(WP_CORRUPT, "it sends more than \"ok\" before it is asked");
    return parse_number("the connection's number", line + strlen("ok "), 0, UINT32_MAX, id);
}

/* WP_OK if it streamed for a time.  Unless it is no longer wanted, wp_error() has a cause. */
static wp_status use_socket(server_node *node, int socket, patience limit)
{
    uint32_t id;
    wp_socket *shared;
    WP_TRY(ask_to_stream(&node->key, socket, limit, &id));
    WP_TRY(share_socket(socket, &shared));
    enter(node);
    node->link_id = id;
    wp_status status =
        is_wanted(node) ? wp_step_connect_request(&node->standby, shared, true) : WP_WAIT;
    if (status == WP_WAIT)
        shared->close(shared);
    else
        status = stream(node, socket) ? WP_OK : WP_REFUSED;
    leave(node);
    return status;
}

static wp_status connect_and_stream(server_node *node)
{
    patience limit = {node->link_wakeup, HANDSHAKE_MILLISECONDS};
    int socket;
    WP_TRY(tcp_connect(&node->options->primary, limit, &socket));
    wp_status status = use_socket(node, socket, limit);
    close(socket);
    return status;
}

static bool goes_on(server_node *node)
{
    enter(node);
    bool wanted = is_wanted(node);
    leave(node);
    return wanted;
}

void *run_walreceiver(void *argument)
{
    server_node *node = argument;
    char last_cause[WP_ERROR_SIZE] = "";
    int pause = FIRST_PAUSE_MILLISECONDS;
    while (goes_on(node)) {
        wp_status status = connect_and_stream(node);
        if (!goes_on(node))
            break;
        /* A primary that stays away is one line in the log. */
        if (status == WP_OK || strcmp(last_cause, wp_error()) != 0)
            say("%s the primary at %s: %s", status == WP_OK ? "lost" : "cannot stream from",
                node->options->primary.text, wp_error());
        snprintf(last_cause, sizeof last_cause, "%s", wp_error());
        pause = status == WP_OK ? FIRST_PAUSE_MILLISECONDS
                                : (int)wp_min(2 * pause, LONGEST_PAUSE_MILLISECONDS);
        /* However the pause ends, the next turn finds out what to do. */
        (void)tcp_await(NO_DESCRIPTOR, 0, (patience){node->link_wakeup, pause});
    }
    return NULL;
}
