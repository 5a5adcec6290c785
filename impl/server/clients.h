/* The connections that have shown the key, each with a thread.  Only the main thread calls. */
#ifndef SERVER_CLIENTS_H
#define SERVER_CLIENTS_H

#include "node.h"

/* On success the socket is no longer the caller's. */
wp_status start_client(server_node *node, int socket, const tcp_address *peer);

/* Logs wp_error(), and tells the peer.  Any thread may call this. */
void turn_away(int socket, const tcp_address *peer);

/* Once the node has stopped, ends every connection and waits for its thread. */
void end_clients(void);

#endif
