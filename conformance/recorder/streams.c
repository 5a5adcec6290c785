/*
 * stdio reaches the kernel through calls inside libc, which no preloaded library sees. So a stream
 * that writes to a watched file is built with fopencookie, on top of this library's wrappers.
 */
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int fd_of(void *cookie)
{
    return (int)(intptr_t)cookie;
}

static size_t write_fully(int fd, const char *bytes, size_t length)
{
    size_t done = 0;

    while (done < length) {
        ssize_t written = write(fd, bytes + done, length - done);
        if (written <= 0)
            break;
        done += (size_t)written;
    }
    return done;
}

static ssize_t stream_read(void *cookie, char *bytes, size_t length)
{
    return read(fd_of(cookie), bytes, length);
}

static ssize_t stream_write(void *cookie, const char *bytes, size_t length)
{
    return (ssize_t)write_fully(fd_of(cookie), bytes, length);
}

static int stream_seek(void *cookie, off64_t *offset, int whence)
{
    *offset = lseek(fd_of(cookie), *offset, whence);
    return *offset < 0 ? -1 : 0;
}

static int stream_close(void *cookie)
{
    return close(fd_of(cookie));
}

static FILE *recorded_stream(int fd, const char *mode)
{
    cookie_io_functions_t calls = {stream_read, stream_write, stream_seek, stream_close};
    FILE *stream = fopencookie((void *)(intptr_t)fd, mode, calls); // NOLINT(*-no-int-to-ptr)

    /* Callers sync a stream with fsync(fileno(stream)), and a cookie stream has no number. */
    if (stream)
        stream->_fileno = fd;
    return stream;
}

static bool writes(const char *mode)
{
    return mode[0] == 'w' || mode[0] == 'a' || (mode[0] == 'r' && strchr(mode, '+'));
}

static int open_flags(const char *mode)
{
    int flags = strchr(mode, '+') ? O_RDWR : O_WRONLY;

    if (mode[0] != 'r')
        flags |= O_CREAT | (mode[0] == 'a' ? O_APPEND : O_TRUNC);
    return flags | (strchr(mode, 'x') ? O_EXCL : 0) | (strchr(mode, 'e') ? O_CLOEXEC : 0);
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
    if (!writes(mode) || !watched_entry(AT_FDCWD, path).folder) {
        FILE *plain = REAL(fopen)(path, mode);

        forget_fd(plain ? fileno(plain) : -1);
        return plain;
    }
    int fd = open(path, open_flags(mode), 0666);
    if (fd < 0)
        return NULL;
    if (mode[0] == 'a' && !strchr(mode, '+'))
        lseek(fd, 0, SEEK_END);
    FILE *stream = recorded_stream(fd, mode);
    if (!stream) {
        int saved = errno;
        close(fd);
        errno = saved;
    }
    return stream;
}
ALIAS(fopen64, fopen);

EXPORT FILE *fdopen(int fd, const char *mode)
{
    if (!writes(mode) || !watched_fd(fd))
        return REAL(fdopen)(fd, mode);
    if (mode[0] == 'a' && fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_APPEND) != 0)
        return NULL;
    return recorded_stream(fd, mode);
}

EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)
{
    FILE *reopened = REAL(freopen)(path, mode, stream);

    if (reopened && writes(mode) && watched_fd(fileno(reopened)))
        journal_unseen("freopen");
    return reopened;
}
ALIAS(freopen64, freopen);

EXPORT int vdprintf(int fd, const char *format, va_list values)
{
    char *text;

    if (!watched_fd(fd))
        return REAL(vdprintf)(fd, format, values);
    int length = vasprintf(&text, format, values);
    if (length < 0)
        return -1;
    size_t written = write_fully(fd, text, length);
    free(text);
    return written == (size_t)length ? length : -1;
}

EXPORT int dprintf(int fd, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    int length = vdprintf(fd, format, values);
    va_end(values);
    return length;
}

/* What _FORTIFY_SOURCE makes of the two above. */
EXPORT int __vdprintf_chk(int fd, int level, const char *format, va_list values)
{
    (void)level;
    return vdprintf(fd, format, values);
}

EXPORT int __dprintf_chk(int fd, int level, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    int length = __vdprintf_chk(fd, level, format, values);
    va_end(values);
    return length;
}
