/*
 * For the fuzzers of stored files: a crashed store on the simulated disk, which the input damages
 * further.  It has WAL of every kind to replay, and a torn page whose copy is in the buffer.
 */
#ifndef FUZZ_WRECK_H
#define FUZZ_WRECK_H

#include "../tests/support.h"
#include "sim_disk.h"
#include "store/store.h"

typedef struct {
    wp_sim *disk;
    wp_lsn wal_end;
} wreck;

wreck new_wreck(void);
void overwrite(const wreck *store, const char *name, uint64_t at, const uint8_t *bytes,
               size_t size);

/* Opens and frees it.  Either that works and lasts, or it is refused and no file has changed. */
void judge(wreck store);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#endif
