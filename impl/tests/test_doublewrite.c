/* Packed copies of every size, on a device that spoils whole blocks; and the buffer of format 2. */
#include "common/crc32c.h"
#include "sim_disk.h"
#include "store/store.h"
#include "support.h"

#define SLOTS 7
#define PER_EXTENT 3
#define MOST_COPIES 200

static bool toss(void *seed, const char *name, const wp_sim_change *piece)
{
    return next_random(seed) % 4 != 0;
}

static void write_and_sync(wp_vfs *vfs, const char *name, const void *bytes, size_t size,
                           uint64_t at)
{
    int file;
    CHECK(vfs->open(vfs, name, true, &file) == 0);
    CHECK(wp_vfs_write(vfs, file, bytes, size, at) == 0 && vfs->sync(vfs, file) == 0);
    vfs->close(vfs, file);
}

/* ---- The file alone ---- */

/* A page of one row that does not compress, and whose size goes with the block's number. */
static void make_page(uint8_t *page, uint32_t block)
{
    uint8_t row[WP_MAX_ROW_SIZE];
    uint64_t seed = block;
    size_t size = block % 3 ? 1 + next_random(&seed) % 2000 : sizeof row;
    for (size_t i = 0; i < size; i++)
        row[i] = (uint8_t)next_random(&seed);
    wp_page_init(page, (wp_page_id){1, block});
    wp_page_apply(page, &(wp_change){.bytes = row, .size = size});
    wp_seal(page, WP_PAGE_SIZE);
}

static wp_status note_copy(void *found, const wp_copy *copy)
{
    uint8_t page[WP_PAGE_SIZE];
    CHECK(copy->id.block < MOST_COPIES && copy->redo == 1000 + copy->id.block);
    make_page(page, copy->id.block);
    CHECK(memcmp(page, copy->page, sizeof page) == 0);
    ((bool *)found)[copy->id.block] = true;
    return WP_OK;
}

/* Worse than the fault model: some blocks that were being written hold nothing that ever was. */
static void lose_power_harshly(wp_sim *disk, uint64_t *seed)
{
    static const uint8_t garbage[WP_DEVICE_BLOCK_SIZE] = {1, 2, 3};
    bool touched[SLOTS * WP_SLOT_SIZE / WP_DEVICE_BLOCK_SIZE] = {false};
    size_t count;
    const wp_sim_change *changes = wp_sim_unsynced(disk, WP_DOUBLEWRITE_NAME, &count);
    for (size_t i = 0; i < count; i++) {
        CHECK(changes[i].offset + changes[i].size <= SLOTS * WP_SLOT_SIZE);
        for (size_t at = 0; at < changes[i].size; at++)
            touched[(changes[i].offset + at) / WP_DEVICE_BLOCK_SIZE] = true;
    }
    wp_sim_power_loss(disk, toss, seed);
    for (size_t block = 0; block < sizeof touched; block++)
        if (touched[block] && next_random(seed) % 3 == 0)
            write_and_sync(wp_sim_vfs(disk), WP_DOUBLEWRITE_NAME, garbage, sizeof garbage,
                           block * sizeof garbage);
}

static void open_buffer(wp_doublewrite *buffer, wp_sim *disk, uint32_t slots)
{
    CHECK_OK(wp_doublewrite_init(buffer, wp_sim_vfs(disk), slots));
    buffer->per_extent = PER_EXTENT;
}

static void append(wp_doublewrite *buffer, uint32_t block, uint32_t count, uint32_t *block_in)
{
    uint8_t page[WP_PAGE_SIZE], copies[2 * WP_MAX_COPY_SPACE], *end = copies;
    uint32_t slots[2];
    for (uint32_t i = block; i < block + count; i++) {
        make_page(page, i);
        end += wp_copy_pack(end, (wp_page_id){1, i}, 1000 + i, page, WP_LZ4);
    }
    CHECK_OK(wp_doublewrite_append(buffer, copies, count, slots));
    for (uint32_t i = 0; i < count; i++)
        block_in[slots[i]] = block + i;
}

static void a_synced_copy_lasts_until_its_slot_is_free(void)
{
    unsigned relied_on = 0, lost = 0;
    for (uint64_t run = 0; run < 100; run++) {
        uint64_t seed = run;
        uint32_t block_in[SLOTS], blocks = 0, synced = 0;
        wp_sim *disk = wp_sim_new(512);
        wp_doublewrite buffer, restarted;
        open_buffer(&buffer, disk, SLOTS);
        CHECK_OK(wp_doublewrite_clear(&buffer, UINT64_MAX - 2));
        for (uint64_t step = 0; step < 5 + run % 40; step++) {
            uint32_t choice = next_random(&seed) % 4, slot = next_random(&seed) % SLOTS;
            if (choice < 2 && wp_doublewrite_room(&buffer) > choice) {
                append(&buffer, blocks, choice + 1, block_in);
                blocks += choice + 1;
            } else if (choice == 2) {
                CHECK_OK(wp_doublewrite_sync(&buffer));
                synced = blocks;
            } else {
                for (; slot < SLOTS; slot++)
                    if (buffer.slots[slot] == WP_SLOT_CLAIMED && block_in[slot] < synced)
                        buffer.slots[slot] = WP_SLOT_SYNCING;
                wp_doublewrite_relabel(&buffer, WP_SLOT_SYNCING, WP_SLOT_FREE);
            }
        }
        wp_vfs_close(buffer.vfs, &buffer.file);
        lose_power_harshly(disk, &seed);

        bool found[MOST_COPIES] = {false};
        open_buffer(&restarted, disk, 1);
        CHECK_OK(wp_doublewrite_scan(&restarted, note_copy, found));
        for (uint32_t slot = 0; slot < SLOTS; slot++) {
            if (buffer.slots[slot] == WP_SLOT_FREE)
                continue;
            CHECK(found[block_in[slot]] || block_in[slot] >= synced);
            relied_on += block_in[slot] < synced;
            lost += !found[block_in[slot]];
        }
        wp_doublewrite_close(&buffer);
        wp_doublewrite_close(&restarted);
        wp_sim_free(disk);
    }
    CHECK(relied_on > 100 && lost > 20);
}

