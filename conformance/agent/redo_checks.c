/*
 * wal_consistency_checking for a sample of the records, since all of them would take gigabytes of
 * WAL. Such a record carries its pages, and any redo of it stops if its result differs.
 */
#include "agent.h"

#include <stdlib.h>

#define XLR_CHECK_CONSISTENCY 0x02
#define RM_HEAP2_ID 9
#define RM_BRIN_ID 17
#define RM_GENERIC_ID 20
#define SITES 1021
/* Of the records that one place inserts, the nth is checked with a chance of this over n. */
#define ALWAYS_CHECKED 6

static bool is_wanted;

uint8_t with_redo_check(uint8_t rmgr, uint8_t info, const void *caller)
{
    static uint32_t counts[SITES];
    static unsigned short seed[3];
    /* Only these can mask what redo need not restore. */
    bool has_mask = (rmgr >= RM_HEAP2_ID && rmgr <= RM_BRIN_ID) || rmgr == RM_GENERIC_ID;

    if (!is_wanted || !has_mask)
        return info;
    /* Its offset within a page is the same in every run. */
    uint32_t *count = &counts[((uintptr_t)caller % 4096 * 256 + info + rmgr) % SITES];
    return nrand48(seed) % ++*count < ALWAYS_CHECKED ? info | XLR_CHECK_CONSISTENCY : info;
}

__attribute__((constructor)) static void configure(void)
{
    is_wanted = getenv("WALPROOF_SAMPLES");
}
