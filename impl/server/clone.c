#define _GNU_SOURCE
#include "clone.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int sync_parent(const char *folder)
{
    char path[PATH_MAX + sizeof "/.."];
    snprintf(path, sizeof path, "%s/..", folder);
    int parent = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return errno;
    int error = fsync(parent) != 0 ? errno : 0;
    close(parent);
    return error;
}

wp_status open_folder(const char *folder, wp_vfs **vfs)
{
    wp_status status = wp_vfs_posix(folder, vfs);
    if (status != WP_OK && strstr(wp_error(), strerror(EBUSY)))
        return WP_FAIL(status, "the folder \"%s\" is in use by a running server", folder);
    return status;
}

wp_status open_or_make_folder(const char *folder, wp_vfs **vfs)
{
    int error = mkdir(folder, 0700) == 0 ? sync_parent(folder) : errno;
    WP_TRY(wp_io(error == EEXIST ? 0 : error, "create", folder));
    return open_folder(folder, vfs);
}

wp_status refuse_standby(wp_vfs *vfs)
{
    wp_control control;
    wp_status status = wp_control_read(vfs, &control);
    if (status == WP_OK && control.standby)
        return WP_FAIL(WP_REFUSED, "the folder holds a standby: run it as one, and promote it");
    return status == WP_NOT_FOUND ? WP_OK : status;
}

wp_status blame_folder(const char *folder)
{
    char cause[WP_ERROR_SIZE];
    snprintf(cause, sizeof cause, "%s", wp_error());
    return WP_FAIL(WP_REFUSED, "%.100s: %s", folder, cause);
}

static wp_status clone_into(wp_vfs *source, wp_vfs *target, const server_options *options)
{
    wp_store *store;
    wp_options creating = options->store;
    creating.create = true;
    if (wp_vfs_require_empty(target, NULL) != WP_OK)
        return blame_folder(options->clone_folder);
    if (refuse_standby(source) != WP_OK || wp_open_on(source, &creating, &store) != WP_OK)
        return blame_folder(options->folder);
    wp_status status = wp_wal_set_retention(&store->wal, true);
    if (status == WP_OK)
        status = store->control.checkpoint == 0 ? wp_standby_format(store, target)
                                                : wp_backup_to(store, target);
    wp_store_free(store);
    return status;
}

static bool is_same_folder(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

wp_status clone_primary(const server_options *options)
{
    wp_vfs *source, *target = NULL;
    WP_TRY(open_or_make_folder(options->folder, &source));
    wp_status status = is_same_folder(options->folder, options->clone_folder)
                           ? WP_FAIL(WP_INVALID, "a folder cannot be cloned into itself")
                           : open_or_make_folder(options->clone_folder, &target);
    if (status == WP_OK) {
        status = clone_into(source, target, options);
        target->destroy(target);
    }
    source->destroy(source);
    return status;
}
