/* The command line. */
#ifndef SERVER_OPTIONS_H
#define SERVER_OPTIONS_H

#include "streaming/streaming.h"
#include "tcp.h"

/* The level of a change that is not a commit. */
#define NO_COMMIT (WP_COMMIT_REMOTE_APPLY + 1)

typedef enum {
    RUN_PRIMARY,
    RUN_STANDBY,
    RUN_CLONE,
    RUN_HELP
} server_command;

typedef struct {
    server_command command;
    const char *folder;
    const char *clone_folder;
    bool replaces_standby;
    tcp_address listen, primary;
    wp_options store;
    wp_protocol protocol;
    uint32_t buffer_size, checkpoint_after;
    const char *trace_file; /* or NULL */
} server_options;

extern const char USAGE[];
extern const char *const PROTOCOL_NAMES[], *const LEVEL_NAMES[];

wp_status parse_options(int count, char **arguments, server_options *options);

#endif
