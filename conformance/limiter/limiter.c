/*
 * An LD_PRELOAD library that puts all files of a program behind one slower device.
 *
 * A write goes to the OS cache, and is free.  A sync does the real sync, and then waits as if the
 * device had written each 4 KiB block of that file that is dirty, plus one latency.  Syncs that run
 * side by side share the bandwidth, a request at a time.
 *
 * A request is a run of adjacent blocks, up to 128 KiB, and takes a fixed time besides its bytes.
 *
 * The cache holds every block until its whole file is dropped with posix_fadvise.  The first pread
 * of a block after that goes to the device.  A reader may be one latency ahead of the device, as if
 * it prefetched.  Metadata is free.
 *
 * WALPROOF_DEVICE names a file that the processes map.  walproof/device.py writes its header.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define BLOCK_SIZE 4096
#define REQUEST_SIZE ((uint64_t)128 * 1024)
#define FILES (1 << 14)
#define STAMPS (1 << 21)
#define SECOND 1000000000u

#define EXPORTED __attribute__((visibility("default")))

typedef _Atomic uint64_t counter;

typedef struct {
    counter inode;             /* 0 if the place is free */
    counter bytes, fsyncs;     /* as the program asked */
    counter dirtied, claimed;  /* bytes of blocks: in all, and those that a sync has sent off */
    counter written_at;        /* when the device has the last of those */
    counter runs;              /* of adjacent blocks, dirtied since the last sync began */
    counter drops, read_end;   /* of its cache; and the block after the last that was fetched */
    counter fetched, requests; /* bytes read from the device, and requests to read or write */
} file_state;

typedef struct {
    counter bytes_per_second; /* 0 for no limit */
    counter latency, request_time, busy_until;
    file_state files[FILES];
    /* Which blocks are dirty, and which cached.  A collision can only charge a block twice. */
    counter dirty[STAMPS], cached[STAMPS];
} device_state;

static device_state *device;

static _Noreturn void give_up(const char *why)
{
    fprintf(stderr, "walproof limiter: %s\n", why);
    abort();
}

__attribute__((constructor)) static void map_device(void)
{
    const char *name = getenv("WALPROOF_DEVICE");
    int file = name ? open(name, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0 || ftruncate(file, sizeof *device) != 0)
        give_up("cannot open the file that WALPROOF_DEVICE names");
    void *mapped = mmap(NULL, sizeof *device, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED)
        give_up("cannot map the device");
    close(file);
    device = mapped;
}

static uint64_t mix(uint64_t a, uint64_t b)
{
    uint64_t mixed = (a * 0x9E3779B97F4A7C15u + b) * 0xBF58476D1CE4E5B9u;
    return mixed ^ mixed >> 31;
}

/* NULL for a pipe, a socket or a folder. */
static file_state *state_of(int file)
{
    struct stat about;
    if (!device || fstat(file, &about) != 0 || !S_ISREG(about.st_mode))
        return NULL;
    for (uint64_t tried = 0; tried < FILES; tried++) {
        file_state *place = &device->files[(mix(about.st_ino, 0) + tried) % FILES];
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&place->inode, &found, about.st_ino) ||
            found == about.st_ino)
            return place;
    }
    give_up("too many files");
}

static counter *place_of(counter *stamps, const file_state *state, uint64_t block)
{
    return &stamps[(mix(state->inode, 0) + block) % STAMPS];
}

static uint64_t stamp_of(const file_state *state, uint64_t block, uint64_t epoch)
{
    return mix(mix(state->inode, block), epoch);
}

/* Whether the block is new to the set, which a new epoch empties. */
static bool add_block(counter *stamps, const file_state *state, uint64_t block, uint64_t epoch)
{
    uint64_t stamp = stamp_of(state, block, epoch);
    return atomic_exchange(place_of(stamps, state, block), stamp) != stamp;
}

static bool is_dirty(const file_state *state, uint64_t block)
{
    return *place_of(device->dirty, state, block) == stamp_of(state, block, state->fsyncs);
}

/* An offset below 0 stands for the file's own, which the write has just moved. */
static ssize_t note_write(int file, off_t offset, ssize_t size)
{
    file_state *state = size > 0 ? state_of(file) : NULL;
    if (!state)
        return size;
    if (offset < 0)
        offset = lseek(file, 0, SEEK_CUR) - size;
    state->bytes += size;
    for (off_t block = offset / BLOCK_SIZE; block <= (offset + size - 1) / BLOCK_SIZE; block++) {
        if (state->drops)
            add_block(device->cached, state, block, state->drops);
        if (!add_block(device->dirty, state, block, state->fsyncs))
            continue;
        state->dirtied += BLOCK_SIZE;
        state->runs += 1 - is_dirty(state, block - 1) - is_dirty(state, block + 1);
    }
    return size;
}

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * (uint64_t)SECOND + time.tv_nsec;
}

