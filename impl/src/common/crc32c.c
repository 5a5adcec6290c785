/* CRC-32C (Castagnoli): with the processor's instruction where it has one, and else by table. */
#include "common/crc32c.h"

#include <pthread.h>

#define REFLECTED_POLYNOMIAL 0x82F63B78u

typedef uint32_t crc_function(uint32_t crc, const uint8_t *bytes, size_t size);

/* table[k][b] is the CRC of byte b followed by k zero bytes. */
static uint32_t table[8][256];
static crc_function *fastest;
static pthread_once_t prepared = PTHREAD_ONCE_INIT;

static uint32_t by_table(uint32_t crc, const uint8_t *bytes, size_t size)
{
    for (; size >= 8; bytes += 8, size -= 8) {
        uint32_t low = wp_load32(bytes) ^ crc;
        crc = table[7][low & 255] ^ table[6][low >> 8 & 255] ^ table[5][low >> 16 & 255] ^
              table[4][low >> 24] ^ table[3][bytes[4]] ^ table[2][bytes[5]] ^ table[1][bytes[6]] ^
              table[0][bytes[7]];
    }
    for (; size > 0; bytes++, size--)
        crc = crc >> 8 ^ table[0][(crc ^ *bytes) & 255];
    return crc;
}

#ifdef __x86_64__
#include <nmmintrin.h>

/* The instruction takes three cycles but can begin in each, so three lanes run side by side. */
#define LANE_SIZE ((size_t)680)

/* skip[k][b] is what byte k of a CRC, being b, turns into over a lane of zeros. */
static uint32_t skip[4][256];

static uint32_t skip_lane(uint64_t crc)
{
    return skip[0][crc & 255] ^ skip[1][crc >> 8 & 255] ^ skip[2][crc >> 16 & 255] ^
           skip[3][crc >> 24 & 255];
}

__attribute__((target("sse4.2"))) static inline uint64_t add_word(uint64_t crc, const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return _mm_crc32_u64(crc, word);
}

__attribute__((target("sse4.2"))) static uint32_t by_sse42(uint32_t crc, const uint8_t *bytes,
                                                           size_t size)
{
    for (; size >= 3 * LANE_SIZE; bytes += 3 * LANE_SIZE, size -= 3 * LANE_SIZE) {
        uint64_t first = crc, second = 0, third = 0;
        for (const uint8_t *at = bytes; at < bytes + LANE_SIZE; at += 8) {
            first = add_word(first, at);
            second = add_word(second, at + LANE_SIZE);
            third = add_word(third, at + 2 * LANE_SIZE);
        }
        crc = skip_lane(skip_lane(first) ^ second) ^ (uint32_t)third;
    }
    for (; size >= 8; bytes += 8, size -= 8)
        crc = (uint32_t)add_word(crc, bytes);
    for (; size > 0; bytes++, size--)
        crc = _mm_crc32_u8(crc, *bytes);
    return crc;
}

static crc_function *prepare_hardware(void)
{
    static const uint8_t zeros[LANE_SIZE];
    if (!__builtin_cpu_supports("sse4.2"))
        return by_table;
    for (int k = 0; k < 4; k++)
        for (uint32_t byte = 0; byte < 256; byte++)
            skip[k][byte] = by_sse42(byte << 8 * k, zeros, sizeof zeros);
    return by_sse42;
}
#else
static crc_function *prepare_hardware(void)
{
    return by_table;
}
#endif

static void prepare(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int k = 0; k < 8; k++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? REFLECTED_POLYNOMIAL : 0);
            table[k][byte] = crc;
        }
    }
    fastest = prepare_hardware();
}

uint32_t wp_crc32c(const uint8_t *bytes, size_t size)
{
    pthread_once(&prepared, prepare);
    return ~fastest(UINT32_MAX, bytes, size);
}

uint32_t wp_crc32c_portable(const uint8_t *bytes, size_t size)
{
    pthread_once(&prepared, prepare);
    return ~by_table(UINT32_MAX, bytes, size);
}
