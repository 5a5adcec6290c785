/* The step that replays one WAL record. */
#include <stdlib.h>

#include "store/store.h"

static wp_status note_invalid(wp_store *store, wp_page_id id)
{
    for (size_t i = 0; i < store->startup.invalid_count; i++)
        if (wp_same_page(store->startup.invalid[i], id))
            return WP_OK;
    wp_page_id *grown =
        realloc(store->startup.invalid, (store->startup.invalid_count + 1) * sizeof id);
    if (!grown)
        return WP_OUT_OF_MEMORY();
    grown[store->startup.invalid_count++] = id;
    store->startup.invalid = grown;
    return WP_OK;
}

static void forget_invalid(wp_store *store, wp_page_id first)
{
    wp_page_id *invalid = store->startup.invalid;
    for (size_t i = store->startup.invalid_count; i-- > 0;)
        if (invalid[i].relation == first.relation && invalid[i].block >= first.block)
            invalid[i] = invalid[--store->startup.invalid_count];
}

static wp_status redo_cut(wp_store *store, const wp_record *record, wp_lsn lsn)
{
    wp_page_id first = record->change.page;
    if (!wp_may_cut(store, first))
        return WP_WAIT;
    /* First, as a standby that has lost these pages is not consistent at any earlier point. */
    WP_TRY(wp_advance_min_recovery(store, lsn));
    forget_invalid(store, first);
    return wp_cut(store, first, record->kind == WP_RECORD_DROP);
}

static wp_status redo_change(wp_store *store, const wp_record *record, wp_lsn lsn)
{
    const wp_change *change = &record->change;
    if (!wp_has_room_for(store, change->page) || !wp_may_lock(store, change->page))
        return WP_WAIT;
    /* An image or a new page replaces what is on disk unread, torn or not. */
    if (record->kind == WP_RECORD_CHANGE && !record->has_image) {
        const uint8_t *page;
        WP_TRY(wp_fetch_page(store, change->page, &page));
        if (wp_page_is_blank(page))
            return note_invalid(store, change->page);
        if (wp_page_lsn(page) >= lsn) {
            wp_keep_page(store, change->page);
            return WP_OK;
        }
    }
    wp_buffer *buffer = wp_keep_page(store, change->page);
    if (record->kind == WP_RECORD_INIT)
        wp_page_init(buffer->page, change->page);
    if (record->has_image) {
        if (!wp_image_unpack(change->bytes, change->size, buffer->page) ||
            !wp_page_is_valid(buffer->page, change->page, false))
            return WP_FAIL(WP_CORRUPT, "a page image in the WAL is malformed");
    } else if (wp_page_check_change(buffer->page, change) == WP_OK) {
        wp_page_apply(buffer->page, change);
    } else {
        return WP_FAIL(WP_CORRUPT, "the WAL does not fit block %u of relation %u",
                       change->page.block, change->page.relation);
    }
    wp_page_set_lsn(buffer->page, lsn);
    wp_mark_dirty(buffer);
    return WP_OK;
}

static wp_status redo_record(wp_store *store, const wp_record *record, wp_lsn lsn)
{
    switch (record->kind) {
    case WP_RECORD_CHECKPOINT:
        store->startup.last_checkpoint = (wp_checkpoint_record){lsn, record->redo, record->mode};
        return WP_OK;
    case WP_RECORD_TRUNCATE:
    case WP_RECORD_DROP:
        return redo_cut(store, record, lsn);
    default:
        return redo_change(store, record, lsn);
    }
}

static wp_mode logged_under(const wp_store *store)
{
    const wp_checkpoint_record *last = &store->startup.last_checkpoint;
    return last->lsn ? last->mode : store->control.mode;
}

wp_status wp_step_redo(wp_store *store)
{
    wp_frame frame;
    wp_record record;
    WP_TRY(wp_await(store, store->startup.next == WP_REDO &&
                               store->startup.replayed < wp_readable(store)));
    WP_MUST(store, wp_wal_read(&store->wal, store->startup.replayed, &frame));
    WP_MUST(store, wp_record_decode(frame.payload, frame.payload_size, &record));
    /* StartServer has not seen what a standby received since. */
    if (record.kind != WP_RECORD_CHECKPOINT)
        WP_MUST(store, wp_check_replay(store, logged_under(store)));
    wp_status status = redo_record(store, &record, frame.end);
    if (status == WP_WAIT)
        return status;
    WP_MUST(store, status);
    store->history = wp_history_after(store->history, frame.bytes);
    store->startup.replayed = frame.end;
    store->startup.next = frame.end < store->wal.flushed ? WP_REDO : WP_END_REDO;
    return WP_OK;
}
