#include "log_decoder.h"

#include "command.h"
#include "common/crc32c.h"

typedef enum {
    CACHED = WP_SIM_CACHED,
    DURABLE = WP_SIM_DURABLE,
    MEMORY
} source;

static wp_name segment_at(const decoded_log *log, wp_lsn at)
{
    return wp_numbered_name(WP_WAL_PREFIX, at / log->segment_size);
}

static bool read_bytes(const decoded_log *log, source from, wp_lsn at, uint8_t *bytes, size_t size)
{
    if (from == MEMORY) {
        const wp_wal *wal = log->memory;
        if (!wal || at < wal->written || at + size > wal->inserted)
            return false;
        memcpy(bytes, wal->unwritten + (at - wal->written), size);
        return true;
    }
    for (size_t done = 0, part; done < size; done += part, at += part) {
        wp_name name = segment_at(log, at);
        if (!wp_sim_exists(log->disk, (wp_sim_view)from, name.text))
            return false;
        part = wp_min(size - done, log->segment_size - at % log->segment_size);
        wp_sim_peek(log->disk, (wp_sim_view)from, name.text, bytes + done, part,
                    at % log->segment_size);
    }
    return true;
}

static bool read_frame(const decoded_log *log, source from, wp_lsn start, wp_frame *frame)
{
    if (!read_bytes(log, from, start, frame->bytes, WP_FRAME_HEADER_SIZE))
        return false;
    size_t size = wp_load32(frame->bytes + 4);
    frame->end = start + size;
    frame->payload = frame->bytes + WP_FRAME_HEADER_SIZE;
    frame->payload_size = size - WP_FRAME_HEADER_SIZE;
    return size >= WP_FRAME_HEADER_SIZE && size <= WP_MAX_FRAME_SIZE &&
           wp_load64(frame->bytes + 8) == start &&
           read_bytes(log, from, start, frame->bytes, size) && wp_sealed(frame->bytes, size);
}

/* The number of the last whole record in the run that follows record `number`. */
static int64_t follow(decoded_log *log, source from, int64_t number)
{
    wp_frame frame;
    while (read_frame(log, from, log->ends[number], &frame)) {
        if (number == MAX_RECORDS)
            probe_die("the WAL", "too many records");
        log->ends[++number] = frame.end;
    }
    return number;
}

void log_refresh(decoded_log *log)
{
    /* A record that was never durable is lost if its segment is missing, not recycled. */
    for (wp_sim_view view = WP_SIM_CACHED; view <= WP_SIM_DURABLE; view++) {
        int64_t removed = 0;
        while (removed < log->durable &&
               !wp_sim_exists(log->disk, view, segment_at(log, log->ends[removed]).text))
            removed++;
        log->removed[view] = removed;
    }
    log->durable = follow(log, DURABLE, log->removed[WP_SIM_DURABLE]);
    log->written = follow(log, CACHED, log->removed[WP_SIM_CACHED]);
    log->inserted = follow(log, MEMORY, log->written);
}

int64_t log_number(const decoded_log *log, wp_lsn lsn)
{
    int64_t number = log->inserted;
    while (number >= 0 && log->ends[number] != lsn)
        number--;
    return number;
}

bool log_has_frame(const decoded_log *log, wp_sim_view view, wp_lsn start, wp_frame *frame)
{
    return read_frame(log, (source)view, start, frame);
}

void log_frame(const decoded_log *log, int64_t number, wp_frame *frame)
{
    if (!read_frame(log, number > log->written ? MEMORY : CACHED, log->ends[number - 1], frame))
        probe_die("the WAL", "a record that was just read is gone");
}
