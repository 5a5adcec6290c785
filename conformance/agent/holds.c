/*
 * Lets the other end hold any process of the server: before and after each XLogInsert, at each
 * injection point, and before each change to the data directory that the recorder sees. It is asked
 * only while a file exists whose name is the socket's with ".armed". walproof/pg/holds/gate.py is
 * the other end.
 *
 * With WALPROOF_HOLDS_ONE set, a process also asks before it locks a page, and the file's name ends
 * in its pid instead. Those places are too many for every process to ask.
 *
 * With WALPROOF_HOLDS_LWLOCKS set, it also asks before it takes most kinds of LWLock exclusively.
 *
 * A process sends one line, of its pid, role, call, subject and callers with tabs between them, and
 * waits for one byte. After an 'n' it never asks about the same again, and after an 'e' its call
 * fails.
 */
#include "agent.h"

#include <errno.h>
#include <execinfo.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_FRAMES 12
#define SETTLED_SLOTS 16384
#define LINE_SIZE 2048

static struct sockaddr_un address;
static bool one_at_a_time;
static pid_t postmaster;
static uint64_t settled[SETTLED_SLOTS];
static Dl_info program;
static int *backend_type;
static const char *(*describe_type)(int);

/* The recorder calls it, if it is set. */
__attribute__((visibility("default"))) bool (*walproof_before_io)(const char *, const char *);

static int own_connection(void)
{
    static int fd = -1;
    static pid_t owner;

    if (owner != getpid()) {
        if (fd >= 0)
            close(fd);
        fd = connect_to(&address);
        owner = getpid();
    }
    return fd;
}

static uint64_t mixed(uint64_t hash, uint64_t value)
{
    return (hash ^ value) * 0x100000001B3;
}

/* Relations and segments differ only in their numbers, and are all alike here. */
static uint64_t identity(const char *call, const char *subject, bool is_path, void **frames,
                         int count)
{
    uint64_t hash = mixed(mixed(0xCBF29CE484222325, (uintptr_t)call), (uint64_t)*backend_type);

    for (const char *at = subject; *at; at++)
        if (!is_path || !strchr("0123456789ABCDEF", *at))
            hash = mixed(hash, (uint8_t)*at);
    for (int i = 0; i < count; i++)
        hash = mixed(hash, (uintptr_t)frames[i]);
    return hash;
}

/* Each as NAME+OFFSET, where a function that is not exported goes by its file's name. */
static size_t list_callers(char *line, size_t length, void **frames, int count)
{
    for (int i = 0; i < count && length < LINE_SIZE - 256; i++) {
        Dl_info at;

        if (!dladdr(frames[i], &at) || !at.dli_fname)
            continue;
        /* The program's own name is its title by now. */
        const char *file = at.dli_fbase == program.dli_fbase ? "postgres" : basename(at.dli_fname);
        size_t offset = (char *)frames[i] - (char *)(at.dli_sname ? at.dli_saddr : at.dli_fbase);

        if (strcmp(file, "agent.so") != 0 && strcmp(file, "recorder.so") != 0)
            length += (size_t)snprintf(line + length, 256, "\t%.200s+%zx",
                                       at.dli_sname ? at.dli_sname : file, offset);
    }
    return length;
}

static bool is_armed(void)
{
    static char file[sizeof address.sun_path + 16];
    static pid_t owner;

    if (owner != getpid()) {
        owner = getpid();
        snprintf(file, sizeof file, one_at_a_time ? "%s.%d" : "%s.armed", address.sun_path, owner);
    }
    return owner != postmaster && access(file, F_OK) == 0;
}

/* False if the call is to fail. */
static bool reach(const char *call, const char *subject, bool is_path)
{
    int saved = errno;
    char reply = 0;

    if (is_armed()) {
        void *frames[MOST_FRAMES];
        int count = backtrace(frames, MOST_FRAMES);
        uint64_t hash = identity(call, subject, is_path, frames, count);
        uint64_t *slot = &settled[(hash >> 32) % SETTLED_SLOTS];
        char line[LINE_SIZE];

        if (*slot != hash) {
            size_t length = (size_t)snprintf(line, sizeof line, "%d\t%.100s\t%s\t%.500s", getpid(),
                                             describe_type(*backend_type), call, subject);

            length = list_callers(line, length, frames, count);
            line[length++] = '\n';
            if (send_all(own_connection(), line, length))
                receive_all(own_connection(), &reply, 1);
            if (reply == 'n')
                *slot = hash;
        }
    }
    errno = saved;
    return reply != 'e';
}

static bool before_io(const char *call, const char *path)
{
    return reach(call, path, true);
}

#ifdef __x86_64__

static uint64_t (*real_insert)(uint8_t rmgr, uint8_t info);

static uint32_t (*current_xid)(void);

