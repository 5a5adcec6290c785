/*
 * A digest of all the WAL before a position, by which a primary knows that a standby's WAL is the
 * start of its own.  Timelines cannot tell: two promotions, or a folder and its copy, share one.
 *
 * It is a sum over records, so it can be followed back as well as forward, and each checkpoint
 * record holds the sum before it.  Neither side therefore needs WAL that it may have removed.
 */
#include <inttypes.h>
#include <stdio.h>

#include "store/store.h"

#define CHUNK_SIZE (4 * WP_MAX_FRAME_SIZE)

/* CRCs are linear, so changes to two records could cancel out unless they are mixed. */
static uint64_t share_of(const uint8_t *frame)
{
    uint64_t mixed = wp_load64(frame) * 0x9E3779B97F4A7C15u;
    mixed = (mixed ^ mixed >> 32) * 0xBF58476D1CE4E5B9u;
    return mixed ^ mixed >> 29;
}

static bool is_checkpoint(const uint8_t *frame, wp_record *record)
{
    size_t size = wp_load32(frame + 4) - WP_FRAME_HEADER_SIZE;
    return wp_record_decode(frame + WP_FRAME_HEADER_SIZE, size, record) == WP_OK &&
           record->kind == WP_RECORD_CHECKPOINT;
}

uint64_t wp_history_after(uint64_t before, const uint8_t *frame)
{
    wp_record record;
    return (is_checkpoint(frame, &record) ? record.history : before) + share_of(frame);
}

/* Reads the frames from `at` to `end`, many at a time. */
typedef struct {
    wp_wal *wal;
    wp_lsn at, end;
    size_t used, whole;
    uint8_t bytes[CHUNK_SIZE];
} walk;

static wp_status next_frame(walk *self, const uint8_t **frame)
{
    if (self->used == self->whole) {
        size_t size = wp_min(sizeof self->bytes, self->end - self->at);
        WP_TRY(wp_wal_read_inserted(self->wal, self->at, self->bytes, size));
        WP_TRY(wp_check_frames(self->bytes, size, self->at, &self->whole));
        if (self->whole == 0)
            return WP_FAIL(WP_CORRUPT, "no WAL record starts at %" PRIu64, self->at);
        self->used = 0;
    }
    *frame = self->bytes + self->used;
    self->used += wp_load32(*frame + 4);
    self->at += wp_load32(*frame + 4);
    return WP_OK;
}

static wp_status follow(wp_wal *wal, wp_lsn from, wp_lsn to, uint64_t *history)
{
    const uint8_t *frame;
    for (walk frames = {.wal = wal, .at = from, .end = to}; frames.at < to;) {
        WP_TRY(next_frame(&frames, &frame));
        *history = wp_history_after(*history, frame);
    }
    return WP_OK;
}

wp_status wp_readable_history(wp_store *store, uint64_t *history)
{
    *history = store->history;
    return follow(&store->wal, store->startup.replayed, wp_readable(store), history);
}

/* Goes back from the next checkpoint, or from the end.  One of format 1 holds no sum. */
static wp_status follow_back(wp_store *store, wp_lsn lsn, uint64_t *history, bool *is_known)
{
    const uint8_t *frame;
    wp_record record;
    uint64_t since = 0, later = store->history;
    for (walk frames = {.wal = &store->wal, .at = lsn, .end = store->wal.inserted};
         frames.at < frames.end; since += share_of(frame)) {
        WP_TRY(next_frame(&frames, &frame));
        if (is_checkpoint(frame, &record)) {
            later = record.history;
            break;
        }
    }
    *history = later - since;
    *is_known = later != 0;
    return WP_OK;
}

static wp_status compare(wp_store *store, wp_lsn lsn, uint64_t claimed, bool *is_same)
{
    uint64_t own;
    bool is_known;
    WP_TRY(follow_back(store, lsn, &own, &is_known));
    if (!is_known && store->wal.removed == 0) {
        own = 0;
        WP_TRY(follow(&store->wal, 0, lsn, &own));
        is_known = true;
    }
    *is_same = !is_known || own == claimed;
    return WP_OK;
}

wp_status wp_check_history(wp_store *store, wp_lsn lsn, uint64_t claimed)
{
    bool is_same;
    wp_status status = compare(store, lsn, claimed, &is_same);
    if (status == WP_CORRUPT) {
        char cause[WP_ERROR_SIZE];
        snprintf(cause, sizeof cause, "%s", wp_error());
        return WP_FAIL(status, "the standby has another history, or the WAL is damaged: %s", cause);
    }
    WP_TRY(status);
    if (!is_same)
        return WP_FAIL(WP_REFUSED,
                       "the standby has another history: its WAL before %" PRIu64
                       " is not the primary's",
                       lsn);
    return WP_OK;
}
