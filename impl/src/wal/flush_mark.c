#include "wal/flush_mark.h"

#include <errno.h>

#include "common/crc32c.h"

#define MARK_SIZE 12

wp_status wp_flush_mark_read(wp_vfs *vfs, wp_lsn *flushed)
{
    uint8_t bytes[MARK_SIZE] = {0};
    int file = WP_NO_FILE;
    int error = vfs->open(vfs, WP_FLUSH_MARK_NAME, false, &file);
    if (error == 0)
        error = vfs->read(vfs, file, bytes, sizeof bytes, 0);
    wp_vfs_close(vfs, &file);
    *flushed = wp_sealed(bytes, sizeof bytes) ? wp_load64(bytes + 4) : 0;
    return wp_io(error == ENOENT ? 0 : error, "read", WP_FLUSH_MARK_NAME);
}

wp_status wp_flush_mark_set(wp_flush_mark *mark, wp_lsn flushed)
{
    uint8_t bytes[MARK_SIZE];
    int error = 0;
    wp_store64(bytes + 4, flushed);
    wp_seal(bytes, sizeof bytes);
    if (mark->file == WP_NO_FILE)
        error = mark->vfs->open(mark->vfs, WP_FLUSH_MARK_NAME, true, &mark->file);
    if (error == 0)
        error = wp_vfs_write(mark->vfs, mark->file, bytes, sizeof bytes, 0);
    return wp_io(error, "write", WP_FLUSH_MARK_NAME);
}

wp_status wp_flush_mark_lower(wp_flush_mark *mark, wp_lsn flushed)
{
    WP_TRY(wp_flush_mark_set(mark, flushed));
    return wp_io(mark->vfs->sync(mark->vfs, mark->file), "sync", WP_FLUSH_MARK_NAME);
}
