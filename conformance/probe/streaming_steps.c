/* Takes the actions of specs/Streaming.tla on the engine. */
#include <stdlib.h>

#include "streaming_rig.h"

streaming_rig rig;
const char *const level_names[] = {"off", "local", "remote_write", "on", "remote_apply"};
static const char *const protocol_names[] = {"flush_first", "staged", "overlapped"};

static unsigned choice_argument(const char *name, const char *const *choices, unsigned last)
{
    for (unsigned i = 0; i <= last; i++)
        if (strcmp(text_argument(name), choices[i]) == 0)
            return i;
    probe_die(name, "no such value");
}

static void require(wp_status status)
{
    if (status != WP_OK)
        probe_die("setting up", wp_error());
}

/* ---- Starting and stopping ---- */

static void new_store(server *side)
{
    require(wp_store_new(wp_sim_vfs(side->disk), &side->options, &side->store));
}

static void lose_memory(server *side)
{
    if (rig.link)
        wp_sim_link_cut(rig.link);
    if (side == &rig.primary_server)
        wp_primary_free(&rig.primary);
    else
        wp_standby_free(&rig.standby);
    wp_store_free(side->store);
    side->store = NULL;
}

static wp_status standby_restart(void)
{
    server *side = &rig.standby_server;
    if (!side->store) {
        new_store(side);
        require(wp_standby_init(&rig.standby, side->store, rig.settings.protocol, rig.buffer_size));
    }
    return wp_step_standby_restart(&rig.standby);
}

/* Recovery, up to its checkpoint.  That adds a record, so it is a PrimaryInsert. */
static wp_status primary_restart(void)
{
    server *side = &rig.primary_server;
    if (side->store && rig.primary.state == WP_PRIMARY_STOPPED)
        lose_memory(side);
    if (!side->store) {
        new_store(side);
        require(wp_primary_init(&rig.primary, side->store, rig.settings));
    }
    wp_store *store = side->store;
    WP_TRY(wp_step_start_server(store));
    WP_TRY(wp_prepare_redo(store));
    while (store->startup.next == WP_REDO)
        WP_TRY(wp_step_redo(store));
    WP_TRY(wp_step_end_redo(store));
    if (rig.skips_checkpoint)
        store->phase = WP_RUNNING;
    return WP_OK;
}

static void make_server(server *side, uint64_t pool_pages, uint64_t segment_size)
{
    side->options = (wp_options){.mode = WP_DOUBLE_WRITES,
                                 .pool_pages = (uint32_t)pool_pages,
                                 .copy_slots = 2,
                                 .combine_limit = 1,
                                 .checksums = true,
                                 .segment_size = (uint32_t)segment_size};
    side->log.segment_size = side->options.segment_size;
    side->disk = wp_sim_new(wp_max(1, number_argument("sector")));
}

/* The spec's segments hold whole records, but it has none on a standby.  There they need not. */
static void make_standby(server *side)
{
    wp_vfs *vfs = wp_sim_vfs(side->disk);
    wp_control control;
    require(wp_standby_format(rig.primary_server.store, vfs));
    require(wp_control_read(vfs, &control));
    control.segment_size = side->options.segment_size;
    require(wp_control_update(vfs, &control));
    require(standby_restart());
}

static uint32_t size_argument(const char *name)
{
    return (uint32_t)number_argument(name) * RECORD_SIZE;
}

static void init(void)
{
    server *primary = &rig.primary_server, *standby = &rig.standby_server;
    lose_memory(primary);
    lose_memory(standby);
    wp_sim_free(primary->disk);
    wp_sim_free(standby->disk);
    wp_sim_link_free(rig.link);
    memset(&rig, 0, sizeof rig);
    /* A part of a record, which must make no difference. */
    uint32_t slack = number_argument("slack") % RECORD_SIZE;
    rig.settings = (wp_primary_settings){
        .protocol = choice_argument("protocol", protocol_names, WP_OVERLAPPED),
        .wal_buffers = size_argument("walBuffers") - slack,
        .min_send = size_argument("minSend") - slack};
    rig.buffer_size = size_argument("buffer") + slack;
    rig.fragment = wp_max(1, number_argument("fragment"));
    rig.skips_checkpoint = number_argument("skipCheckpoint");
    /* An eviction on the primary would flush WAL, which is an action of its own. */
    make_server(primary, PAGE_COUNT, size_argument("segment"));
    make_server(standby, number_argument("pool"), number_argument("standbySegmentBytes"));
    new_store(primary);
    require(wp_store_format(primary->store));
    require(wp_wal_set_retention(&primary->store->wal, true));
    require(wp_primary_init(&rig.primary, primary->store, rig.settings));
    make_standby(standby);
}

