#include "common/pglz.h"

#define MIN_MATCH 3
#define LONG_MATCH 18
#define MAX_MATCH (LONG_MATCH + 255)
#define WINDOW 4096
#define HASH_BITS 12
#define MAX_PROBES 16

/* Earlier positions with the same hash, newest first.  Each is stored plus one; 0 ends a chain. */
typedef struct {
    uint32_t newest[1 << HASH_BITS];
    uint32_t older[WINDOW];
} history;

static uint32_t hash(const uint8_t *at)
{
    return (wp_load16(at) | (uint32_t)at[2] << 16) * 2654435761u >> (32 - HASH_BITS);
}

static void remember(history *seen, const uint8_t *input, size_t size, size_t at)
{
    if (at + MIN_MATCH > size)
        return;
    uint32_t *newest = &seen->newest[hash(input + at)];
    seen->older[at % WINDOW] = *newest;
    *newest = (uint32_t)at + 1;
}

static size_t longest_match(const history *seen, const uint8_t *input, size_t size, size_t at,
                            size_t *distance)
{
    size_t limit = wp_min(MAX_MATCH, size - at), best = 0;
    uint32_t link = limit < MIN_MATCH ? 0 : seen->newest[hash(input + at)];
    for (int probe = 0; probe < MAX_PROBES && link != 0 && best < limit; probe++) {
        size_t from = link - 1, length = 0;
        if (at - from >= WINDOW)
            break;
        while (length < limit && input[from + length] == input[at + length])
            length++;
        if (length > best) {
            best = length;
            *distance = at - from;
        }
        link = seen->older[from % WINDOW];
    }
    return best;
}

size_t wp_pglz_compress(const uint8_t *input, size_t size, uint8_t *output, size_t room)
{
    history seen;
    memset(seen.newest, 0, sizeof seen.newest);
    size_t used = 0, control = 0;
    for (size_t at = 0, item = 0; at < size; item = (item + 1) % 8) {
        size_t distance = 0, length = longest_match(&seen, input, size, at, &distance);
        size_t item_size = length < MIN_MATCH ? 1 : length < LONG_MATCH ? 2 : 3;
        if (used + (item == 0) + item_size > room)
            return 0;
        if (item == 0) {
            control = used++;
            output[control] = 0;
        }
        if (length < MIN_MATCH) {
            length = 1;
            output[used++] = input[at];
        } else {
            output[control] |= 1 << item;
            output[used++] =
                (uint8_t)(distance >> 8 << 4 | (wp_min(length, LONG_MATCH) - MIN_MATCH));
            output[used++] = (uint8_t)distance;
            if (length >= LONG_MATCH)
                output[used++] = (uint8_t)(length - LONG_MATCH);
        }
        for (; length > 0; length--)
            remember(&seen, input, size, at++);
    }
    return used;
}

bool wp_pglz_decompress(const uint8_t *input, size_t size, uint8_t *output, size_t expected)
{
    size_t at = 0, made = 0;
    while (at < size) {
        unsigned control = input[at++];
        for (int item = 0; item < 8 && at < size; item++, control >>= 1) {
            if (!(control & 1)) {
                if (made == expected)
                    return false;
                output[made++] = input[at++];
                continue;
            }
            size_t length = (input[at] & 15u) + MIN_MATCH;
            if (size - at < (length == LONG_MATCH ? 3u : 2u))
                return false;
            size_t distance = (size_t)(input[at] >> 4) << 8 | input[at + 1];
            at += 2;
            if (length == LONG_MATCH)
                length += input[at++];
            if (distance == 0 || distance > made || length > expected - made)
                return false;
            for (; length > 0; length--, made++)
                output[made] = output[made - distance];
        }
    }
    return made == expected;
}
