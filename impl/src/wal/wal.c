#include "wal/wal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "common/crc32c.h"
#include "streaming/slot.h"

#define SPARE_SEGMENTS 4

static wp_name name_of(uint64_t segment)
{
    return wp_numbered_name(WP_WAL_PREFIX, segment);
}

static size_t rest_of_segment(const wp_wal *wal, wp_lsn at, uint64_t wanted)
{
    return wp_min(wanted, wal->segment_size - at % wal->segment_size);
}

void wp_wal_init(wp_wal *wal, wp_vfs *vfs, uint32_t segment_size)
{
    *wal = (wp_wal){.vfs = vfs,
                    .segment_size = segment_size,
                    .mark = {vfs, WP_NO_FILE},
                    .reading.file = WP_NO_FILE,
                    .retained = WP_NOTHING_RETAINED};
}

static void close_writing(wp_wal *wal)
{
    for (size_t i = 0; i < wal->writing_count; i++)
        wp_vfs_close(wal->vfs, &wal->writing[i].file);
    wal->writing_count = 0;
}

void wp_wal_close(wp_wal *wal)
{
    close_writing(wal);
    wp_vfs_close(wal->vfs, &wal->reading.file);
    wp_vfs_close(wal->vfs, &wal->mark.file);
    free(wal->writing);
    free(wal->unwritten);
    wp_wal_init(wal, wal->vfs, wal->segment_size);
}

/* ---- Appending ---- */

static wp_status moved(const wp_wal *wal, wp_wal_move move)
{
    if (wal->observer.moved)
        wal->observer.moved(wal->observer.context, move);
    return WP_OK;
}

static wp_status make_room(wp_wal *wal, size_t more)
{
    size_t needed = wal->inserted - wal->written + more;
    if (needed <= wal->unwritten_room)
        return WP_OK;
    uint8_t *grown = realloc(wal->unwritten, 2 * needed);
    if (!grown)
        return WP_OUT_OF_MEMORY();
    wal->unwritten = grown;
    wal->unwritten_room = 2 * needed;
    return WP_OK;
}

wp_status wp_wal_insert(wp_wal *wal, const uint8_t *payload, size_t size)
{
    size_t used = wal->inserted - wal->written, frame_size = WP_FRAME_HEADER_SIZE + size;
    if (frame_size > WP_MAX_FRAME_SIZE)
        return WP_FAIL(WP_INVALID, "a WAL record of %zu bytes is too large", size);
    WP_TRY(make_room(wal, frame_size));
    uint8_t *frame = wal->unwritten + used;
    wp_store32(frame + 4, (uint32_t)frame_size);
    wp_store64(frame + 8, wal->inserted);
    memcpy(frame + WP_FRAME_HEADER_SIZE, payload, size);
    wp_seal(frame, frame_size);
    wal->inserted += frame_size;
    return moved(wal, WP_WAL_INSERTED);
}

wp_status wp_wal_insert_frames(wp_wal *wal, const uint8_t *frames, size_t size)
{
    WP_TRY(make_room(wal, size));
    memcpy(wal->unwritten + (wal->inserted - wal->written), frames, size);
    wal->inserted += size;
    return WP_OK;
}

static wp_status open_for_writing(wp_wal *wal, uint64_t number, int *file)
{
    if (wal->writing_count > 0 && wal->writing[wal->writing_count - 1].number == number) {
        *file = wal->writing[wal->writing_count - 1].file;
        return WP_OK;
    }
    wp_segment *grown = realloc(wal->writing, (wal->writing_count + 1) * sizeof *grown);
    if (!grown)
        return WP_OUT_OF_MEMORY();
    wal->writing = grown;
    wp_name name = name_of(number);
    int error = wal->vfs->open(wal->vfs, name.text, false, file);
    if (error == ENOENT) {
        error = wal->vfs->open(wal->vfs, name.text, true, file);
        wal->names_changed = true;
    }
    WP_TRY(wp_io(error, "open", name.text));
    grown[wal->writing_count++] = (wp_segment){number, *file};
    return wp_io(wal->vfs->allocate(wal->vfs, *file, 0, wal->segment_size), "allocate", name.text);
}

wp_status wp_wal_write(wp_wal *wal)
{
    if (wal->written == wal->inserted)
        return WP_OK;
    for (wp_lsn at = wal->written; at < wal->inserted;) {
        uint64_t number = at / wal->segment_size;
        size_t size = rest_of_segment(wal, at, wal->inserted - at);
        int file;
        WP_TRY(open_for_writing(wal, number, &file));
        int error = wp_vfs_write(wal->vfs, file, wal->unwritten + (at - wal->written), size,
                                 at % wal->segment_size);
        if (error != 0)
            return wp_io(error, "write", name_of(number).text);
        at += size;
    }
    wal->written = wal->inserted;
    return moved(wal, WP_WAL_WRITTEN);
}