/* ---- The primary ---- */

/* The WAL must be flushed, as writing the pages would flush it. */
static wp_status insert_checkpoint(wp_primary *primary)
{
    wp_store *store = primary->store;
    if (!wp_primary_may_insert(primary))
        return WP_WAIT;
    while (wp_evict_victims(store) == WP_OK)
        continue;
    WP_TRY(wp_step_begin_checkpoint(store));
    WP_TRY(wp_step_sync_data(store));
    return wp_step_log_checkpoint(store);
}

static wp_status primary_insert(wp_primary *primary)
{
    uint32_t content = (uint32_t)number_argument("content");
    uint32_t position = (uint32_t)rig.primary_server.log.inserted + 1;
    if (content == CHECKPOINT_CONTENT)
        return insert_checkpoint(primary);
    if (rig.client_count == MAX_RECORDS)
        probe_die("PrimaryInsert", "too many commits");

    uint8_t row[ROW_SIZE];
    wp_store32(row, position);
    wp_store32(row + 4, content);
    wp_change change = {
        .page = page_id((position + content) % PAGE_COUNT), .bytes = row, .size = ROW_SIZE};
    const uint8_t *page;
    WP_TRY(wp_fetch_page(primary->store, change.page, &page));
    change.row = wp_page_rows(page);
    if (strcmp(text_argument("level"), "none") == 0)
        return wp_step_primary_insert(primary, &change, NULL);
    client *committer = &rig.clients[rig.client_count++];
    committer->content = content;
    committer->waiter.level = choice_argument("level", level_names, WP_COMMIT_REMOTE_APPLY);
    return wp_step_primary_insert(primary, &change, &committer->waiter);
}

/* Ends the checkpoint whose record is flushed.  The spec sees a step only if WAL goes. */
static wp_status remove_old_wal(wp_primary *primary)
{
    wp_store *store = primary->store;
    wp_lsn removed = store->wal.removed;
    WP_TRY(wp_step_update_control_file(store));
    WP_TRY(wp_step_remove_old_wal(store));
    if (store->phase == WP_FINISHING)
        WP_TRY(wp_step_open_for_writes(store));
    return store->wal.removed > removed ? WP_OK : WP_WAIT;
}

static wp_status send_wal(wp_primary *primary)
{
    return wp_step_send_wal(primary, number_argument("most") * RECORD_SIZE);
}

/* ---- The link ---- */

static wp_status shake_hands(wp_sim_link *link)
{
    WP_TRY(wp_step_connect_request(&rig.standby, wp_sim_link_socket(link, WP_STANDBY_END),
                                   number_argument("asksEarly")));
    WP_TRY(wp_step_connect_admit(&rig.primary, wp_sim_link_socket(link, WP_PRIMARY_END)));
    WP_TRY(wp_step_connect_accept(&rig.primary));
    return wp_step_connect_finish(&rig.standby);
}

static wp_status connect_both(void)
{
    if (!rig.primary_server.store || !rig.standby_server.store)
        return WP_WAIT;
    bool had_sender = rig.primary.sender.phase != WP_STOPPED;
    bool had_receiver = rig.standby.receiver.phase != WP_STOPPED;
    wp_sim_link *link = wp_sim_link_new(SIZE_MAX, rig.fragment);
    wp_status status = shake_hands(link);
    if (status == WP_OK) {
        wp_sim_link_free(rig.link);
        rig.link = link;
        return WP_OK;
    }
    /* A handshake that comes to nothing must leave no mark. */
    wp_sim_link_cut(link);
    if (!had_sender)
        (void)wp_step_stop_sender(&rig.primary);
    if (!had_receiver)
        (void)wp_step_stop_receiver(&rig.standby);
    wp_sim_link_free(link);
    return status;
}

static wp_status disconnect(void)
{
    if (!rig.link || !wp_sim_link_is_open(rig.link))
        return WP_WAIT;
    wp_sim_link_cut(rig.link);
    return WP_OK;
}

/* ---- Crashes ---- */

typedef struct {
    uint32_t segment_size;
    wp_lsn kept;
    struct {
        uint64_t mask;
        unsigned asked;
    } contents, files;
} fates;

static bool survives(void *context, const char *name, const wp_sim_change *piece)
{
    fates *fate = context;
    size_t prefix = strlen(WP_WAL_PREFIX);
    /* The spec has no such file.  A mark that survives is the one that could refuse a start. */
    if (strcmp(name, WP_FLUSH_MARK_NAME) == 0)
        return true;
    if (strncmp(name, WP_WAL_PREFIX, prefix) == 0 &&
        strtoull(name + prefix, NULL, 16) * fate->segment_size + piece->offset < fate->kept)
        return true;
    if (piece->kind == WP_SIM_ALLOCATE || (piece->kind == WP_SIM_NAME && name[0]))
        return fate->files.mask >> fate->files.asked++ % 64 & 1;
    return fate->contents.mask >> fate->contents.asked++ % 64 & 1;
}

