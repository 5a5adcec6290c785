/* Decides what is watched, and appends records. Raw system calls keep it out of the wrappers. */
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Copies, since PostgreSQL overwrites its environment with the process title. */
static char folder[PATH_MAX];
static char journal_path[PATH_MAX];

#define FD_LINK_SIZE 32
#define BUFFER_SIZE 65536
#define SECTOR_SIZE 512
#define EXIT_CANNOT_RECORD 70
/* Above the numbers that a shell lets its user choose. */
#define LOWEST_OWN_FD 100
#define REMEMBERED_FDS 1024

static struct header *header;
static bool (**before_io)(const char *call, const char *path);
static bool notes_callers;
static int journal_fd = -1;
static struct stat journal_status;
/* By descriptor: the inode that was last found to be watched. Looking up a path is slow. */
static _Atomic uint64_t watched_inodes[REMEMBERED_FDS];

static _Noreturn void give_up(const char *doing)
{
    char message[256];

    snprintf(message, sizeof message, "FATAL:  the walproof recorder cannot %s: %s\n", doing,
             strerror(errno));
    syscall(SYS_write, STDERR_FILENO, message, strlen(message));
    _exit(EXIT_CANNOT_RECORD);
}

static int raw_open(int at, const char *path, int flags)
{
    return (int)syscall(SYS_openat, at, path, flags | O_CLOEXEC);
}

static void fd_link(int fd, char link[FD_LINK_SIZE])
{
    snprintf(link, FD_LINK_SIZE, "/proc/self/fd/%d", fd);
}

static void open_journal(void)
{
    int fd = raw_open(AT_FDCWD, journal_path, O_RDWR | O_APPEND);

    if (fd < 0 || fstat(fd, &journal_status) != 0)
        give_up("open its journal");
    journal_fd = fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_OWN_FD);
    if (journal_fd < 0)
        journal_fd = fd;
    else
        close(fd);
}

/* The first process does this. A lock whose owner dies passes to the next. */
static void make_header_ready(void)
{
    pthread_mutexattr_t kind;

    if (flock(journal_fd, LOCK_EX) != 0)
        give_up("lock its journal");
    if (!header->is_ready) {
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&header->lock, &kind);
        header->end = HEADER_SIZE;
        header->is_ready = true;
    }
    flock(journal_fd, LOCK_UN);
}

__attribute__((constructor)) static void configure(void)
{
    const char *watched = getenv("WALPROOF_FOLDER");
    const char *journal = getenv("WALPROOF_JOURNAL");

    if (!watched || !journal)
        return;
    snprintf(journal_path, sizeof journal_path, "%s", journal);
    open_journal();
    header = REAL(mmap)(NULL, HEADER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, journal_fd, 0);
    if (header == MAP_FAILED)
        give_up("read its journal");
    if (journal_status.st_size < HEADER_SIZE ||
        strncmp(header->text, JOURNAL_HEADER, sizeof header->text) != 0) {
        errno = EINVAL;
        give_up("append to a journal of another version");
    }
    make_header_ready();
    notes_callers = getenv("WALPROOF_CALLERS") != NULL;
    if (notes_callers)
        prepare_callers();
    before_io = (__typeof__(before_io))dlsym(RTLD_DEFAULT, "walproof_before_io");
    snprintf(folder, sizeof folder, "%s", watched);
}

bool recording(void)
{
    return folder[0] != '\0';
}

bool claim_sync_failure(uint64_t file)
{
    char request[PATH_MAX + 32];
    int saved = errno;

    if (!header->has_requests)
        return false;
    snprintf(request, sizeof request, "%s.fail-%" PRIu64, journal_path, file);
    bool claimed = syscall(SYS_unlinkat, AT_FDCWD, request, 0) == 0;
    errno = saved;
    return claimed;
}

/* Where the part within the folder begins in `path`, which is filled in. NULL if it is outside. */
static const char *path_within(int fd, char path[PATH_MAX])
{
    char link[FD_LINK_SIZE];
    size_t prefix = strlen(folder);

    fd_link(fd, link);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    if (length < 0)
        give_up("read /proc/self/fd");
    path[length] = '\0';
    if ((size_t)length < prefix || memcmp(path, folder, prefix) != 0)
        return NULL;
    if (path[prefix] == '\0')
        return path + prefix;
    return path[prefix] == '/' ? path + prefix + 1 : NULL;
}

