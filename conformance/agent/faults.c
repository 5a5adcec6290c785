/* A process that dies of a signal first logs its call stack and, in redo, its WAL record. */
#include "agent.h"

#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define MOST_FRAMES 12

static const bool *in_recovery;
static const uint32_t *critical_sections;
static char *(*error_context)(void);

static void tell_and_die(int number)
{
    void *frames[MOST_FRAMES];

    backtrace_symbols_fd(frames, backtrace(frames, MOST_FRAMES), STDERR_FILENO);
    /* It allocates, which a critical section forbids. If it crashes too, the end is the same. */
    const char *context = *in_recovery && !*critical_sections ? error_context() : NULL;
    if (context)
        dprintf(STDERR_FILENO, "CONTEXT OF THE CRASH:  %s\n", context);
    raise(number);
}

__attribute__((constructor)) static void configure(void)
{
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL};
    struct sigaction ours = {.sa_handler = tell_and_die, .sa_flags = SA_RESETHAND | SA_NODEFER};
    struct sigaction other;
    void *frame;

    in_recovery = SERVER("InRecovery");
    critical_sections = SERVER("CritSectionCount");
    error_context = SERVER("GetErrorContextStack");
    if (!in_recovery || !critical_sections || !error_context)
        return;
    /* Its first call loads a library. */
    backtrace(&frame, 1);
    /* A sanitizer has handlers of its own. */
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        if (sigaction(fatal[i], NULL, &other) == 0 && other.sa_handler == SIG_DFL)
            sigaction(fatal[i], &ours, NULL);
}
