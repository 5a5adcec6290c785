/*
 * The engine's only way to the disk: the files of one folder, real or simulated.
 * Each operation returns 0 or an errno.  None is partial unless it fails.
 */
#ifndef WP_VFS_H
#define WP_VFS_H

#include <sys/uio.h>

#include "common/status.h"

#define WP_NAME_SIZE 32
#define WP_NO_FILE (-1)
/* On real files, the device is asked to start after this many bytes of adjacent writes. */
#define WP_WRITEBACK_AFTER (2 << 20)

typedef struct wp_vfs wp_vfs;

/* A result other than 0 ends the listing and is returned. */
typedef int wp_visit_name(void *context, const char *name);

struct wp_vfs {
    int (*open)(wp_vfs *, const char *name, bool create, int *file);
    void (*close)(wp_vfs *, int file);
    /* Bytes past the end of the file read as zeros. */
    int (*read)(wp_vfs *, int file, void *bytes, size_t size, uint64_t offset);
    int (*writev)(wp_vfs *, int file, const struct iovec *parts, int count, uint64_t offset);
    int (*sync)(wp_vfs *, int file);
    /* Makes reads show what is on disk wherever no write is waiting for a sync. */
    int (*drop_cache)(wp_vfs *, int file);
    int (*size)(wp_vfs *, int file, uint64_t *size);
    int (*truncate)(wp_vfs *, int file, uint64_t size);
    /* Reserves space, and makes the file at least this long. */
    int (*allocate)(wp_vfs *, int file, uint64_t offset, uint64_t size);
    int (*rename)(wp_vfs *, const char *from, const char *to);
    int (*unlink)(wp_vfs *, const char *name);
    int (*sync_folder)(wp_vfs *);
    int (*list)(wp_vfs *, wp_visit_name *visit, void *context);
    void (*destroy)(wp_vfs *);
};

/* Real files.  The folder is locked against a second user until it is destroyed. */
wp_status wp_vfs_posix(const char *folder, wp_vfs **vfs);

int wp_vfs_write(wp_vfs *vfs, int file, const void *bytes, size_t size, uint64_t offset);
void wp_vfs_close(wp_vfs *vfs, int *file);
wp_status wp_vfs_sync_folder(wp_vfs *vfs);

/* All of a file, and a zero after it.  The caller frees it.  WP_NOT_FOUND if there is none. */
wp_status wp_vfs_read_file(wp_vfs *vfs, const char *name, uint8_t **bytes, size_t *size);

/* Durable on return.  A crash leaves the old file or the new one, and perhaps NAME.new. */
wp_status wp_vfs_replace_file(wp_vfs *vfs, const char *name, const void *bytes, size_t size);

/* Syncs every file and the folder. */
wp_status wp_vfs_sync_all(wp_vfs *vfs);

/* For the files with this prefix.  After a failed sync the cache may show writes that are lost. */
wp_status wp_vfs_drop_caches(wp_vfs *vfs, const char *prefix);

/* Fails unless the folder has no file, `except` aside, which may be NULL. */
wp_status wp_vfs_require_empty(wp_vfs *vfs, const char *except);

/* Files that come in series are named by a prefix and 16 hexadecimal digits. */
typedef struct {
    char text[WP_NAME_SIZE];
} wp_name;

wp_name wp_numbered_name(const char *prefix, uint64_t number);

/* The numbers in ascending order.  The caller frees them. */
wp_status wp_vfs_numbers(wp_vfs *vfs, const char *prefix, uint64_t **numbers, size_t *count);

#endif
