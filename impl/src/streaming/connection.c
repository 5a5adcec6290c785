#include "streaming/connection.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

void wp_connection_open(wp_connection *connection, wp_socket *socket)
{
    connection->socket = socket;
    connection->cause[0] = '\0';
}

void wp_connection_close(wp_connection *connection)
{
    if (connection->socket)
        connection->socket->close(connection->socket);
    connection->socket = NULL;
    connection->inbox_size = connection->outbox_size = connection->outbox_sent = 0;
}

static wp_status close_with(wp_connection *connection, wp_status status)
{
    snprintf(connection->cause, sizeof connection->cause, "%s", wp_error());
    wp_connection_close(connection);
    return status;
}

/* Returns 0 once the outbox is empty, or an errno. */
static int push(wp_connection *connection)
{
    while (connection->outbox_sent < connection->outbox_size) {
        size_t sent;
        int error = connection->socket->send(
            connection->socket, connection->outbox + connection->outbox_sent,
            connection->outbox_size - connection->outbox_sent, &sent);
        if (error != 0)
            return error;
        connection->outbox_sent += sent;
    }
    connection->outbox_size = connection->outbox_sent = 0;
    return 0;
}

wp_status wp_connection_fail(wp_connection *connection, wp_status status)
{
    if (connection->socket && push(connection) == 0) {
        wp_message message = {.kind = WP_MESSAGE_ERROR,
                              .tail = (const uint8_t *)wp_error(),
                              .tail_size = strlen(wp_error())};
        connection->outbox_size = wp_message_encode(&message, connection->outbox);
        /* The cause to keep is the first error, whatever becomes of this message. */
        (void)push(connection);
    }
    return close_with(connection, status);
}

/* ---- Sending ---- */

wp_status wp_connection_drain(wp_connection *connection)
{
    int error = connection->socket ? push(connection) : EAGAIN;
    if (error == 0 || error == EAGAIN)
        return error == 0 ? WP_OK : WP_WAIT;
    return close_with(connection, wp_io(error, "send on", "the connection"));
}

wp_status wp_connection_send(wp_connection *connection, const wp_message *message)
{
    WP_TRY(wp_connection_drain(connection));
    connection->outbox_size = wp_message_encode(message, connection->outbox);
    wp_status status = wp_connection_drain(connection);
    return status == WP_WAIT ? WP_OK : status;
}

/* ---- Receiving ---- */

static wp_status pull(wp_connection *connection, size_t size, bool peek, size_t *received)
{
    wp_socket *socket = connection->socket;
    if (!socket)
        return WP_WAIT;
    int error =
        socket->receive(socket, connection->inbox + connection->inbox_size, size, peek, received);
    if (error == EAGAIN)
        return WP_WAIT;
    if (error != 0)
        return close_with(connection, wp_io(error, "receive on", "the connection"));
    if (*received > 0)
        return WP_OK;
    if (connection->inbox_size == 0)
        return close_with(connection, WP_FAIL(WP_IO, "the peer closed the connection"));
    return close_with(
        connection, WP_FAIL(WP_IO, "a message is cut off after %zu bytes", connection->inbox_size));
}

bool wp_connection_is_lost(wp_connection *connection)
{
    size_t received;
    (void)pull(connection, 1, true, &received);
    return !connection->socket;
}

static wp_status fill_inbox(wp_connection *connection, size_t size)
{
    for (size_t received; connection->inbox_size < size; connection->inbox_size += received)
        WP_TRY(pull(connection, size - connection->inbox_size, false, &received));
    return WP_OK;
}

static wp_status read_header(wp_connection *connection, wp_message_kind kind, wp_message *header,
                             size_t *size)
{
    WP_TRY(fill_inbox(connection, WP_MESSAGE_HEADER_SIZE));
    wp_status status = wp_header_decode(connection->inbox, header, size);
    if (status == WP_OK && header->kind != kind && header->kind != WP_MESSAGE_ERROR)
        status = WP_FAIL(WP_CORRUPT, "expected a message of kind %s, and got one of kind %s",
                         wp_message_name(kind), wp_message_name(header->kind));
    return status == WP_OK ? WP_OK : wp_connection_fail(connection, status);
}

wp_status wp_connection_peek(wp_connection *connection, wp_message_kind kind, size_t *tail_size)
{
    wp_message header;
    size_t size;
    WP_TRY(read_header(connection, kind, &header, &size));
    *tail_size = header.kind == kind ? header.tail_size : 0;
    return WP_OK;
}

wp_status wp_connection_receive(wp_connection *connection, wp_message_kind kind,
                                wp_message *message)
{
    size_t size;
    WP_TRY(read_header(connection, kind, message, &size));
    WP_TRY(fill_inbox(connection, size));
    connection->inbox_size = 0;
    wp_status status = wp_message_decode(connection->inbox, size, message);
    if (status != WP_OK)
        return wp_connection_fail(connection, status);
    if (message->kind == WP_MESSAGE_ERROR)
        return close_with(connection,
                          WP_FAIL(WP_REFUSED, "the peer gave up: %.*s", (int)message->tail_size,
                                  (const char *)message->tail));
    return WP_OK;
}
