/*
 * A folder in memory that follows the fault model.
 *
 * A file has durable bytes, the changes made since its last sync, and cached bytes, which are the
 * one with the other applied.  The folder's names are kept in the same three ways.  Syncing a new
 * file also makes its name durable.  Being for tests, it aborts if memory runs out.
 */
#ifndef WP_SIM_DISK_H
#define WP_SIM_DISK_H

#include "io/vfs.h"

typedef struct wp_sim wp_sim;

typedef enum {
    WP_SIM_WRITE,
    WP_SIM_TRUNCATE,
    WP_SIM_ALLOCATE,
    WP_SIM_NAME
} wp_sim_kind;

typedef struct {
    wp_sim_kind kind;
    uint64_t offset; /* for a truncation, the new size */
    size_t size;
    uint8_t *bytes;
} wp_sim_change;

/* Decides, in the order they were made, on each change; on a write, a sector at a time. */
typedef bool wp_sim_survives(void *context, const char *name, const wp_sim_change *piece);

wp_sim *wp_sim_new(size_t sector_size);
void wp_sim_free(wp_sim *sim);

/* Its destroy does nothing: the disk outlives the stores that use it. */
wp_vfs *wp_sim_vfs(wp_sim *sim);

/* ---- Faults ---- */

void wp_sim_power_loss(wp_sim *sim, wp_sim_survives *survives, void *context);

/* The next sync of a file whose name has this prefix fails, and drops its changes. */
void wp_sim_fail_sync(wp_sim *sim, const char *prefix, wp_sim_survives *survives, void *context);

/* Whether the cache goes on showing what a failed sync dropped.  At first it does not. */
void wp_sim_set_cache_unaware(wp_sim *sim, bool unaware);

/* After `successes` more operations, `failures` of them fail with EIO and do nothing. */
void wp_sim_fail_operations(wp_sim *sim, uint64_t successes, uint64_t failures);

/* The next read starts with these bytes, as if a write were half done.  They are not copied. */
void wp_sim_overlap_read(wp_sim *sim, const uint8_t *bytes, size_t size);

/* ---- Inspection, which no fault disturbs ---- */

typedef enum {
    WP_SIM_CACHED,
    WP_SIM_DURABLE
} wp_sim_view;

uint64_t wp_sim_operations(const wp_sim *sim);
size_t wp_sim_open_files(const wp_sim *sim);
bool wp_sim_exists(const wp_sim *sim, wp_sim_view view, const char *name);
uint64_t wp_sim_size(const wp_sim *sim, const char *name);

/* What is missing reads as zeros. */
void wp_sim_peek(const wp_sim *sim, wp_sim_view view, const char *name, uint8_t *bytes, size_t size,
                 uint64_t offset);

const wp_sim_change *wp_sim_unsynced(const wp_sim *sim, const char *name, size_t *count);

#endif
