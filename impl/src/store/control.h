/*
 * The control file.  It is smaller than any sector, so it is overwritten in place.
 *
 *    0  u32  CRC-32C of the rest
 *    4       "walproof"
 *   12  u32  format version of the whole folder
 *   16  u32  WAL segment size
 *   20  u8   checksums, u8 wp_mode, u8 standby, u8 wp_replay_limit
 *   24  u64  checkpoint, u64 redo, u64 minimum recovery point
 *   48  u64  system identifier, u64 bound, u64 switch point
 *   72  u32  timeline
 */
#ifndef WP_CONTROL_H
#define WP_CONTROL_H

#include "io/vfs.h"

#define WP_CONTROL_NAME "control"
#define WP_CONTROL_DRAFT_NAME "control.new"
#define WP_CONTROL_SIZE 76
#define WP_FORMAT_VERSION 3
#define WP_FIRST_FORMAT_WITH_INVENTORY 2
#define WP_OLDEST_FORMAT_VERSION 1
#define WP_MIN_SEGMENT_SIZE 16

/* How far a standby may replay. */
typedef enum {
    WP_TO_END,    /* all of its WAL is confirmed */
    WP_TO_BOUND,  /* what lies past the bound is a tail, which the primary may lose */
    WP_PROMOTING, /* all of its WAL, tail and all: it can follow the primary no more */
} wp_replay_limit;

typedef struct {
    uint32_t version, segment_size;
    bool checksums;
    wp_mode mode; /* under which the WAL after `redo` was written */
    bool standby;
    wp_replay_limit limit;
    wp_lsn checkpoint, redo, min_recovery, bound;
    uint64_t system; /* drawn when a store is made, and shared by its backups and standbys */
    uint32_t timeline;
    wp_lsn switch_point; /* up to here, the WAL is that of the timeline before */
} wp_control;

wp_status wp_control_decode(const uint8_t *bytes, wp_control *control);

/* WP_NOT_FOUND if there is none. */
wp_status wp_control_read(wp_vfs *vfs, wp_control *control);

/* Both are durable on return.  A folder is a store once it has a control file. */
wp_status wp_control_create(wp_vfs *vfs, const wp_control *control);
wp_status wp_control_update(wp_vfs *vfs, const wp_control *control);

#endif
