/*
 * Reads a WAL from the simulated disk's bytes and the engine's WAL buffer, without the engine's
 * own reader.  The specs count records where the engine counts bytes, so the decoder also keeps
 * where each record ends.  Only for records in recycled segments does it rely on what it saw
 * before.
 */
#ifndef PROBE_LOG_DECODER_H
#define PROBE_LOG_DECODER_H

#include "sim_disk.h"
#include "wal/wal.h"

#define MAX_RECORDS 4096

typedef struct {
    const wp_sim *disk;
    const wp_wal *memory; /* NULL while the server is down */
    uint32_t segment_size;
    /* All of these count records from the start of the log. */
    int64_t removed[2]; /* by wp_sim_view */
    int64_t durable, written, inserted;
    wp_lsn ends[MAX_RECORDS + 1];
} decoded_log;

void log_refresh(decoded_log *log);

/* How many records end at or before `lsn`, or -1 if none ends there. */
int64_t log_number(const decoded_log *log, wp_lsn lsn);

/* Whether a whole frame starts there, wherever the log ends. */
bool log_has_frame(const decoded_log *log, wp_sim_view view, wp_lsn start, wp_frame *frame);

/* Record `number`, which lies after removed[WP_SIM_CACHED]. */
void log_frame(const decoded_log *log, int64_t number, wp_frame *frame);

#endif