static bool lies_under(int fd, const char *start)
{
    char path[PATH_MAX];
    const char *within = path_within(fd, path);

    return within && strncmp(within, start, strlen(start)) == 0;
}

bool announce_fd(const char *call, int fd)
{
    char path[PATH_MAX];
    const char *within = before_io && *before_io ? path_within(fd, path) : NULL;

    return !within || (*before_io)(call, within[0] ? within : ".");
}

bool announce_path(const char *call, int at, const char *path)
{
    int saved = errno;
    int fd = before_io && *before_io ? raw_open(at, path, O_PATH) : -1;
    bool allowed = fd < 0 || announce_fd(call, fd);

    if (fd >= 0)
        close(fd);
    errno = allowed ? saved : EIO;
    return allowed;
}

/* The open request of that kind if it concerns this file, and counts the call in it. Or else -1. */
static int meet_request(int fd, const char *kind, const char *calls)
{
    char name[PATH_MAX + 32];
    char start[NAME_MAX + 1] = "";

    if (!header->has_requests)
        return -1;
    snprintf(name, sizeof name, "%s.%s%s", journal_path, kind, calls);
    int request = raw_open(AT_FDCWD, name, O_RDWR | O_APPEND);
    if (request < 0)
        return -1;
    if (read(request, start, sizeof start - 1) > 0 && lies_under(fd, start)) {
        syscall(SYS_write, request, "+", 1);
        return request;
    }
    close(request);
    return -1;
}

void wait_while_held(int fd, const char *calls)
{
    int saved = errno;
    int hold = meet_request(fd, "hold-", calls);

    if (hold >= 0) {
        while (flock(hold, LOCK_SH) != 0 && errno == EINTR)
            continue;
        close(hold);
    }
    errno = saved;
}

bool out_of_space(int fd)
{
    int saved = errno;
    int request = meet_request(fd, "full", "");

    if (request >= 0)
        close(request);
    errno = request >= 0 ? ENOSPC : saved;
    return request >= 0;
}

uint64_t watched_fd(int fd)
{
    int saved = errno;
    struct stat status;
    bool watched = recording() && fstat(fd, &status) == 0 &&
                   (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));

    if (watched && fd >= REMEMBERED_FDS) {
        watched = lies_under(fd, "");
    } else if (watched && watched_inodes[fd] != status.st_ino) {
        watched = lies_under(fd, "");
        watched_inodes[fd] = watched ? status.st_ino : 0;
    }
    errno = saved;
    return watched ? status.st_ino : 0;
}

void forget_fd(int fd)
{
    if (fd >= 0 && fd < REMEMBERED_FDS)
        watched_inodes[fd] = 0;
}

static uint64_t look_up(int at, const char *path, bool *is_missing)
{
    int saved = errno;
    uint64_t inode = 0;
    int fd = raw_open(at, path, O_PATH);

    *is_missing = fd < 0 && errno == ENOENT;
    if (fd >= 0) {
        forget_fd(fd);
        inode = watched_fd(fd);
        forget_fd(fd);
        close(fd);
    } else if (recording() && (errno == EMFILE || errno == ENFILE)) {
        give_up("look up a path");
    }
    errno = saved;
    return inode;
}

uint64_t watched_path(int at, const char *path)
{
    bool is_missing;

    return look_up(at, path, &is_missing);
}

struct entry watched_entry(int at, const char *path)
{
    struct entry entry = {0};
    char parent[PATH_MAX] = ".";
    size_t end = strlen(path);

    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    if (start >= sizeof parent || end - start >= sizeof entry.name)
        return entry; /* the call itself will fail */
    if (start > 0) {
        memcpy(parent, path, start);
        parent[start] = '\0';
    }
    memcpy(entry.name, path + start, end - start);
    entry.folder = look_up(at, parent, &entry.lacks_folder);
    return entry;
}

