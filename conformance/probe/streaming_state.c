/* Decodes the spec's variables from buffers, sockets and disks, without the engine's decoders. */
#include <stdlib.h>

#include "crc32c.h"
#include "streaming_rig.h"

static int64_t position_of(wp_lsn lsn)
{
    return lsn % RECORD_SIZE == 0 && lsn / RECORD_SIZE <= MAX_RECORDS ? (int64_t)(lsn / RECORD_SIZE)
                                                                      : NONSENSE;
}

static void print_position(const char *key, wp_lsn lsn)
{
    json_number(key, position_of(lsn));
}

/* ---- Records ---- */

static int64_t content_of_frame(const uint8_t *frame, wp_lsn start)
{
    const uint8_t *record = frame + WP_FRAME_HEADER_SIZE, *row = record + WP_RECORD_HEADER_SIZE;
    if (wp_load32(frame + 4) != RECORD_SIZE || wp_load64(frame + 8) != start ||
        !wp_sealed(frame, RECORD_SIZE))
        return NONSENSE;
    if (record[0] == WP_RECORD_CHECKPOINT)
        return CHECKPOINT_CONTENT;
    return wp_load32(row) == position_of(start) + 1 ? row[4] : NONSENSE;
}

static void print_frames(const char *key, const uint8_t *frames, size_t size, wp_lsn start)
{
    json_open(key, '[');
    for (size_t at = 0; at < size; at += RECORD_SIZE)
        json_number(NULL,
                    size - at < RECORD_SIZE ? NONSENSE : content_of_frame(frames + at, start + at));
    json_close(']');
}

static int64_t content_in_log(const decoded_log *log, int64_t position)
{
    wp_frame frame;
    if (position <= log->removed[WP_SIM_CACHED] || position > log->inserted)
        return NONSENSE;
    log_frame(log, position, &frame);
    return content_of_frame(frame.bytes, log->ends[position - 1]);
}

static void print_log(const server *side)
{
    json_open("wal", '[');
    for (int64_t position = 1; position <= side->log.inserted; position++)
        json_number(NULL, content_in_log(&side->log, position));
    json_close(']');
    print_position("flushed",
                   side->store ? side->store->wal.flushed : side->log.ends[side->log.durable]);
}

/* ---- What the standby has applied ---- */

/* Notes each row's content under the position that it names. */
static void find_rows(uint32_t page, int64_t *contents)
{
    const server *side = &rig.standby_server;
    const wp_buffer *buffer = wp_pool_find(&side->store->pool, page_id(page));
    uint8_t on_disk[WP_PAGE_SIZE];
    if (!buffer)
        wp_sim_peek(side->disk, WP_SIM_CACHED,
                    wp_numbered_name(WP_RELATION_PREFIX, page_id(page).relation).text, on_disk,
                    WP_PAGE_SIZE, (uint64_t)page * WP_PAGE_SIZE);
    const uint8_t *bytes = buffer ? buffer->page : on_disk;
    for (uint16_t i = 0; i < wp_page_rows(bytes); i++) {
        size_t size;
        const uint8_t *row = wp_page_row(bytes, i, &size);
        uint32_t position = wp_min(wp_load32(row), MAX_RECORDS);
        bool is_sound =
            size == ROW_SIZE && contents[position] == 0 && (position + row[4]) % PAGE_COUNT == page;
        contents[position] = is_sound ? row[4] : NONSENSE;
    }
}

/*
 * The rows on its pages, in the order of their positions.  A checkpoint leaves no row.  After a
 * restart, pages may be ahead of replay, but only up to the minimum recovery point.
 */
static void print_applied(void)
{
    const server *side = &rig.standby_server;
    const wp_store *store = side->store;
    json_open("applied", '[');
    if (store) {
        int64_t contents[MAX_RECORDS + 1] = {0};
        for (uint32_t page = 0; page < PAGE_COUNT; page++)
            find_rows(page, contents);
        int64_t replayed = position_of(store->startup.replayed);
        int64_t last_checkpoint = position_of(store->startup.last_checkpoint.lsn);
        int64_t earlier = position_of(store->control.min_recovery);
        for (int64_t position = 1; position <= MAX_RECORDS; position++) {
            if (contents[position] == 0 && position <= last_checkpoint &&
                content_in_log(&side->log, position) == CHECKPOINT_CONTENT)
                contents[position] = CHECKPOINT_CONTENT;
            if (position <= replayed || (contents[position] != 0 && position > earlier))
                json_number(NULL, contents[position]);
        }
    }
    json_close(']');
}

/* ---- Messages ---- */

static void print_report(const char *key, wp_report report)
{
    json_open(key, '{');
    print_position("write", report.write);
    print_position("flush", report.flush);
    print_position("apply", report.apply);
    json_close('}');
}

static void print_wal_message(const uint8_t *fields, size_t size)
{
    wp_lsn start = wp_load64(fields);
    json_open(NULL, '{');
    print_position("start", start);
    print_frames("records", fields + 16, size - 16, start);
    print_position("flush", wp_load64(fields + 8));
    json_close('}');
}

