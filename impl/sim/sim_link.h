/* A pair of connected sockets in memory.  Being for tests, it aborts if memory runs out. */
#ifndef WP_SIM_LINK_H
#define WP_SIM_LINK_H

#include "io/socket.h"

typedef struct wp_sim_link wp_sim_link;

typedef enum {
    WP_PRIMARY_END,
    WP_STANDBY_END
} wp_sim_end;

/* Each direction holds `capacity` bytes, and one operation moves at most `fragment`. */
wp_sim_link *wp_sim_link_new(size_t capacity, size_t fragment);

/* Its sockets must not be used afterwards, not even to close them. */
void wp_sim_link_free(wp_sim_link *link);

/* Once one end is closed, the other can still read what was sent. */
wp_socket *wp_sim_link_socket(wp_sim_link *link, wp_sim_end end);

/* Closes the link, and loses the bytes in flight. */
void wp_sim_link_cut(wp_sim_link *link);

/* After `successes` more operations, one fails with ECONNRESET. */
void wp_sim_link_fail_operation(wp_sim_link *link, uint64_t successes);

uint64_t wp_sim_link_operations(const wp_sim_link *link);
bool wp_sim_link_is_open(const wp_sim_link *link);
const uint8_t *wp_sim_link_in_flight(const wp_sim_link *link, wp_sim_end to, size_t *size);

#endif
