/* Describes who makes a change: the process's title, and its C call stack. */
#include "recorder.h"

#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MOST_FRAMES 20
#define LONGEST_LINE 256

struct extent {
    uintptr_t base, start, end;
};
static struct extent program, recorder, libc;

static int find_extents(struct dl_phdr_info *object, size_t size, void *unused)
{
    struct extent found = {.base = object->dlpi_addr, .start = UINTPTR_MAX};

    (void)size, (void)unused;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD) {
            found.start = MIN(found.start, found.base + part->p_vaddr);
            found.end = MAX(found.end, found.base + part->p_vaddr + part->p_memsz);
        }
    if (!program.end)
        program = found;
    if (found.start <= (uintptr_t)&program && (uintptr_t)&program < found.end)
        recorder = found;
    if (strstr(object->dlpi_name, "/libc.so"))
        libc = found;
    return 0;
}

void prepare_callers(void)
{
    void *frame;

    dl_iterate_phdr(find_extents, NULL);
    /* Its first call loads a library, which the journal's lock is no place for. */
    backtrace(&frame, 1);
}

static bool lies_in(const struct extent *extent, const void *address)
{
    return extent->start <= (uintptr_t)address && (uintptr_t)address < extent->end;
}

const char *new_callers(void)
{
    static char text[(MOST_FRAMES + 1) * LONGEST_LINE];
    static void *last[MOST_FRAMES];
    static pid_t last_pid;
    void *frames[MOST_FRAMES + 8], *own[MOST_FRAMES] = {0};
    int count = backtrace(frames, MOST_FRAMES + 8), kept = 0;

    for (int i = 0; i < count && kept < MOST_FRAMES; i++)
        if (!lies_in(&recorder, frames[i]) && !lies_in(&libc, frames[i]))
            own[kept++] = frames[i];
    if (last_pid == getpid() && memcmp((void *)own, (void *)last, sizeof own) == 0)
        return NULL;
    last_pid = getpid();
    memcpy((void *)last, (void *)own, sizeof own);

    char *end = text + snprintf(text, LONGEST_LINE, "%.100s", program_invocation_name);
    for (int i = 0; i < kept; i++) {
        Dl_info in;

        /* dladdr would search all of a large program's symbols. */
        if (lies_in(&program, own[i]))
            end += snprintf(end, LONGEST_LINE, "\n%zx", (size_t)((uintptr_t)own[i] - program.base));
        else if (dladdr(own[i], &in))
            end += snprintf(end, LONGEST_LINE, "\n%zx %.230s",
                            (size_t)((char *)own[i] - (char *)in.dli_fbase), in.dli_fname);
    }
    return text;
}
