/*
 * An LD_PRELOAD library that journals every change to one folder, from every process.
 *
 *   WALPROOF_FOLDER    the folder, as an absolute path without symbolic links
 *   WALPROOF_JOURNAL   the journal, which must exist and begin with a struct header
 *   WALPROOF_CALLERS   if set, the journal also says who made each change
 *
 * Requests are looked for only once the header says that there may be some.
 * A file JOURNAL.fail-INODE makes the next sync of that inode fail with EIO, and is removed.
 * A file JOURNAL.hold-writes or JOURNAL.hold-syncs begins with a path prefix within the folder, and
 * a NUL. While another process has it locked, such calls on those paths wait, and each appends a
 * byte to it. A write that syncs itself counts as both.
 * A file JOURNAL.full has the same form. A call that would make such a file grow fails with ENOSPC.
 *
 * Invariants:
 *  1. A change is made and journalled under one lock, so the journal's order is the real one.
 *  2. A sync runs outside the lock, between two records. It covers only what precedes the first.
 *  3. A call returns only after its last record is in the journal.
 *  4. What is remembered of a descriptor counts only while the kernel says that it is the same
 *     file, so dup, fork, exec and threads need no handling.
 *  5. A process that cannot journal a change exits. I/O that cannot be followed is journalled
 *     as RECORD_UNSEEN.
 *
 * walproof/crash/journal.py reads the format. Change the version in both.
 */
#ifndef WALPROOF_RECORDER_H
#define WALPROOF_RECORDER_H

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define JOURNAL_HEADER "walproof journal 4\n"

#define HEADER_SIZE 256

/* Every process maps it. All but the text begins as zeros, and records follow at HEADER_SIZE. */
struct header {
    char text[32];
    volatile bool has_requests;
    bool is_ready;
    uint64_t end;
    pthread_mutex_t lock;
};
_Static_assert(sizeof(struct header) <= HEADER_SIZE, "the header has outgrown its place");

/* Files and folders are named by inode number. */
enum record_kind {
    RECORD_WRITE = 1,   /* file, offset; the bytes are the payload, and then `zeros` zeros */
    RECORD_RESIZE,      /* file; offset is the new size */
    RECORD_CREATE,      /* file, folder; the payload is the name */
    RECORD_MKDIR,       /* the same */
    RECORD_LINK,        /* the same */
    RECORD_REMOVE,      /* folder; the payload is the name */
    RECORD_RENAME,      /* from folder into the folder `file`; the payload is old, NUL, new */
    RECORD_SYNC_BEGIN,  /* file, or 0 for every file */
    RECORD_SYNC_END,    /* offset is where the journal has its SYNC_BEGIN, or its O_SYNC WRITE */
    RECORD_UNSEEN,      /* the payload says what */
    RECORD_SYNC_FAILED, /* offset is where the journal has its SYNC_BEGIN */
    RECORD_CALLERS      /* the payload holds for the process's further records; see new_callers */
};

/* In the machine's byte order, and followed by `length` bytes of payload. */
struct record {
    uint32_t kind;
    uint32_t pid;
    uint64_t file;
    union {
        uint64_t folder;
        uint64_t zeros;
    };
    uint64_t offset;
    uint64_t length;
};

/* The journal's lock, while it is held. */
struct journal {
    sigset_t signals;
};

/* None of these changes errno. The two that append need the lock, and return the record's place. */
void journal_lock(struct journal *journal);
void journal_unlock(struct journal *journal);
uint64_t journal_append(struct record record, const void *payload);
uint64_t journal_append_write(int fd, struct record record);
void journal_unseen(const char *what);

/*
 * The process's title, and then a line for each caller with its address and, outside the program,
 * its file. NULL if the callers are the same as last time. It needs the lock.
 */
const char *new_callers(void);
void prepare_callers(void);

/* The inode behind a descriptor or path if it lies in the folder, or else 0. */
uint64_t watched_fd(int fd);
uint64_t watched_path(int at, const char *path);

/* For a descriptor that has just been opened, as its file may have an old one's inode. */
void forget_fd(int fd);

/* A path's last component, and the watched folder that holds it (0 if there is none). */
struct entry {
    uint64_t folder;
    bool lacks_folder; /* as against having one that is not watched */
    char name[NAME_MAX + 1];
};
struct entry watched_entry(int at, const char *path);

bool recording(void);

/* True for one caller only, if this file's next sync has been asked to fail. */
bool claim_sync_failure(uint64_t file);

/* `calls` is "writes" or "syncs". Call it without the journal's lock. */
void wait_while_held(int fd, const char *calls);

/*
 * Another library may hold a process before its calls, by setting its variable walproof_before_io.
 * That function gets the call's name, and the file's path within the folder. If it returns false,
 * so do these, and the call is to fail. Call them without the journal's lock.
 */
bool announce_fd(const char *call, int fd);
bool announce_path(const char *call, int at, const char *path);

/* True if the disk is to be full for this file. It then sets errno. */
bool out_of_space(int fd);

#define EXPORT __attribute__((visibility("default")))

/* The function that this library's own of the same name hides. */
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static __typeof__(name) *_Atomic next;                                                     \
        if (!next)                                                                                 \
            next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                    \
        next;                                                                                      \
    })

/* Where off_t has 64 bits, each large-file name is the same function as the plain one. */
_Static_assert(sizeof(off_t) == 8 && sizeof(long) == 8, "the recorder needs a 64-bit system");
#define ALIAS(other, name) EXPORT __typeof__(name)(other) __attribute__((alias(#name)))

#endif