static uint64_t hooked_insert(uint8_t rmgr, uint8_t info)
{
    static uint32_t logged;
    uint32_t xid = current_xid();
    char kind[16];

    snprintf(kind, sizeof kind, "%d/%d", rmgr, info & 0xF0);
    /* No record tells of this xid yet, so no page on disk may have it. */
    if (xid && (!logged || (int32_t)(xid - logged) > 0)) {
        logged = xid;
        reach("first", kind, false);
    }
    reach("before", kind, false);
    uint64_t end = real_insert(rmgr, with_redo_check(rmgr, info, __builtin_return_address(0)));
    reach("after", kind, false);
    return end;
}

static void (*real_point)(const char *name, void *argument);
static void (*real_cached_point)(const char *name, void *argument);

static void hooked_point(const char *name, void *argument)
{
    reach("at", name, false);
    real_point(name, argument);
}

static void hooked_cached_point(const char *name, void *argument)
{
    reach("at", name, false);
    real_cached_point(name, argument);
}

#define FIRST_NORMAL_OID 16384
#define LOCK_SHARE 1

static void (*real_lock)(int buffer, int mode);
static void (*get_tag)(int buffer, uint32_t relation[3], int *fork, uint32_t *block);

/* Reads of the catalogs would crowd out all else. */
static void hooked_lock(int buffer, int mode)
{
    uint32_t relation[3] = {0}, block;
    int fork;

    if (mode == LOCK_SHARE)
        get_tag(buffer, relation, &fork, &block);
    if (mode > LOCK_SHARE || relation[2] >= FIRST_NORMAL_OID)
        reach("locking", mode == LOCK_SHARE ? "read" : "change", false);
    real_lock(buffer, mode);
}

#define PG_WAIT_LWLOCK 0x01000000U
#define LW_EXCLUSIVE 0

static bool (*real_acquire)(const uint16_t *lock, int mode);
static const char *(*name_of_tranche)(uint32_t wait_class, uint16_t tranche);

/* These guard nothing that outlasts a crash, or are taken around every change to a page. */
static bool is_left_out(const char *name)
{
    static const char *const prefixes[] = {
        "Aio",     "Buffer",    "DSM",    "Dynamic", "Lock",   "Notify", "Parallel",  "Per",
        "PgStats", "Predicate", "SInval", "Serial",  "Shared", "Shmem",  "WALInsert", "Subtrans",
    };

    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* An LWLock begins with the number of its tranche. */
static bool hooked_acquire(const uint16_t *lock, int mode)
{
    const char *name = mode == LW_EXCLUSIVE ? name_of_tranche(PG_WAIT_LWLOCK, *lock) : NULL;

    if (name && !is_left_out(name))
        reach("acquiring", name, false);
    return real_acquire(lock, mode);
}

static void *hook(void *code, void *replacement)
{
    return detour(own_connection(), code, replacement);
}

static void tell(const char *line)
{
    send_all(own_connection(), line, strlen(line));
}

static void hook_all(void)
{
    /* Version 19 has renamed it. */
    void *lock = SERVER("LockBuffer") ? SERVER("LockBuffer") : SERVER("LockBufferInternal");

    get_tag = SERVER("BufferGetTag");
    real_lock = one_at_a_time && get_tag ? hook(lock, hooked_lock) : NULL;
    name_of_tranche = getenv("WALPROOF_HOLDS_LWLOCKS") ? SERVER("GetLWLockIdentifier") : NULL;
    real_acquire = name_of_tranche ? hook(SERVER("LWLockAcquire"), hooked_acquire) : NULL;
    current_xid = SERVER("GetCurrentTransactionIdIfAny");
    real_insert = current_xid ? hook(SERVER("XLogInsert"), hooked_insert) : NULL;
    real_point = hook(SERVER("InjectionPointRun"), hooked_point);
    real_cached_point = hook(SERVER("InjectionPointCached"), hooked_cached_point);
    if (real_insert)
        tell("hooked\tXLogInsert\n");
    if (real_lock)
        tell("hooked\tLockBuffer\n");
    if (real_acquire)
        tell("hooked\tLWLockAcquire\n");
}

#else

static void hook_all(void)
{
}

#endif

__attribute__((constructor)) static void configure(void)
{
    void *frame;

    address = address_in("WALPROOF_HOLDS");
    backend_type = address.sun_path[0] ? SERVER("MyBackendType") : NULL;
    describe_type = backend_type ? SERVER("GetBackendTypeDesc") : NULL;
    if (!describe_type)
        return;
    one_at_a_time = getenv("WALPROOF_HOLDS_ONE");
    postmaster = getpid();
    dladdr(backend_type, &program);
    /* Its first call loads a library, which a critical section is no place for. */
    backtrace(&frame, 1);
    walproof_before_io = before_io;
    hook_all();
}