wp_status wp_wal_sync(wp_wal *wal)
{
    for (size_t i = 0; i < wal->writing_count; i++) {
        int error = wal->vfs->sync(wal->vfs, wal->writing[i].file);
        if (error != 0)
            return wp_io(error, "sync", name_of(wal->writing[i].number).text);
    }
    /* A cut's unlinks need this.  So does a new segment, under strict POSIX. */
    if (wal->names_changed)
        WP_TRY(wp_vfs_sync_folder(wal->vfs));
    WP_TRY(wp_flush_mark_set(&wal->mark, wal->written));
    wal->names_changed = wal->is_cut = false;
    wal->flushed = wal->written;

    size_t still_open = 0;
    for (size_t i = 0; i < wal->writing_count; i++) {
        if (wal->writing[i].number == wal->written / wal->segment_size)
            wal->writing[still_open++] = wal->writing[i];
        else
            wp_vfs_close(wal->vfs, &wal->writing[i].file);
    }
    wal->writing_count = still_open;
    return moved(wal, WP_WAL_FLUSHED);
}

wp_status wp_wal_flush(wp_wal *wal, wp_lsn lsn)
{
    if (lsn <= wal->flushed)
        return WP_OK;
    WP_TRY(wp_wal_write(wal));
    return wp_wal_sync(wal);
}

/* ---- Reading ---- */

wp_status wp_wal_read_bytes(wp_wal *wal, wp_lsn from, uint8_t *bytes, size_t size)
{
    while (size > 0) {
        uint64_t number = from / wal->segment_size;
        size_t part = rest_of_segment(wal, from, size);
        int error = 0;
        if (wal->reading.file == WP_NO_FILE || wal->reading.number != number) {
            wp_vfs_close(wal->vfs, &wal->reading.file);
            wal->reading.number = number;
            error = wal->vfs->open(wal->vfs, name_of(number).text, false, &wal->reading.file);
            if (error == ENOENT)
                return WP_FAIL(WP_NOT_FOUND, "\"%s\" is missing", name_of(number).text);
        }
        if (error == 0)
            error =
                wal->vfs->read(wal->vfs, wal->reading.file, bytes, part, from % wal->segment_size);
        if (error != 0)
            return wp_io(error, "read", name_of(number).text);
        from += part;
        bytes += part;
        size -= part;
    }
    return WP_OK;
}

wp_status wp_wal_read_inserted(wp_wal *wal, wp_lsn from, uint8_t *bytes, size_t size)
{
    size_t in_files = wp_min(size, wal->written - wp_min(from, wal->written));
    if (in_files < size)
        memcpy(bytes + in_files, wal->unwritten + (from + in_files - wal->written),
               size - in_files);
    return wp_wal_read_bytes(wal, from, bytes, in_files);
}

wp_status wp_check_frames(const uint8_t *bytes, size_t size, wp_lsn start, size_t *whole)
{
    for (*whole = 0; size - *whole >= WP_FRAME_HEADER_SIZE;) {
        const uint8_t *frame = bytes + *whole;
        size_t frame_size = wp_load32(frame + 4);
        wp_lsn at = start + *whole;
        if (frame_size < WP_FRAME_HEADER_SIZE || frame_size > WP_MAX_FRAME_SIZE ||
            wp_load64(frame + 8) != at)
            return WP_FAIL(WP_CORRUPT, "no WAL record starts at %" PRIu64, at);
        if (frame_size > size - *whole)
            break;
        if (!wp_sealed(frame, frame_size))
            return WP_FAIL(WP_CORRUPT, "the WAL record at %" PRIu64 " fails its CRC", at);
        *whole += frame_size;
    }
    return WP_OK;
}

wp_status wp_wal_read(wp_wal *wal, wp_lsn start, wp_frame *frame)
{
    WP_TRY(wp_wal_read_bytes(wal, start, frame->bytes, WP_FRAME_HEADER_SIZE));
    size_t size = wp_load32(frame->bytes + 4);
    if (size < WP_FRAME_HEADER_SIZE || size > WP_MAX_FRAME_SIZE ||
        wp_load64(frame->bytes + 8) != start)
        return WP_FAIL(WP_NOT_FOUND, "no WAL record starts here");
    frame->end = start + size;
    frame->payload = frame->bytes + WP_FRAME_HEADER_SIZE;
    frame->payload_size = size - WP_FRAME_HEADER_SIZE;
    WP_TRY(wp_wal_read_bytes(wal, start + WP_FRAME_HEADER_SIZE, frame->bytes + WP_FRAME_HEADER_SIZE,
                             frame->payload_size));
    return wp_sealed(frame->bytes, size) ? WP_OK : WP_FAIL(WP_NOT_FOUND, "a WAL record is torn");
}

/* ---- Whole segments ---- */

typedef struct {
    wp_wal *wal;
    uint64_t highest; /* of all segments */
    wp_lsn keep;
    bool changed;
    wp_vfs *target;
} sweep;

static wp_status each_segment(sweep *state, wp_status (*visit)(sweep *, uint64_t number))
{
    uint64_t *numbers;
    size_t count;
    wp_vfs_close(state->wal->vfs, &state->wal->reading.file);
    WP_TRY(wp_vfs_numbers(state->wal->vfs, WP_WAL_PREFIX, &numbers, &count));
    state->highest = count > 0 ? numbers[count - 1] : 0;
    wp_status status = WP_OK;
    for (size_t i = 0; status == WP_OK && i < count; i++)
        status = visit(state, numbers[i]);
    free(numbers);
    return status;
}

