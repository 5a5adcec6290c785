/*
 * What a WAL frame carries.
 *
 *    0  u8   wp_record_kind
 *    1  u8   for a checkpoint, the wp_mode; else 1 if an image follows
 *    2  u16  row
 *    4  u32  relation, and
 *    8  u32  block; or a checkpoint's u64 digest of the WAL before it, which format 1 left 0
 *   12       a row, an image of the page after the change, or a checkpoint's u64 redo point
 */
#ifndef WP_RECORD_H
#define WP_RECORD_H

#include "wal/image.h"

#define WP_RECORD_HEADER_SIZE 12
#define WP_MAX_RECORD_SIZE (WP_RECORD_HEADER_SIZE + WP_MAX_IMAGE_SIZE)

typedef enum {
    WP_RECORD_CHANGE = 1,
    WP_RECORD_INIT, /* the first change to a blank page */
    WP_RECORD_HINT,
    WP_RECORD_TRUNCATE,
    WP_RECORD_DROP,
    WP_RECORD_CHECKPOINT,
} wp_record_kind;

typedef struct {
    wp_record_kind kind;
    wp_change change; /* with an image, `bytes` and `size` are the packed image's */
    bool has_image;
    wp_lsn redo;
    wp_mode mode;
    uint64_t history;
} wp_record;

size_t wp_record_encode(const wp_record *record, uint8_t *bytes);

/* The record points into `bytes`. */
wp_status wp_record_decode(const uint8_t *bytes, size_t size, wp_record *record);

#endif
