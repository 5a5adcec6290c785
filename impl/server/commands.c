#define _DEFAULT_SOURCE
#include "commands.h"

#include <inttypes.h>
#include <stdio.h>

#include "trace.h"
#include "words.h"

#define RELATION 1
#define MAX_BLOCK ((1u << 20) - 1)

static const char *next_word(char **rest)
{
    return *rest ? strsep(rest, " ") : "";
}

static wp_status parse_place(char **rest, wp_change *change)
{
    uint32_t block, row;
    WP_TRY(parse_number("the block", next_word(rest), 0, MAX_BLOCK, &block));
    WP_TRY(parse_number("the row", next_word(rest), 0, UINT16_MAX, &row));
    *change = (wp_change){.page = {RELATION, block}, .row = (uint16_t)row};
    return WP_OK;
}

static wp_status expect_end(const char *rest)
{
    return rest ? WP_FAIL(WP_INVALID, "the command has too many words") : WP_OK;
}

static wp_status require_primary(const server_node *node)
{
    if (node->life != SERVING)
        return WP_FAIL(WP_REFUSED, "the server is shutting down");
    return node->is_standby ? WP_FAIL(WP_REFUSED, "the server is a standby") : WP_OK;
}

/* ---- Rows ---- */

static wp_status insert(server_node *node, const wp_change *change, wp_waiter *waiter)
{
    for (;;) {
        wp_await_wal_room(node->store, node->primary.settings.wal_buffers);
        WP_TRY(make_room_for(node, change->page));
        WP_TRY(require_primary(node));
        node->inserting = true;
        wp_status status = wp_step_primary_insert(&node->primary, change, waiter);
        node->inserting = false;
        if (status != WP_WAIT) {
            taken(node, "PrimaryInsert", status);
            return status;
        }
        /* The WAL buffers are full.  What is sent first is sent from memory. */
        send_what_is_ready(node);
        if (!taken(node, NULL, wp_step_primary_write(&node->primary)))
            sleep_until_stepped(node);
    }
}

static wp_status await_release(server_node *node, const wp_waiter *waiter)
{
    node->flush_wanted = waiter->lsn;
    while (!waiter->released && !waiter->abandoned)
        if (!taken(node, "ReleaseCommits", wp_step_release_commits(&node->primary)))
            sleep_until_stepped(node);
    if (waiter->abandoned)
        return WP_WAIT;
    trace_answer(node, waiter);
    return WP_OK;
}

static wp_status put(server_node *node, char *rest, char *answer)
{
    int level;
    wp_change change;
    WP_TRY(parse_name("the level", next_word(&rest), LEVEL_NAMES, &level));
    WP_TRY(parse_place(&rest, &change));
    change.bytes = rest;
    change.size = rest ? strlen(rest) : 0;
    if (change.size == 0 || change.size > WP_MAX_ROW_SIZE)
        return WP_FAIL(WP_INVALID, "a value must have 1 to %d bytes", WP_MAX_ROW_SIZE);
    WP_TRY(require_primary(node));
    bool commits = level != NO_COMMIT;
    if (commits && level > WP_COMMIT_LOCAL && node->store->wal.retained == WP_NOTHING_RETAINED)
        return WP_FAIL(WP_REFUSED, "level %s needs a standby, and none was cloned from this server",
                       LEVEL_NAMES[level]);
    wp_waiter waiter = {.level = commits ? level : WP_COMMIT_OFF};
    WP_TRY(insert(node, &change, commits ? &waiter : NULL));
    snprintf(answer, MAX_LINE_SIZE, "%" PRIu64, node->store->wal.inserted);
    return commits ? await_release(node, &waiter) : WP_OK;
}

/* Not wp_get, which sets a hint and so does not work on a standby. */
static wp_status get(server_node *node, char *rest, char *answer)
{
    wp_store *store = node->store;
    wp_change place;
    const uint8_t *page;
    size_t size;
    WP_TRY(parse_place(&rest, &place));
    WP_TRY(expect_end(rest));
    if (store->phase == WP_RECOVERING && store->startup.replayed < store->control.min_recovery)
        return WP_FAIL(WP_REFUSED, "the standby has not yet replayed to a consistent state");
    WP_TRY(make_room_for(node, place.page));
    WP_TRY(wp_fetch_page(store, place.page, &page));
    if (place.row >= wp_page_rows(page))
        return WP_FAIL(WP_NOT_FOUND, "block %u has no row %u", place.page.block, place.row);
    const char *value = (const char *)wp_page_row(page, place.row, &size);
    snprintf(answer, MAX_LINE_SIZE, "%.*s", (int)size, value);
    if (strlen(answer) < size || strchr(answer, '\n'))
        return WP_FAIL(WP_REFUSED, "the row is not a line of text");
    return WP_OK;
}