static wp_status trim_segment(sweep *state, uint64_t number)
{
    wp_wal *wal = state->wal;
    wp_name name = name_of(number);
    uint64_t last = wal->written / wal->segment_size;
    if (number < last)
        return WP_OK;
    if (number > last)
        return wp_io(wal->vfs->unlink(wal->vfs, name.text), "remove", name.text);
    int file = WP_NO_FILE;
    int error = wal->vfs->open(wal->vfs, name.text, false, &file);
    if (error == 0)
        error = wal->vfs->truncate(wal->vfs, file, wal->written % wal->segment_size);
    wp_vfs_close(wal->vfs, &file);
    return wp_io(error, "truncate", name.text);
}

wp_status wp_wal_trim(wp_wal *wal)
{
    return each_segment(&(sweep){.wal = wal}, trim_segment);
}

wp_status wp_wal_cut(wp_wal *wal, wp_lsn end)
{
    int file;
    /* First, or a start would take the cut for damage. */
    WP_TRY(wp_flush_mark_lower(&wal->mark, end));
    close_writing(wal);
    wal->inserted = wal->written = wal->flushed = end;
    wal->is_cut = true;
    wal->names_changed = true;
    WP_TRY(wp_wal_trim(wal));
    /* The next sync must cover the segment that was truncated. */
    return open_for_writing(wal, end / wal->segment_size, &file);
}

static wp_status recycle_segment(sweep *state, uint64_t number)
{
    wp_wal *wal = state->wal;
    wp_name name = name_of(number);
    if (number >= state->keep / wal->segment_size)
        return WP_OK;
    state->changed = true;
    wal->removed = wp_max(wal->removed, (number + 1) * wal->segment_size);
    if (state->highest >= wal->inserted / wal->segment_size + SPARE_SEGMENTS)
        return wp_io(wal->vfs->unlink(wal->vfs, name.text), "remove", name.text);
    wp_name future = name_of(++state->highest);
    return wp_io(wal->vfs->rename(wal->vfs, name.text, future.text), "rename", name.text);
}

wp_status wp_wal_recycle(wp_wal *wal, wp_lsn keep)
{
    sweep state = {.wal = wal, .keep = wp_min(keep, wal->retained)};
    WP_TRY(each_segment(&state, recycle_segment));
    /* Frames synced under a name that power loss can take back would be lost with it. */
    return state.changed ? wp_vfs_sync_folder(wal->vfs) : WP_OK;
}

static wp_status copy_segment(sweep *state, uint64_t number)
{
    wp_wal *wal = state->wal;
    wp_lsn at = number * wal->segment_size, end = wp_min(wal->flushed, at + wal->segment_size);
    if (at >= end)
        return WP_OK;
    wp_name name = name_of(number);
    int file = WP_NO_FILE;
    wp_status status =
        wp_io(state->target->open(state->target, name.text, true, &file), "create", name.text);
    uint8_t chunk[4 * WP_PAGE_SIZE];
    for (; status == WP_OK && at < end; at += sizeof chunk) {
        size_t size = wp_min(sizeof chunk, end - at);
        status = wp_wal_read_bytes(wal, at, chunk, size);
        if (status == WP_OK)
            status = wp_io(wp_vfs_write(state->target, file, chunk, size, at % wal->segment_size),
                           "write", name.text);
    }
    wp_vfs_close(state->target, &file);
    return status;
}

wp_status wp_wal_copy(wp_wal *wal, wp_vfs *target)
{
    return each_segment(&(sweep){.wal = wal, .target = target}, copy_segment);
}

/* ---- Retention ---- */

wp_status wp_wal_set_retention(wp_wal *wal, bool on)
{
    int file = WP_NO_FILE;
    int error = on ? wal->vfs->open(wal->vfs, WP_RETENTION_NAME, true, &file)
                   : wal->vfs->unlink(wal->vfs, WP_RETENTION_NAME);
    wp_vfs_close(wal->vfs, &file);
    if (on || error != ENOENT)
        WP_TRY(wp_io(error, on ? "create" : "remove", WP_RETENTION_NAME));
    wal->retained = on ? wal->removed : WP_NOTHING_RETAINED;
    return wp_vfs_sync_folder(wal->vfs);
}

wp_status wp_wal_load_retention(wp_wal *wal, wp_lsn redo)
{
    uint64_t *numbers, oldest = redo / wal->segment_size;
    size_t count;
    WP_TRY(wp_vfs_numbers(wal->vfs, WP_WAL_PREFIX, &numbers, &count));
    wal->removed = (count > 0 ? wp_min(numbers[0], oldest) : oldest) * wal->segment_size;
    free(numbers);

    bool has_slot;
    WP_TRY(wp_slot_exists(wal->vfs, &has_slot));
    wal->retained = has_slot ? wal->removed : WP_NOTHING_RETAINED;
    return WP_OK;
}
