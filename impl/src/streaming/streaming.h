/*
 * A primary that streams its WAL to one synchronous standby.
 *
 * These are steps as in store.h: none blocks, and where there are threads the caller holds the
 * store's mutex.  Positions and sizes are in bytes, and a message holds whole records.
 *
 * Between steps:
 *   1. Up to wp_readable, the standby's WAL files hold only what the primary has confirmed as
 *      flushed.  Only an overlapped standby has more: its tail.
 *   2. Up to `receiver.written` those files are the sender's WAL, and the buffer continues it.
 *   3. Staged: the sender is at most one buffer past the flush position that it last sent.
 *
 * An error on the connection, or a bad message, closes the connection and leaves the store as it
 * was.  StopSender and StopReceiver then make way for a new one.
 */
#ifndef WP_STREAMING_H
#define WP_STREAMING_H

#include "streaming/connection.h"
#include "threads/turns.h"

/* synchronous_commit */
typedef enum {
    WP_COMMIT_OFF,
    WP_COMMIT_LOCAL,
    WP_COMMIT_REMOTE_WRITE,
    WP_COMMIT_ON,
    WP_COMMIT_REMOTE_APPLY,
} wp_commit_level;

typedef enum {
    WP_STOPPED,
    WP_CONNECTING,
    WP_STREAMING
} wp_stream_phase;

/* A commit.  It belongs to the client, and must last until it is released or abandoned. */
typedef struct wp_waiter {
    wp_commit_level level;
    wp_lsn lsn;
    bool released;
    bool abandoned; /* by a shutdown: the client must get no answer */
    struct wp_waiter *next;
} wp_waiter;

typedef struct {
    wp_stream_phase phase;
    bool early;
    uint32_t window; /* the size of the standby's buffer */
    wp_lsn sent, announced;
    wp_report reported;
} wp_sender;

typedef struct {
    wp_protocol protocol; /* a standby that asks for another is sent only flushed WAL */
    uint32_t wal_buffers; /* no insert begins while this much is unwritten */
    uint32_t min_send;    /* less than this is not sent until it is written */
} wp_primary_settings;

typedef struct {
    wp_store *store;
    wp_primary_settings settings;
    enum {
        WP_PRIMARY_RUNNING,
        WP_PRIMARY_STOPPING,
        WP_PRIMARY_STOPPED
    } state;
    wp_sender sender;
    wp_connection *connection;
    wp_waiter *waiting;
} wp_primary;

typedef struct {
    wp_stream_phase phase;
    bool early;
    wp_lsn written;
    size_t buffered;
    wp_lsn confirmed;
    wp_report reported;
} wp_receiver;

typedef struct {
    wp_store *store;
    wp_protocol protocol;
    wp_receiver receiver;
    wp_connection *connection;
    uint8_t *buffer;
    uint32_t buffer_size;
    wp_slot_claim claim; /* as last sent */
    bool is_renamed;     /* since this start */
} wp_standby;

/* ---- primary.c ---- */

/*
 * Neither a primary nor a standby owns its store.  wp_wal_set_retention makes the standby's slot.
 * Unless that is on from before the standby is made, a checkpoint may remove WAL that the standby
 * needs.
 */
wp_status wp_primary_init(wp_primary *primary, wp_store *store, wp_primary_settings settings);
void wp_primary_free(wp_primary *primary);

/* Whoever inserts by other means, as wp_put and checkpoints do, must ask this first. */
bool wp_primary_may_insert(const wp_primary *primary);

/* Makes the commit of what is inserted up to `lsn` wait as long as `waiter->level` says. */
void wp_begin_commit(wp_primary *primary, wp_waiter *waiter, wp_lsn lsn);

/* With a waiter, whose level is set, the change is a commit. */
wp_status wp_step_primary_insert(wp_primary *primary, const wp_change *change, wp_waiter *waiter);
wp_status wp_step_primary_write(wp_primary *primary);
wp_status wp_step_primary_flush(wp_primary *primary);
wp_status wp_step_release_commits(wp_primary *primary);

/* RemoveOldWal is a checkpoint's last step, wp_step_remove_old_wal, which stops at the slot. */

/* Log the shutdown checkpoint before these.  Then end the store with wp_store_free. */
wp_status wp_step_begin_shutdown(wp_primary *primary);
wp_status wp_step_finish_shutdown(wp_primary *primary);

/* ---- handshake.c: Connect is four steps.  On WP_WAIT, the socket is still the caller's. ---- */

wp_status wp_step_connect_request(wp_standby *standby, wp_socket *socket, bool asks_early);
wp_status wp_step_connect_admit(wp_primary *primary, wp_socket *socket);
wp_status wp_step_connect_accept(wp_primary *primary);
wp_status wp_step_connect_finish(wp_standby *standby);

/* ---- sender.c ---- */

/* Sends as many records as it may, up to `most` bytes. */
wp_status wp_step_send_wal(wp_primary *primary, size_t most);
wp_status wp_step_announce_flush(wp_primary *primary);
wp_status wp_step_receive_reply(wp_primary *primary);
wp_status wp_step_stop_sender(wp_primary *primary);

/* ---- receiver.c ---- */

/* How each of the receiver's steps begins, as wp_await. */
wp_status wp_await_receiving(const wp_standby *standby, bool enabled);

/* Takes the buffer's first bytes out, now that the WAL files hold them. */
void wp_consume(wp_standby *standby, size_t size);

wp_status wp_step_receive_wal(wp_standby *standby);
wp_status wp_step_standby_write(wp_standby *standby);
wp_status wp_step_standby_flush(wp_standby *standby);
wp_status wp_step_send_reply(wp_standby *standby);
wp_status wp_step_stop_receiver(wp_standby *standby);

/* ---- tail.c: the receiver's steps that only an overlapped standby takes ---- */

wp_status wp_step_compare_tail(wp_standby *standby);
wp_status wp_step_cut_tail(wp_standby *standby);
wp_status wp_step_save_bound(wp_standby *standby);

/* ---- standby.c ---- */

/* Makes an empty folder the standby of a new store.  Once that has a checkpoint, take a backup. */
wp_status wp_standby_format(const wp_store *primary, wp_vfs *target);

/* The store must be down.  A buffer of WP_MAX_FRAME_SIZE bytes or more takes any record. */
wp_status wp_standby_init(wp_standby *standby, wp_store *store, wp_protocol protocol,
                          uint32_t buffer_size);

/* Until promotion is finished, end the store with wp_store_free, and not wp_close. */
void wp_standby_free(wp_standby *standby);

/* Refuses a store that has a tail, unless the protocol is overlapped. */
wp_status wp_step_standby_restart(wp_standby *standby);
wp_status wp_step_replay(wp_standby *standby);

/*
 * BeginPromotion waits for StopReceiver, and outlives a crash: while control.limit is WP_PROMOTING,
 * the standby connects no more.  Promote waits until Replay has come to the end of the WAL.
 */
wp_status wp_step_begin_promotion(wp_standby *standby);
wp_status wp_step_promote(wp_standby *standby);

/* All the steps of a restartpoint.  WP_WAIT if none is due, or a cut is yet to be synced. */
wp_status wp_restartpoint(wp_standby *standby);

/* After Promote, takes a checkpoint and opens for writes.  It takes the mutex itself. */
wp_status wp_finish_promotion(wp_standby *standby);

#endif
