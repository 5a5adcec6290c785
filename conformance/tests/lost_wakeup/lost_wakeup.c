// Preloaded into PostgreSQL 15, makes its postmaster lose a race every time: a child's death is
// handled just before select(), which then sleeps with a walreceiver still to be started.

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// Longer than wal_retrieve_retry_interval, so that the next receiver is asked for first.
enum {
    EXIT_DELAY_MICROSECONDS = 100000
};

static volatile sig_atomic_t reaped;

pid_t waitpid(pid_t pid, int *status, int options)
{
    pid_t child = (pid_t)syscall(SYS_wait4, pid, status, options, NULL);
    if (child > 0) {
        reaped = 1;
    }
    return child;
}

int select(int count, fd_set *reads, fd_set *writes, fd_set *errors, struct timeval *timeout)
{
    __typeof__(select) *real = dlsym(RTLD_NEXT, "select");
    for (;;) {
        reaped = 0;
        int ready = real(count, reads, writes, errors, timeout);
        if (ready >= 0 || errno != EINTR || !reaped) {
            return ready;
        }
    }
}

__attribute__((destructor)) static void exit_slowly(void)
{
    usleep(EXIT_DELAY_MICROSECONDS);
}
