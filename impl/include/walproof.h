/*
 * walproof's reference engine: a crash-safe store of 8 KiB pages that hold rows.
 *
 * Any thread may call any function on an open store, except wp_close.  After an error in a
 * write or sync, the store refuses all further work; close it and open it again to recover.
 */
#ifndef WALPROOF_H
#define WALPROOF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WP_PAGE_SIZE 8192
#define WP_MAX_ROW_SIZE 8000

typedef enum {
    WP_OK,
    WP_INVALID, /* a bad argument; nothing was changed */
    WP_REFUSED, /* the settings are unsafe for this store, or it is of a newer format */
    WP_CORRUPT, /* damage that cannot be repaired */
    WP_IO,      /* the operating system reported an error */
    WP_NO_MEMORY,
    WP_NOT_FOUND, /* no such row, or no store in the folder */
    WP_WAIT,      /* not yet possible; the functions below wait and never return it */
} wp_status;

/* io_torn_pages_protection */
typedef enum {
    WP_OFF,
    WP_FULL_PAGES,
    WP_DOUBLE_WRITES,
    WP_ATOMIC_WRITES,
} wp_mode;

/* wal_compression */
typedef enum {
    WP_UNCOMPRESSED,
    WP_PGLZ,
    WP_LZ4,
    WP_ZSTD,
} wp_compression;

/* Start from wp_default_options(). */
typedef struct {
    bool create; /* make a store if the folder is empty */
    wp_mode mode;
    wp_compression compression; /* of page images, and of copies, which take lz4 in place of none */
    uint32_t pool_pages;
    uint32_t copy_slots;    /* how many copies the double-write buffer holds */
    uint32_t combine_limit; /* pages in one write, at most 128 */
    /*
     * Write as the write combining patch does: from the buffers, which stay locked meanwhile, and
     * with each victim's dirty neighbors on both sides.  Otherwise a writer takes snapshots.
     */
    bool combine_in_place;
    /* These two are fixed when the store is made. */
    bool checksums;
    uint32_t segment_size;
} wp_options;

typedef struct {
    uint32_t relation;
    uint32_t block;
} wp_page_id;

/* Adds a row if `row` is the number of rows on the page, else replaces one of the same size. */
typedef struct {
    wp_page_id page;
    uint16_t row;
    const void *bytes;
    size_t size;
    bool bulk; /* part of a sequential load, which keeps to a small ring of buffers */
} wp_change;

/* A byte position in the WAL. */
typedef uint64_t wp_lsn;

typedef struct wp_store wp_store;

wp_options wp_default_options(void);

/* The cause of this thread's last error. */
const char *wp_error(void);

/*
 * Opens the store in an existing folder, and recovers it.  That promotes a backup or a standby, but
 * refuses a standby that holds WAL which its primary has not confirmed.
 */
wp_status wp_open(const char *folder, const wp_options *options, wp_store **store);

/* Takes a checkpoint, and frees the store even if that fails. */
wp_status wp_close(wp_store *store);

/* The change is visible at once, and durable once wp_commit(*lsn) has returned. */
wp_status wp_put(wp_store *store, const wp_change *change, wp_lsn *lsn);
wp_status wp_commit(wp_store *store, wp_lsn lsn);

/* *size is the room at `bytes` going in, and the row's size coming out.  Sets the page's hint. */
wp_status wp_get(wp_store *store, wp_page_id page, uint16_t row, void *bytes, size_t *size);

/* Removes a page and all after it, or a whole relation.  Both are durable on return. */
wp_status wp_truncate(wp_store *store, wp_page_id first);
wp_status wp_drop(wp_store *store, uint32_t relation);

wp_status wp_checkpoint(wp_store *store);

/* Copies the running store into an empty folder, which wp_open then restores. */
wp_status wp_backup(wp_store *store, const char *folder);

#endif
