#define _GNU_SOURCE
#include "lobby.h"

#include <errno.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "clients.h"

#define GREETING "auth "
#define PAUSE_MILLISECONDS 100

typedef struct {
    int socket;
    tcp_address peer;
    int64_t deadline;
    size_t size;
    char line[sizeof GREETING + MAX_KEY_SIZE + sizeof "\r"];
} stranger;

/* In the order of their arrival. */
static stranger strangers[LOBBY_SIZE];
static size_t count;

static int64_t now(void)
{
    struct timespec time;
    must(wp_io(clock_gettime(CLOCK_MONOTONIC, &time) != 0 ? errno : 0, "read", "the clock"));
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void dismiss(const stranger *self)
{
    turn_away(self->socket, &self->peer);
    close(self->socket);
}

static void make_way(void)
{
    wp_set_error("it has shown no key, and others are waiting");
    dismiss(&strangers[0]);
    memmove(strangers, strangers + 1, --count * sizeof *strangers);
}

/* A store that cannot open a file may have to stop, so strangers get few of the descriptors. */
static size_t room(void)
{
    struct rlimit limit;
    must(wp_io(getrlimit(RLIMIT_NOFILE, &limit) != 0 ? errno : 0, "read", "a resource limit"));
    return wp_min(LOBBY_SIZE, limit.rlim_cur / 4);
}

void accept_stranger(int listener)
{
    stranger arrived = {.deadline = now() + HANDSHAKE_MILLISECONDS};
    wp_status status = tcp_accept(listener, &arrived.socket, &arrived.peer);
    if (status == WP_OK) {
        while (count > 0 && count >= room())
            make_way();
        strangers[count++] = arrived;
    } else if (status != WP_WAIT) {
        say("%s", wp_error());
        /* Out of descriptors, the listener stays readable. */
        if (count > 0)
            make_way();
        else
            (void)poll(NULL, 0, PAUSE_MILLISECONDS);
    }
}

size_t watch_lobby(struct pollfd *watched, int *milliseconds)
{
    for (size_t i = 0; i < count; i++)
        watched[i] = (struct pollfd){strangers[i].socket, POLLIN, 0};
    int64_t left = count > 0 ? strangers[0].deadline - now() : 0;
    *milliseconds = count == 0 ? FOR_EVER : left > 0 ? (int)left : 0;
    return count;
}

static wp_status bad_greeting(void)
{
    return WP_FAIL(WP_REFUSED, "the first line must be \"auth KEY\"");
}

/* A byte at a time, so that what follows the line is left for the client's thread. */
static wp_status read_greeting(stranger *self)
{
    for (; self->size < sizeof self->line; self->size++) {
        char *next = &self->line[self->size];
        ssize_t got = recv(self->socket, next, 1, MSG_DONTWAIT);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return WP_WAIT;
        WP_TRY(wp_io(got < 0 ? errno : 0, "receive on", "the connection"));
        if (got == 0 || (self->size < strlen(GREETING) && *next != GREETING[self->size]))
            break;
        if (*next == '\n')
            return WP_OK;
    }
    return bad_greeting();
}

static wp_status let_in(server_node *node, stranger *self)
{
    WP_TRY(read_greeting(self));
    size_t end = self->size - (self->line[self->size - 1] == '\r');
    if (!is_key(&node->key, self->line + strlen(GREETING), end - strlen(GREETING)))
        return WP_FAIL(WP_REFUSED, "the key is wrong: it must be the one in the server's folder");
    return start_client(node, self->socket, &self->peer);
}

void attend_lobby(server_node *node, const struct pollfd *watched)
{
    size_t waiting = 0;
    int64_t time = now();
    for (size_t i = 0; i < count; i++) {
        wp_status status = watched[i].revents ? let_in(node, &strangers[i]) : WP_WAIT;
        if (status == WP_WAIT && time >= strangers[i].deadline)
            status = WP_FAIL(WP_REFUSED, "it has shown no key in %d ms", HANDSHAKE_MILLISECONDS);
        if (status == WP_WAIT)
            strangers[waiting++] = strangers[i];
        else if (status != WP_OK)
            dismiss(&strangers[i]);
    }
    count = waiting;
}

void close_lobby(void)
{
    while (count > 0)
        close(strangers[--count].socket);
}
