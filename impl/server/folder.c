#define _GNU_SOURCE
#include "folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/control.h"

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

wp_status make_folder(const char *folder, bool *is_new)
{
    *is_new = mkdir(folder, 0700) == 0;
    int error = *is_new ? sync_parent(folder) : errno;
    return wp_io(error == EEXIST ? 0 : error, "create", folder);
}

wp_status open_or_make_folder(const char *folder, wp_vfs **vfs)
{
    WP_TRY(make_folder(folder, &(bool){false}));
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
