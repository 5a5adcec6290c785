#define _DEFAULT_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "io/socket.h"

typedef struct {
    wp_socket socket;
    int descriptor;
} posix_socket;

static int descriptor_of(wp_socket *end)
{
    return ((posix_socket *)end)->descriptor;
}

static int outcome(ssize_t result, size_t *moved)
{
    *moved = result < 0 ? 0 : (size_t)result;
    if (result >= 0)
        return 0;
    return errno == EINTR || errno == EWOULDBLOCK ? EAGAIN : errno;
}

static int send_bytes(wp_socket *end, const void *bytes, size_t size, size_t *sent)
{
    return outcome(send(descriptor_of(end), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL), sent);
}

static int receive_bytes(wp_socket *end, void *bytes, size_t size, bool peek, size_t *received)
{
    int flags = MSG_DONTWAIT | (peek ? MSG_PEEK : 0);
    return outcome(recv(descriptor_of(end), bytes, size, flags), received);
}

static void close_end(wp_socket *end)
{
    close(descriptor_of(end));
    free(end);
}

wp_status wp_socket_posix(int descriptor, wp_socket **result)
{
    posix_socket *end = malloc(sizeof *end);
    if (!end)
        return WP_OUT_OF_MEMORY();
    *end = (posix_socket){{send_bytes, receive_bytes, close_end}, descriptor};
    *result = &end->socket;
    return WP_OK;
}
