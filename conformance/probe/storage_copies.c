/* Decodes the double-write buffer's slots from its bytes, without the engine's scan. */
#include "common/crc32c.h"
#include "storage_rig.h"

#define HEADER_SIZE 32
#define BLOCK 4096

/* The extent that holds the slot in question.  No copy of the probe's pages reaches past this. */
static uint8_t extent[MAX_SLOTS * WP_SLOT_SIZE];

typedef struct {
    size_t at, size; /* the size is 0 if there is no copy */
    uint64_t generation;
} location;

static uint64_t extent_start(uint32_t slot)
{
    return (slot - slot % rig.slots_per_extent) * WP_SLOT_SIZE;
}

static size_t extent_size(void)
{
    return wp_min(rig.slots_per_extent, MAX_SLOTS) * WP_SLOT_SIZE;
}

static void load_extent(wp_sim_view view, uint32_t slot)
{
    wp_sim_peek(rig.disk, view, WP_DOUBLEWRITE_NAME, extent, extent_size(), extent_start(slot));
}

static location copy_at(size_t at, uint32_t place, uint64_t generation)
{
    if (at + HEADER_SIZE > extent_size())
        return (location){0};
    const uint8_t *bytes = extent + at;
    location found = {at, wp_load16(bytes + 4), wp_load64(bytes + 8)};
    bool is_whole = found.size >= HEADER_SIZE && at + found.size <= extent_size() &&
                    wp_sealed(bytes, found.size);
    bool belongs = wp_load16(bytes + 6) == place && (place == 0 || found.generation == generation);
    return is_whole && belongs ? found : (location){0};
}

static location locate(uint32_t slot)
{
    location found = copy_at(0, 0, 0);
    for (uint32_t place = 1; found.size && place <= slot % rig.slots_per_extent; place++) {
        size_t end = (found.at + found.size + 7) / 8 * 8;
        location next = copy_at(end, place, found.generation);
        found =
            next.size ? next : copy_at((end + BLOCK - 1) / BLOCK * BLOCK, place, found.generation);
    }
    return found;
}

static bool is_same(location a, location b)
{
    return a.at == b.at && a.size == b.size && a.generation == b.generation;
}

static void print_copy(const char *key, location copy)
{
    const uint8_t *bytes = extent + copy.at;
    uint8_t image[WP_PAGE_SIZE];
    uint32_t page = page_number((wp_page_id){wp_load32(bytes + 16), wp_load32(bytes + 20)});
    json_open(key, '{');
    json_number("page", copy.size ? page : 0);
    if (copy.size && wp_image_unpack(bytes + HEADER_SIZE, copy.size - HEADER_SIZE, image))
        print_page("image", image, page, true);
    else
        print_no_page("image");
    json_number("redo", copy.size ? log_number(&rig.log, wp_load64(bytes + 24)) : 0);
    json_close('}');
}

static bool shares_a_block(const wp_sim_change *change, uint64_t at, size_t size)
{
    return change->kind == WP_SIM_WRITE && size > 0 &&
           change->offset / BLOCK <= (at + size - 1) / BLOCK &&
           at / BLOCK <= (change->offset + change->size - 1) / BLOCK;
}

void print_slot_block(uint32_t slot)
{
    json_open(NULL, '{');
    load_extent(WP_SIM_CACHED, slot);
    print_copy("cached", locate(slot));
    load_extent(WP_SIM_DURABLE, slot);
    location durable = locate(slot), before = durable;
    print_copy("durable", durable);
    size_t count;
    const wp_sim_change *changes = wp_sim_unsynced(rig.disk, WP_DOUBLEWRITE_NAME, &count);
    json_open("unsynced", '[');
    for (size_t i = 0; i < count; i++) {
        apply_change(extent, extent_size(), extent_start(slot), &changes[i]);
        location after = locate(slot);
        if (!is_same(after, before))
            print_copy(NULL, after);
        /* A device may spoil all of a block that it is writing. */
        else if (is_same(after, durable) &&
                 shares_a_block(&changes[i], extent_start(slot) + after.at, after.size))
            print_copy(NULL, (location){0});
        before = after;
    }
    json_close(']');
    json_close('}');
}

uint64_t last_byte_of_copy(uint32_t slot)
{
    load_extent(WP_SIM_CACHED, slot);
    location copy = locate(slot);
    return copy.size ? extent_start(slot) + copy.at + copy.size - 1 : 0;
}
