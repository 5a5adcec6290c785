#include "sim_link.h"

#include <errno.h>
#include <stdlib.h>

#include "common/bytes.h"

typedef struct {
    wp_socket socket;
    wp_sim_link *link;
    uint8_t *incoming;
    size_t size;
} sim_socket;

struct wp_sim_link {
    sim_socket ends[2];
    size_t capacity, fragment;
    bool is_open;
    uint64_t operations, failing;
};

static bool fails(wp_sim_link *link)
{
    return link->operations++ == link->failing;
}

static int send_bytes(wp_socket *socket, const void *bytes, size_t size, size_t *sent)
{
    wp_sim_link *link = ((sim_socket *)socket)->link;
    sim_socket *peer = &link->ends[socket == &link->ends[0].socket];
    if (fails(link))
        return ECONNRESET;
    if (!link->is_open)
        return EPIPE;
    *sent = wp_min(wp_min(size, link->fragment), link->capacity - peer->size);
    if (*sent == 0)
        return EAGAIN;
    uint8_t *grown = realloc(peer->incoming, peer->size + *sent);
    if (!grown)
        abort();
    memcpy(grown + peer->size, bytes, *sent);
    peer->incoming = grown;
    peer->size += *sent;
    return 0;
}

static int receive_bytes(wp_socket *socket, void *bytes, size_t size, bool peek, size_t *received)
{
    sim_socket *end = (sim_socket *)socket;
    if (fails(end->link))
        return ECONNRESET;
    *received = wp_min(wp_min(size, end->link->fragment), end->size);
    if (*received == 0)
        return end->link->is_open ? EAGAIN : 0;
    memcpy(bytes, end->incoming, *received);
    if (!peek) {
        end->size -= *received;
        memmove(end->incoming, end->incoming + *received, end->size);
    }
    return 0;
}

static void close_end(wp_socket *socket)
{
    ((sim_socket *)socket)->link->is_open = false;
}

wp_sim_link *wp_sim_link_new(size_t capacity, size_t fragment)
{
    wp_sim_link *link = malloc(sizeof *link);
    if (!link)
        abort();
    sim_socket end = {.socket = {send_bytes, receive_bytes, close_end}, .link = link};
    *link = (wp_sim_link){.ends = {end, end},
                          .capacity = capacity,
                          .fragment = fragment,
                          .is_open = true,
                          .failing = UINT64_MAX};
    return link;
}

void wp_sim_link_free(wp_sim_link *link)
{
    if (!link)
        return;
    free(link->ends[WP_PRIMARY_END].incoming);
    free(link->ends[WP_STANDBY_END].incoming);
    free(link);
}

wp_socket *wp_sim_link_socket(wp_sim_link *link, wp_sim_end end)
{
    return &link->ends[end].socket;
}

void wp_sim_link_cut(wp_sim_link *link)
{
    link->is_open = false;
    link->ends[WP_PRIMARY_END].size = link->ends[WP_STANDBY_END].size = 0;
}

void wp_sim_link_fail_operation(wp_sim_link *link, uint64_t successes)
{
    link->failing = link->operations + successes;
}

uint64_t wp_sim_link_operations(const wp_sim_link *link)
{
    return link->operations;
}

bool wp_sim_link_is_open(const wp_sim_link *link)
{
    return link->is_open;
}

const uint8_t *wp_sim_link_in_flight(const wp_sim_link *link, wp_sim_end to, size_t *size)
{
    *size = link->ends[to].size;
    return link->ends[to].incoming;
}
