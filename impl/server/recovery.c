/* Starting as either role, and the standby's startup thread, which ends in promotion. */
#include "folder.h"
#include "node.h"
#include "trace.h"

#define WAL_BUFFERS (1u << 20)
#define MIN_SEND (WP_PAGE_SIZE / 2)

/* Checkpoints and evictions move the WAL too, and know nothing of the walsender or the trace. */
static void wal_moved(void *context, wp_wal_move move)
{
    static const char *const names[] = {"PrimaryInsert", "PrimaryWrite", "PrimaryFlush"};
    server_node *node = context;
    if (!node->inserting)
        taken(node, names[move], WP_OK);
}

static wp_status become_primary(server_node *node)
{
    wp_primary_settings settings = {node->options->protocol, WAL_BUFFERS, MIN_SEND};
    WP_TRY(wp_primary_init(&node->primary, node->store, settings));
    node->is_standby = false;
    node->store->is_shared = true;
    node->store->wal.observer = (wp_wal_observer){wal_moved, node};
    return WP_OK;
}

/* ---- Starting ---- */

static wp_status redo_all(server_node *node)
{
    wp_store *store = node->store;
    WP_TRY(wp_prepare_redo(store));
    WP_TRY(wp_redo_all(store));
    return wp_step_end_redo(store);
}

/* As wp_open does, but so that the checkpoint at the end of recovery is traced. */
static wp_status start_primary(server_node *node)
{
    wp_store *store = node->store;
    WP_TRY(refuse_standby(store->vfs));
    WP_TRY(wp_rehearse_recovery(node->vfs, &store->options, true));
    wp_status status = wp_step_start_server(store);
    bool is_new = status == WP_NOT_FOUND;
    WP_TRY(is_new ? wp_store_format(store) : status == WP_OK ? redo_all(node) : status);
    WP_TRY(become_primary(node));
    trace_step(node, "PrimaryRestart");
    if (is_new)
        return WP_OK;
    WP_TRY(wp_checkpoint(store));
    return wp_step_open_for_writes(store);
}

static wp_status start_standby(server_node *node)
{
    const server_options *options = node->options;
    WP_TRY(wp_rehearse_recovery(node->vfs, &options->store, false));
    WP_TRY(wp_standby_init(&node->standby, node->store, options->protocol, options->buffer_size));
    WP_TRY(wp_step_standby_restart(&node->standby));
    trace_step(node, "StandbyRestart");
    node->promotion_wanted = node->store->control.limit == WP_PROMOTING;
    return WP_OK;
}

static wp_status start_node(server_node *node)
{
    WP_TRY(read_key(node->options->folder, node->vfs, &node->key));
    WP_TRY(node->is_standby ? start_standby(node) : start_primary(node));
    /* Last, so that a folder that is refused stays as it was. */
    return ensure_key(node->vfs, &node->key);
}

wp_status open_node(server_node *node)
{
    const server_options *options = node->options;
    WP_TRY(open_trace(node));
    WP_TRY(node->is_standby ? open_folder(options->folder, &node->vfs)
                            : open_or_make_folder(options->folder, &node->vfs));
    WP_TRY(wp_store_new(node->vfs, &options->store, &node->store));
    return start_node(node) == WP_OK ? WP_OK : blame_folder(options->folder);
}

void close_node(server_node *node)
{
    close_trace(node);
    wp_primary_free(&node->primary);
    wp_standby_free(&node->standby);
    wp_store_free(node->store);
    if (node->vfs)
        node->vfs->destroy(node->vfs);
}

/* ---- The startup thread ---- */

/* No error of these steps is a connection's, so each is fatal. */
static bool must_take(server_node *node, const char *name, wp_status status)
{
    return must(status) && taken(node, name, status);
}

static void finish_promotion(server_node *node)
{
    /* The spec's new primary has no steps but one, so the trace ends here. */
    close_trace(node);
    leave(node);
    must(wp_finish_promotion(&node->standby));
    enter(node);
    must(become_primary(node));
    say("promoted: this is the primary of timeline %u", node->store->control.timeline);
    wake_all(node);
}

void *run_startup(void *argument)
{
    server_node *node = argument;
    wp_standby *standby = &node->standby;
    enter(node);
    while (node->is_standby && node->life != STOPPED) {
        if (node->life == STOPPING && standby->receiver.phase == WP_STOPPED) {
            /* To the spec, and to the next start, a standby's shutdown is a crash. */
            trace_crash(node);
            declare_stopped(node);
        } else if (must_take(node, NULL, wp_restartpoint(standby)) ||
                   (node->promotion_wanted &&
                    must_take(node, "BeginPromotion", wp_step_begin_promotion(standby))) ||
                   must_take(node, "Replay", wp_step_replay(standby))) {
            let_others_in(node);
        } else if (must_take(node, "Promote", wp_step_promote(standby))) {
            finish_promotion(node);
        } else {
            sleep_until_stepped(node);
        }
    }
    leave(node);
    return NULL;
}
