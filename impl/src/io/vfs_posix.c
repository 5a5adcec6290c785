/* The vfs on real files. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/vfs.h"

typedef struct {
    wp_vfs vfs;
    int folder;
    struct {
        int file;
        uint64_t start, end;
    } run; /* of the latest writes, each of which began where the last ended */
} posix_vfs;

static int folder_of(wp_vfs *vfs)
{
    return ((posix_vfs *)vfs)->folder;
}

static int outcome(int result)
{
    return result < 0 ? errno : 0;
}

static int open_file(wp_vfs *vfs, const char *name, bool create, int *file)
{
    *file = openat(folder_of(vfs), name, O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0), 0600);
    return outcome(*file);
}

static void close_file(wp_vfs *vfs, int file)
{
    /* An error here could concern only unsynced writes, on which nothing relies. */
    close(file);
}

static int read_file(wp_vfs *vfs, int file, void *bytes, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(file, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return errno;
    }
    memset((char *)bytes + done, 0, size - done);
    return 0;
}

/*
 * As checkpoint_flush_after does, lets the device start on a long run of writes before the sync.
 * It is only a hint: the sync still reports any error.
 */
static void extend_run(posix_vfs *self, int file, uint64_t start, uint64_t end)
{
    if (self->run.file != file || self->run.end != start)
        self->run.start = start;
    self->run.file = file;
    self->run.end = end;
    if (end - self->run.start < WP_WRITEBACK_AFTER)
        return;
    (void)sync_file_range(file, (off_t)self->run.start, (off_t)(end - self->run.start),
                          SYNC_FILE_RANGE_WRITE);
    self->run.start = end;
}

static int write_file(wp_vfs *vfs, int file, const struct iovec *parts, int count, uint64_t offset)
{
    uint64_t start = offset;
    size_t skip = 0; /* of the first part, after a short write */
    while (count > 0) {
        ssize_t put = skip == 0 ? pwritev(file, parts, count, (off_t)offset)
                                : pwrite(file, (char *)parts->iov_base + skip,
                                         parts->iov_len - skip, (off_t)offset);
        if (put < 0 && errno == EINTR)
            continue;
        if (put <= 0)
            return put == 0 ? ENOSPC : errno;
        offset += (size_t)put;
        for (skip += (size_t)put; count > 0 && skip >= parts->iov_len; parts++, count--)
            skip -= parts->iov_len;
    }
    extend_run((posix_vfs *)vfs, file, start, offset);
    return 0;
}

static int sync_file(wp_vfs *vfs, int file)
{
    return outcome(fdatasync(file));
}

static int drop_cache(wp_vfs *vfs, int file)
{
    return posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
}

static int file_size(wp_vfs *vfs, int file, uint64_t *size)
{
    struct stat about;
    if (fstat(file, &about) != 0)
        return errno;
    *size = (uint64_t)about.st_size;
    return 0;
}

static int truncate_file(wp_vfs *vfs, int file, uint64_t size)
{
    return outcome(ftruncate(file, (off_t)size));
}

static int allocate_file(wp_vfs *vfs, int file, uint64_t offset, uint64_t size)
{
    int error;
    do
        error = posix_fallocate(file, (off_t)offset, (off_t)size);
    while (error == EINTR);
    return error;
}

static int rename_file(wp_vfs *vfs, const char *from, const char *to)
{
    return outcome(renameat(folder_of(vfs), from, folder_of(vfs), to));
}

static int unlink_file(wp_vfs *vfs, const char *name)
{
    return outcome(unlinkat(folder_of(vfs), name, 0));
}

static int sync_folder(wp_vfs *vfs)
{
    return outcome(fsync(folder_of(vfs)));
}

static int list_files(wp_vfs *vfs, wp_visit_name *visit, void *context)
{
    int folder = openat(folder_of(vfs), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno;
    DIR *listing = fdopendir(folder);
    if (!listing) {
        int error = errno;
        close(folder);
        return error;
    }
    int error = 0;
    while (error == 0) {
        errno = 0;
        struct dirent *entry = readdir(listing);
        if (!entry) {
            error = errno;
            break;
        }
        struct stat about;
        error = outcome(fstatat(folder_of(vfs), entry->d_name, &about, AT_SYMLINK_NOFOLLOW));
        if (error == 0 && S_ISREG(about.st_mode))
            error = visit(context, entry->d_name);
    }
    closedir(listing);
    return error;
}

static void destroy(wp_vfs *vfs)
{
    close(folder_of(vfs));
    free(vfs);
}

wp_status wp_vfs_posix(const char *folder, wp_vfs **vfs)
{
    posix_vfs *made = calloc(1, sizeof *made);
    if (!made)
        return WP_OUT_OF_MEMORY();
    made->vfs = (wp_vfs){open_file,   close_file,  read_file,     write_file,    sync_file,
                         drop_cache,  file_size,   truncate_file, allocate_file, rename_file,
                         unlink_file, sync_folder, list_files,    destroy};
    made->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (made->folder < 0) {
        wp_set_io_error(errno, "open", folder);
        free(made);
        return WP_IO;
    }
    if (flock(made->folder, LOCK_EX | LOCK_NB) != 0) {
        wp_set_io_error(errno == EWOULDBLOCK ? EBUSY : errno, "lock", folder);
        destroy(&made->vfs);
        return WP_IO;
    }
    *vfs = &made->vfs;
    return WP_OK;
}
