/* The calls that create, link, rename or remove a name. */
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct change {
    struct entry entry;
    bool is_locked;
    struct journal journal;
};

static struct change begin_change(int at, const char *path)
{
    struct change change = {.entry = watched_entry(at, path)};

    /* Another process may be about to make a folder that is missing. */
    change.is_locked = change.entry.folder || (change.entry.lacks_folder && recording());
    if (change.is_locked)
        journal_lock(&change.journal);
    if (change.is_locked && !change.entry.folder)
        change.entry = watched_entry(at, path);
    return change;
}

static void record_name(struct change *change, enum record_kind kind, uint64_t file)
{
    struct record record = {.kind = kind,
                            .file = file,
                            .folder = change->entry.folder,
                            .length = strlen(change->entry.name)};

    journal_append(record, change->entry.name);
}

static int end_change(struct change *change, int result, enum record_kind kind, int at,
                      const char *path)
{
    if (change->entry.folder && result >= 0)
        record_name(change, kind, kind == RECORD_REMOVE ? 0 : watched_path(at, path));
    if (change->is_locked)
        journal_unlock(&change->journal);
    return result;
}

static int open_recorded(int at, const char *path, int flags, mode_t mode)
{
    struct change change =
        flags & (O_CREAT | O_TRUNC) ? begin_change(at, path) : (struct change){0};
    bool existed = change.entry.folder && watched_path(at, path);
    int fd = REAL(openat)(at, path, flags, mode);

    forget_fd(fd);
    if (!change.is_locked)
        return fd;
    uint64_t file = watched_fd(fd);
    if (file && !existed)
        record_name(&change, RECORD_CREATE, file);
    else if (file && (flags & O_TRUNC))
        journal_append((struct record){.kind = RECORD_RESIZE, .file = file}, NULL);
    journal_unlock(&change.journal);
    return fd;
}

static bool takes_mode(int flags)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

EXPORT int openat(int at, const char *path, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);
    mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open_recorded(at, path, flags, mode);
}
ALIAS(openat64, openat);

EXPORT int open(const char *path, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);
    mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open_recorded(AT_FDCWD, path, flags, mode);
}
ALIAS(open64, open);

/* What _FORTIFY_SOURCE makes of a call without a mode. */
EXPORT int __openat_2(int at, const char *path, int flags)
{
    return open_recorded(at, path, flags, 0);
}
ALIAS(__openat64_2, __openat_2);

EXPORT int __open_2(const char *path, int flags)
{
    return open_recorded(AT_FDCWD, path, flags, 0);
}
ALIAS(__open64_2, __open_2);

EXPORT int creat(const char *path, mode_t mode)
{
    return open_recorded(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
ALIAS(creat64, creat);

EXPORT int mkostemps(char *pattern, int suffix, int flags)
{
    struct change change = begin_change(AT_FDCWD, pattern);
    int fd = REAL(mkostemps)(pattern, suffix, flags);

    forget_fd(fd);
    if (change.entry.folder)
        memcpy(change.entry.name, watched_entry(AT_FDCWD, pattern).name, sizeof change.entry.name);
    return end_change(&change, fd, RECORD_CREATE, AT_FDCWD, pattern);
}
ALIAS(mkostemps64, mkostemps);

EXPORT int mkostemp(char *pattern, int flags)
{
    return mkostemps(pattern, 0, flags);
}
ALIAS(mkostemp64, mkostemp);

EXPORT int mkstemps(char *pattern, int suffix)
{
    return mkostemps(pattern, suffix, 0);
}
ALIAS(mkstemps64, mkstemps);

EXPORT int mkstemp(char *pattern)
{
    return mkostemps(pattern, 0, 0);
}
ALIAS(mkstemp64, mkstemp);

EXPORT int mkdirat(int at, const char *path, mode_t mode)
{
    struct change change = begin_change(at, path);
    return end_change(&change, REAL(mkdirat)(at, path, mode), RECORD_MKDIR, at, path);
}

EXPORT int mkdir(const char *path, mode_t mode)
{
    return mkdirat(AT_FDCWD, path, mode);
}

EXPORT int linkat(int from_at, const char *from, int at, const char *path, int flags)
{
    struct change change = begin_change(at, path);
    int result = REAL(linkat)(from_at, from, at, path, flags);
    return end_change(&change, result, RECORD_LINK, at, path);
}

EXPORT int link(const char *from, const char *path)
{
    return linkat(AT_FDCWD, from, AT_FDCWD, path, 0);
}

EXPORT int unlinkat(int at, const char *path, int flags)
{
    if (!announce_path("removal", at, path))
        return -1;
    struct change change = begin_change(at, path);
    return end_change(&change, REAL(unlinkat)(at, path, flags), RECORD_REMOVE, at, path);
}

EXPORT int unlink(const char *path)
{
    return unlinkat(AT_FDCWD, path, 0);
}

EXPORT int rmdir(const char *path)
{
    return unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}

EXPORT int remove(const char *path)
{
    int result = unlink(path);
    return result != 0 && errno == EISDIR ? rmdir(path) : result;
}

static void record_rename(const struct entry *from, const struct entry *to)
{
    char names[sizeof from->name + sizeof to->name];
    int length = snprintf(names, sizeof names, "%s%c%s", from->name, '\0', to->name);
    struct record record = {
        .kind = RECORD_RENAME, .file = to->folder, .folder = from->folder, .length = length};

    journal_append(record, names);
}

EXPORT int renameat2(int from_at, const char *from, int to_at, const char *to, unsigned flags)
{
    struct entry source = watched_entry(from_at, from);
    struct entry target = watched_entry(to_at, to);
    struct journal journal;

    if (!source.folder || !target.folder || (flags & ~RENAME_NOREPLACE)) {
        int result = REAL(renameat2)(from_at, from, to_at, to, flags);
        if (result == 0 && (source.folder || target.folder))
            journal_unseen("a rename that leaves the folder, enters it, or swaps two names");
        return result;
    }
    if (!announce_path("rename", from_at, from))
        return -1;
    journal_lock(&journal);
    int result = REAL(renameat2)(from_at, from, to_at, to, flags);
    if (result == 0)
        record_rename(&source, &target);
    journal_unlock(&journal);
    return result;
}

EXPORT int renameat(int from_at, const char *from, int to_at, const char *to)
{
    return renameat2(from_at, from, to_at, to, 0);
}

EXPORT int rename(const char *from, const char *to)
{
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}
