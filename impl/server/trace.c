#include "trace.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>

/* Each line reads all the WAL again. */
#define MAX_TRACED_WAL (1u << 20)

__attribute__((format(printf, 2, 3))) static void emit(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int result = vfprintf(out, format, arguments);
    va_end(arguments);
    must(wp_io(result < 0 ? errno : 0, "write", "the trace"));
}

static void emit_number(FILE *out, const char *name, uint64_t number)
{
    emit(out, ",\"%s\":%" PRIu64, name, number);
}

static void emit_flag(FILE *out, const char *name, bool flag)
{
    emit(out, ",\"%s\":%s", name, flag ? "true" : "false");
}

/* ---- WAL.  A record is [where it ends, its CRC], and the CRC covers where it starts. ---- */

static void emit_record(FILE *out, const uint8_t *frame, bool is_first)
{
    emit(out, "%s[%" PRIu64 ",%" PRIu32 "]", is_first ? "" : ",",
         wp_load64(frame + 8) + wp_load32(frame + 4), wp_load32(frame));
}

static void emit_records(FILE *out, const char *name, const uint8_t *frames, size_t size,
                         wp_lsn start)
{
    size_t whole = 0;
    if (size > 0)
        must(wp_check_frames(frames, size, start, &whole));
    if (whole < size)
        must(WP_FAIL(WP_CORRUPT, "the WAL to trace ends in the middle of a record"));
    emit(out, ",\"%s\":[", name);
    for (size_t at = 0; at < size; at += wp_load32(frames + at + 4))
        emit_record(out, frames + at, at == 0);
    emit(out, "]");
}

/* What a reader finds in the files, whatever the engine believes of them. */
static void emit_files(FILE *out, const wp_store *store)
{
    wp_wal reader;
    wp_frame frame = {0};
    wp_status status;
    if (store->wal.inserted > MAX_TRACED_WAL)
        must(WP_FAIL(WP_REFUSED, "--trace can follow only the first %u bytes of WAL",
                     MAX_TRACED_WAL));
    wp_wal_init(&reader, store->vfs, store->wal.segment_size);
    emit(out, ",\"files\":[");
    for (wp_lsn at = 0; (status = wp_wal_read(&reader, at, &frame)) == WP_OK; at = frame.end)
        emit_record(out, frame.bytes, at == 0);
    must(status == WP_NOT_FOUND ? WP_OK : status);
    emit(out, "]");
    wp_wal_close(&reader);
}

/* ---- Each side's state ---- */

static void emit_report(FILE *out, const char *name, const wp_report *report)
{
    emit(out, ",\"%s\":[%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]", name, report->write,
         report->flush, report->apply, report->resume);
}

static void emit_commit(FILE *out, const char *before, const wp_waiter *waiter)
{
    emit(out, "%s[%" PRIu64 ",\"%s\"]", before, waiter->lsn, LEVEL_NAMES[waiter->level]);
}

static void emit_primary(FILE *out, const wp_primary *primary)
{
    static const char *const states[] = {"running", "stopping", "stopped"};
    const wp_wal *wal = &primary->store->wal;
    const wp_sender *sender = &primary->sender;
    emit(out, ",\"primary\":{\"state\":\"%s\"", states[primary->state]);
    emit_files(out, primary->store);
    emit_records(out, "unwritten", wal->unwritten, wal->inserted - wal->written, wal->written);
    emit_number(out, "written", wal->written);
    emit_number(out, "flushed", wal->flushed);
    emit_number(out, "slot", wal->retained);
    emit(out, ",\"waiting\":[");
    for (const wp_waiter *waiter = primary->waiting; waiter; waiter = waiter->next)
        emit_commit(out, waiter == primary->waiting ? "" : ",", waiter);
    emit(out, "]");
    emit_flag(out, "streaming", sender->phase == WP_STREAMING);
    emit_flag(out, "early", sender->early);
    emit_number(out, "sent", sender->sent);
    emit_number(out, "announced", sender->announced);
    emit_report(out, "reported", &sender->reported);
    emit(out, "}");
}

static void emit_standby(FILE *out, const wp_standby *standby)
{
    const wp_store *store = standby->store;
    /* Until the primary accepts, a receiver holds only what it has asked for. */
    wp_receiver receiver =
        standby->receiver.phase == WP_CONNECTING ? (wp_receiver){0} : standby->receiver;
    emit(out, ",\"standby\":{\"state\":\"%s\"", store->control.standby ? "recovering" : "promoted");
    emit_files(out, store);
    emit_number(out, "flushed", store->wal.flushed);
    emit_number(out, "bound", store->control.bound);
    emit_number(out, "replayed", store->startup.replayed);
    emit_flag(out, "chosen", store->control.limit == WP_PROMOTING || !store->control.standby);
    emit_number(out, "switch_point", store->control.switch_point);
    emit_flag(out, "streaming", receiver.phase == WP_STREAMING);
    emit_flag(out, "early", receiver.early);
    emit_number(out, "written", receiver.written);
    emit_records(out, "buffer", standby->buffer, receiver.buffered, receiver.written);
    emit_number(out, "confirmed", receiver.confirmed);
    emit_report(out, "reported", &receiver.reported);
    emit(out, "}");
}

/* ---- Messages, from the bytes that went to the socket or came from it ---- */

static void emit_message(FILE *out, const uint8_t *bytes)
{
    wp_message message;
    must(wp_message_decode(bytes, wp_load32(bytes + 4), &message));
    if (message.kind == WP_MESSAGE_REPLY) {
        emit_report(out, "reply", &message.report);
        return;
    }
    emit(out, ",\"message\":{\"start\":%" PRIu64, message.start);
    emit_records(out, "records", message.tail, message.tail_size, message.start);
    emit_number(out, "flush", message.flush);
    emit(out, "}");
}

static void emit_traffic(FILE *out, const char *step, const wp_connection *connection)
{
    if (strncmp(step, "Send", strlen("Send")) == 0 || strcmp(step, "AnnounceFlush") == 0)
        emit_message(out, connection->outbox);
    else if (strncmp(step, "Receive", strlen("Receive")) == 0)
        emit_message(out, connection->inbox);
}

/* ---- Lines ---- */

static void write_step(server_node *node, const char *name, const wp_waiter *answered)
{
    FILE *out = node->trace;
    if (!out)
        return;
    emit(out, "{\"step\":\"%s\"", name);
    emit_number(out, "connection", node->link_id);
    if (node->is_standby)
        emit_standby(out, &node->standby);
    else
        emit_primary(out, &node->primary);
    emit_traffic(out, name, node->is_standby ? node->standby.connection : node->primary.connection);
    if (answered)
        emit_commit(out, ",\"commit\":", answered);
    emit(out, "}\n");
    must(wp_io(fflush(out) != 0 ? errno : 0, "write", "the trace"));
}

void trace_step(server_node *node, const char *name)
{
    write_step(node, name, NULL);
}

void trace_answer(server_node *node, const wp_waiter *waiter)
{
    write_step(node, "Answer", waiter);
}

void trace_crash(server_node *node)
{
    trace_step(node, node->is_standby ? "StandbyCrash" : "PrimaryCrash");
    close_trace(node);
}

wp_status open_trace(server_node *node)
{
    const char *name = node->options->trace_file;
    if (!name)
        return WP_OK;
    node->trace = fopen(name, "ae");
    return wp_io(node->trace ? 0 : errno, "open", name);
}

void close_trace(server_node *node)
{
    if (node->trace)
        must(wp_io(fclose(node->trace) != 0 ? errno : 0, "write", "the trace"));
    node->trace = NULL;
}
