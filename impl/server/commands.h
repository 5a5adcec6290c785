/* The client protocol's commands.  docs/engine.md describes them. */
#ifndef SERVER_COMMANDS_H
#define SERVER_COMMANDS_H

#include "node.h"

/*
 * Takes the mutex itself, and cuts up `line`.  `answer` has room for MAX_LINE_SIZE bytes.
 * WP_WAIT means that a shutdown came first, and that the client must get no answer.
 */
wp_status run_command(server_node *node, char *line, char *answer);

#endif
