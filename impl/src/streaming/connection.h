/*
 * Whole messages over a socket, without blocking.  At most one message is under way in each
 * direction, so memory is bounded.  Any error closes the connection, and `cause` keeps the reason.
 * On a closed connection, each function gives WP_WAIT.
 */
#ifndef WP_CONNECTION_H
#define WP_CONNECTION_H

#include "io/socket.h"
#include "streaming/wire.h"

typedef struct {
    wp_socket *socket; /* NULL when closed */
    char cause[WP_ERROR_SIZE];
    size_t inbox_size, outbox_size, outbox_sent;
    uint8_t inbox[WP_MAX_MESSAGE_SIZE], outbox[WP_MAX_MESSAGE_SIZE];
} wp_connection;

/* The connection must be closed, and from now on owns the socket. */
void wp_connection_open(wp_connection *connection, wp_socket *socket);
void wp_connection_close(wp_connection *connection);

/* Tells the peer wp_error() if it can, closes the connection, and returns the status. */
wp_status wp_connection_fail(wp_connection *connection, wp_status status);

/* Asks the socket, too.  A stream is lost only once all that arrived has been read. */
bool wp_connection_is_lost(wp_connection *connection);

/* Sends what is left of the last message.  WP_OK means that the outbox is free. */
wp_status wp_connection_drain(wp_connection *connection);

/* WP_OK once the message is in the outbox, though part of it may still need draining. */
wp_status wp_connection_send(wp_connection *connection, const wp_message *message);

/* The size of the next message's tail.  All but its header stays in the socket. */
wp_status wp_connection_peek(wp_connection *connection, wp_message_kind kind, size_t *tail_size);

/* The message lasts until the next is asked for.  One of another kind is an error. */
wp_status wp_connection_receive(wp_connection *connection, wp_message_kind kind,
                                wp_message *message);

#endif