static void sleep_until(uint64_t moment)
{
    struct timespec time = {(time_t)(moment / SECOND), (long)(moment % SECOND)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
        continue;
}

/* Sets `*value` to at least `least`, plus `more`, and returns that. */
static uint64_t advance(counter *value, uint64_t least, uint64_t more)
{
    uint64_t old = *value, new;
    do
        new = (old > least ? old : least) + more;
    while (!atomic_compare_exchange_weak(value, &old, new));
    return new;
}

/*
 * Returns when the device has all that was dirty.  It counts from `moment` and not from the clock,
 * so that neither the real sync nor a late wake-up costs bandwidth.
 */
static uint64_t write_back(file_state *state, uint64_t dirtied, double time_per_byte,
                           uint64_t moment)
{
    for (uint64_t claimed; (claimed = state->claimed) < dirtied;) {
        uint64_t size = dirtied - claimed < REQUEST_SIZE ? dirtied - claimed : REQUEST_SIZE;
        if (!atomic_compare_exchange_weak(&state->claimed, &claimed, claimed + size))
            continue;
        moment = advance(&device->busy_until, moment, (uint64_t)((double)size * time_per_byte));
        advance(&state->written_at, moment, 0);
        sleep_until(moment);
    }
    return advance(&state->written_at, moment, 0);
}

/* Begins a sync: counts its requests, and spreads their time over its bytes. */
static double plan_sync(file_state *state, uint64_t rate, uint64_t *dirtied)
{
    uint64_t claimed = state->claimed;
    state->fsyncs++;
    *dirtied = state->dirtied;
    uint64_t size = *dirtied - claimed, requests = (size + REQUEST_SIZE - 1) / REQUEST_SIZE;
    /* A write that races with this may leave the count below 0. */
    int64_t runs = (int64_t)atomic_exchange(&state->runs, 0);
    if (runs > (int64_t)requests)
        requests = runs;
    state->requests += requests;
    if (!rate || !size)
        return 0;
    return SECOND / (double)rate + (double)(requests * device->request_time) / (double)size;
}

static int limited_sync(int (*real)(int), int file)
{
    if (!device)
        return real(file);
    uint64_t moment = now(), rate = device->bytes_per_second, dirtied = 0;
    file_state *state = state_of(file);
    double time_per_byte = state ? plan_sync(state, rate, &dirtied) : 0;
    int result = real(file), error = errno;
    if (state && rate)
        moment = write_back(state, dirtied, time_per_byte, moment);
    else if (state)
        advance(&state->claimed, dirtied, 0);
    if (rate)
        sleep_until(moment + device->latency);
    errno = error;
    return result;
}

static ssize_t note_read(int file, off_t offset, ssize_t size)
{
    file_state *state = size > 0 ? state_of(file) : NULL;
    if (!state || !state->drops)
        return size;
    uint64_t fetched = 0, requests = 0, rate = device->bytes_per_second;
    for (off_t block = offset / BLOCK_SIZE; block <= (offset + size - 1) / BLOCK_SIZE; block++) {
        if (!add_block(device->cached, state, block, state->drops))
            continue;
        fetched += BLOCK_SIZE;
        bool goes_on = atomic_exchange(&state->read_end, block + 1) == (uint64_t)block;
        requests += !goes_on || block % (REQUEST_SIZE / BLOCK_SIZE) == 0;
    }
    state->fetched += fetched;
    state->requests += requests;
    if (fetched && rate) {
        uint64_t time = fetched * SECOND / rate + requests * device->request_time;
        sleep_until(advance(&device->busy_until, now(), time) - device->latency);
    }
    return size;
}

static int note_advice(int file, int advice, int error)
{
    file_state *state = advice == POSIX_FADV_DONTNEED && !error ? state_of(file) : NULL;
    if (state)
        state->drops++;
    return error;
}

#define NEXT(name)                                                                                 \
    ({                                                                                             \
        static _Atomic(__typeof__(name) *) next;                                                   \
        if (!next)                                                                                 \
            next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                    \
        next;                                                                                      \
    })

EXPORTED int fsync(int file)
{
    return limited_sync(NEXT(fsync), file);
}

EXPORTED int fdatasync(int file)
{
    return limited_sync(NEXT(fdatasync), file);
}

EXPORTED int posix_fadvise(int file, off_t offset, off_t size, int advice)
{
    return note_advice(file, size ? 0 : advice, NEXT(posix_fadvise)(file, offset, size, advice));
}

EXPORTED int posix_fadvise64(int file, off64_t offset, off64_t size, int advice)
{
    return note_advice(file, size ? 0 : advice, NEXT(posix_fadvise64)(file, offset, size, advice));
}

EXPORTED ssize_t pread(int file, void *bytes, size_t size, off_t offset)
{
    return note_read(file, offset, NEXT(pread)(file, bytes, size, offset));
}

EXPORTED ssize_t pread64(int file, void *bytes, size_t size, off64_t offset)
{
    return note_read(file, offset, NEXT(pread64)(file, bytes, size, offset));
}

EXPORTED ssize_t write(int file, const void *bytes, size_t size)
{
    return note_write(file, -1, NEXT(write)(file, bytes, size));
}

EXPORTED ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset)
{
    return note_write(file, offset, NEXT(pwrite)(file, bytes, size, offset));
}

EXPORTED ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset)
{
    return note_write(file, offset, NEXT(pwrite64)(file, bytes, size, offset));
}

EXPORTED ssize_t pwritev(int file, const struct iovec *parts, int count, off_t offset)
{
    return note_write(file, offset, NEXT(pwritev)(file, parts, count, offset));
}

EXPORTED ssize_t pwritev64(int file, const struct iovec *parts, int count, off64_t offset)
{
    return note_write(file, offset, NEXT(pwritev64)(file, parts, count, offset));
}

EXPORTED ssize_t pwritev2(int file, const struct iovec *parts, int count, off_t offset, int flags)
{
    return note_write(file, offset, NEXT(pwritev2)(file, parts, count, offset, flags));
}

EXPORTED ssize_t pwritev64v2(int file, const struct iovec *parts, int count, off64_t offset,
                             int flags)
{
    return note_write(file, offset, NEXT(pwritev64v2)(file, parts, count, offset, flags));
}
