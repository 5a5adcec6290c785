/* The calls that change a file's bytes or size, and those that sync them. */
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define AT_FILE_POSITION ((off_t) - 1)

struct change {
    int fd;
    uint64_t file;
    bool is_refused;
    struct journal journal;
};

static struct change begin_call(const char *call, int fd)
{
    struct change change = {.fd = fd, .file = watched_fd(fd)};

    if (change.file) {
        change.is_refused = !announce_fd(call, fd);
        wait_while_held(fd, "writes");
        if (fcntl(fd, F_GETFL) & O_DSYNC)
            wait_while_held(fd, "syncs");
        journal_lock(&change.journal);
    }
    return change;
}

static struct change begin_change(int fd)
{
    return begin_call("write", fd);
}

static off_t size_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 ? status.st_size : -1;
}

/* A full disk stops only a call at the file's end, which is how PostgreSQL extends it. */
static bool finds_no_room(struct change *change, off_t offset)
{
    if (!change->file)
        return false;
    if (offset == AT_FILE_POSITION)
        offset = lseek(change->fd, 0, SEEK_CUR);
    if (!change->is_refused && (offset < size_of(change->fd) || !out_of_space(change->fd)))
        return false;
    journal_unlock(&change->journal);
    errno = ENOSPC;
    return true;
}

/* `options` are those of pwritev2. */
static void record_write(struct change *change, ssize_t written, off_t offset, int options)
{
    int flags = fcntl(change->fd, F_GETFL);

    /* On Linux, appending overrides the offset that pwrite was given. */
    if ((flags & O_APPEND) || (options & RWF_APPEND))
        offset = size_of(change->fd) - written;
    else if (offset == AT_FILE_POSITION)
        offset = lseek(change->fd, 0, SEEK_CUR) - written;
    struct record record = {
        .kind = RECORD_WRITE, .file = change->file, .offset = offset, .length = written};
    uint64_t place = journal_append_write(change->fd, record);

    /* O_SYNC includes O_DSYNC. Between the two records, even such a write can tear. */
    if ((flags & O_DSYNC) || (options & (RWF_SYNC | RWF_DSYNC)))
        journal_append((struct record){.kind = RECORD_SYNC_END, .offset = place}, NULL);
}

static ssize_t end_write(struct change *change, ssize_t written, off_t offset, int options)
{
    if (change->file) {
        if (written > 0)
            record_write(change, written, offset, options);
        journal_unlock(&change->journal);
    }
    return written;
}

EXPORT ssize_t write(int fd, const void *bytes, size_t length)
{
    struct change change = begin_change(fd);
    if (finds_no_room(&change, AT_FILE_POSITION))
        return -1;
    return end_write(&change, REAL(write)(fd, bytes, length), AT_FILE_POSITION, 0);
}

EXPORT ssize_t pwrite(int fd, const void *bytes, size_t length, off_t offset)
{
    struct change change = begin_change(fd);
    if (finds_no_room(&change, offset))
        return -1;
    return end_write(&change, REAL(pwrite)(fd, bytes, length, offset), offset, 0);
}
ALIAS(pwrite64, pwrite);

EXPORT ssize_t writev(int fd, const struct iovec *parts, int count)
{
    struct change change = begin_change(fd);
    return end_write(&change, REAL(writev)(fd, parts, count), AT_FILE_POSITION, 0);
}

EXPORT ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t offset)
{
    struct change change = begin_change(fd);
    if (finds_no_room(&change, offset))
        return -1;
    return end_write(&change, REAL(pwritev)(fd, parts, count, offset), offset, 0);
}
ALIAS(pwritev64, pwritev);

EXPORT ssize_t pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int options)
{
    struct change change = begin_change(fd);
    return end_write(&change, REAL(pwritev2)(fd, parts, count, offset, options), offset, options);
}
ALIAS(pwritev64v2, pwritev2);

EXPORT ssize_t sendfile(int to, int from, off_t *from_offset, size_t length)
{
    struct change change = begin_change(to);
    return end_write(&change, REAL(sendfile)(to, from, from_offset, length), AT_FILE_POSITION, 0);
}
ALIAS(sendfile64, sendfile);

