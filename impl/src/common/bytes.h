/* Every stored number is little-endian, and may be unaligned. */
#ifndef WP_BYTES_H
#define WP_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint16_t wp_load16(const uint8_t *at)
{
    return (uint16_t)(at[0] | at[1] << 8);
}

static inline uint32_t wp_load32(const uint8_t *at)
{
    return wp_load16(at) | (uint32_t)wp_load16(at + 2) << 16;
}

static inline uint64_t wp_load64(const uint8_t *at)
{
    return wp_load32(at) | (uint64_t)wp_load32(at + 4) << 32;
}

static inline void wp_store16(uint8_t *at, uint16_t value)
{
    at[0] = (uint8_t)value;
    at[1] = (uint8_t)(value >> 8);
}

static inline void wp_store32(uint8_t *at, uint32_t value)
{
    wp_store16(at, (uint16_t)value);
    wp_store16(at + 2, (uint16_t)(value >> 16));
}

static inline void wp_store64(uint8_t *at, uint64_t value)
{
    wp_store32(at, (uint32_t)value);
    wp_store32(at + 4, (uint32_t)(value >> 32));
}

static inline bool wp_all_zero(const uint8_t *bytes, size_t size)
{
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static inline uint64_t wp_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t wp_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

#endif
