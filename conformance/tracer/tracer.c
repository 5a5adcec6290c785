/*
 * An LD_PRELOAD library that notes which of some instructions any process reaches.
 *
 *   WALPROOF_SITES   a file of struct site, which every process maps shared
 *
 * Each site gets a breakpoint, in the program at its start and in a module at its dlopen(). The
 * first trap in a process marks the site and puts the instruction back.
 *
 * Invariants:
 *  1. Only a trap marks a site as reached. The mark is in the file at once, so it outlives SIGKILL.
 *  2. SIGTRAP is never blocked and keeps our handler, or else a breakpoint would kill the process.
 *     Whatever else the process asks for SIGTRAP applies to the traps that are not ours.
 *  3. Code that differs from what the file says is left alone.
 *
 * walproof/pg/patch/breakpoints.py writes the file, and lists no site on other processors.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __x86_64__

#define INT3 0xCC
#define EXPORT __attribute__((visibility("default")))

/* The function that this library's own of the same name hides. */
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static __typeof__(name) *_Atomic next;                                                     \
        if (!next)                                                                                 \
            next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                    \
        next;                                                                                      \
    })

struct site {
    uint64_t device;
    uint64_t inode;
    uint64_t address; /* as linked */
    uint8_t original;
    volatile uint8_t reached;
    volatile uint8_t refused;
};

static struct site *sites;
static size_t site_count;
/* Where this process has each site, or NULL. */
static volatile uint8_t **planted;
static struct sigaction other_action;

static void pass_on(int number, siginfo_t *info, void *context)
{
    if (other_action.sa_handler == SIG_DFL) {
        REAL(sigaction)(number, &other_action, NULL);
        raise(number);
    } else if (other_action.sa_handler == SIG_IGN) {
        return;
    } else if (other_action.sa_flags & SA_SIGINFO) {
        other_action.sa_sigaction(number, info, context);
    } else {
        other_action.sa_handler(number);
    }
}

static void on_trap(int number, siginfo_t *info, void *context)
{
    greg_t *next = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];

    for (size_t i = 0; info->si_code == SI_KERNEL && i < site_count; i++) {
        if ((greg_t)planted[i] == *next - 1) {
            sites[i].reached = 1;
            *planted[i] = sites[i].original;
            *next -= 1;
            return;
        }
    }
    pass_on(number, info, context);
}

static int lies_in(const struct site *site, const struct stat *file)
{
    return site->device == file->st_dev && site->inode == file->st_ino;
}

static void plant(void *handle, const struct stat *file)
{
    uintptr_t page_size = (uintptr_t)getpagesize();
    struct link_map *loaded;

    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &loaded) != 0)
        return;
    for (size_t i = 0; i < site_count; i++) {
        if (!lies_in(&sites[i], file) || sites[i].reached)
            continue;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives a number. */
        uint8_t *code = (uint8_t *)(loaded->l_addr + sites[i].address);
        uint8_t *page = code - (uintptr_t)code % page_size;

        if (planted[i] == code && *code == INT3)
            continue;
        /* The page stays writable, so that the handler needs no system call. */
        /* NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec) */
        if (mprotect(page, page_size, PROT_READ | PROT_WRITE | PROT_EXEC) != 0 ||
            *code != sites[i].original) {
            sites[i].refused = 1;
            continue;
        }
        planted[i] = code;
        *planted[i] = INT3;
    }
}

static size_t map_sites(void)
{
    const char *path = getenv("WALPROOF_SITES");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

    if (fd < 0)
        return 0;
    off_t size = lseek(fd, 0, SEEK_END);
    sites = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return sites == MAP_FAILED ? 0 : size / sizeof *sites;
}

__attribute__((constructor)) static void start(void)
{
    /* Another signal's handler may interrupt ours, and reach a breakpoint. */
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_NODEFER};
    size_t count = map_sites();
    struct stat program;
    sigset_t trap;

    if (count == 0)
        return;
    planted = (volatile uint8_t **)calloc(count, sizeof *planted);
    if (!planted)
        return;
    REAL(sigaction)(SIGTRAP, &action, &other_action);
    site_count = count;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    /* This also looks both up, which their first call from a signal handler could not do safely. */
    sigprocmask(SIG_UNBLOCK, &trap, NULL);
    pthread_sigmask(SIG_UNBLOCK, &trap, NULL);
    if (stat("/proc/self/exe", &program) == 0)
        plant(REAL(dlopen)(NULL, RTLD_LAZY), &program);
}

/* Apart from dlopen(), whose frame must be free for a tail call. */
__attribute__((noinline)) static void *open_and_plant(const char *path, int flags)
{
    struct stat file;

    if (stat(path, &file) != 0)
        return NULL;
    for (size_t i = 0; i < site_count; i++) {
        if (lies_in(&sites[i], &file)) {
            void *handle = REAL(dlopen)(path, flags);

            plant(handle, &file);
            return handle;
        }
    }
    return NULL;
}

EXPORT void *dlopen(const char *path, int flags)
{
    void *handle = path && site_count ? open_and_plant(path, flags) : NULL;

    /* The loader searches the run path of whoever it returns to. */
    return handle ? handle : REAL(dlopen)(path, flags);
}

static const sigset_t *without_trap(int how, const sigset_t *set, sigset_t *copy)
{
    if (!set || how == SIG_UNBLOCK || site_count == 0)
        return set;
    *copy = *set;
    sigdelset(copy, SIGTRAP);
    return copy;
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    sigset_t copy;

    return REAL(sigprocmask)(how, without_trap(how, set, &copy), old);
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    sigset_t copy;

    return REAL(pthread_sigmask)(how, without_trap(how, set, &copy), old);
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    struct sigaction copy;

    if (site_count == 0)
        return REAL(sigaction)(number, action, old);
    if (action) {
        copy = *action;
        sigdelset(&copy.sa_mask, SIGTRAP);
    }
    if (number != SIGTRAP)
        return REAL(sigaction)(number, action ? &copy : NULL, old);
    if (old)
        *old = other_action;
    if (action)
        other_action = copy;
    return 0;
}

#endif
