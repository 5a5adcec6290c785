#include "pages/relations.h"

#include <errno.h>
#include <string.h>

static wp_status relation_io(int error, const char *verb, uint32_t number)
{
    return error == 0 ? WP_OK
                      : wp_io(error, verb, wp_numbered_name(WP_RELATION_PREFIX, number).text);
}

static uint64_t offset_of(wp_page_id id)
{
    return (uint64_t)id.block * WP_PAGE_SIZE;
}

static void close_one(wp_relations *files, wp_relation *relation)
{
    wp_vfs_close(files->vfs, &relation->file);
    *relation = files->open[--files->count];
}

/* Without `create`, *found is NULL for a relation that has no file. */
static wp_status lookup(wp_relations *files, uint32_t number, bool create, wp_relation **found)
{
    for (size_t i = 0; i < files->count; i++) {
        if (files->open[i].number == number) {
            *found = &files->open[i];
            return WP_OK;
        }
    }
    /* An unsynced file stays open, so that no write error goes unreported. */
    for (size_t i = 0; files->count == WP_MAX_OPEN_RELATIONS; i++)
        if (!files->open[i].unsynced)
            close_one(files, &files->open[i]);
    int file;
    int error = files->vfs->open(files->vfs, wp_numbered_name(WP_RELATION_PREFIX, number).text,
                                 create, &file);
    if (error == ENOENT && !create) {
        *found = NULL;
        return WP_OK;
    }
    WP_TRY(relation_io(error, "open", number));
    files->has_new_file |= create;
    *found = &files->open[files->count++];
    **found = (wp_relation){.number = number, .file = file};
    return WP_OK;
}

void wp_relations_close(wp_relations *files)
{
    for (size_t i = 0; i < files->count; i++)
        wp_vfs_close(files->vfs, &files->open[i].file);
    *files = (wp_relations){0};
}

wp_status wp_relations_read(wp_relations *files, wp_page_id id, uint8_t *page)
{
    wp_relation *relation;
    WP_TRY(lookup(files, id.relation, false, &relation));
    if (!relation) {
        memset(page, 0, WP_PAGE_SIZE);
        return WP_OK;
    }
    return relation_io(
        files->vfs->read(files->vfs, relation->file, page, WP_PAGE_SIZE, offset_of(id)), "read",
        id.relation);
}

wp_status wp_relations_blocks(wp_relations *files, uint32_t number, uint64_t *blocks)
{
    wp_relation *relation;
    uint64_t size = 0;
    WP_TRY(lookup(files, number, false, &relation));
    if (relation)
        WP_TRY(relation_io(files->vfs->size(files->vfs, relation->file, &size), "measure", number));
    *blocks = (size + WP_PAGE_SIZE - 1) / WP_PAGE_SIZE;
    return WP_OK;
}

/* Leaves at least one open file that may be closed. */
static wp_status note_unsynced(wp_relations *files, wp_relation *relation)
{
    if (relation->unsynced)
        return WP_OK;
    size_t unsynced = 0;
    for (size_t i = 0; i < files->count; i++)
        unsynced += files->open[i].unsynced;
    if (unsynced == WP_MAX_OPEN_RELATIONS - 1)
        WP_TRY(wp_relations_sync(files));
    relation->unsynced = true;
    return WP_OK;
}

static wp_status open_for_change(wp_relations *files, uint32_t number, wp_relation **relation)
{
    WP_TRY(lookup(files, number, true, relation));
    (*relation)->dropped = false;
    return WP_OK;
}

wp_status wp_relations_extend(wp_relations *files, wp_page_id id)
{
    wp_relation *relation;
    WP_TRY(open_for_change(files, id.relation, &relation));
    return relation_io(
        files->vfs->allocate(files->vfs, relation->file, offset_of(id), WP_PAGE_SIZE), "extend",
        id.relation);
}

wp_status wp_relations_write(wp_relations *files, wp_page_id first, const struct iovec *pages,
                             int count)
{
    wp_relation *relation;
    WP_TRY(open_for_change(files, first.relation, &relation));
    WP_TRY(note_unsynced(files, relation));
    return relation_io(
        files->vfs->writev(files->vfs, relation->file, pages, count, offset_of(first)), "write",
        first.relation);
}

wp_status wp_relations_truncate(wp_relations *files, wp_page_id first, bool drop)
{
    wp_relation *relation;
    uint64_t blocks;
    WP_TRY(wp_relations_blocks(files, first.relation, &blocks));
    WP_TRY(lookup(files, first.relation, false, &relation));
    if (!relation)
        return WP_OK;
    relation->dropped |= drop;
    if (blocks <= first.block)
        return WP_OK;
    WP_TRY(note_unsynced(files, relation));
    return relation_io(files->vfs->truncate(files->vfs, relation->file, offset_of(first)),
                       "truncate", first.relation);
}

wp_status wp_relations_sync(wp_relations *files)
{
    for (size_t i = 0; i < files->count; i++) {
        wp_relation *relation = &files->open[i];
        if (relation->unsynced)
            WP_TRY(relation_io(files->vfs->sync(files->vfs, relation->file), "sync",
                               relation->number));
        relation->unsynced = false;
    }
    /* The fault model does not ask for this, but strict POSIX does. */
    if (files->has_new_file)
        WP_TRY(wp_vfs_sync_folder(files->vfs));
    files->has_new_file = false;
    return WP_OK;
}

wp_status wp_relations_unlink_dropped(wp_relations *files)
{
    for (size_t i = files->count; i-- > 0;) {
        wp_relation *relation = &files->open[i];
        if (!relation->dropped || relation->unsynced)
            continue;
        wp_name name = wp_numbered_name(WP_RELATION_PREFIX, relation->number);
        WP_TRY(wp_io(files->vfs->unlink(files->vfs, name.text), "remove", name.text));
        close_one(files, relation);
        WP_TRY(wp_vfs_sync_folder(files->vfs));
    }
    return WP_OK;
}
