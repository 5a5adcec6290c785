#ifndef WP_CRC32C_H
#define WP_CRC32C_H

#include "common/bytes.h"

uint32_t wp_crc32c(const uint8_t *bytes, size_t size);

/* What wp_crc32c falls back on. */
uint32_t wp_crc32c_portable(const uint8_t *bytes, size_t size);

/* Every stored structure starts with the CRC-32C of the rest of it. */
static inline void wp_seal(uint8_t *bytes, size_t size)
{
    wp_store32(bytes, wp_crc32c(bytes + 4, size - 4));
}

static inline bool wp_sealed(const uint8_t *bytes, size_t size)
{
    return wp_load32(bytes) == wp_crc32c(bytes + 4, size - 4);
}

#endif
