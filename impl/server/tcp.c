#define _GNU_SOURCE
#include "tcp.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "words.h"

static wp_status checked(long result, const char *verb, const char *name)
{
    return wp_io(result < 0 ? errno : 0, verb, name);
}

/* ---- Addresses ---- */

static wp_status describe(tcp_address *address)
{
    char host[64], port[8];
    uint32_t number;
    int error = getnameinfo((struct sockaddr *)&address->storage, address->size, host, sizeof host,
                            port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    if (error != 0)
        return WP_FAIL(WP_IO, "could not name an address: %s", gai_strerror(error));
    snprintf(address->text, sizeof address->text, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host,
             port);
    WP_TRY(parse_number("a port", port, 0, UINT16_MAX, &number));
    address->port = (uint16_t)number;
    return WP_OK;
}

wp_status tcp_resolve(const char *text, tcp_address *address)
{
    char host[NI_MAXHOST] = "127.0.0.1";
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
    uint32_t number;
    WP_TRY(parse_number("a port", port, 0, UINT16_MAX, &number));
    if (colon) {
        int brackets = text[0] == '[' && colon[-1] == ']';
        snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);
    }
    struct addrinfo *found, wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = getaddrinfo(host, port, &wanted, &found);
    if (error != 0)
        return WP_FAIL(WP_INVALID, "could not find the host \"%.80s\": %s", host,
                       gai_strerror(error));
    memcpy(&address->storage, found->ai_addr, found->ai_addrlen);
    address->size = found->ai_addrlen;
    freeaddrinfo(found);
    return describe(address);
}

wp_status tcp_local_address(int socket, tcp_address *address)
{
    address->size = sizeof address->storage;
    WP_TRY(checked(getsockname(socket, (struct sockaddr *)&address->storage, &address->size),
                   "name", "a socket"));
    return describe(address);
}

/* ---- Sockets ---- */

static wp_status set_option(int socket, int level, int name, int value)
{
    return checked(setsockopt(socket, level, name, &value, sizeof value), "set up", "a socket");
}

/* A commit waits for small messages.  A peer whose machine has gone must not hold its place. */
static wp_status tune(int socket)
{
    WP_TRY(set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1));
    WP_TRY(set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1));
    WP_TRY(set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 15));
    return set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
}

static wp_status open_socket(const tcp_address *address, int *result)
{
    *result = socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return checked(*result, "make a socket for", address->text);
}

static wp_status close_unless_ok(int socket, wp_status status)
{
    if (status != WP_OK)
        close(socket);
    return status;
}

static wp_status start_listening(int listener, const tcp_address *address)
{
    WP_TRY(set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1));
    WP_TRY(checked(bind(listener, (const struct sockaddr *)&address->storage, address->size),
                   "listen on", address->text));
    return checked(listen(listener, SOMAXCONN), "listen on", address->text);
}

wp_status tcp_listen(const tcp_address *address, int *listener)
{
    WP_TRY(open_socket(address, listener));
    return close_unless_ok(*listener, start_listening(*listener, address));
}

wp_status tcp_accept(int listener, int *socket, tcp_address *peer)
{
    peer->size = sizeof peer->storage;
    *socket = accept4(listener, (struct sockaddr *)&peer->storage, &peer->size, SOCK_CLOEXEC);
    if (*socket < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED))
        return WP_WAIT;
    WP_TRY(checked(*socket, "accept", "a connection"));
    WP_TRY(close_unless_ok(*socket, describe(peer)));
    return close_unless_ok(*socket, tune(*socket));
}

static wp_status reach(int socket, const tcp_address *address, patience limit)
{
    if (connect(socket, (const struct sockaddr *)&address->storage, address->size) != 0 &&
        errno != EINPROGRESS)
        return wp_io(errno, "connect to", address->text);
    WP_TRY(tcp_await(socket, POLLOUT, limit));
    int error;
    socklen_t size = sizeof error;
    if (getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) != 0)
        error = errno;
    WP_TRY(wp_io(error, "connect to", address->text));
    return tune(socket);
}

wp_status tcp_connect(const tcp_address *address, patience limit, int *socket)
{
    WP_TRY(open_socket(address, socket));
    return close_unless_ok(*socket, reach(*socket, address, limit));
}

wp_status tcp_await(int socket, short events, patience limit)
{
    struct pollfd watched[] = {{socket, events, 0}, {limit.interrupt, POLLIN, 0}};
    int ready;
    do
        ready = poll(watched, 2, limit.milliseconds);
    while (ready < 0 && errno == EINTR);
    WP_TRY(checked(ready, "wait for", "the connection"));
    if (ready == 0)
        return WP_FAIL(WP_IO, "the peer was silent for %d ms", limit.milliseconds);
    return watched[1].revents ? WP_WAIT : WP_OK;
}

/* ---- Lines ---- */

static wp_status read_more(line_reader *reader, patience limit)
{
    reader->end -= reader->start;
    memmove(reader->bytes, reader->bytes + reader->start, reader->end);
    reader->start = 0;
    if (reader->end == MAX_LINE_SIZE)
        return WP_FAIL(WP_CORRUPT, "a line is longer than %d bytes", MAX_LINE_SIZE);
    WP_TRY(tcp_await(reader->socket, POLLIN, limit));
    ssize_t got = recv(reader->socket, reader->bytes + reader->end, MAX_LINE_SIZE - reader->end, 0);
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return WP_OK;
    WP_TRY(checked(got, "receive on", "the connection"));
    if (got == 0 && reader->end > 0)
        return WP_FAIL(WP_CORRUPT, "a line is cut off after %zu bytes", reader->end);
    reader->end += (size_t)got;
    return got > 0 ? WP_OK : WP_FAIL(WP_NOT_FOUND, "the peer closed the connection");
}

wp_status read_line(line_reader *reader, patience limit, char **line)
{
    char *end;
    while (!(end = memchr(reader->bytes + reader->start, '\n', reader->end - reader->start)))
        WP_TRY(read_more(reader, limit));
    *line = reader->bytes + reader->start;
    reader->start = (size_t)(end + 1 - reader->bytes);
    if (end > *line && end[-1] == '\r')
        end--;
    *end = '\0';
    for (const char *at = *line; at < end; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            return WP_FAIL(WP_CORRUPT, "a line holds the control character %d", *at);
    return WP_OK;
}

wp_status write_line(int socket, const char *format, ...)
{
    char line[MAX_LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t size = strlen(line);
    line[size++] = '\n';
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(socket, line + done, size - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EINTR)
            return wp_io(errno, "send on", "the connection");
    }
    return WP_OK;
}
