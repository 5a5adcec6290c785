#include "doublewrite/doublewrite.h"

#include <errno.h>
#include <stdlib.h>

#include "common/crc32c.h"

#define LAYOUT_VERSION 1

static wp_status copies_io(int error, const char *verb)
{
    return wp_io(error, verb, WP_DOUBLEWRITE_NAME);
}

void wp_slot_seal(uint8_t *slot, wp_page_id id, wp_lsn redo)
{
    memset(slot, 0, WP_SLOT_HEADER_SIZE);
    wp_store32(slot + 4, LAYOUT_VERSION);
    wp_store32(slot + 8, id.relation);
    wp_store32(slot + 12, id.block);
    wp_store64(slot + 16, redo);
    wp_seal(slot, WP_SLOT_SIZE);
}

bool wp_slot_decode(const uint8_t *slot, wp_copy *copy)
{
    *copy = (wp_copy){.id = {wp_load32(slot + 8), wp_load32(slot + 12)},
                      .redo = wp_load64(slot + 16),
                      .page = slot + WP_SLOT_HEADER_SIZE};
    return wp_load32(slot + 4) == LAYOUT_VERSION && wp_sealed(slot, WP_SLOT_SIZE);
}

wp_status wp_doublewrite_init(wp_doublewrite *copies, wp_vfs *vfs, uint32_t count)
{
    *copies = (wp_doublewrite){vfs, WP_NO_FILE, calloc(count + 1, sizeof(wp_slot_state)), count};
    return copies->slots ? WP_OK : WP_OUT_OF_MEMORY();
}

void wp_doublewrite_close(wp_doublewrite *copies)
{
    wp_vfs_close(copies->vfs, &copies->file);
    free(copies->slots);
}

static int open_file(wp_doublewrite *copies, bool create)
{
    if (copies->file != WP_NO_FILE)
        return 0;
    return copies->vfs->open(copies->vfs, WP_DOUBLEWRITE_NAME, create, &copies->file);
}

wp_status wp_doublewrite_on_disk(wp_doublewrite *copies, uint64_t *count)
{
    uint64_t size = 0;
    int error = open_file(copies, false);
    if (error == 0)
        error = copies->vfs->size(copies->vfs, copies->file, &size);
    *count = size / WP_SLOT_SIZE;
    return copies_io(error == ENOENT ? 0 : error, "open");
}

wp_status wp_doublewrite_read(wp_doublewrite *copies, uint64_t number, uint8_t *slot)
{
    wp_vfs *vfs = copies->vfs;
    return copies_io(vfs->read(vfs, copies->file, slot, WP_SLOT_SIZE, number * WP_SLOT_SIZE),
                     "read");
}

wp_status wp_doublewrite_clear(wp_doublewrite *copies)
{
    wp_vfs *vfs = copies->vfs;
    WP_TRY(copies_io(open_file(copies, true), "create"));
    WP_TRY(copies_io(vfs->truncate(vfs, copies->file, 0), "truncate"));
    if (copies->count > 0)
        WP_TRY(copies_io(vfs->allocate(vfs, copies->file, 0, copies->count * WP_SLOT_SIZE),
                         "allocate"));
    WP_TRY(wp_doublewrite_sync(copies));
    return wp_vfs_sync_folder(vfs);
}

wp_status wp_doublewrite_claim(wp_doublewrite *copies, uint32_t count, uint32_t *numbers)
{
    uint32_t found = 0;
    for (uint32_t slot = 0; slot < copies->count && found < count; slot++)
        if (copies->slots[slot] == WP_SLOT_FREE)
            numbers[found++] = slot;
    if (found < count)
        return WP_WAIT;
    for (uint32_t i = 0; i < count; i++)
        copies->slots[numbers[i]] = WP_SLOT_CLAIMED;
    return WP_OK;
}

wp_status wp_doublewrite_write(wp_doublewrite *copies, const uint8_t *slots,
                               const uint32_t *numbers, uint32_t count)
{
    for (uint32_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && numbers[end] == numbers[end - 1] + 1;)
            end++;
        WP_TRY(copies_io(wp_vfs_write(copies->vfs, copies->file, slots + first * WP_SLOT_SIZE,
                                      (end - first) * WP_SLOT_SIZE, numbers[first] * WP_SLOT_SIZE),
                         "write"));
    }
    return WP_OK;
}

wp_status wp_doublewrite_sync(wp_doublewrite *copies)
{
    return copies_io(copies->vfs->sync(copies->vfs, copies->file), "sync");
}

uint32_t wp_doublewrite_relabel(wp_doublewrite *copies, wp_slot_state from, wp_slot_state to)
{
    uint32_t changed = 0;
    for (uint32_t slot = 0; slot < copies->count; slot++) {
        if (copies->slots[slot] == from) {
            copies->slots[slot] = to;
            changed++;
        }
    }
    return changed;
}
