#define _GNU_SOURCE
#include "clients.h"

#include <stdatomic.h>
#include <unistd.h>

#include "commands.h"

#define MAX_CLIENTS 128
/* Only a standby may stay in one.  Commits that wait for it could otherwise keep it out for ever.
 */
#define SPARE_PLACES 8
#define PLACES (MAX_CLIENTS + SPARE_PLACES)

typedef struct {
    server_node *node; /* NULL if the place is free */
    pthread_t thread;
    atomic_bool finished;
    int socket;
    tcp_address peer;
} client;

static client clients[PLACES];

static wp_status too_many(void)
{
    return WP_FAIL(WP_REFUSED, "there are %d connections already", MAX_CLIENTS);
}

static wp_status next_line(client *self, line_reader *reader, char **line)
{
    if (self < clients + MAX_CLIENTS)
        return read_line(reader, (patience){NO_DESCRIPTOR, FOR_EVER}, line);
    wp_status status = read_line(reader, (patience){NO_DESCRIPTOR, HANDSHAKE_MILLISECONDS}, line);
    return status == WP_OK && strcmp(*line, "stream") == 0 ? WP_OK : too_many();
}

static wp_status converse(client *self)
{
    line_reader reader = {.socket = self->socket};
    char *line, answer[MAX_LINE_SIZE];
    WP_TRY(write_line(self->socket, "ok")); /* to the key */
    for (;;) {
        WP_TRY(next_line(self, &reader, &line));
        if (strcmp(line, "stream") == 0)
            break;
        wp_status status = run_command(self->node, line, answer);
        if (status == WP_WAIT)
            return WP_OK;
        if (status == WP_OK)
            WP_TRY(write_line(self->socket, "ok%s%s", *answer ? " " : "", answer));
        else
            WP_TRY(write_line(self->socket, "error %s", wp_error()));
    }
    if (reader.start < reader.end)
        return WP_FAIL(WP_CORRUPT, "a standby must wait for the answer to \"stream\"");
    return run_walsender(self->node, self->socket, &self->peer);
}

void turn_away(int socket, const tcp_address *peer)
{
    say("closing the connection from %s: %s", peer->text, wp_error());
    /* The peer may have gone, and the log has the cause. */
    (void)write_line(socket, "error %s", wp_error());
}

static void *serve(void *argument)
{
    client *self = argument;
    wp_status status = converse(self);
    if (status != WP_OK && status != WP_NOT_FOUND)
        turn_away(self->socket, &self->peer);
    /* The main thread closes the socket, so that it never shuts down a reused descriptor. */
    (void)shutdown(self->socket, SHUT_WR);
    self->finished = true;
    return NULL;
}

static void reap(client *place)
{
    must(wp_io(pthread_join(place->thread, NULL), "join", "a thread"));
    close(place->socket);
    place->node = NULL;
}

wp_status start_client(server_node *node, int socket, const tcp_address *peer)
{
    client *place = NULL;
    for (client *each = clients; each < clients + PLACES; each++) {
        if (each->node && each->finished)
            reap(each);
        if (!each->node && !place)
            place = each;
    }
    if (!place)
        return too_many();
    *place = (client){.node = node, .socket = socket, .peer = *peer};
    int error = pthread_create(&place->thread, NULL, serve, place);
    if (error != 0)
        place->node = NULL;
    return wp_io(error, "start", "a thread");
}

void end_clients(void)
{
    for (client *each = clients; each < clients + PLACES; each++) {
        if (!each->node)
            continue;
        /* This fails only if the connection has ended already. */
        (void)shutdown(each->socket, SHUT_RDWR);
        reap(each);
    }
}
