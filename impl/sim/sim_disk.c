#include "sim_disk.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/bytes.h"

typedef struct {
    uint8_t *bytes;
    uint64_t size;
} content;

typedef struct {
    /* Both are indexed by wp_sim_view.  An empty name is none. */
    content content[2];
    wp_name name[2];
    wp_sim_change *changes;
    size_t change_count;
    bool cache_is_ahead; /* it shows changes that were dropped */
    /* The names that it has had since the folder was synced; a file's first is its creation. */
    wp_name *new_names;
    size_t new_name_count;
    bool newly_created;
} inode;

struct wp_sim {
    wp_vfs vfs;
    size_t sector_size;
    inode *inodes;
    size_t inode_count;
    size_t open_files;
    uint64_t operations, fail_from, failures;
    const char *failing_prefix;
    wp_sim_survives *failing_survives;
    void *failing_context;
    bool failing_cache_unaware;
    const uint8_t *overlap;
    size_t overlap_size;
};

static void *resize(void *memory, size_t size)
{
    void *resized = realloc(memory, size ? size : 1);
    if (!resized)
        abort();
    return resized;
}

/* ---- Bytes ---- */

static void grow(content *file, uint64_t size)
{
    if (size <= file->size)
        return;
    file->bytes = resize(file->bytes, size);
    memset(file->bytes + file->size, 0, size - file->size);
    file->size = size;
}

static void apply(content *file, const wp_sim_change *change)
{
    grow(file, change->offset + change->size);
    if (change->kind == WP_SIM_TRUNCATE)
        file->size = change->offset;
    else if (change->kind == WP_SIM_WRITE && change->size > 0)
        memcpy(file->bytes + change->offset, change->bytes, change->size);
}

static void copy_out(const content *file, uint8_t *bytes, size_t size, uint64_t offset)
{
    size_t present = offset < file->size ? wp_min(size, file->size - offset) : 0;
    if (present > 0)
        memcpy(bytes, file->bytes + offset, present);
    memset(bytes + present, 0, size - present);
}

static void record(inode *file, wp_sim_change change)
{
    apply(&file->content[WP_SIM_CACHED], &change);
    file->changes = resize(file->changes, (file->change_count + 1) * sizeof change);
    file->changes[file->change_count++] = change;
}

/* Ends the volatility of a file's changes.  Without `survives`, all of them are kept. */
static void settle(const wp_sim *sim, inode *file, wp_sim_survives *survives, void *context)
{
    content *durable = &file->content[WP_SIM_DURABLE];
    for (size_t i = 0; i < file->change_count; i++) {
        wp_sim_change rest = file->changes[i];
        do {
            wp_sim_change piece = rest;
            if (rest.kind == WP_SIM_WRITE) {
                piece.size = wp_min(rest.size, sim->sector_size - rest.offset % sim->sector_size);
                rest.bytes += piece.size;
            }
            if (!survives || survives(context, file->name[WP_SIM_CACHED].text, &piece))
                apply(durable, &piece);
            rest.offset += piece.size;
            rest.size -= piece.size;
        } while (rest.size > 0);
        free(file->changes[i].bytes);
    }
    file->cache_is_ahead |= survives && file->change_count > 0;
    file->change_count = 0;
}

static void reload_cache(inode *file)
{
    content *cached = &file->content[WP_SIM_CACHED], *durable = &file->content[WP_SIM_DURABLE];
    if (!file->cache_is_ahead)
        return;
    cached->size = 0;
    apply(cached, &(wp_sim_change){WP_SIM_WRITE, 0, durable->size, durable->bytes});
    for (size_t i = 0; i < file->change_count; i++)
        apply(cached, &file->changes[i]);
    file->cache_is_ahead = false;
}

/* ---- Names ---- */

static inode *find(const wp_sim *sim, wp_sim_view view, const char *name)
{
    for (size_t i = 0; i < sim->inode_count; i++)
        if (strcmp(sim->inodes[i].name[view].text, name) == 0)
            return &sim->inodes[i];
    return NULL;
}

static void set_name(wp_sim *sim, inode *file, wp_sim_view view, wp_name name)
{
    inode *replaced = name.text[0] ? find(sim, view, name.text) : NULL;
    if (replaced)
        replaced->name[view].text[0] = '\0';
    file->name[view] = name;
}

static void record_name(wp_sim *sim, inode *file, const char *text)
{
    wp_name name;
    snprintf(name.text, sizeof name.text, "%s", text);
    set_name(sim, file, WP_SIM_CACHED, name);
    file->new_names = resize(file->new_names, (file->new_name_count + 1) * sizeof name);
    file->new_names[file->new_name_count++] = name;
}