void journal_lock(struct journal *journal)
{
    int saved = errno;
    struct stat status;
    sigset_t all;

    /* A signal handler that wrote to a watched file would wait for its own thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &journal->signals);
    errno = pthread_mutex_lock(&header->lock);
    bool owner_died = errno == EOWNERDEAD;
    if (errno != 0 && !owner_died)
        give_up("lock its journal");
    /* The program may have closed descriptors that are not its own. */
    if (fstat(journal_fd, &status) != 0 || status.st_ino != journal_status.st_ino ||
        status.st_dev != journal_status.st_dev)
        open_journal();
    if (owner_died) {
        header->end = (uint64_t)lseek(journal_fd, 0, SEEK_END);
        pthread_mutex_consistent(&header->lock);
    }
    errno = saved;
}

void journal_unlock(struct journal *journal)
{
    pthread_mutex_unlock(&header->lock);
    pthread_sigmask(SIG_SETMASK, &journal->signals, NULL);
}

static void append_bytes(const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        long written = syscall(SYS_write, journal_fd, (const char *)bytes + done, length - done);
        if (written <= 0)
            give_up("append to its journal");
        done += (size_t)written;
    }
    header->end += length;
}

/* Fills the record's pid in, and returns the place that it will have. */
static uint64_t begin_record(struct record *record)
{
    const char *callers = notes_callers ? new_callers() : NULL;

    record->pid = (uint32_t)getpid();
    if (callers) {
        struct record who = {.kind = RECORD_CALLERS, .pid = record->pid, .length = strlen(callers)};

        append_bytes(&who, sizeof who);
        append_bytes(callers, who.length);
    }
    return header->end;
}

uint64_t journal_append(struct record record, const void *payload)
{
    uint64_t place = begin_record(&record);

    append_bytes(&record, sizeof record);
    append_bytes(payload, record.length);
    return place;
}

/* The descriptor itself if it can read at any alignment, since opening another takes time. */
static int reader_of(int fd)
{
    char link[FD_LINK_SIZE];

    if ((fcntl(fd, F_GETFL) & (O_ACCMODE | O_DIRECT)) == O_RDWR)
        return fd;
    fd_link(fd, link);
    int reader = raw_open(AT_FDCWD, link, O_RDONLY);
    if (reader < 0)
        give_up("read a write back");
    return reader;
}

/* New WAL segments, new pages and the rest of a WAL page are nearly half of all that is written. */
static uint64_t trailing_zeros(int reader, const struct record *record)
{
    static const char blank[SECTOR_SIZE];
    char chunk[16 * SECTOR_SIZE];
    uint64_t left = record->length;

    while (left >= SECTOR_SIZE) {
        size_t size = MIN(sizeof chunk, left - left % SECTOR_SIZE);
        if (pread(reader, chunk, size, (off_t)(record->offset + left - size)) != (ssize_t)size)
            give_up("read a write back");
        for (; size > 0; size -= SECTOR_SIZE, left -= SECTOR_SIZE)
            if (memcmp(chunk + size - SECTOR_SIZE, blank, SECTOR_SIZE) != 0)
                return record->length - left;
    }
    return record->length - left;
}

/*
 * The payload is read back from the file. The caller's buffer will not do: other backends insert
 * into a WAL page, or set hints on a data page, while it is being written.
 */
uint64_t journal_append_write(int fd, struct record record)
{
    /* Guarded by the journal's lock. Most records fit, and so take one write. */
    static char buffer[BUFFER_SIZE];
    uint64_t place = begin_record(&record);
    size_t filled = sizeof record;
    int reader = reader_of(fd);

    record.zeros = trailing_zeros(reader, &record);
    record.length -= record.zeros;
    memcpy(buffer, &record, sizeof record);
    if (record.length == 0)
        append_bytes(buffer, filled);
    for (uint64_t done = 0; done < record.length; filled = 0) {
        size_t wanted = MIN(sizeof buffer - filled, record.length - done);
        ssize_t got = pread(reader, buffer + filled, wanted, (off_t)(record.offset + done));
        if (got <= 0)
            give_up("read a write back");
        append_bytes(buffer, filled + (size_t)got);
        done += (uint64_t)got;
    }
    if (reader != fd)
        close(reader);
    return place;
}

void journal_unseen(const char *what)
{
    struct journal journal;

    journal_lock(&journal);
    journal_append((struct record){.kind = RECORD_UNSEEN, .length = strlen(what)}, what);
    journal_unlock(&journal);
}
