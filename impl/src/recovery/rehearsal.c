/*
 * Recovery, rehearsed on a vfs that changes no file.  Real recovery trims the WAL, empties the
 * double-write buffer and writes pages before it can meet damage, and would so destroy evidence.
 *
 * What is written to data files is kept in memory, since redo may read it back.  Any other change
 * is dropped.  If that takes too much memory the rehearsal gives up, and recovery goes ahead.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <search.h>
#include <stdlib.h>

#include "threads/turns.h"

/* It keeps as many pages as the pool has, or this many. */
#define LEAST_ROOM (1u << 13)
#define MAX_HANDLES (WP_MAX_OPEN_RELATIONS + 8)

typedef struct {
    wp_page_id id;
    size_t cuts_before; /* only a later cut can remove it */
    uint8_t bytes[WP_PAGE_SIZE];
} kept_page;

typedef struct {
    bool in_use, is_relation;
    uint32_t relation;
    int real; /* WP_NO_FILE if the file does not exist */
} handle;

typedef struct {
    wp_vfs vfs;
    wp_vfs *real;
    handle handles[MAX_HANDLES];
    void *pages; /* a tree of kept_page */
    wp_page_id *cuts;
    size_t page_count, page_room, cut_count;
    bool gave_up;
} stage;

static stage *stage_of(wp_vfs *vfs)
{
    return (stage *)vfs;
}

static int give_up(stage *self)
{
    self->gave_up = true;
    return ENOMEM;
}

static int open_file(wp_vfs *vfs, const char *name, bool create, int *file)
{
    stage *self = stage_of(vfs);
    size_t prefix = strlen(WP_RELATION_PREFIX);
    handle opened = {.in_use = true, .is_relation = strncmp(name, WP_RELATION_PREFIX, prefix) == 0};
    int number = 0;
    while (self->handles[number].in_use)
        if (++number == MAX_HANDLES)
            return give_up(self);
    int error = self->real->open(self->real, name, false, &opened.real);
    if (error == ENOENT && (create || opened.is_relation))
        opened.real = WP_NO_FILE;
    else if (error != 0)
        return error;
    opened.relation = opened.is_relation ? (uint32_t)strtoul(name + prefix, NULL, 16) : 0;
    self->handles[ *file = number] = opened;
    return 0;
}

static void close_file(wp_vfs *vfs, int file)
{
    wp_vfs_close(stage_of(vfs)->real, &stage_of(vfs)->handles[file].real);
    stage_of(vfs)->handles[file].in_use = false;
}

static wp_page_id page_at(const handle *file, uint64_t offset)
{
    return (wp_page_id){file->relation, (uint32_t)(offset / WP_PAGE_SIZE)};
}

static kept_page *find_page(stage *self, wp_page_id id)
{
    kept_page **found = tfind(&id, &self->pages, wp_in_file_order);
    return found ? *found : NULL;
}

static bool is_cut(const stage *self, wp_page_id id, size_t since)
{
    for (size_t i = since; i < self->cut_count; i++)
        if (self->cuts[i].relation == id.relation && self->cuts[i].block <= id.block)
            return true;
    return false;
}

/* A data file is read a page at a time. */
static int read_file(wp_vfs *vfs, int file, void *bytes, size_t size, uint64_t offset)
{
    stage *self = stage_of(vfs);
    const handle *from = &self->handles[file];
    wp_page_id id = page_at(from, offset);
    const kept_page *kept = from->is_relation ? find_page(self, id) : NULL;
    bool is_gone = from->is_relation && is_cut(self, id, kept ? kept->cuts_before : 0);
    if (kept && !is_gone)
        memcpy(bytes, kept->bytes, WP_PAGE_SIZE);
    else if (is_gone || from->real == WP_NO_FILE)
        memset(bytes, 0, size);
    else
        return self->real->read(self->real, from->real, bytes, size, offset);
    return 0;
}

static kept_page *add_page(stage *self, wp_page_id id)
{
    kept_page *added = self->page_count++ < self->page_room ? malloc(sizeof *added) : NULL;
    if (!added)
        return NULL;
    added->id = id;
    if (tsearch(added, &self->pages, wp_in_file_order))
        return added;
    free(added);
    return NULL;
}

