/* Calls inside the program pass no table, so a hooked function's first bytes become a jump. */
#include "agent.h"

#ifdef __x86_64__

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE_SIZE_OF_CODE 4096
#define MOVED_CODE_AT 16
#define MOVED_CODE_SIZE 112
#define LOOKED_AT 32

/* Within the reach of a jump of five bytes. */
static uint8_t *page_near(uint8_t *code)
{
    uint8_t *page = code - (uintptr_t)code % PAGE_SIZE_OF_CODE;

    for (ptrdiff_t step = 1; step < 256; step++) {
        uint8_t *wanted = page + (step % 2 ? -step : step) * (4L << 20);
        uint8_t *got = mmap(wanted, PAGE_SIZE_OF_CODE, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

        if (got == wanted)
            return got;
    }
    return NULL;
}

void *detour(int fd, uint8_t *code, void *replacement)
{
    static const uint8_t far_jump[] = {0xFF, 0x25, 0, 0, 0, 0};
    uint8_t *page = code ? page_near(code) : NULL;
    char line[256];

    if (!page)
        return NULL;
    int length = snprintf(line, sizeof line, "move\t%p\t%p\t", code, page + MOVED_CODE_AT);
    for (int i = 0; i < LOOKED_AT; i++)
        length += snprintf(line + length, 4, i + 1 < LOOKED_AT ? "%02x" : "%02x\n", code[i]);
    if (!send_all(fd, line, (size_t)length) ||
        !receive_all(fd, page + MOVED_CODE_AT, MOVED_CODE_SIZE) || !page[MOVED_CODE_AT])
        return NULL;
    memcpy(page, far_jump, sizeof far_jump);
    memcpy(page + sizeof far_jump, (void *)&replacement, sizeof replacement);

    size_t inside = (uintptr_t)code % PAGE_SIZE_OF_CODE;
    int32_t distance = (int32_t)(page - (code + 5));
    /* It stays writable, as the tracer's breakpoints may share it. */
    /* NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec) */
    if (mprotect(code - inside, inside + 5, PROT_READ | PROT_WRITE | PROT_EXEC) != 0 ||
        mprotect(page, PAGE_SIZE_OF_CODE, PROT_READ | PROT_EXEC) != 0)
        return NULL;
    code[0] = 0xE9;
    memcpy(code + 1, &distance, sizeof distance);
    return page + MOVED_CODE_AT;
}

#endif
