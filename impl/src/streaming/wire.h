/*
 * The messages between a primary and a standby.  Each begins:
 *
 *    0  u32  CRC-32C of the rest
 *    4  u32  size of the message
 *    8  u8   WP_WIRE_VERSION
 *    9  u8   wp_message_kind
 *
 * From byte 10, by kind:
 *
 *   request  u64 system identifier, u32 timeline, u64 where to start, u32 size of the standby's
 *            buffer, u8 the wp_protocol that it asks for, u64 digest of its WAL before the start,
 *            u64 the name by which it holds the slot, u64 the name that it asks to hold it by
 *   accept   u64 system identifier, u32 timeline, u8 the wp_protocol agreed, u8 the primary's mode
 *   WAL      u64 start, u64 the primary's flush position, then whole WAL frames or none
 *   reply    u64 write, u64 flush, u64 apply and u64 resume position
 *   error    why the sender closes the connection, in printable ASCII
 */
#ifndef WP_WIRE_H
#define WP_WIRE_H

#include "streaming/slot.h"

#define WP_WIRE_VERSION 2
#define WP_MESSAGE_HEADER_SIZE 10
#define WP_WAL_MESSAGE_OVERHEAD (WP_MESSAGE_HEADER_SIZE + 16)
#define WP_MAX_WAL_IN_MESSAGE (16 * WP_PAGE_SIZE)
#define WP_MAX_MESSAGE_SIZE (WP_WAL_MESSAGE_OVERHEAD + WP_MAX_WAL_IN_MESSAGE)

typedef enum {
    WP_MESSAGE_REQUEST = 1,
    WP_MESSAGE_ACCEPT,
    WP_MESSAGE_WAL,
    WP_MESSAGE_REPLY,
    WP_MESSAGE_ERROR,
} wp_message_kind;

typedef enum {
    WP_FLUSH_FIRST, /* only flushed WAL is sent */
    WP_STAGED,      /* WAL is sent early, and held in the standby's memory until confirmed */
    WP_OVERLAPPED,  /* WAL is sent early and synced at once, and readers stop at a bound */
} wp_protocol;

typedef struct {
    wp_lsn write, flush, apply;
    wp_lsn resume; /* where the standby would ask to start after power loss */
} wp_report;

typedef struct {
    wp_message_kind kind;
    uint64_t system, history;
    wp_slot_claim claim;
    uint32_t timeline, buffer_size;
    wp_protocol protocol;
    wp_mode mode;
    wp_lsn start, flush;
    wp_report report;
    /* The frames, or the error's text. */
    const uint8_t *tail;
    size_t tail_size;
} wp_message;

const char *wp_message_name(wp_message_kind kind);

/* Returns the size.  The tail may be in its place in `bytes` already. */
size_t wp_message_encode(const wp_message *message, uint8_t *bytes);

/* Checks a header, and sets only the message's `kind` and `tail_size`. */
wp_status wp_header_decode(const uint8_t *bytes, wp_message *message, size_t *size);

/* Checks all of it, down to the WAL records.  The message points into `bytes`. */
wp_status wp_message_decode(const uint8_t *bytes, size_t size, wp_message *message);

#endif
