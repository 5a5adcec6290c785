/*
 * Reports a backend's commit just before the backend next sends anything to its client, and waits
 * for one byte in reply. walproof/pg/workloads/commit_watch.py is the other end.
 */
#include "agent.h"

#include <errno.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* XactEvent, in access/xact.h. */
enum {
    EVENT_COMMIT = 0,
    EVENT_PREPARE = 4,
    EVENT_PRE_COMMIT = 5,
    EVENT_PRE_PREPARE = 7
};

/* The other end may be waiting for a checkpoint that in turn waits for this backend. */
#define MOST_SECONDS_FOR_A_REPLY 5

struct report {
    uint64_t lsn; /* where the transaction's last record starts */
    uint32_t xid; /* 0 if it had none, as in COMMIT PREPARED */
    uint32_t synchronous;
};

static struct sockaddr_un address;
static struct report unsent;

/* Now, since PostgreSQL overwrites its environment with the process title. */
__attribute__((constructor)) static void configure(void)
{
    address = address_in("WALPROOF_COMMITS");
}

static uint64_t *last_record_start, *last_record_end;
static int *synchronous_commit;
static uint32_t (*top_xid)(void);

static void at_transaction_end(int event, void *unused)
{
    static bool wrote_wal;
    static uint32_t xid;

    (void)unused;
    if (event == EVENT_PRE_COMMIT || event == EVENT_PRE_PREPARE) {
        /* RecordTransactionCommit flushes nothing for a transaction that has written no WAL. */
        wrote_wal = *last_record_end != 0 || event == EVENT_PRE_PREPARE;
        xid = top_xid();
    } else if ((event == EVENT_COMMIT || event == EVENT_PREPARE) && wrote_wal) {
        bool synchronous = event == EVENT_PREPARE || *synchronous_commit != 0;

        /* A procedure may commit several times. The last that promises anything stands for all. */
        if (!unsent.xid || (xid && (synchronous || !unsent.synchronous)))
            unsent = (struct report){*last_record_start, xid, synchronous};
    }
}

static void begin_watching(void)
{
    void (*register_callback)(void (*)(int, void *), void *) = SERVER("RegisterXactCallback");

    last_record_start = SERVER("ProcLastRecPtr");
    last_record_end = SERVER("XactLastRecEnd");
    synchronous_commit = SERVER("synchronous_commit");
    top_xid = SERVER("GetTopTransactionIdIfAny");
    if (register_callback && last_record_start && last_record_end && synchronous_commit && top_xid)
        register_callback(at_transaction_end, NULL);
}

static void report(void)
{
    static int fd = -1;
    struct timeval patience = {.tv_sec = MOST_SECONDS_FOR_A_REPLY};
    int saved = errno;
    char reply;

    if (fd < 0) {
        fd = connect_to(&address);
        if (fd >= 0)
            setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    }
    if (fd >= 0 && send_all(fd, &unsent, sizeof unsent))
        receive_all(fd, &reply, 1);
    unsent = (struct report){0};
    errno = saved;
}

/* A backend reads from its client before it does anything else. */
__attribute__((visibility("default"))) ssize_t recv(int fd, void *bytes, size_t length, int flags)
{
    static bool watching;

    if (!watching && address.sun_path[0]) {
        watching = true;
        begin_watching();
    }
    return syscall(SYS_recvfrom, fd, bytes, length, flags, NULL, NULL);
}

__attribute__((visibility("default"))) ssize_t send(int fd, const void *bytes, size_t length,
                                                    int flags)
{
    if (unsent.lsn)
        report();
    return syscall(SYS_sendto, fd, bytes, length, flags, NULL, 0);
}
