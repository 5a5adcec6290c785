/* What is built on any vfs. */
#include "io/vfs.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int wp_vfs_write(wp_vfs *vfs, int file, const void *bytes, size_t size, uint64_t offset)
{
    struct iovec part = {(void *)bytes, size};
    return vfs->writev(vfs, file, &part, 1, offset);
}

void wp_vfs_close(wp_vfs *vfs, int *file)
{
    if (*file != WP_NO_FILE)
        vfs->close(vfs, *file);
    *file = WP_NO_FILE;
}

wp_status wp_vfs_sync_folder(wp_vfs *vfs)
{
    return wp_io(vfs->sync_folder(vfs), "sync", ".");
}

wp_status wp_vfs_read_file(wp_vfs *vfs, const char *name, uint8_t **bytes, size_t *size)
{
    int file = WP_NO_FILE;
    uint64_t length = 0;
    uint8_t *read = NULL;
    int error = vfs->open(vfs, name, false, &file);
    if (error == ENOENT)
        return WP_FAIL(WP_NOT_FOUND, "\"%s\" is missing", name);
    if (error == 0)
        error = vfs->size(vfs, file, &length);
    if (error == 0) {
        read = calloc(length + 1, 1);
        error = read ? vfs->read(vfs, file, read, length, 0) : ENOMEM;
    }
    wp_vfs_close(vfs, &file);
    if (error != 0) {
        free(read);
        return wp_io(error, "read", name);
    }
    *bytes = read;
    *size = length;
    return WP_OK;
}

wp_status wp_vfs_replace_file(wp_vfs *vfs, const char *name, const void *bytes, size_t size)
{
    wp_name draft;
    int file = WP_NO_FILE;
    snprintf(draft.text, sizeof draft.text, "%s.new", name);
    int error = vfs->open(vfs, draft.text, true, &file);
    if (error == 0)
        error = vfs->truncate(vfs, file, 0);
    if (error == 0)
        error = wp_vfs_write(vfs, file, bytes, size, 0);
    if (error == 0)
        error = vfs->sync(vfs, file);
    wp_vfs_close(vfs, &file);
    WP_TRY(wp_io(error, "write", draft.text));
    WP_TRY(wp_io(vfs->rename(vfs, draft.text, name), "rename", draft.text));
    return wp_vfs_sync_folder(vfs);
}

typedef struct {
    wp_vfs *vfs;
    const char *except, *prefix, *verb;
    int (*operation)(wp_vfs *, int file);
    wp_status status;
} walk;

static wp_status walk_folder(walk *state, wp_visit_name *visit)
{
    int error = state->vfs->list(state->vfs, visit, state);
    return state->status != WP_OK ? state->status : wp_io(error, "list", ".");
}

static int operate_on_one(void *context, const char *name)
{
    walk *state = context;
    if (strncmp(name, state->prefix, strlen(state->prefix)) != 0)
        return 0;
    int file = WP_NO_FILE;
    int error = state->vfs->open(state->vfs, name, false, &file);
    if (error == 0)
        error = state->operation(state->vfs, file);
    wp_vfs_close(state->vfs, &file);
    state->status = wp_io(error, state->verb, name);
    return error;
}

wp_status wp_vfs_sync_all(wp_vfs *vfs)
{
    walk state = {.vfs = vfs, .prefix = "", .operation = vfs->sync, .verb = "sync"};
    WP_TRY(walk_folder(&state, operate_on_one));
    return wp_vfs_sync_folder(vfs);
}

wp_status wp_vfs_drop_caches(wp_vfs *vfs, const char *prefix)
{
    walk state = {.vfs = vfs, .prefix = prefix, .operation = vfs->drop_cache, .verb = "uncache"};
    return walk_folder(&state, operate_on_one);
}

static int refuse_one(void *context, const char *name)
{
    walk *state = context;
    if (state->except && strcmp(name, state->except) == 0)
        return 0;
    state->status = WP_FAIL(WP_REFUSED, "the folder is not empty: it holds \"%s\"", name);
    return ENOTEMPTY;
}

wp_status wp_vfs_require_empty(wp_vfs *vfs, const char *except)
{
    return walk_folder(&(walk){.vfs = vfs, .except = except}, refuse_one);
}

wp_name wp_numbered_name(const char *prefix, uint64_t number)
{
    wp_name name;
    snprintf(name.text, sizeof name.text, "%s%016" PRIx64, prefix, number);
    return name;
}

typedef struct {
    const char *prefix;
    uint64_t *numbers;
    size_t count;
} series;

static int collect_number(void *context, const char *name)
{
    series *found = context;
    size_t prefix_size = strlen(found->prefix);
    if (strncmp(name, found->prefix, prefix_size) != 0)
        return 0;
    uint64_t number = strtoull(name + prefix_size, NULL, 16);
    if (strcmp(name, wp_numbered_name(found->prefix, number).text) != 0)
        return 0;
    uint64_t *grown = realloc(found->numbers, (found->count + 1) * sizeof *grown);
    if (!grown)
        return ENOMEM;
    grown[found->count++] = number;
    found->numbers = grown;
    return 0;
}

static int ascending(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

wp_status wp_vfs_numbers(wp_vfs *vfs, const char *prefix, uint64_t **numbers, size_t *count)
{
    series found = {.prefix = prefix};
    wp_status status = wp_io(vfs->list(vfs, collect_number, &found), "list", ".");
    if (status != WP_OK) {
        free(found.numbers);
        return status;
    }
    if (found.count > 0)
        qsort(found.numbers, found.count, sizeof *found.numbers, ascending);
    *numbers = found.numbers;
    *count = found.count;
    return WP_OK;
}
