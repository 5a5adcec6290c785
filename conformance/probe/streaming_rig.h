/*
 * The primary and standby under test, their disks, the link, and the clients that the probe plays.
 *
 * The spec counts records where the engine counts bytes.  So both sides run with double_writes,
 * which logs no page images, and a row is as long as a checkpoint: all records are of one size.
 */
#ifndef PROBE_STREAMING_RIG_H
#define PROBE_STREAMING_RIG_H

#include "command.h"
#include "log_decoder.h"
#include "sim_link.h"
#include "streaming/streaming.h"

#define PAGE_COUNT 3
/* A row holds the u32 position and the u32 content of the record that adds it. */
#define ROW_SIZE 8
#define RECORD_SIZE (WP_FRAME_HEADER_SIZE + WP_RECORD_HEADER_SIZE + ROW_SIZE)
/* The content of a checkpoint record, and of one that makes no sense. */
#define CHECKPOINT_CONTENT 3
#define NONSENSE (-1)
#define HOLE 0
#define STANDBY_NAME "standby1"

typedef struct {
    wp_options options;
    wp_sim *disk;
    wp_store *store; /* NULL while the server is down */
    decoded_log log;
    int8_t seen[MAX_RECORDS + 1]; /* the contents, for when their segments have been recycled */
} server;

typedef struct {
    wp_waiter waiter;
    uint32_t content;
} client;

typedef struct {
    wp_primary_settings settings;
    bool skips_checkpoint; /* a restarted primary takes rows at once */
    uint32_t buffer_size;
    size_t fragment;
    server primary_server, standby_server;
    wp_primary primary;
    wp_standby standby;
    wp_sim_link *link;
    int64_t furthest;            /* the longest that the primary's WAL has been */
    client clients[MAX_RECORDS]; /* one for each commit ever begun */
    size_t client_count;
} streaming_rig;

extern streaming_rig rig;
extern const char *const level_names[WP_COMMIT_REMOTE_APPLY + 1];

static inline wp_page_id page_id(uint32_t page)
{
    return (wp_page_id){1, page};
}

#endif
