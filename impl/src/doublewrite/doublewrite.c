#include "doublewrite/doublewrite.h"

#include <errno.h>
#include <stdlib.h>

_Static_assert(WP_MAX_COPY_SPACE <= WP_SLOT_SIZE, "a copy that does not compress fits its slot");

static wp_status buffer_io(int error, const char *verb)
{
    return wp_io(error, verb, WP_DOUBLEWRITE_NAME);
}

static size_t next_block(size_t offset)
{
    return (offset + WP_DEVICE_BLOCK_SIZE - 1) / WP_DEVICE_BLOCK_SIZE * WP_DEVICE_BLOCK_SIZE;
}

wp_status wp_doublewrite_init(wp_doublewrite *buffer, wp_vfs *vfs, uint32_t count)
{
    *buffer = (wp_doublewrite){.vfs = vfs,
                               .file = WP_NO_FILE,
                               .slots = calloc(count + 1, sizeof(wp_slot_state)),
                               .extents = calloc(count + 1, sizeof(wp_extent)),
                               .count = count,
                               .per_extent = WP_SLOTS_PER_EXTENT};
    return buffer->slots && buffer->extents ? WP_OK : WP_OUT_OF_MEMORY();
}

void wp_doublewrite_close(wp_doublewrite *buffer)
{
    wp_vfs_close(buffer->vfs, &buffer->file);
    free(buffer->slots);
    free(buffer->extents);
}

static int open_file(wp_doublewrite *buffer, bool create)
{
    if (buffer->file != WP_NO_FILE)
        return 0;
    return buffer->vfs->open(buffer->vfs, WP_DOUBLEWRITE_NAME, create, &buffer->file);
}

/* ---- At a start ---- */

/* Reads only as far as there are copies, which is seldom a tenth of the extent. */
static wp_status scan_extent(wp_doublewrite *buffer, uint64_t start, wp_visit_copy *visit,
                             void *context)
{
    uint8_t bytes[WP_DEVICE_BLOCK_SIZE + WP_MAX_COPY_SPACE];
    wp_copy copy;
    wp_copy_label found = {0};
    uint64_t generation = 0;
    for (size_t place = 0, end = 0; place < buffer->per_extent; place++) {
        WP_TRY(buffer_io(
            buffer->vfs->read(buffer->vfs, buffer->file, bytes, sizeof bytes, start + end),
            "read"));
        size_t gaps[] = {0, next_block(end) - end}, gap = 0, space = 0;
        for (size_t i = 0; i < 2 && space == 0; i++) {
            gap = gaps[i];
            space = wp_copy_check(bytes + gap, sizeof bytes - gap, &found);
            if (found.place != place || (place > 0 && found.generation != generation))
                space = 0;
        }
        if (space == 0)
            break;
        if (!wp_copy_unpack(bytes + gap, &copy))
            return WP_FAIL(WP_CORRUPT, "a copy in \"%s\" is malformed, though its CRC is right",
                           WP_DOUBLEWRITE_NAME);
        WP_TRY(visit(context, &copy));
        generation = found.generation;
        end += gap + space;
    }
    return WP_OK;
}

wp_status wp_doublewrite_scan(wp_doublewrite *buffer, wp_visit_copy *visit, void *context)
{
    uint64_t size = 0;
    int error = open_file(buffer, false);
    if (error == 0)
        error = buffer->vfs->size(buffer->vfs, buffer->file, &size);
    WP_TRY(buffer_io(error == ENOENT ? 0 : error, "open"));
    for (uint64_t start = 0; start < size; start += buffer->per_extent * WP_SLOT_SIZE)
        WP_TRY(scan_extent(buffer, start, visit, context));
    return WP_OK;
}

wp_status wp_doublewrite_clear(wp_doublewrite *buffer, uint64_t secret)
{
    wp_vfs *vfs = buffer->vfs;
    buffer->generation = secret;
    WP_TRY(buffer_io(open_file(buffer, true), "create"));
    WP_TRY(buffer_io(vfs->truncate(vfs, buffer->file, 0), "truncate"));
    if (buffer->count > 0)
        WP_TRY(buffer_io(vfs->allocate(vfs, buffer->file, 0, buffer->count * WP_SLOT_SIZE),
                         "allocate"));
    /* Before any copy is written, as the generations of the last start are about to come again. */
    WP_TRY(wp_doublewrite_sync(buffer));
    return wp_vfs_sync_folder(vfs);
}

/* ---- Writing ---- */

/* In the extent that begins with slot `first`. */
static uint32_t room_in(const wp_doublewrite *buffer, uint32_t first)
{
    const wp_extent *extent = &buffer->extents[first / buffer->per_extent];
    uint32_t slots = (uint32_t)wp_min(buffer->per_extent, buffer->count - first);
    return extent->live == 0 ? slots : slots - extent->filled;
}

uint32_t wp_doublewrite_room(const wp_doublewrite *buffer)
{
    uint32_t room = 0;
    for (uint32_t first = 0; first < buffer->count; first += buffer->per_extent)
        room += room_in(buffer, first);
    return room;
}

wp_status wp_doublewrite_append(wp_doublewrite *buffer, uint8_t *copies, uint32_t count,
                                uint32_t *slots)
{
    for (uint32_t first = 0; count > 0; first += buffer->per_extent) {
        wp_extent *extent = &buffer->extents[first / buffer->per_extent];
        uint32_t taken = (uint32_t)wp_min(count, room_in(buffer, first));
        if (taken == 0)
            continue;
        if (extent->live == 0)
            *extent = (wp_extent){.generation = ++buffer->generation};
        /* A data write may rely on a synced copy, so its block is not written again. */
        if (extent->syncs != buffer->syncs)
            extent->end = next_block(extent->end);
        size_t size = 0;
        for (uint32_t i = 0; i < taken; i++, extent->filled++, extent->live++) {
            size +=
                wp_copy_seal(copies + size, (wp_copy_label){extent->generation, extent->filled});
            *slots++ = first + extent->filled;
            buffer->slots[first + extent->filled] = WP_SLOT_CLAIMED;
        }
        WP_TRY(buffer_io(wp_vfs_write(buffer->vfs, buffer->file, copies, size,
                                      first * WP_SLOT_SIZE + extent->end),
                         "write"));
        extent->end += size;
        extent->syncs = buffer->syncs;
        copies += size;
        count -= taken;
    }
    return WP_OK;
}

wp_status wp_doublewrite_sync(wp_doublewrite *buffer)
{
    buffer->syncs++;
    return buffer_io(buffer->vfs->sync(buffer->vfs, buffer->file), "sync");
}

uint32_t wp_doublewrite_relabel(wp_doublewrite *buffer, wp_slot_state from, wp_slot_state to)
{
    uint32_t changed = 0;
    for (uint32_t slot = 0; slot < buffer->count; slot++) {
        if (buffer->slots[slot] == from) {
            buffer->slots[slot] = to;
            buffer->extents[slot / buffer->per_extent].live -= to == WP_SLOT_FREE;
            changed++;
        }
    }
    return changed;
}
