/* The engine under test, its disks, and the clients and processes that the probe plays. */
#ifndef PROBE_STORAGE_RIG_H
#define PROBE_STORAGE_RIG_H

#include "command.h"
#include "log_decoder.h"
#include "store/store.h"

#define MAX_PAGES 16
#define MAX_SLOTS 16
#define MAX_ACTORS 4
#define ROW_SIZE 24

typedef struct {
    uint32_t page_count, blocks_per_relation, backend_count, evictor_count, slots_per_extent;
    size_t sector_size;
    wp_options options;
    wp_sim *disk, *backup_disk;
    wp_store *store; /* NULL while the server is down */
    wp_backend backends[MAX_ACTORS];
    uint8_t rows[MAX_ACTORS][ROW_SIZE];
    wp_writer writers[1 + MAX_ACTORS]; /* the checkpointer, then the evictors */
    int64_t acked;                     /* as the client has been told */
    bool is_clients[MAX_RECORDS + 2];  /* the records that it waits for */
    uint32_t pages_backed_up;
    decoded_log log;
} storage_rig;

extern storage_rig rig;

static inline wp_page_id page_id(uint64_t page)
{
    return (wp_page_id){(uint32_t)(page - 1) / rig.blocks_per_relation,
                        (uint32_t)(page - 1) % rig.blocks_per_relation};
}

static inline uint32_t page_number(wp_page_id id)
{
    return id.relation * rig.blocks_per_relation + id.block + 1;
}

/* ---- storage_pages.c ---- */

/* A row names the record that adds it, and every byte of it can be checked. */
void make_row(uint8_t *row, uint32_t lsn);

/* `sealed` says that the bytes are on disk or on their way, and so should have their checksum. */
void print_page(const char *key, const uint8_t *bytes, uint32_t page, bool sealed);
void print_no_page(const char *key);
void print_data_block(uint32_t page);

/* Applies an unsynced change to a part of its file, and says whether it made a new version of it.
 */
bool apply_change(uint8_t *bytes, size_t size, uint64_t offset, const wp_sim_change *change);

/* ---- storage_copies.c ---- */

void print_slot_block(uint32_t slot);

/* Where the last byte of the slot's copy is in the file, or 0 if it has none. */
uint64_t last_byte_of_copy(uint32_t slot);

/* ---- storage_fates.c ---- */

/*
 * What survives, from the command's arguments.  `pageN` and `slotN` are masks with a bit for each
 * unsynced sector of that block or slot's space, in the order written.  The first `keep` unsynced
 * WAL records survive.  `rest` is the mask for all else.
 */
void fates_begin(void);
wp_sim_survives fate_survives;

#endif
