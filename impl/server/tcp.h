/* TCP sockets, and lines of text on them. */
#ifndef SERVER_TCP_H
#define SERVER_TCP_H

#include <sys/socket.h>

#include "common/status.h"

#define NO_DESCRIPTOR (-1)
#define FOR_EVER (-1)
#define HANDSHAKE_MILLISECONDS 10000
#define MAX_LINE_SIZE 8192 /* with its newline */

typedef struct {
    struct sockaddr_storage storage;
    socklen_t size;
    uint16_t port;
    char text[80];
} tcp_address;

/* A wait ends after `milliseconds`, or once `interrupt` is readable. */
typedef struct {
    int interrupt;
    int milliseconds;
} patience;

typedef struct {
    int socket;
    size_t start, end; /* of what was read past the last line */
    char bytes[MAX_LINE_SIZE];
} line_reader;

/* HOST:PORT, or PORT alone for loopback. */
wp_status tcp_resolve(const char *text, tcp_address *address);
wp_status tcp_local_address(int socket, tcp_address *address);

wp_status tcp_listen(const tcp_address *address, int *listener);
/* WP_WAIT if nobody is there after all. */
wp_status tcp_accept(int listener, int *socket, tcp_address *peer);
wp_status tcp_connect(const tcp_address *address, patience limit, int *socket);

/* WP_OK if one of poll's `events` came, WP_WAIT if it was interrupted, else WP_IO. */
wp_status tcp_await(int socket, short events, patience limit);

/*
 * The line lasts until the next is read, and has no line ending.  WP_NOT_FOUND at the end of the
 * stream.  WP_CORRUPT for a line that is too long, is cut off or has a control character.
 */
wp_status read_line(line_reader *reader, patience limit, char **line);
__attribute__((format(printf, 2, 3))) wp_status write_line(int socket, const char *format, ...);

#endif