static void forget_new_names(inode *file)
{
    file->new_name_count = 0;
    file->newly_created = false;
}

/* ---- The vfs ---- */

static wp_sim *sim_of(wp_vfs *vfs)
{
    return (wp_sim *)vfs;
}

static inode *inode_of(wp_vfs *vfs, int file)
{
    return &sim_of(vfs)->inodes[file];
}

static bool fails(wp_vfs *vfs)
{
    wp_sim *sim = sim_of(vfs);
    uint64_t number = sim->operations++;
    return number >= sim->fail_from && number - sim->fail_from < sim->failures;
}

static int open_file(wp_vfs *vfs, const char *name, bool create, int *file)
{
    wp_sim *sim = sim_of(vfs);
    *file = WP_NO_FILE;
    if (fails(vfs))
        return EIO;
    inode *found = find(sim, WP_SIM_CACHED, name);
    if (!found && !create)
        return ENOENT;
    if (!found) {
        sim->inodes = resize(sim->inodes, (sim->inode_count + 1) * sizeof *found);
        found = &sim->inodes[sim->inode_count++];
        *found = (inode){.newly_created = true};
        record_name(sim, found, name);
    }
    *file = (int)(found - sim->inodes);
    sim->open_files++;
    return 0;
}

static void close_file(wp_vfs *vfs, int file)
{
    sim_of(vfs)->open_files--;
}

static int read_file(wp_vfs *vfs, int file, void *bytes, size_t size, uint64_t offset)
{
    wp_sim *sim = sim_of(vfs);
    if (fails(vfs))
        return EIO;
    copy_out(&inode_of(vfs, file)->content[WP_SIM_CACHED], bytes, size, offset);
    if (sim->overlap)
        memcpy(bytes, sim->overlap, wp_min(size, sim->overlap_size));
    sim->overlap = NULL;
    return 0;
}

static int write_file(wp_vfs *vfs, int file, const struct iovec *parts, int count, uint64_t offset)
{
    if (fails(vfs))
        return EIO;
    wp_sim_change change = {WP_SIM_WRITE, offset, 0, NULL};
    for (int i = 0; i < count; i++) {
        change.bytes = resize(change.bytes, change.size + parts[i].iov_len);
        memcpy(change.bytes + change.size, parts[i].iov_base, parts[i].iov_len);
        change.size += parts[i].iov_len;
    }
    record(inode_of(vfs, file), change);
    return 0;
}

static int sync_file(wp_vfs *vfs, int number)
{
    wp_sim *sim = sim_of(vfs);
    inode *file = inode_of(vfs, number);
    if (fails(vfs))
        return EIO;
    if (file->newly_created)
        set_name(sim, file, WP_SIM_DURABLE, file->new_names[0]);
    file->newly_created = false;
    const char *prefix = sim->failing_prefix;
    if (prefix && strncmp(file->name[WP_SIM_CACHED].text, prefix, strlen(prefix)) == 0) {
        sim->failing_prefix = NULL;
        settle(sim, file, sim->failing_survives, sim->failing_context);
        if (!sim->failing_cache_unaware)
            reload_cache(file);
        return EIO;
    }
    settle(sim, file, NULL, NULL);
    return 0;
}

static int drop_cache(wp_vfs *vfs, int file)
{
    if (fails(vfs))
        return EIO;
    reload_cache(inode_of(vfs, file));
    return 0;
}

static int file_size(wp_vfs *vfs, int file, uint64_t *size)
{
    *size = inode_of(vfs, file)->content[WP_SIM_CACHED].size;
    return fails(vfs) ? EIO : 0;
}

static int truncate_file(wp_vfs *vfs, int file, uint64_t size)
{
    if (fails(vfs))
        return EIO;
    record(inode_of(vfs, file), (wp_sim_change){WP_SIM_TRUNCATE, size, 0, NULL});
    return 0;
}

static int allocate_file(wp_vfs *vfs, int file, uint64_t offset, uint64_t size)
{
    if (fails(vfs))
        return EIO;
    record(inode_of(vfs, file), (wp_sim_change){WP_SIM_ALLOCATE, offset, size, NULL});
    return 0;
}

static int rename_file(wp_vfs *vfs, const char *from, const char *to)
{
    if (fails(vfs))
        return EIO;
    inode *file = find(sim_of(vfs), WP_SIM_CACHED, from);
    if (!file)
        return ENOENT;
    record_name(sim_of(vfs), file, to);
    return 0;
}

static int unlink_file(wp_vfs *vfs, const char *name)
{
    return rename_file(vfs, name, "");
}

