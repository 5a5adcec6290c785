/* Ways to change a file that the recorder cannot follow. Their use is journalled instead. */
#include "recorder.h"

#include <aio.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    if ((flags & MAP_SHARED) && (protection & PROT_WRITE) && watched_fd(fd))
        journal_unseen("a shared, writable mmap");
    return REAL(mmap)(address, length, protection, flags, fd, offset);
}
ALIAS(mmap64, mmap);

EXPORT int symlinkat(const char *target, int at, const char *path)
{
    if (watched_entry(at, path).folder)
        journal_unseen("a symbolic link, as for a tablespace whose LOCATION is not ''");
    return REAL(symlinkat)(target, at, path);
}

EXPORT int symlink(const char *target, const char *path)
{
    return symlinkat(target, AT_FDCWD, path);
}

static void notice_aio(int fd)
{
    if (watched_fd(fd))
        journal_unseen("POSIX asynchronous I/O");
}

EXPORT int aio_write(struct aiocb *request)
{
    notice_aio(request->aio_fildes);
    return REAL(aio_write)(request);
}

EXPORT int aio_write64(struct aiocb64 *request)
{
    return aio_write((struct aiocb *)request);
}

EXPORT int aio_fsync(int operation, struct aiocb *request)
{
    notice_aio(request->aio_fildes);
    return REAL(aio_fsync)(operation, request);
}

EXPORT int aio_fsync64(int operation, struct aiocb64 *request)
{
    return aio_fsync(operation, (struct aiocb *)request);
}

/* The start of liburing's struct io_uring, which is part of its ABI. */
struct ring {
    unsigned *shared[7];
    struct io_uring_sqe *requests;
    unsigned head;
    unsigned tail;
};
#define RING_MASK 2

static void notice_requests(const struct ring *ring)
{
    for (unsigned at = ring->head; recording() && at != ring->tail; at++) {
        const struct io_uring_sqe *request = &ring->requests[at & *ring->shared[RING_MASK]];
        bool reads = request->opcode == IORING_OP_READ || request->opcode == IORING_OP_READV;
        if (!reads && watched_fd(request->fd))
            journal_unseen("io_uring for more than reads");
    }
}

EXPORT int io_uring_submit(struct ring *ring)
{
    notice_requests(ring);
    return REAL(io_uring_submit)(ring);
}

EXPORT int io_uring_submit_and_wait(struct ring *ring, unsigned count)
{
    notice_requests(ring);
    return REAL(io_uring_submit_and_wait)(ring, count);
}

/* Without a shared liburing no request is seen. A ring is looked for at fork and exit. */
__attribute__((destructor)) static void notice_io_uring(void)
{
    bool blind = recording() && !dlsym(RTLD_NEXT, "io_uring_submit");
    DIR *descriptors = blind ? opendir("/proc/self/fd") : NULL;

    if (!descriptors)
        return;
    int at = dirfd(descriptors);
    for (struct dirent *entry; at >= 0 && (entry = readdir(descriptors));) {
        char target[32] = "";
        if (readlinkat(at, entry->d_name, target, sizeof target - 1) > 0 &&
            strcmp(target, "anon_inode:[io_uring]") == 0) {
            journal_unseen("io_uring");
            break;
        }
    }
    closedir(descriptors);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(notice_io_uring, NULL, NULL);
}
