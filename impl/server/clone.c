#define _DEFAULT_SOURCE
#include "clone.h"

#include <sys/stat.h>
#include <unistd.h>

#include "folder.h"
#include "key.h"

static wp_status check_source(wp_vfs *source, const server_options *options, server_key *key)
{
    bool has_slot;
    WP_TRY(refuse_standby(source));
    WP_TRY(wp_slot_exists(source, &has_slot));
    if (has_slot && !options->replaces_standby)
        return WP_FAIL(WP_REFUSED, "the primary has a standby already: --replace takes its one "
                                   "slot from that standby, which must then never be promoted");
    return read_key(options->folder, source, key);
}

static wp_status copy(wp_store *store, wp_vfs *target, server_key *key)
{
    WP_TRY(store->control.checkpoint == 0 ? wp_standby_format(store, target)
                                          : wp_backup_to(store, target));
    WP_TRY(ensure_key(store->vfs, key));
    WP_TRY(write_key(target, key));
    /* Last, so that a clone that fails or is killed leaves no slot.  Nobody else removes WAL. */
    return wp_slot_assign(store->vfs, target);
}

static int remove_file(void *vfs, const char *name)
{
    return ((wp_vfs *)vfs)->unlink(vfs, name);
}

static wp_status clone_into(wp_vfs *source, wp_vfs *target, const server_options *options)
{
    wp_store *store;
    server_key key;
    if (check_source(source, options, &key) != WP_OK ||
        wp_open_on(source, &options->store, &store) != WP_OK)
        return blame_folder(options->folder);
    wp_status status = copy(store, target, &key);
    wp_store_free(store);
    /* It was empty.  The cause to report is the first error. */
    if (status != WP_OK)
        (void)target->list(target, remove_file, target);
    return status;
}

static wp_status clone_from_source(wp_vfs *target, const server_options *options)
{
    wp_vfs *source;
    if (wp_vfs_require_empty(target, NULL) != WP_OK)
        return blame_folder(options->clone_folder);
    WP_TRY((options->store.create ? open_or_make_folder : open_folder)(options->folder, &source));
    wp_status status = clone_into(source, target, options);
    source->destroy(source);
    return status;
}

static bool is_same_folder(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static wp_status fill_target(const server_options *options)
{
    wp_vfs *target;
    if (is_same_folder(options->folder, options->clone_folder))
        return WP_FAIL(WP_INVALID, "a folder cannot be cloned into itself");
    WP_TRY(open_folder(options->clone_folder, &target));
    wp_status status = clone_from_source(target, options);
    target->destroy(target);
    return status;
}

wp_status clone_primary(const server_options *options)
{
    bool is_new;
    wp_status status = make_folder(options->clone_folder, &is_new);
    if (status == WP_OK)
        status = fill_target(options);
    if (status != WP_OK && is_new)
        (void)rmdir(options->clone_folder);
    return status;
}