static int sync_folder(wp_vfs *vfs)
{
    wp_sim *sim = sim_of(vfs);
    if (fails(vfs))
        return EIO;
    for (inode *file = sim->inodes; file < sim->inodes + sim->inode_count; file++) {
        file->name[WP_SIM_DURABLE] = file->name[WP_SIM_CACHED];
        forget_new_names(file);
    }
    return 0;
}

static int list_files(wp_vfs *vfs, wp_visit_name *visit, void *context)
{
    wp_sim *sim = sim_of(vfs);
    int error = fails(vfs) ? EIO : 0;
    for (size_t i = 0; error == 0 && i < sim->inode_count; i++) {
        wp_name name = sim->inodes[i].name[WP_SIM_CACHED];
        if (name.text[0])
            error = visit(context, name.text);
    }
    return error;
}

static void keep(wp_vfs *vfs)
{
}

/* ---- The simulator's own interface ---- */

wp_sim *wp_sim_new(size_t sector_size)
{
    wp_sim *sim = resize(NULL, sizeof *sim);
    *sim = (wp_sim){.vfs = {open_file, close_file, read_file, write_file, sync_file, drop_cache,
                            file_size, truncate_file, allocate_file, rename_file, unlink_file,
                            sync_folder, list_files, keep},
                    .sector_size = sector_size};
    return sim;
}

void wp_sim_free(wp_sim *sim)
{
    if (!sim)
        return;
    for (inode *file = sim->inodes; file < sim->inodes + sim->inode_count; file++) {
        settle(sim, file, NULL, NULL);
        free(file->content[WP_SIM_CACHED].bytes);
        free(file->content[WP_SIM_DURABLE].bytes);
        free(file->changes);
        free(file->new_names);
    }
    free(sim->inodes);
    free(sim);
}

wp_vfs *wp_sim_vfs(wp_sim *sim)
{
    return &sim->vfs;
}

void wp_sim_power_loss(wp_sim *sim, wp_sim_survives *survives, void *context)
{
    inode *end = sim->inodes + sim->inode_count;
    for (inode *file = sim->inodes; file < end; file++) {
        settle(sim, file, survives, context);
        reload_cache(file);
        for (size_t i = 0; i < file->new_name_count; i++) {
            wp_name name = file->new_names[i];
            bool is_durable = strcmp(name.text, file->name[WP_SIM_DURABLE].text) == 0;
            if (!is_durable && survives(context, name.text, &(wp_sim_change){.kind = WP_SIM_NAME}))
                set_name(sim, file, WP_SIM_DURABLE, name);
        }
        forget_new_names(file);
    }
    for (inode *file = sim->inodes; file < end; file++)
        file->name[WP_SIM_CACHED] = file->name[WP_SIM_DURABLE];
}

void wp_sim_fail_sync(wp_sim *sim, const char *prefix, wp_sim_survives *survives, void *context)
{
    sim->failing_prefix = prefix;
    sim->failing_survives = survives;
    sim->failing_context = context;
}

void wp_sim_set_cache_unaware(wp_sim *sim, bool unaware)
{
    sim->failing_cache_unaware = unaware;
}

void wp_sim_fail_operations(wp_sim *sim, uint64_t successes, uint64_t failures)
{
    sim->fail_from = sim->operations + successes;
    sim->failures = failures;
}

void wp_sim_overlap_read(wp_sim *sim, const uint8_t *bytes, size_t size)
{
    sim->overlap = bytes;
    sim->overlap_size = size;
}

uint64_t wp_sim_operations(const wp_sim *sim)
{
    return sim->operations;
}

size_t wp_sim_open_files(const wp_sim *sim)
{
    return sim->open_files;
}

bool wp_sim_exists(const wp_sim *sim, wp_sim_view view, const char *name)
{
    return find(sim, view, name) != NULL;
}

uint64_t wp_sim_size(const wp_sim *sim, const char *name)
{
    const inode *file = find(sim, WP_SIM_CACHED, name);
    return file ? file->content[WP_SIM_CACHED].size : 0;
}

void wp_sim_peek(const wp_sim *sim, wp_sim_view view, const char *name, uint8_t *bytes, size_t size,
                 uint64_t offset)
{
    const inode *file = find(sim, view, name);
    copy_out(file ? &file->content[view] : &(content){0}, bytes, size, offset);
}

const wp_sim_change *wp_sim_unsynced(const wp_sim *sim, const char *name, size_t *count)
{
    const inode *file = find(sim, WP_SIM_CACHED, name);
    *count = file ? file->change_count : 0;
    return file ? file->changes : NULL;
}