EXPORT ssize_t copy_file_range(int from, off_t *from_offset, int to, off_t *to_offset,
                               size_t length, unsigned flags)
{
    off_t offset = to_offset ? *to_offset : AT_FILE_POSITION;
    struct change change = begin_change(to);
    ssize_t written = REAL(copy_file_range)(from, from_offset, to, to_offset, length, flags);
    return end_write(&change, written, offset, 0);
}

EXPORT ssize_t splice(int from, off_t *from_offset, int to, off_t *to_offset, size_t length,
                      unsigned flags)
{
    off_t offset = to_offset ? *to_offset : AT_FILE_POSITION;
    struct change change = begin_change(to);
    ssize_t written = REAL(splice)(from, from_offset, to, to_offset, length, flags);
    return end_write(&change, written, offset, 0);
}

static int end_resize(struct change *change, int result, off_t size)
{
    if (change->file) {
        struct record record = {.kind = RECORD_RESIZE, .file = change->file, .offset = size};
        if (result == 0)
            journal_append(record, NULL);
        journal_unlock(&change->journal);
    }
    return result;
}

EXPORT int ftruncate(int fd, off_t size)
{
    struct change change = begin_call("truncate", fd);
    if (change.is_refused) {
        errno = EIO;
        return end_resize(&change, -1, size);
    }
    return end_resize(&change, REAL(ftruncate)(fd, size), size);
}
ALIAS(ftruncate64, ftruncate);

EXPORT int truncate(const char *path, off_t size)
{
    struct change change = {.fd = -1};

    /* With no descriptor to pin the inode, it has to be looked up again under the lock. */
    if (watched_path(AT_FDCWD, path)) {
        if (!announce_path("truncate", AT_FDCWD, path))
            return -1;
        journal_lock(&change.journal);
        change.file = watched_path(AT_FDCWD, path);
        if (!change.file)
            journal_unlock(&change.journal);
    }
    return end_resize(&change, REAL(truncate)(path, size), size);
}
ALIAS(truncate64, truncate);

static int end_allocation(struct change *change, int result)
{
    return change->file ? end_resize(change, result, size_of(change->fd)) : result;
}

EXPORT int posix_fallocate(int fd, off_t offset, off_t length)
{
    struct change change = begin_change(fd);
    if (finds_no_room(&change, offset))
        return ENOSPC;
    return end_allocation(&change, REAL(posix_fallocate)(fd, offset, length));
}
ALIAS(posix_fallocate64, posix_fallocate);

EXPORT int fallocate(int fd, int mode, off_t offset, off_t length)
{
    if ((mode & ~FALLOC_FL_KEEP_SIZE) && watched_fd(fd))
        journal_unseen("fallocate to punch, zero or move a range");
    struct change change = begin_change(fd);
    return end_allocation(&change, REAL(fallocate)(fd, mode, offset, length));
}
ALIAS(fallocate64, fallocate);

static uint64_t record_alone(struct record record)
{
    struct journal journal;

    journal_lock(&journal);
    uint64_t place = journal_append(record, NULL);
    journal_unlock(&journal);
    return place;
}

/* sync_file_range is left alone: it makes nothing durable. */
static int run_sync(int (*sync_call)(int), int fd, bool whole_file_system)
{
    uint64_t file = watched_fd(fd);

    if (!file)
        return sync_call(fd);
    announce_fd("sync", fd);
    wait_while_held(fd, "syncs");
    uint64_t begin = record_alone(
        (struct record){.kind = RECORD_SYNC_BEGIN, .file = whole_file_system ? 0 : file});
    if (!whole_file_system && claim_sync_failure(file)) {
        record_alone((struct record){.kind = RECORD_SYNC_FAILED, .offset = begin});
        errno = EIO;
        return -1;
    }
    int result = sync_call(fd);
    if (result == 0)
        record_alone((struct record){.kind = RECORD_SYNC_END, .offset = begin});
    return result;
}

EXPORT int fsync(int fd)
{
    return run_sync(REAL(fsync), fd, false);
}

EXPORT int fdatasync(int fd)
{
    return run_sync(REAL(fdatasync), fd, false);
}

EXPORT int syncfs(int fd)
{
    return run_sync(REAL(syncfs), fd, true);
}

EXPORT void sync(void)
{
    uint64_t begin = recording() ? record_alone((struct record){.kind = RECORD_SYNC_BEGIN}) : 0;

    REAL(sync)();
    if (begin)
        record_alone((struct record){.kind = RECORD_SYNC_END, .offset = begin});
}
