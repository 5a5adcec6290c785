/*
 * The control file.  It is smaller than any sector, so it is overwritten in place.
 *
 *    0  u32  CRC-32C of the rest
 *    4       "walproof"
 *   12  u32  format version of the whole folder
 *   16  u32  WAL segment size
 *   20  u8   checksums, u8 wp_mode, u8 standby
 *   24  u64  checkpoint, u64 redo, u64 minimum recovery point
 */
#ifndef WP_CONTROL_H
#define WP_CONTROL_H

#include "vfs.h"

#define WP_CONTROL_NAME "control"
#define WP_CONTROL_DRAFT_NAME "control.new"
#define WP_CONTROL_SIZE 48
#define WP_FORMAT_VERSION 1
#define WP_MIN_SEGMENT_SIZE 16

typedef struct {
    uint32_t segment_size;
    bool checksums;
    wp_mode mode; /* under which the WAL after `redo` was written */
    bool standby;
    wp_lsn checkpoint, redo, min_recovery;
} wp_control;

wp_status wp_control_decode(const uint8_t *bytes, wp_control *control);

/* WP_NOT_FOUND if there is none. */
wp_status wp_control_read(wp_vfs *vfs, wp_control *control);

/* Both are durable on return.  A folder is a store once it has a control file. */
wp_status wp_control_create(wp_vfs *vfs, const wp_control *control);
wp_status wp_control_update(wp_vfs *vfs, const wp_control *control);

#endif
