/*
 * The connections that have yet to show the key.  They have no thread and no client's place, and
 * the one that has waited longest makes way for a new one, so strangers cannot keep clients out.
 * Only the main thread calls.
 */
#ifndef SERVER_LOBBY_H
#define SERVER_LOBBY_H

#include <poll.h>

#include "node.h"

#define LOBBY_SIZE 256

void accept_stranger(int listener);

/* Fills LOBBY_SIZE entries at most, and returns how many.  Sets how long poll may wait. */
size_t watch_lobby(struct pollfd *watched, int *milliseconds);

/* After poll: lets in those that have shown the key, and turns away the wrong and the late. */
void attend_lobby(server_node *node, const struct pollfd *watched);

void close_lobby(void);

#endif
