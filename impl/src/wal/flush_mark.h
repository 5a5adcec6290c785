/*
 * How far the WAL has been synced, by which a start tells damage from a torn tail.
 *
 *    0  u32  CRC-32C of the rest
 *    4  u64  the flush position
 *
 * It is written after each sync of the WAL, and not synced itself, which would double the cost of a
 * commit.  So power loss may leave it behind, or empty, but it is never ahead.
 */
#ifndef WP_FLUSH_MARK_H
#define WP_FLUSH_MARK_H

#include "io/vfs.h"

#define WP_FLUSH_MARK_NAME "flushed"

typedef struct {
    wp_vfs *vfs;
    int file;
} wp_flush_mark;

/* 0 if the file is missing or not whole. */
wp_status wp_flush_mark_read(wp_vfs *vfs, wp_lsn *flushed);
wp_status wp_flush_mark_set(wp_flush_mark *mark, wp_lsn flushed);

/* Durable on return. */
wp_status wp_flush_mark_lower(wp_flush_mark *mark, wp_lsn flushed);

#endif
