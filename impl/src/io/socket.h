/*
 * The engine's only way to a peer: one end of a byte stream, real or simulated.
 * No operation blocks.  Each returns 0 or an errno, which is EAGAIN if no byte can move yet.
 */
#ifndef WP_SOCKET_H
#define WP_SOCKET_H

#include "common/status.h"

typedef struct wp_socket wp_socket;

struct wp_socket {
    int (*send)(wp_socket *, const void *bytes, size_t size, size_t *sent);
    /* *received is 0 at the end of the stream.  With `peek`, the bytes stay in the socket. */
    int (*receive)(wp_socket *, void *bytes, size_t size, bool peek, size_t *received);
    void (*close)(wp_socket *);
};

/* On success the result owns `descriptor`, a connected stream socket. */
wp_status wp_socket_posix(int descriptor, wp_socket **result);

#endif
