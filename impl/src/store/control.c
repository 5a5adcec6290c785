#include "store/control.h"

#include <errno.h>

#include "common/crc32c.h"

static const uint8_t MAGIC[8] = {'w', 'a', 'l', 'p', 'r', 'o', 'o', 'f'};

static void encode(const wp_control *control, uint8_t *bytes)
{
    memset(bytes, 0, WP_CONTROL_SIZE);
    memcpy(bytes + 4, MAGIC, sizeof MAGIC);
    wp_store32(bytes + 12, control->version);
    wp_store32(bytes + 16, control->segment_size);
    bytes[20] = control->checksums;
    bytes[21] = (uint8_t)control->mode;
    bytes[22] = control->standby;
    bytes[23] = (uint8_t)control->limit;
    wp_store64(bytes + 24, control->checkpoint);
    wp_store64(bytes + 32, control->redo);
    wp_store64(bytes + 40, control->min_recovery);
    wp_store64(bytes + 48, control->system);
    wp_store64(bytes + 56, control->bound);
    wp_store64(bytes + 64, control->switch_point);
    wp_store32(bytes + 72, control->timeline);
    wp_seal(bytes, WP_CONTROL_SIZE);
}

wp_status wp_control_decode(const uint8_t *bytes, wp_control *control)
{
    if (memcmp(bytes + 4, MAGIC, sizeof MAGIC) != 0)
        return WP_FAIL(WP_CORRUPT, "\"%s\" is not a walproof control file", WP_CONTROL_NAME);
    uint32_t version = wp_load32(bytes + 12);
    if (version < WP_OLDEST_FORMAT_VERSION || version > WP_FORMAT_VERSION)
        return WP_FAIL(WP_REFUSED,
                       "the store has format version %u, and this engine reads %d to %d", version,
                       WP_OLDEST_FORMAT_VERSION, WP_FORMAT_VERSION);
    if (!wp_sealed(bytes, WP_CONTROL_SIZE) || bytes[21] > WP_ATOMIC_WRITES ||
        bytes[23] > WP_PROMOTING || wp_load32(bytes + 16) < WP_MIN_SEGMENT_SIZE)
        return WP_FAIL(WP_CORRUPT, "\"%s\" is damaged", WP_CONTROL_NAME);
    *control = (wp_control){.version = version,
                            .segment_size = wp_load32(bytes + 16),
                            .checksums = bytes[20],
                            .mode = bytes[21],
                            .standby = bytes[22],
                            .limit = bytes[23],
                            .checkpoint = wp_load64(bytes + 24),
                            .redo = wp_load64(bytes + 32),
                            .min_recovery = wp_load64(bytes + 40),
                            .system = wp_load64(bytes + 48),
                            .bound = wp_load64(bytes + 56),
                            .switch_point = wp_load64(bytes + 64),
                            .timeline = wp_load32(bytes + 72)};
    return WP_OK;
}

wp_status wp_control_read(wp_vfs *vfs, wp_control *control)
{
    uint8_t bytes[WP_CONTROL_SIZE];
    int file = WP_NO_FILE;
    int error = vfs->open(vfs, WP_CONTROL_NAME, false, &file);
    if (error == ENOENT)
        return WP_FAIL(WP_NOT_FOUND, "the folder holds no store: it has no control file");
    if (error == 0)
        error = vfs->read(vfs, file, bytes, sizeof bytes, 0);
    wp_vfs_close(vfs, &file);
    WP_TRY(wp_io(error, "read", WP_CONTROL_NAME));
    return wp_control_decode(bytes, control);
}

static wp_status write_as(wp_vfs *vfs, const char *name, bool create, const wp_control *control)
{
    uint8_t bytes[WP_CONTROL_SIZE];
    encode(control, bytes);
    int file = WP_NO_FILE;
    int error = vfs->open(vfs, name, create, &file);
    if (error == 0)
        error = wp_vfs_write(vfs, file, bytes, sizeof bytes, 0);
    if (error == 0)
        error = vfs->sync(vfs, file);
    wp_vfs_close(vfs, &file);
    return wp_io(error, "write", name);
}

wp_status wp_control_create(wp_vfs *vfs, const wp_control *control)
{
    WP_TRY(write_as(vfs, WP_CONTROL_DRAFT_NAME, true, control));
    WP_TRY(wp_io(vfs->rename(vfs, WP_CONTROL_DRAFT_NAME, WP_CONTROL_NAME), "rename",
                 WP_CONTROL_DRAFT_NAME));
    return wp_vfs_sync_folder(vfs);
}

wp_status wp_control_update(wp_vfs *vfs, const wp_control *control)
{
    return write_as(vfs, WP_CONTROL_NAME, false, control);
}
