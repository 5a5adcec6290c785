/*
 * The write-ahead log: one stream of frames, cut into segment files of equal size at any byte.
 *
 *    0  u32  CRC-32C of the rest
 *    4  u32  size of the frame
 *    8  u64  where it starts, which tells it from an old frame in a recycled segment
 *   16       the payload
 *
 * A frame's LSN is where it ends.  The log ends before the first frame that is not whole.
 * Always flushed <= written <= inserted.
 */
#ifndef WP_WAL_H
#define WP_WAL_H

#include "wal/flush_mark.h"

#define WP_WAL_PREFIX "wal."
#define WP_NOTHING_RETAINED UINT64_MAX
#define WP_FRAME_HEADER_SIZE 16
#define WP_MAX_FRAME_SIZE (WP_PAGE_SIZE + 256)

typedef struct {
    uint64_t number;
    int file;
} wp_segment;

typedef enum {
    WP_WAL_INSERTED,
    WP_WAL_WRITTEN,
    WP_WAL_FLUSHED
} wp_wal_move;

/* Hears of each wp_wal_insert, wp_wal_write and wp_wal_sync, whichever step makes it. */
typedef struct {
    void (*moved)(void *context, wp_wal_move move); /* or NULL */
    void *context;
} wp_wal_observer;

typedef struct {
    wp_vfs *vfs;
    wp_wal_observer observer;
    uint32_t segment_size;
    wp_lsn inserted, written, flushed;
    uint8_t *unwritten; /* the bytes from `written` to `inserted` */
    size_t unwritten_room;
    wp_segment *writing; /* kept open until synced, so that no write error goes unreported */
    size_t writing_count;
    bool names_changed; /* since the folder was synced */
    bool is_cut;        /* and the cut is not yet synced */
    wp_flush_mark mark;
    wp_segment reading;
    wp_lsn removed;  /* the segments before this are gone */
    wp_lsn retained; /* a standby may still ask for the WAL from here on */
} wp_wal;

typedef struct {
    wp_lsn end;
    const uint8_t *payload;
    size_t payload_size;
    uint8_t bytes[WP_MAX_FRAME_SIZE];
} wp_frame;

void wp_wal_init(wp_wal *wal, wp_vfs *vfs, uint32_t segment_size);
void wp_wal_close(wp_wal *wal);

wp_status wp_wal_insert(wp_wal *wal, const uint8_t *payload, size_t size);
/* Inserts frames that were made elsewhere, and have been checked. */
wp_status wp_wal_insert_frames(wp_wal *wal, const uint8_t *frames, size_t size);
wp_status wp_wal_write(wp_wal *wal);
wp_status wp_wal_sync(wp_wal *wal);

/* Writes and syncs all that is inserted, unless `lsn` is flushed already. */
wp_status wp_wal_flush(wp_wal *wal, wp_lsn lsn);

/* Read from the files.  wp_wal_read gives WP_NOT_FOUND at the end of the log. */
wp_status wp_wal_read_bytes(wp_wal *wal, wp_lsn from, uint8_t *bytes, size_t size);
wp_status wp_wal_read(wp_wal *wal, wp_lsn start, wp_frame *frame);

/* Reads up to `inserted`: from the files, and past `written` from memory. */
wp_status wp_wal_read_inserted(wp_wal *wal, wp_lsn from, uint8_t *bytes, size_t size);

/* Checks the frames in bytes that begin at `start`.  *whole leaves out one that is cut off. */
wp_status wp_check_frames(const uint8_t *bytes, size_t size, wp_lsn start, size_t *whole);

/*
 * Removes what lies past `written`, or a frame that outlived a lost one could rejoin the log when
 * new frames fill the gap.  The caller syncs.
 */
wp_status wp_wal_trim(wp_wal *wal);

/* Ends the log, which must be flushed, at `end`.  wp_wal_sync makes that durable. */
wp_status wp_wal_cut(wp_wal *wal, wp_lsn end);

/* Recycles or removes the segments that lie wholly before `keep` and `retained`. */
wp_status wp_wal_recycle(wp_wal *wal, wp_lsn keep);

/*
 * Durably turns retention for a standby on or off.  The file has no position, so each start retains
 * all the WAL that it finds until the standby reports how much it has.
 */
wp_status wp_wal_set_retention(wp_wal *wal, bool on);

/* Sets `removed` and `retained` at a start.  The WAL from `redo` on has never been removed. */
wp_status wp_wal_load_retention(wp_wal *wal, wp_lsn redo);

/* Copies the flushed log to another folder.  The caller syncs. */
wp_status wp_wal_copy(wp_wal *wal, wp_vfs *target);

#endif