/* ---- Status ---- */

static void add_word(char *answer, const char *name, const char *word)
{
    size_t used = strlen(answer);
    snprintf(answer + used, MAX_LINE_SIZE - used, "%s%s=%s", used ? " " : "", name, word);
}

static void add_number(char *answer, const char *name, uint64_t number)
{
    char word[24];
    snprintf(word, sizeof word, "%" PRIu64, number);
    add_word(answer, name, word);
}

static void add_link(const server_node *node, char *answer, wp_stream_phase phase, bool early)
{
    static const char *const phases[] = {"stopped", "connecting", "streaming"};
    add_word(answer, "link", phases[phase]);
    add_word(answer, "protocol", PROTOCOL_NAMES[early ? node->options->protocol : WP_FLUSH_FIRST]);
}

static void add_primary(const server_node *node, char *answer)
{
    const wp_sender *sender = &node->primary.sender;
    size_t waiting = 0;
    for (const wp_waiter *waiter = node->primary.waiting; waiter; waiter = waiter->next)
        waiting++;
    add_link(node, answer, sender->phase, sender->early);
    add_number(answer, "inserted", node->store->wal.inserted);
    add_number(answer, "sent", sender->sent);
    add_number(answer, "announced", sender->announced);
    add_number(answer, "standby_write", sender->reported.write);
    add_number(answer, "standby_flush", sender->reported.flush);
    add_number(answer, "standby_apply", sender->reported.apply);
    add_number(answer, "standby_resume", sender->reported.resume);
    add_number(answer, "waiting", waiting);
}

static void add_standby(const server_node *node, char *answer)
{
    const wp_receiver *receiver = &node->standby.receiver;
    add_link(node, answer, receiver->phase, receiver->early);
    add_number(answer, "received", receiver->written + receiver->buffered);
    add_number(answer, "confirmed", receiver->confirmed);
    add_number(answer, "readable", wp_readable(node->store));
    add_number(answer, "replayed", node->store->startup.replayed);
}

static wp_status status(server_node *node, char *rest, char *answer)
{
    const wp_store *store = node->store;
    WP_TRY(expect_end(rest));
    add_word(answer, "role", node->is_standby ? "standby" : "primary");
    add_word(answer, "state", node->life == SERVING ? "running" : "stopping");
    add_number(answer, "timeline", store->control.timeline);
    add_number(answer, "removed", store->wal.removed);
    add_number(answer, "checkpoint", store->control.checkpoint);
    add_number(answer, "written", store->wal.written);
    add_number(answer, "flushed", store->wal.flushed);
    (node->is_standby ? add_standby : add_primary)(node, answer);
    return WP_OK;
}

/* ---- Requests to other threads ---- */

static wp_status checkpoint(server_node *node, char *rest, char *answer)
{
    WP_TRY(expect_end(rest));
    WP_TRY(require_primary(node));
    uint64_t request = ++node->checkpoints_wanted;
    wake_all(node);
    while (node->checkpoints_done < request)
        sleep_until_stepped(node);
    return WP_OK;
}

static wp_status promote(server_node *node, char *rest, char *answer)
{
    WP_TRY(expect_end(rest));
    if (!node->is_standby)
        return WP_FAIL(WP_REFUSED, "the server is not a standby");
    node->promotion_wanted = true;
    raise_wakeup(node->link_wakeup);
    wake_all(node);
    while (node->is_standby && node->life != STOPPED)
        sleep_until_stepped(node);
    return node->is_standby ? WP_WAIT : WP_OK;
}

wp_status run_command(server_node *node, char *line, char *answer)
{
    static const char *const names[] = {"put", "get", "status", "checkpoint", "promote", NULL};
    static wp_status (*const commands[])(server_node *, char *, char *) = {put, get, status,
                                                                           checkpoint, promote};
    int index;
    WP_TRY(parse_name("the command", next_word(&line), names, &index));
    *answer = '\0';
    enter(node);
    wp_status result = node->life == STOPPED ? WP_WAIT : commands[index](node, line, answer);
    leave(node);
    return result;
}