static void print_messages(const uint8_t *bytes, size_t total, wp_sim_end to)
{
    for (size_t at = 0, size; at < total; at += size) {
        const uint8_t *message = bytes + at, *fields = message + WP_MESSAGE_HEADER_SIZE;
        size = total - at < WP_MESSAGE_HEADER_SIZE ? 0 : wp_load32(message + 4);
        bool is_whole = size >= WP_WAL_MESSAGE_OVERHEAD && size <= total - at &&
                        wp_sealed(message, size) && message[8] == WP_WIRE_VERSION;
        if (is_whole && to == WP_STANDBY_END && message[9] == WP_MESSAGE_WAL) {
            print_wal_message(fields, size - WP_MESSAGE_HEADER_SIZE);
        } else if (is_whole && message[9] == WP_MESSAGE_REPLY &&
                   size == WP_MESSAGE_HEADER_SIZE + 24) {
            print_report(NULL, (wp_report){wp_load64(fields), wp_load64(fields + 8),
                                           wp_load64(fields + 16)});
        } else {
            /* No trace has text here, so the run fails. */
            json_text(NULL, "a malformed message");
            return;
        }
    }
}

/* A message is in flight until it is read to its end, so its header may be in the inbox. */
static void print_queue(const char *key, bool is_open, const wp_connection *reader, wp_sim_end to)
{
    json_open(key, '[');
    if (is_open) {
        size_t size;
        const uint8_t *in_socket = wp_sim_link_in_flight(rig.link, to, &size);
        uint8_t *bytes = malloc(reader->inbox_size + size + 1);
        if (!bytes)
            probe_die("the link", "out of memory");
        memcpy(bytes, reader->inbox, reader->inbox_size);
        if (size > 0)
            memcpy(bytes + reader->inbox_size, in_socket, size);
        print_messages(bytes, reader->inbox_size + size, to);
        free(bytes);
    }
    json_close(']');
}

static void print_link(void)
{
    bool is_open = rig.link && wp_sim_link_is_open(rig.link);
    json_open("link", '{');
    json_bool("open", is_open);
    print_queue("toStandby", is_open, rig.standby.connection, WP_STANDBY_END);
    print_queue("toPrimary", is_open, rig.primary.connection, WP_PRIMARY_END);
    json_close('}');
}

/* ---- The processes ---- */

static void print_primary(void)
{
    const server *side = &rig.primary_server;
    json_open("primary", '{');
    json_bool("running", side->store && wp_insert_allowed(side->store));
    print_log(side);
    print_position("written",
                   side->store ? side->store->wal.written : side->log.ends[side->log.written]);
    json_open("waiting", '[');
    for (const wp_waiter *waiter = rig.primary.waiting; waiter; waiter = waiter->next)
        print_position(NULL, waiter->lsn);
    json_close(']');
    json_close('}');
}

static void print_sender(void)
{
    const wp_sender *sender = &rig.primary.sender;
    json_open("sender", '{');
    json_bool("running", sender->phase != WP_STOPPED);
    json_bool("early", sender->early);
    print_position("sent", sender->sent);
    print_position("announced", sender->announced);
    print_report("reported", sender->reported);
    json_close('}');
}

static void print_receiver(void)
{
    const wp_receiver *receiver = &rig.standby.receiver;
    const decoded_log *log = &rig.standby_server.log;
    json_open("receiver", '{');
    json_bool("running", receiver->phase != WP_STOPPED);
    json_bool("early", receiver->early);
    print_frames("buffer", rig.standby.buffer, receiver->buffered, log->ends[log->written]);
    print_position("confirmed", receiver->confirmed);
    print_report("reported", receiver->reported);
    json_close('}');
}

static const char *standby_state(const server *side)
{
    uint8_t bytes[WP_CONTROL_SIZE];
    wp_control control;
    if (!side->store)
        return "down";
    wp_sim_peek(side->disk, WP_SIM_DURABLE, WP_CONTROL_NAME, bytes, sizeof bytes, 0);
    if (wp_control_decode(bytes, &control) != WP_OK)
        return "failed";
    if (control.standby)
        return side->store->phase == WP_RECOVERING ? "recovering" : "failed";
    return wp_insert_allowed(side->store) ? "promoted" : "failed";
}

static void print_standby(void)
{
    json_open("standby", '{');
    json_text("state", standby_state(&rig.standby_server));
    print_log(&rig.standby_server);
    print_applied();
    json_close('}');
}

static void print_acknowledged(void)
{
    json_open("acknowledged", '[');
    for (const client *committer = rig.clients; committer < rig.clients + rig.client_count;
         committer++) {
        if (!committer->waiter.released)
            continue;
        json_open(NULL, '{');
        print_position("position", committer->waiter.lsn);
        json_number("content", committer->content);
        json_close('}');
    }
    json_close(']');
}

static void print_disk(const char *key, const server *side)
{
    json_open(key, '{');
    json_number("cached", side->log.written);
    json_number("durable", side->log.durable);
    json_close('}');
}

static void refresh(server *side)
{
    side->log.disk = side->disk;
    side->log.memory = side->store ? &side->store->wal : NULL;
    log_refresh(&side->log);
}

void probe_print_state(void)
{
    refresh(&rig.primary_server);
    refresh(&rig.standby_server);
    print_primary();
    print_sender();
    print_link();
    print_receiver();
    print_standby();
    print_acknowledged();
    print_disk("primaryDisk", &rig.primary_server);
    print_disk("standbyDisk", &rig.standby_server);
}