/* And written a page to each part. */
static int write_file(wp_vfs *vfs, int file, const struct iovec *parts, int count, uint64_t offset)
{
    stage *self = stage_of(vfs);
    for (int i = 0; self->handles[file].is_relation && i < count; i++) {
        wp_page_id id = page_at(&self->handles[file], offset + (uint64_t)i * WP_PAGE_SIZE);
        kept_page *kept = find_page(self, id);
        if (!kept)
            kept = add_page(self, id);
        if (!kept)
            return give_up(self);
        kept->cuts_before = self->cut_count;
        memcpy(kept->bytes, parts[i].iov_base, WP_PAGE_SIZE);
    }
    return 0;
}

static int truncate_file(wp_vfs *vfs, int file, uint64_t size)
{
    stage *self = stage_of(vfs);
    if (!self->handles[file].is_relation)
        return 0;
    wp_page_id *grown = realloc(self->cuts, (self->cut_count + 1) * sizeof *grown);
    if (!grown)
        return give_up(self);
    grown[self->cut_count++] = page_at(&self->handles[file], size);
    self->cuts = grown;
    return 0;
}

/* Once pages are kept, a data file seems as long as any can be, so that no cut is skipped. */
static int file_size(wp_vfs *vfs, int file, uint64_t *size)
{
    const handle *of = &stage_of(vfs)->handles[file];
    bool may_have_grown = of->is_relation && stage_of(vfs)->page_count > 0;
    *size = may_have_grown ? ((uint64_t)UINT32_MAX + 1) * WP_PAGE_SIZE : 0;
    if (may_have_grown || of->real == WP_NO_FILE)
        return 0;
    return stage_of(vfs)->real->size(stage_of(vfs)->real, of->real, size);
}

/* After a failed sync, the cache may hide the damage. */
static int drop_cache(wp_vfs *vfs, int file)
{
    stage *self = stage_of(vfs);
    int real = self->handles[file].real;
    return real == WP_NO_FILE ? 0 : self->real->drop_cache(self->real, real);
}

static int list_files(wp_vfs *vfs, wp_visit_name *visit, void *context)
{
    return stage_of(vfs)->real->list(stage_of(vfs)->real, visit, context);
}

static int skip_sync(wp_vfs *vfs, int file)
{
    return 0;
}

static int skip_allocate(wp_vfs *vfs, int file, uint64_t offset, uint64_t size)
{
    return 0;
}

static int skip_rename(wp_vfs *vfs, const char *from, const char *to)
{
    return 0;
}

static int skip_unlink(wp_vfs *vfs, const char *name)
{
    return 0;
}

static int skip_sync_folder(wp_vfs *vfs)
{
    return 0;
}

static wp_status recover(wp_store *store, bool to_the_end)
{
    WP_TRY(wp_step_start_server(store));
    WP_TRY(wp_prepare_redo(store));
    /* Before redo, which may make the rehearsal give up. */
    WP_TRY(wp_audit_pages(store));
    WP_TRY(wp_redo_all(store));
    return to_the_end && store->startup.next == WP_END_REDO ? wp_step_end_redo(store) : WP_OK;
}

wp_status wp_rehearse_recovery(wp_vfs *vfs, const wp_options *options, bool to_the_end)
{
    /* Nobody destroys this vfs. */
    stage self = {.vfs = {open_file, close_file, read_file, write_file, skip_sync, drop_cache,
                          file_size, truncate_file, skip_allocate, skip_rename, skip_unlink,
                          skip_sync_folder, list_files, NULL},
                  .real = vfs,
                  .page_room = wp_max(options->pool_pages, LEAST_ROOM)};
    wp_store *store;
    WP_TRY(wp_store_new(&self.vfs, options, &store));
    wp_status status = recover(store, to_the_end);
    wp_store_free(store);
    tdestroy(self.pages, free);
    free(self.cuts);
    return self.gave_up || status == WP_NO_MEMORY || status == WP_NOT_FOUND ? WP_OK : status;
}
