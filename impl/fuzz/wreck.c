#include "wreck.h"

#include <stdlib.h>

#include "common/crc32c.h"

#define PAGES 4

static wp_options options(void)
{
    wp_options small = wp_default_options();
    small.create = true;
    small.mode = WP_DOUBLE_WRITES;
    small.pool_pages = 2;
    small.copy_slots = 3;
    small.segment_size = 1 << 15;
    return small;
}

static bool keeps_first_half(void *context, const char *name, const wp_sim_change *piece)
{
    return piece->offset % WP_PAGE_SIZE < WP_PAGE_SIZE / 2;
}

wreck new_wreck(void)
{
    wreck made = {.disk = wp_sim_new(WP_PAGE_SIZE / 2)};
    wp_options small = options();
    wp_store *store;
    CHECK_OK(wp_open_on(wp_sim_vfs(made.disk), &small, &store));
    for (uint32_t n = 0; n < 2 * PAGES; n++) {
        wp_change change = {{1, n % PAGES}, (uint16_t)(n / PAGES), &n, sizeof n, false};
        CHECK_OK(wp_put(store, &change, &made.wal_end));
        if (n == PAGES - 1)
            CHECK_OK(wp_checkpoint(store));
    }
    CHECK_OK(wp_truncate(store, (wp_page_id){1, PAGES - 1}));
    made.wal_end = store->wal.flushed;
    wp_store_free(store);
    wp_sim_power_loss(made.disk, keeps_first_half, NULL);
    return made;
}

void overwrite(const wreck *store, const char *name, uint64_t at, const uint8_t *bytes, size_t size)
{
    wp_vfs *vfs = wp_sim_vfs(store->disk);
    int file;
    CHECK(vfs->open(vfs, name, true, &file) == 0);
    CHECK(size == 0 || wp_vfs_write(vfs, file, bytes, size, at) == 0);
    CHECK(vfs->sync(vfs, file) == 0);
    vfs->close(vfs, file);
}

typedef struct {
    const wp_sim *disk;
    uint64_t sum;
} digest;

static int add_file(void *context, const char *name)
{
    digest *total = context;
    size_t size = wp_sim_size(total->disk, name), length = strlen(name);
    uint8_t *bytes = malloc(size + length + 1);
    CHECK(bytes != NULL);
    wp_sim_peek(total->disk, WP_SIM_CACHED, name, bytes, size, 0);
    memcpy(bytes + size, name, length + 1);
    total->sum += wp_crc32c(bytes, size + length);
    free(bytes);
    return 0;
}

static uint64_t digest_of(wp_sim *disk)
{
    digest total = {disk, 0};
    CHECK(wp_sim_vfs(disk)->list(wp_sim_vfs(disk), add_file, &total) == 0);
    return total.sum;
}

void judge(wreck damaged)
{
    wp_options small = options();
    wp_store *store;
    uint64_t before = digest_of(damaged.disk);
    wp_status status = wp_open_on(wp_sim_vfs(damaged.disk), &small, &store);
    if (status == WP_OK) {
        for (wp_page_id id = {1, 0}; id.block < PAGES; id.block++) {
            uint8_t row[WP_MAX_ROW_SIZE];
            status = wp_get(store, id, 0, row, &(size_t){sizeof row});
            CHECK(status != WP_IO);
        }
        CHECK_OK(wp_close(store));
        CHECK_OK(wp_open_on(wp_sim_vfs(damaged.disk), &small, &store));
        wp_store_free(store);
    } else {
        CHECK((status == WP_CORRUPT || status == WP_REFUSED) && *wp_error());
        CHECK(digest_of(damaged.disk) == before);
    }
    CHECK(wp_sim_open_files(damaged.disk) == 0);
    wp_sim_free(damaged.disk);
}
