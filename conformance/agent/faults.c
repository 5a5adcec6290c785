/* A process that dies of a signal first writes its call stack to the server's log. */
#include "agent.h"

#include <execinfo.h>
#include <signal.h>
#include <unistd.h>

#define MOST_FRAMES 12

static void tell_and_die(int number)
{
    void *frames[MOST_FRAMES];

    backtrace_symbols_fd(frames, backtrace(frames, MOST_FRAMES), STDERR_FILENO);
    raise(number);
}

__attribute__((constructor)) static void configure(void)
{
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL};
    struct sigaction ours = {.sa_handler = tell_and_die, .sa_flags = SA_RESETHAND | SA_NODEFER};
    struct sigaction other;
    void *frame;

    if (!SERVER("MyBackendType"))
        return;
    /* Its first call loads a library. */
    backtrace(&frame, 1);
    /* A sanitizer has handlers of its own. */
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        if (sigaction(fatal[i], NULL, &other) == 0 && other.sa_handler == SIG_DFL)
            sigaction(fatal[i], &ours, NULL);
}
