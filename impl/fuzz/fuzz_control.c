/* The input is edits of the control file: an offset and a byte.  An odd last byte breaks the CRC.
 */
#include "wreck.h"

#include "common/crc32c.h"

#define SEGMENT_SIZE_AT 16
#define LARGEST_SEGMENT (1u << 16)

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    wreck store = new_wreck();
    uint8_t control[WP_CONTROL_SIZE];
    wp_sim_peek(store.disk, WP_SIM_CACHED, WP_CONTROL_NAME, control, sizeof control, 0);
    for (; size >= 2; bytes += 2, size -= 2)
        control[bytes[0] % sizeof control] = bytes[1];
    /* The simulated disk would hold a segment whole. */
    wp_store32(control + SEGMENT_SIZE_AT, wp_load32(control + SEGMENT_SIZE_AT) % LARGEST_SEGMENT);
    if (size == 0)
        wp_seal(control, sizeof control);
    overwrite(&store, WP_CONTROL_NAME, 0, control, sizeof control);
    judge(store);
    return 0;
}