/* ---- In a store ---- */

static wp_options buffered_options(void)
{
    wp_options options = wp_default_options();
    options.create = true;
    options.mode = WP_DOUBLE_WRITES;
    options.pool_pages = 256;
    options.segment_size = 1 << 20;
    return options;
}

/* Leaves the first `pages` blocks written, with their copies, by a checkpoint that has ended. */
static wp_store *store_with_copies(wp_sim *disk, const wp_options *options, uint32_t pages)
{
    uint8_t row[7000];
    wp_store *store;
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), options, &store));
    for (uint32_t block = 0; block < pages; block++) {
        memset(row, (int)block + 1, sizeof row);
        CHECK_OK(wp_put(store, &(wp_change){{1, block}, 0, row, sizeof row, false}, &(wp_lsn){0}));
    }
    CHECK_OK(wp_checkpoint(store));
    return store;
}

static void tear(wp_sim *disk, uint32_t block)
{
    write_and_sync(wp_sim_vfs(disk), wp_numbered_name(WP_RELATION_PREFIX, 1).text, "torn", 4,
                   block * WP_PAGE_SIZE + 5000);
}

static void expect_rows(wp_sim *disk, const wp_options *options, uint32_t pages)
{
    uint8_t row[7000];
    wp_store *store;
    CHECK_OK(wp_open_on(wp_sim_vfs(disk), options, &store));
    for (uint32_t block = 0; block < pages; block++) {
        CHECK_OK(wp_get(store, (wp_page_id){1, block}, 0, row, &(size_t){sizeof row}));
        CHECK(row[0] == block + 1 && memcmp(row, row + 1, sizeof row - 1) == 0);
    }
    wp_store_free(store);
}

static void copies_shrink_and_repair_under_every_compressor(void)
{
    enum {
        PAGES = WP_SLOTS_PER_EXTENT + 6
    };
    wp_options options = buffered_options();
    for (options.compression = 0; options.compression <= WP_ZSTD; options.compression++) {
        wp_sim *disk = wp_sim_new(512);
        wp_store *store = store_with_copies(disk, &options, PAGES);
        CHECK(store->tracker.counts[WP_COPY_FILES].write_bytes < PAGES * WP_PAGE_SIZE / 20);
        wp_store_free(store);
        for (uint32_t block = 0; block < PAGES; block += 3)
            tear(disk, block);
        expect_rows(disk, &options, PAGES);
        wp_sim_free(disk);
    }
}

static wp_status write_old_slot(void *disk, const wp_copy *copy)
{
    uint8_t slot[32 + WP_PAGE_SIZE] = {[4] = 1};
    wp_store32(slot + 8, copy->id.relation);
    wp_store32(slot + 12, copy->id.block);
    wp_store64(slot + 16, copy->redo);
    memcpy(slot + 32, copy->page, WP_PAGE_SIZE);
    wp_seal(slot, sizeof slot);
    write_and_sync(wp_sim_vfs(disk), "copies", slot, sizeof slot, copy->id.block * sizeof slot);
    return WP_OK;
}

static wp_sim *torn_store_of_format_2(const wp_options *options)
{
    wp_sim *disk = wp_sim_new(512);
    wp_vfs *vfs = wp_sim_vfs(disk);
    wp_store *store = store_with_copies(disk, options, 3);
    wp_control control = store->control;
    CHECK_OK(wp_doublewrite_scan(&store->doublewrite, write_old_slot, disk));
    wp_store_free(store);
    control.version = 2;
    CHECK_OK(wp_control_update(vfs, &control));
    CHECK(vfs->unlink(vfs, WP_DOUBLEWRITE_NAME) == 0);
    CHECK_OK(wp_vfs_sync_folder(vfs));
    tear(disk, 0);
    tear(disk, 2);
    return disk;
}

static void the_old_buffer_repairs_though_its_upgrade_is_cut_short(void)
{
    wp_options options = buffered_options();
    options.pool_pages = options.copy_slots = 4;
    wp_status status = WP_IO;
    for (uint64_t at = 0; status != WP_OK; at++) {
        wp_sim *disk = torn_store_of_format_2(&options);
        wp_store *store;
        CHECK_OK(wp_store_new(wp_sim_vfs(disk), &options, &store));
        CHECK_OK(wp_step_start_server(store));
        wp_sim_fail_operations(disk, at, UINT64_MAX);
        status = wp_prepare_redo(store);
        wp_store_free(store);
        wp_sim_power_loss(disk, toss, &(uint64_t){at});
        wp_sim_fail_operations(disk, 0, 0);
        expect_rows(disk, &options, 3);
        CHECK(!wp_sim_exists(disk, WP_SIM_DURABLE, "copies"));
        wp_sim_free(disk);
    }
}

int main(void)
{
    RUN(a_synced_copy_lasts_until_its_slot_is_free);
    RUN(copies_shrink_and_repair_under_every_compressor);
    RUN(the_old_buffer_repairs_though_its_upgrade_is_cut_short);
    return 0;
}
