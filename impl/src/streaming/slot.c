#include "streaming/slot.h"

#include <errno.h>
#include <sys/random.h>

#include "common/crc32c.h"

#define FILE_SIZE 20

static wp_status draw_name(uint64_t *name)
{
    WP_TRY(wp_io(getentropy(name, sizeof *name) != 0 ? errno : 0, "draw", "a standby's name"));
    *name |= 1; /* never WP_NO_HOLDER */
    return WP_OK;
}

static wp_status load(wp_vfs *vfs, const char *name, wp_slot_claim *names)
{
    uint8_t bytes[FILE_SIZE] = {0};
    int file = WP_NO_FILE;
    int error = vfs->open(vfs, name, false, &file);
    if (error == 0)
        error = vfs->read(vfs, file, bytes, sizeof bytes, 0);
    wp_vfs_close(vfs, &file);
    WP_TRY(wp_io(error == ENOENT ? 0 : error, "read", name));
    if (!wp_all_zero(bytes, sizeof bytes) && !wp_sealed(bytes, sizeof bytes))
        return WP_FAIL(WP_CORRUPT, "\"%s\" is damaged", name);
    *names = (wp_slot_claim){wp_load64(bytes + 4), wp_load64(bytes + 12)};
    return WP_OK;
}

static wp_status save(wp_vfs *vfs, const char *name, wp_slot_claim names)
{
    uint8_t bytes[FILE_SIZE];
    wp_store64(bytes + 4, names.held);
    wp_store64(bytes + 12, names.asked);
    wp_seal(bytes, sizeof bytes);
    return wp_vfs_replace_file(vfs, name, bytes, sizeof bytes);
}

wp_status wp_slot_exists(wp_vfs *vfs, bool *exists)
{
    int file = WP_NO_FILE;
    int error = vfs->open(vfs, WP_RETENTION_NAME, false, &file);
    wp_vfs_close(vfs, &file);
    *exists = error == 0;
    return wp_io(error == ENOENT ? 0 : error, "open", WP_RETENTION_NAME);
}

wp_status wp_slot_assign(wp_vfs *primary, wp_vfs *standby)
{
    uint64_t name;
    wp_slot_claim before;
    bool existed;
    WP_TRY(wp_slot_exists(primary, &existed));
    WP_TRY(load(primary, WP_RETENTION_NAME, &before));
    WP_TRY(draw_name(&name));
    WP_TRY(save(standby, WP_CLAIM_NAME, (wp_slot_claim){name, name}));
    if (wp_slot_rename_holder(primary, name) == WP_OK)
        return WP_OK;
    /* The new file may be in place, with only the folder's sync undone. */
    if (existed)
        (void)save(primary, WP_RETENTION_NAME, before);
    else
        (void)primary->unlink(primary, WP_RETENTION_NAME);
    return WP_IO;
}

wp_status wp_slot_check_files(wp_vfs *vfs)
{
    wp_slot_claim names;
    WP_TRY(load(vfs, WP_RETENTION_NAME, &names));
    return load(vfs, WP_CLAIM_NAME, &names);
}

wp_status wp_slot_holder(wp_vfs *vfs, uint64_t *holder)
{
    wp_slot_claim names;
    WP_TRY(load(vfs, WP_RETENTION_NAME, &names));
    *holder = names.held;
    return WP_OK;
}

wp_status wp_slot_rename_holder(wp_vfs *vfs, uint64_t holder)
{
    return save(vfs, WP_RETENTION_NAME, (wp_slot_claim){holder, holder});
}

wp_status wp_slot_prepare_claim(wp_vfs *vfs, wp_slot_claim *claim)
{
    WP_TRY(load(vfs, WP_CLAIM_NAME, claim));
    if (claim->asked != claim->held)
        return WP_OK;
    WP_TRY(draw_name(&claim->asked));
    return save(vfs, WP_CLAIM_NAME, *claim);
}

wp_status wp_slot_settle_claim(wp_vfs *vfs, wp_slot_claim *claim)
{
    claim->held = claim->asked;
    return save(vfs, WP_CLAIM_NAME, *claim);
}
