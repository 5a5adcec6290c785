/*
 * One running server.  Its threads only choose the order of the engine's steps.
 *
 *   main          takes connections and signals                 main.c, lobby.c, clients.c
 *   a client's    runs its commands, or becomes the walsender   commands.c, walsender.c
 *   WAL writer    writes and flushes for the waiting commits    background.c
 *   checkpointer  takes checkpoints, and shuts down             background.c
 *   walreceiver   connects, and takes in WAL                    walreceiver.c
 *   startup       replays, takes restartpoints, and promotes    recovery.c
 *
 * The store's mutex guards all that changes here.  A thread with nothing to do sleeps on the
 * store's condition variable.  The walsender and walreceiver sleep in poll, and a step wakes them
 * through `link_wakeup`.  The functions below need the mutex, unless they say otherwise.
 */
#ifndef SERVER_NODE_H
#define SERVER_NODE_H

#include <stdio.h>

#include "key.h"
#include "log.h"
#include "options.h"

typedef struct server_node {
    const server_options *options;
    server_key key;
    wp_vfs *vfs;
    wp_store *store;
    bool is_standby;
    wp_primary primary;
    wp_standby standby;

    wp_lsn flush_wanted;
    uint64_t checkpoints_wanted, checkpoints_done; /* counts of requests */
    bool promotion_wanted;
    enum {
        SERVING,
        STOPPING,
        STOPPED
    } life;
    int stop_wakeup; /* tells the main thread of STOPPED */

    int link_wakeup;
    bool link_is_asleep;
    uint32_t link_id; /* names the latest connection in the traces of both sides */
    bool inserting;   /* a client is, and will trace that itself */
    FILE *trace;
} server_node;

/* ---- node.c ---- */

void enter(server_node *node);
void leave(server_node *node);
void let_others_in(server_node *node);
void sleep_until_stepped(server_node *node);
void wake_all(server_node *node);
void declare_stopped(server_node *node);

/* Whether the step was taken.  If so it is traced, unless `name` is NULL.  A failed store panics.
 */
bool taken(server_node *node, const char *name, wp_status status);

/* For a call whose every error is fatal.  Returns false on WP_WAIT. */
bool must(wp_status status);

/* Sleeps until a step is taken, or until `socket` lets the connection move. */
void sleep_on_link(server_node *node, int socket, wp_connection *connection, wp_stream_phase phase);

/* An eventfd.  None of these needs the mutex. */
wp_status open_wakeup(int *wakeup);
void raise_wakeup(int wakeup);
void clear_wakeup(int wakeup);

/* Gives the engine a descriptor of its own, as it may close it while another thread polls. */
wp_status share_socket(int socket, wp_socket **shared);

/* Frees a buffer for the page, unless it has one.  Other threads may get in meanwhile. */
wp_status make_room_for(server_node *node, wp_page_id id);

/* ---- The threads, and their parts.  Each thread takes the mutex itself. ---- */

void *run_wal_writer(void *node);
void *run_checkpointer(void *node);
void *run_walreceiver(void *node);
void *run_startup(void *node);

/* Streams until the connection ends, or says why it may not begin.  Without the mutex. */
wp_status run_walsender(server_node *node, int socket, const tcp_address *peer);

/* Takes the walsender's sending steps.  Returns whether any was taken. */
bool send_what_is_ready(server_node *node);

/* Opens the folder and recovers it, or closes it.  Without the mutex, and with no other thread. */
wp_status open_node(server_node *node);
void close_node(server_node *node);

#endif
