/*
 * Serves the build's own rm_identify and rm_mask, as `postgres -C` exits. By then it has loaded
 * shared_preload_libraries, so custom resource managers are there too.
 * walproof/pg/checkers/rmgrs.py is the other end.
 */
#include "agent.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define RMGR_COUNT 256
#define LARGEST_PAGE 32768

/* RmgrData, in access/xlog_internal.h. */
struct rmgr {
    const char *name;
    void *redo;
    void *desc;
    const char *(*identify)(uint8_t info);
    void *startup;
    void *cleanup;
    void (*mask)(char *page, uint32_t block);
    void *decode;
};

/* The page follows, and comes back masked. */
struct request {
    uint32_t rmgr;
    uint32_t block;
    uint32_t size;
};

static struct sockaddr_un address;

__attribute__((constructor)) static void configure(void)
{
    address = address_in("WALPROOF_RMGRS");
}

/* One line for each kind of record: its rmgr, info, and name. An empty line ends the list. */
static void list_kinds(int fd, const struct rmgr *table)
{
    for (int id = 0; id < RMGR_COUNT; id++) {
        for (int info = 0; table[id].name && table[id].identify && info <= 0xF0; info += 0x10) {
            const char *kind = table[id].identify((uint8_t)info);
            char line[256];

            if (kind) {
                snprintf(line, sizeof line, "%d %d %.100s/%.100s\n", id, info, table[id].name,
                         kind);
                send_all(fd, line, strlen(line));
            }
        }
    }
    send_all(fd, "\n", 1);
}

__attribute__((destructor)) static void serve(void)
{
    static _Alignas(4096) char page[LARGEST_PAGE];
    const struct rmgr *table = address.sun_path[0] ? SERVER("RmgrTable") : NULL;
    int fd = table ? connect_to(&address) : -1;
    struct request request;

    if (fd < 0)
        return;
    list_kinds(fd, table);
    while (receive_all(fd, &request, sizeof request) && request.rmgr < RMGR_COUNT &&
           request.size <= sizeof page && receive_all(fd, page, request.size)) {
        if (table[request.rmgr].mask)
            table[request.rmgr].mask(page, request.block);
        send_all(fd, page, request.size);
    }
}
