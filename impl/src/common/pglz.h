/*
 * PostgreSQL's own compression format.
 *
 * A control byte governs the next eight items, lowest bit first.  A 0 is one literal byte.  A 1
 * is a match of two bytes, oooollll oooooooo: copy llll + 3 bytes from o bytes back in the
 * output, which may overlap.  If llll is 15, a third byte adds to the length.
 */
#ifndef WP_PGLZ_H
#define WP_PGLZ_H

#include "common/bytes.h"

/* The size of the result, or 0 if it does not fit. */
size_t wp_pglz_compress(const uint8_t *input, size_t size, uint8_t *output, size_t room);

/* Whether the input is well formed and gives exactly `expected` bytes. */
bool wp_pglz_decompress(const uint8_t *input, size_t size, uint8_t *output, size_t expected);

#endif
