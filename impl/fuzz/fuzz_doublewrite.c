/* The input is edits of the double-write buffer: a slot with flags, an offset, and a byte. */
#include "wreck.h"

#include "common/crc32c.h"

#define EDIT_SIZE 4
#define SEAL_PAGE 4
#define SEAL_SLOT 8

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    wreck store = new_wreck();
    for (; size >= EDIT_SIZE; bytes += EDIT_SIZE, size -= EDIT_SIZE) {
        uint8_t slot[WP_SLOT_SIZE];
        uint64_t at = bytes[0] % 4 * WP_SLOT_SIZE;
        wp_sim_peek(store.disk, WP_SIM_CACHED, WP_DOUBLEWRITE_NAME, slot, sizeof slot, at);
        slot[wp_load16(bytes + 1) % sizeof slot] = bytes[3];
        if (bytes[0] & SEAL_PAGE)
            wp_seal(slot + WP_SLOT_HEADER_SIZE, WP_PAGE_SIZE);
        if (bytes[0] & SEAL_SLOT)
            wp_seal(slot, sizeof slot);
        overwrite(&store, WP_DOUBLEWRITE_NAME, at, slot, sizeof slot);
    }
    judge(store);
    return 0;
}
