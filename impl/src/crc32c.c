/* CRC-32C (Castagnoli), eight bytes at a time. */
#include "crc32c.h"

#include <pthread.h>

#define REFLECTED_POLYNOMIAL 0x82F63B78u

/* table[k][b] is the CRC of byte b followed by k zero bytes. */
static uint32_t table[8][256];
static pthread_once_t table_filled = PTHREAD_ONCE_INIT;

static void fill_table(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int k = 0; k < 8; k++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? REFLECTED_POLYNOMIAL : 0);
            table[k][byte] = crc;
        }
    }
}

uint32_t wp_crc32c(const uint8_t *bytes, size_t size)
{
    pthread_once(&table_filled, fill_table);
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; bytes += 8, size -= 8) {
        uint32_t low = wp_load32(bytes) ^ crc;
        crc = table[7][low & 255] ^ table[6][low >> 8 & 255] ^ table[5][low >> 16 & 255] ^
              table[4][low >> 24] ^ table[3][bytes[4]] ^ table[2][bytes[5]] ^ table[1][bytes[6]] ^
              table[0][bytes[7]];
    }
    for (; size > 0; bytes++, size--)
        crc = crc >> 8 ^ table[0][(crc ^ *bytes) & 255];
    return ~crc;
}