/* The spec has no faults on a new timeline. */
static bool is_promoted(const server *side)
{
    return side == &rig.standby_server && side->store && !side->store->control.standby;
}

/*
 * The first `keep` unsynced records survive.  `rest` has a bit for each other sector, truncation
 * and unlink, in turn, and `files` one for each new name and allocation.
 */
static wp_status lose_power(server *side)
{
    fates fate = {.segment_size = side->options.segment_size,
                  .kept = number_argument("keep")
                              ? (side->log.durable + number_argument("keep")) * RECORD_SIZE
                              : 0,
                  .contents.mask = number_argument("rest"),
                  .files.mask = number_argument("files")};
    if (is_promoted(side))
        return WP_WAIT;
    lose_memory(side);
    wp_sim_power_loss(side->disk, survives, &fate);
    return WP_OK;
}

static wp_status crash(server *side)
{
    bool has_exited = side == &rig.primary_server && rig.primary.state == WP_PRIMARY_STOPPED;
    if (!side->store || has_exited || is_promoted(side))
        return WP_WAIT;
    lose_memory(side);
    return WP_OK;
}

/* ---- Dispatch ---- */

static const struct {
    const char *action;
    wp_status (*by_primary)(wp_primary *);
    wp_status (*by_standby)(wp_standby *);
    wp_status (*by_rig)(void);
    wp_status (*fault)(server *);
    server *victim;
} steps[] = {
    {"PrimaryInsert", .by_primary = primary_insert},
    {"PrimaryWrite", .by_primary = wp_step_primary_write},
    {"PrimaryFlush", .by_primary = wp_step_primary_flush},
    {"ReleaseCommits", .by_primary = wp_step_release_commits},
    {"RemoveOldWal", .by_primary = remove_old_wal},
    {"BeginShutdown", .by_primary = wp_step_begin_shutdown},
    {"FinishShutdown", .by_primary = wp_step_finish_shutdown},
    {"SendWal", .by_primary = send_wal},
    {"AnnounceFlush", .by_primary = wp_step_announce_flush},
    {"ReceiveReply", .by_primary = wp_step_receive_reply},
    {"StopSender", .by_primary = wp_step_stop_sender},
    {"ReceiveWal", .by_standby = wp_step_receive_wal},
    {"CompareTail", .by_standby = wp_step_compare_tail},
    {"CutTail", .by_standby = wp_step_cut_tail},
    {"StandbyWrite", .by_standby = wp_step_standby_write},
    {"StandbyFlush", .by_standby = wp_step_standby_flush},
    {"SaveBound", .by_standby = wp_step_save_bound},
    {"SendReply", .by_standby = wp_step_send_reply},
    {"StopReceiver", .by_standby = wp_step_stop_receiver},
    {"Replay", .by_standby = wp_step_replay},
    {"Restartpoint", .by_standby = wp_restartpoint},
    {"BeginPromotion", .by_standby = wp_step_begin_promotion},
    {"Promote", .by_standby = wp_step_promote},
    {"Connect", .by_rig = connect_both},
    {"Disconnect", .by_rig = disconnect},
    {"PrimaryRestart", .by_rig = primary_restart},
    {"StandbyRestart", .by_rig = standby_restart},
    {"PrimaryCrash", .fault = crash, .victim = &rig.primary_server},
    {"StandbyCrash", .fault = crash, .victim = &rig.standby_server},
    {"PrimaryPowerLoss", .fault = lose_power, .victim = &rig.primary_server},
    {"StandbyPowerLoss", .fault = lose_power, .victim = &rig.standby_server},
};

static wp_status take(const char *action)
{
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        if (strcmp(action, steps[i].action) != 0)
            continue;
        if (steps[i].by_primary)
            return rig.primary_server.store ? steps[i].by_primary(&rig.primary) : WP_WAIT;
        if (steps[i].by_standby)
            return rig.standby_server.store ? steps[i].by_standby(&rig.standby) : WP_WAIT;
        return steps[i].fault ? steps[i].fault(steps[i].victim) : steps[i].by_rig();
    }
    probe_die("unknown action", action);
}

bool probe_take(const char *action)
{
    if (strcmp(action, "Init") == 0) {
        init();
        return true;
    }
    if (!rig.primary_server.disk)
        probe_die(action, "Init must come first");
    return take(action) == WP_OK;
}
