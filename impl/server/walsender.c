/* The thread of a connection that has asked to stream. */
#include <errno.h>
#include <sys/random.h>

#include "node.h"

bool send_what_is_ready(server_node *node)
{
    bool sent = false;
    while (taken(node, "SendWal", wp_step_send_wal(&node->primary, WP_MAX_WAL_IN_MESSAGE)))
        sent = true;
    return taken(node, "AnnounceFlush", wp_step_announce_flush(&node->primary)) || sent;
}

static wp_status admit(server_node *node, int socket, uint32_t id)
{
    wp_socket *shared;
    if (node->is_standby)
        return WP_FAIL(WP_REFUSED, "the server is a standby, and does not stream to others");
    if (node->store->wal.retained == WP_NOTHING_RETAINED)
        return WP_FAIL(WP_REFUSED, "no standby was cloned from this server");
    WP_TRY(share_socket(socket, &shared));
    if (wp_step_connect_admit(&node->primary, shared) == WP_OK) {
        node->link_id = id;
        return WP_OK;
    }
    shared->close(shared);
    return WP_FAIL(WP_REFUSED, node->primary.state == WP_PRIMARY_RUNNING
                                   ? "another standby is connected"
                                   : "the server is shutting down");
}

static void stream(server_node *node, int socket, const tcp_address *peer)
{
    wp_primary *primary = &node->primary;
    while (primary->state != WP_PRIMARY_STOPPED) {
        if (taken(node, "ConnectAccept", wp_step_connect_accept(primary)))
            say("streaming to %s: %s", peer->text,
                PROTOCOL_NAMES[primary->sender.early ? primary->settings.protocol
                                                     : WP_FLUSH_FIRST]);
        bool moved = send_what_is_ready(node);
        if (taken(node, "ReceiveReply", wp_step_receive_reply(primary)) || moved) {
            let_others_in(node);
        } else if (taken(node, "StopSender", wp_step_stop_sender(primary))) {
            say("lost the standby at %s: %s", peer->text, primary->connection->cause);
            return;
        } else {
            sleep_on_link(node, socket, primary->connection, primary->sender.phase);
        }
    }
}

wp_status run_walsender(server_node *node, int socket, const tcp_address *peer)
{
    /* A port would not do as a name, as it soon comes round again. */
    uint32_t id;
    WP_TRY(wp_io(getentropy(&id, sizeof id) != 0 ? errno : 0, "draw", "a connection's number"));
    enter(node);
    wp_status status = admit(node, socket, id);
    leave(node);
    WP_TRY(status);
    status = write_line(socket, "ok %u", id);
    enter(node);
    if (status != WP_OK)
        wp_connection_fail(node->primary.connection, status);
    stream(node, socket, peer);
    leave(node);
    return WP_OK;
}
