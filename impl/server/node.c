/* How the threads take turns, and wake each other. */
#define _GNU_SOURCE
#include "node.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "trace.h"

void enter(server_node *node)
{
    pthread_mutex_lock(&node->store->mutex);
}

void leave(server_node *node)
{
    pthread_mutex_unlock(&node->store->mutex);
}

void let_others_in(server_node *node)
{
    leave(node);
    enter(node);
}

void sleep_until_stepped(server_node *node)
{
    pthread_cond_wait(&node->store->stepped, &node->store->mutex);
}

void wake_all(server_node *node)
{
    pthread_cond_broadcast(&node->store->stepped);
    if (node->link_is_asleep)
        raise_wakeup(node->link_wakeup);
    node->link_is_asleep = false;
}

void declare_stopped(server_node *node)
{
    node->life = STOPPED;
    raise_wakeup(node->stop_wakeup);
    wake_all(node);
}

bool taken(server_node *node, const char *name, wp_status status)
{
    if (status == WP_WAIT)
        return false;
    must(wp_await(node->store, true));
    if (status == WP_OK && name)
        trace_step(node, name);
    /* Any other error has closed the connection, which is news too. */
    wake_all(node);
    return status == WP_OK;
}

bool must(wp_status status)
{
    if (status != WP_OK && status != WP_WAIT)
        panic();
    return status == WP_OK;
}

void sleep_on_link(server_node *node, int socket, wp_connection *connection, wp_stream_phase phase)
{
    short events = connection->outbox_size > 0 ? POLLIN | POLLOUT : POLLIN;
    /* No step helps a handshake on, so none may put off its time limit. */
    bool streaming = phase == WP_STREAMING;
    patience limit = {node->link_wakeup, streaming ? FOR_EVER : HANDSHAKE_MILLISECONDS};
    node->link_is_asleep = streaming;
    leave(node);
    wp_status status = tcp_await(socket, events, limit);
    enter(node);
    if (!node->link_is_asleep || status == WP_WAIT)
        clear_wakeup(node->link_wakeup);
    node->link_is_asleep = false;
    if (status == WP_IO)
        wp_connection_fail(connection, status);
    else
        (void)wp_connection_drain(connection); /* The connection keeps the cause of an error. */
}

wp_status open_wakeup(int *wakeup)
{
    *wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return wp_io(*wakeup < 0 ? errno : 0, "create", "an eventfd");
}

void raise_wakeup(int wakeup)
{
    must(wp_io(eventfd_write(wakeup, 1) != 0 ? errno : 0, "write", "an eventfd"));
}

void clear_wakeup(int wakeup)
{
    eventfd_t count;
    if (eventfd_read(wakeup, &count) != 0 && errno != EAGAIN)
        must(wp_io(errno, "read", "an eventfd"));
}

wp_status share_socket(int socket, wp_socket **shared)
{
    int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    WP_TRY(wp_io(copy < 0 ? errno : 0, "duplicate", "a socket"));
    wp_status status = wp_socket_posix(copy, shared);
    if (status != WP_OK)
        close(copy);
    return status;
}

wp_status make_room_for(server_node *node, wp_page_id id)
{
    while (!wp_has_room_for(node->store, id)) {
        wp_status status = wp_evict_victims(node->store);
        if (status == WP_WAIT)
            sleep_until_stepped(node);
        else if (!taken(node, NULL, status))
            return status;
    }
    return WP_OK;
}
