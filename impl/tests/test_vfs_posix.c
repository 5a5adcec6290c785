/*
 * The real-file layer, which the simulated disk stands in for everywhere else.  No kill can show
 * a missing sync, so this program puts functions of its own in place of libc's.
 */
#define _DEFAULT_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "io/vfs.h"
#include "support.h"

static struct {
    int synced_file, synced_folder, uncached_file;
    int sync_error, write_error;
} seen;

static int note_sync(int file)
{
    struct stat about;
    CHECK(fstat(file, &about) == 0);
    *(S_ISDIR(about.st_mode) ? &seen.synced_folder : &seen.synced_file) = file;
    errno = seen.sync_error;
    return errno ? -1 : 0;
}

int fsync(int file)
{
    return note_sync(file);
}

int fdatasync(int file)
{
    return note_sync(file);
}

int posix_fadvise64(int file, off_t offset, off_t size, int advice);
int posix_fadvise64(int file, off_t offset, off_t size, int advice)
{
    CHECK(offset == 0 && size == 0 && advice == POSIX_FADV_DONTNEED);
    seen.uncached_file = file;
    return 0;
}

/* Fails once if asked to, and otherwise writes at most three bytes. */
ssize_t pwritev64(int file, const struct iovec *parts, int count, off_t offset);
ssize_t pwritev64(int file, const struct iovec *parts, int count, off_t offset)
{
    errno = seen.write_error;
    seen.write_error = 0;
    size_t size = parts->iov_len < 3 ? parts->iov_len : 3;
    return errno ? -1 : syscall(SYS_pwrite64, file, parts->iov_base, size, offset);
}

static void syncs_reach_the_system_and_report_its_errors(wp_vfs *vfs, int file)
{
    CHECK(vfs->sync(vfs, file) == 0 && seen.synced_file == file);
    CHECK(vfs->sync_folder(vfs) == 0 && seen.synced_folder != 0);
    CHECK(vfs->drop_cache(vfs, file) == 0 && seen.uncached_file == file);
    seen.sync_error = EIO;
    CHECK(vfs->sync(vfs, file) == EIO && vfs->sync_folder(vfs) == EIO);
}

static void short_and_interrupted_writes_are_finished(wp_vfs *vfs, int file)
{
    const struct iovec parts[] = {{"first", 5}, {"ab", 2}, {"last part", 9}};
    char read[20];
    seen.write_error = EINTR;
    CHECK(vfs->writev(vfs, file, parts, 3, 2) == 0 && seen.write_error == 0);
    memset(read, 'x', sizeof read);
    CHECK(vfs->read(vfs, file, read, sizeof read, 0) == 0);
    CHECK(memcmp(read, "\0\0firstablast part\0", sizeof read) == 0);
    seen.write_error = ENOSPC;
    CHECK(vfs->writev(vfs, file, parts, 3, 0) == ENOSPC);
}

static void on_a_real_file(void)
{
    char *folder = temporary_folder();
    wp_vfs *vfs;
    int file;
    CHECK_OK(wp_vfs_posix(folder, &vfs));
    CHECK(vfs->open(vfs, "file", false, &file) == ENOENT && file == WP_NO_FILE);
    CHECK(vfs->open(vfs, "file", true, &file) == 0);
    syncs_reach_the_system_and_report_its_errors(vfs, file);
    short_and_interrupted_writes_are_finished(vfs, file);
    vfs->close(vfs, file);
    vfs->destroy(vfs);
    remove_folder(folder);
}

int main(void)
{
    RUN(on_a_real_file);
    return 0;
}
