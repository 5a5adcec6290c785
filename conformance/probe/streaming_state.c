/* Decodes the spec's variables from buffers, sockets and disks, without the engine's decoders. */
#include <stdlib.h>

#include "common/crc32c.h"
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

static int64_t content_in_log(const server *side, int64_t position)
{
    wp_frame frame;
    if (position > side->log.inserted)
        return NONSENSE;
    if (position <= side->log.removed[WP_SIM_CACHED])
        return side->seen[position];
    log_frame(&side->log, position, &frame);
    return content_of_frame(frame.bytes, side->log.ends[position - 1]);
}

static wp_control durable_control(void)
{
    uint8_t bytes[WP_CONTROL_SIZE];
    wp_sim_peek(rig.standby_server.disk, WP_SIM_DURABLE, WP_CONTROL_NAME, bytes, sizeof bytes, 0);
    if (!wp_sealed(bytes, sizeof bytes))
        return (wp_control){.bound = UINT64_MAX};
    return (wp_control){.standby = bytes[22],
                        .redo = wp_load64(bytes + 32),
                        .bound = wp_load64(bytes + 56),
                        .switch_point = wp_load64(bytes + 64),
                        .timeline = wp_load32(bytes + 72)};
}

/* Each position is read on its own, so that records behind a hole show too. */
static void print_standby_wal(const char *key, wp_sim_view view, int64_t redo)
{
    const server *side = &rig.standby_server;
    int64_t holes = 0;
    json_open(key, '[');
    for (int64_t position = 1; position <= rig.furthest; position++) {
        wp_frame frame;
        wp_lsn start = (position - 1) * RECORD_SIZE;
        bool is_recycled = position <= side->log.removed[view] && position <= redo;
        if (!is_recycled && !log_has_frame(&side->log, view, start, &frame)) {
            holes++;
            continue;
        }
        for (; holes > 0; holes--)
            json_number(NULL, HOLE);
        json_number(NULL,
                    is_recycled ? side->seen[position] : content_of_frame(frame.bytes, start));
    }
    json_close(']');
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
static void print_rows(const server *side)
{
    const wp_store *store = side->store;
    int64_t contents[MAX_RECORDS + 1] = {0};
    for (uint32_t page = 0; page < PAGE_COUNT; page++)
        find_rows(page, contents);
    int64_t replayed = position_of(store->startup.replayed);
    int64_t last_checkpoint =
        position_of(wp_max(store->startup.last_checkpoint.lsn, store->control.redo));
    int64_t earlier = position_of(store->control.min_recovery);
    for (int64_t position = 1; position <= MAX_RECORDS; position++) {
        if (contents[position] == 0 && position <= last_checkpoint &&
            content_in_log(side, position) == CHECKPOINT_CONTENT)
            contents[position] = CHECKPOINT_CONTENT;
        if (position <= replayed || (contents[position] != 0 && position > earlier))
            json_number(NULL, contents[position]);
    }
}

/* While it is down its pages may be torn, so the redo point speaks for them until it restarts. */
static void print_applied(int64_t redo)
{
    const server *side = &rig.standby_server;
    json_open("applied", '[');
    if (side->store)
        print_rows(side);
    for (int64_t position = 1; !side->store && position <= redo; position++)
        json_number(NULL, content_in_log(side, position));
    json_close(']');
}

/* ---- Messages ---- */

static void print_report(const char *key, wp_report report)
{
    json_open(key, '{');
    print_position("write", report.write);
    print_position("flush", report.flush);
    print_position("apply", report.apply);
    print_position("resume", report.resume);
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
                   size == WP_MESSAGE_HEADER_SIZE + 32) {
            print_report(NULL, (wp_report){wp_load64(fields), wp_load64(fields + 8),
                                           wp_load64(fields + 16), wp_load64(fields + 24)});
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
    json_bool("open", is_open);
    print_queue("toStandby", is_open, rig.standby.connection, WP_STANDBY_END);
    print_queue("toPrimary", is_open, rig.primary.connection, WP_PRIMARY_END);
}

/* ---- The processes ---- */

static const char *primary_state(const wp_store *store)
{
    static const char *const names[] = {"running", "stopping", "stopped"};
    if (!store)
        return "down";
    return wp_insert_allowed(store) ? names[rig.primary.state] : "failed";
}

static void print_primary(void)
{
    const server *side = &rig.primary_server;
    const decoded_log *log = &side->log;
    const wp_wal *wal = side->store && rig.primary.state != WP_PRIMARY_STOPPED ? log->memory : NULL;
    wp_lsn removed = log->ends[log->removed[WP_SIM_DURABLE]];
    json_open("primary", '{');
    json_text("state", primary_state(side->store));
    json_open("wal", '[');
    for (int64_t position = 1; position <= log->inserted; position++)
        json_number(NULL, content_in_log(side, position));
    json_close(']');
    print_position("written", wal ? wal->written : log->ends[log->written]);
    print_position("flushed", wal ? wal->flushed : log->ends[log->durable]);
    print_position("removed", removed);
    json_open("slots", '{');
    print_position(STANDBY_NAME, wal ? wal->retained : removed);
    json_close('}');
    json_open("waiting", '[');
    for (const wp_waiter *waiter = rig.primary.waiting; waiter; waiter = waiter->next) {
        json_open(NULL, '{');
        print_position("position", waiter->lsn);
        json_text("level", level_names[waiter->level]);
        json_close('}');
    }
    json_close(']');
    json_close('}');
}

static void print_sender(void)
{
    const wp_sender *sender = &rig.primary.sender;
    json_bool("running", sender->phase != WP_STOPPED);
    json_bool("early", sender->early);
    print_position("sent", sender->sent);
    print_position("announced", sender->announced);
    print_report("reported", sender->reported);
}

static void print_receiver(void)
{
    const wp_receiver *receiver = &rig.standby.receiver;
    json_bool("running", receiver->phase != WP_STOPPED);
    json_bool("early", receiver->early);
    print_position("written", receiver->written);
    print_frames("buffer", rig.standby.buffer, receiver->buffered, receiver->written);
    print_position("confirmed", receiver->confirmed);
    /* The engine cuts in one step. */
    json_bool("cutting", false);
    print_report("reported", receiver->reported);
}

static const char *standby_state(const wp_store *store, const wp_control *control)
{
    if (!store)
        return "down";
    if (control->standby)
        return store->phase == WP_RECOVERING ? "recovering" : "failed";
    return wp_insert_allowed(store) ? "promoted" : "failed";
}

static void print_standby(void)
{
    wp_control control = durable_control();
    int64_t redo = position_of(control.redo);
    json_text("state", standby_state(rig.standby_server.store, &control));
    print_standby_wal("wal", WP_SIM_CACHED, redo);
    print_standby_wal("synced", WP_SIM_DURABLE, redo);
    print_position("bound", control.bound);
    print_applied(redo);
}

static void print_promotion(void)
{
    wp_control control = durable_control();
    const char *promoted = control.timeline == 2 ? STANDBY_NAME : "unknown";
    json_open("promotion", '{');
    json_text("node", control.timeline == 1 ? "none" : promoted);
    print_position("switchPoint", control.switch_point);
    json_open("followers", '[');
    json_close(']');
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
        json_text("level", level_names[committer->waiter.level]);
        json_close('}');
    }
    json_close(']');
}

/* A variable that has an entry for each standby. */
static void print_entry(const char *variable, void (*print_fields)(void))
{
    json_open(variable, '{');
    json_open(STANDBY_NAME, '{');
    print_fields();
    json_close('}');
    json_close('}');
}

static void refresh(server *side)
{
    decoded_log *log = &side->log;
    log->disk = side->disk;
    log->memory = side->store ? &side->store->wal : NULL;
    log_refresh(log);
    for (int64_t position = 1; position <= log->inserted; position++)
        side->seen[position] = (int8_t)content_in_log(side, position);
    if (log->inserted > rig.furthest)
        rig.furthest = log->inserted;
}

void probe_print_state(void)
{
    refresh(&rig.primary_server);
    refresh(&rig.standby_server);
    print_primary();
    print_entry("sender", print_sender);
    print_entry("link", print_link);
    print_entry("receiver", print_receiver);
    print_entry("standby", print_standby);
    print_promotion();
    json_open("archive", '[');
    json_close(']');
    print_acknowledged();
    json_open("primaryDisk", '{');
    json_number("cached", rig.primary_server.log.written);
    json_number("durable", rig.primary_server.log.durable);
    json_close('}');
}
