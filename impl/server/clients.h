/* The connections that the server has taken, each with a thread.  Only the main thread calls. */
#ifndef SERVER_CLIENTS_H
#define SERVER_CLIENTS_H

#include "node.h"

void accept_client(server_node *node, int listener);

/* Once the node has stopped, ends every connection and waits for its thread. */
void end_clients(void);

#endif
