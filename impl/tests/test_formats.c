/* The byte formats: CRC, pages, images, pglz, and the control file. */
#include "common/crc32c.h"
#include "common/pglz.h"
#include "sim_disk.h"
#include "store/control.h"
#include "support.h"
#include "wal/record.h"

static const wp_page_id here = {7, 3};

static void fill(uint8_t *bytes, size_t size, uint32_t alphabet, uint64_t *seed)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(1 + next_random(seed) % alphabet);
}

static void make_page(uint8_t *page, size_t row_size, uint32_t alphabet)
{
    uint8_t row[WP_MAX_ROW_SIZE];
    fill(row, row_size, alphabet, &(uint64_t){row_size});
    wp_page_init(page, here);
    wp_page_apply(page, &(wp_change){.page = here, .bytes = row, .size = row_size});
}

static void crc_gives_the_published_check_values(void)
{
    uint8_t zeros[32] = {0};
    CHECK(wp_crc32c((const uint8_t *)"123456789", 9) == 0xE3069283);
    CHECK(wp_crc32c(zeros, sizeof zeros) == 0x8A9136AA);
}

static void crc_is_the_same_by_table_at_every_length_and_alignment(void)
{
    uint8_t bytes[WP_PAGE_SIZE + 64];
    fill(bytes, sizeof bytes, 255, &(uint64_t){1});
    CHECK(wp_crc32c_portable((const uint8_t *)"123456789", 9) == 0xE3069283);
    for (size_t size = 0; size + 8 <= sizeof bytes; size++)
        CHECK(wp_crc32c(bytes + size % 7, size) == wp_crc32c_portable(bytes + size % 7, size));
}

static void a_page_is_refused_if_changed_or_misplaced(void)
{
    uint8_t page[WP_PAGE_SIZE];
    make_page(page, 100, 255);
    wp_seal(page, sizeof page);
    CHECK(wp_page_is_valid(page, here, true));
    CHECK(!wp_page_is_valid(page, (wp_page_id){7, 4}, true));
    CHECK(!wp_page_is_valid(page, (wp_page_id){8, 3}, false));
    for (size_t at = 0; at < sizeof page; at += 37) {
        page[at] ^= 1;
        CHECK(!wp_page_is_valid(page, here, true));
        page[at] ^= 1;
    }
    wp_store16(page + WP_PAGE_HEADER_SIZE + 2, 5000); /* a row that runs off the page */
    CHECK(!wp_page_is_valid(page, here, false));
}

static void a_page_fills_up_exactly(void)
{
    uint8_t page[WP_PAGE_SIZE], row[200] = {1};
    make_page(page, WP_MAX_ROW_SIZE, 255);
    uint16_t offset, room;
    wp_page_hole(page, &offset, &room);
    wp_change change = {.page = here, .row = 1, .bytes = row, .size = room - 3u};
    CHECK(failed_with(wp_page_check_change(page, &change), WP_INVALID, "no room"));
    change.size--;
    CHECK_OK(wp_page_check_change(page, &change));
    wp_page_apply(page, &change);
    wp_page_hole(page, &offset, &room);
    CHECK(room == 0 && wp_page_is_valid(page, here, false));
}

static size_t round_trip(const uint8_t *page, wp_compression method, wp_compression expected)
{
    uint8_t image[WP_MAX_IMAGE_SIZE], restored[WP_PAGE_SIZE];
    size_t size = wp_image_pack(page, method, image);
    memset(restored, 0xFF, sizeof restored);
    CHECK(image[0] == expected);
    CHECK(wp_image_unpack(image, size, restored) && memcmp(page, restored, WP_PAGE_SIZE) == 0);
    CHECK(!wp_image_unpack(image, size - 1, restored));
    return size;
}

static void images_lose_their_hole_and_shrink(void)
{
    uint8_t page[WP_PAGE_SIZE];
    make_page(page, 3000, 1);
    CHECK(round_trip(page, WP_UNCOMPRESSED, WP_UNCOMPRESSED) < 3100);
    for (wp_compression method = WP_PGLZ; method <= WP_ZSTD; method++)
        CHECK(round_trip(page, method, method) < 200);
}

static void an_incompressible_image_is_stored_as_it_is(void)
{
    /* Noise throughout, but for the header's two fields that place the hole. */
    uint8_t page[WP_PAGE_SIZE];
    fill(page, sizeof page, 255, &(uint64_t){5});
    wp_store16(page + 6, 1);
    wp_store16(page + 24, 300);
    memset(page + 36, 0, 300 - 36);
    for (wp_compression method = WP_PGLZ; method <= WP_ZSTD; method++)
        CHECK(round_trip(page, method, WP_UNCOMPRESSED) ==
              WP_IMAGE_HEADER_SIZE + WP_PAGE_SIZE - 264);
}

static void pglz_round_trips(void)
{
    static uint8_t input[10000], packed[12000], output[10000];
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        size_t size = 1 + next_random(&seed) % sizeof input;
        fill(input, size, 1u << round % 8, &seed);
        size_t used = wp_pglz_compress(input, size, packed, sizeof packed);
        CHECK(used > 0 && wp_pglz_decompress(packed, used, output, size));
        CHECK(memcmp(input, output, size) == 0);
        CHECK(wp_pglz_compress(input, size, packed, used - 1) == 0);
    }
}

static void pglz_refuses_malformed_input(void)
{
    uint8_t output[32];
    CHECK(wp_pglz_decompress((const uint8_t[]){2, 'a', 0x0F, 1, 2}, 5, output, 21));
    CHECK(output[20] == 'a');
    CHECK(!wp_pglz_decompress((const uint8_t[]){2, 'a', 0x0F, 1, 2}, 5, output, 20));
    CHECK(!wp_pglz_decompress((const uint8_t[]){2, 'a', 0x0F, 1}, 4, output, 19));
    CHECK(!wp_pglz_decompress((const uint8_t[]){2, 'a', 0, 2}, 4, output, 4));
    CHECK(!wp_pglz_decompress((const uint8_t[]){2, 'a', 0, 0}, 4, output, 4));
    CHECK(!wp_pglz_decompress((const uint8_t[]){0, 'a', 'b'}, 3, output, 1));
}

static void malformed_records_are_refused(void)
{
    uint8_t bytes[WP_MAX_RECORD_SIZE];
    wp_record record = {.kind = WP_RECORD_CHECKPOINT, .redo = 99, .mode = WP_DOUBLE_WRITES};
    size_t size = wp_record_encode(&record, bytes);
    CHECK_OK(wp_record_decode(bytes, size, &record));
    CHECK(record.redo == 99 && record.mode == WP_DOUBLE_WRITES);
    CHECK(wp_record_decode(bytes, size - 1, &record) == WP_CORRUPT);
    bytes[0] = 77;
    CHECK(wp_record_decode(bytes, size, &record) == WP_CORRUPT);
}

static void a_damaged_or_newer_control_file_is_refused(void)
{
    wp_sim *disk = wp_sim_new(512);
    wp_control control = {
        .version = WP_FORMAT_VERSION, .segment_size = 4096, .mode = WP_FULL_PAGES, .redo = 1234};
    uint8_t bytes[WP_CONTROL_SIZE];
    CHECK_OK(wp_control_create(wp_sim_vfs(disk), &control));
    wp_sim_peek(disk, WP_SIM_DURABLE, WP_CONTROL_NAME, bytes, sizeof bytes, 0);
    CHECK(wp_control_decode(bytes, &control) == WP_OK && control.redo == 1234);
    bytes[32] ^= 1;
    CHECK(failed_with(wp_control_decode(bytes, &control), WP_CORRUPT, "damaged"));
    bytes[12] = WP_FORMAT_VERSION + 1;
    CHECK(failed_with(wp_control_decode(bytes, &control), WP_REFUSED, "format version 4"));
    wp_sim_free(disk);
}

int main(void)
{
    RUN(crc_gives_the_published_check_values);
    RUN(crc_is_the_same_by_table_at_every_length_and_alignment);
    RUN(a_page_is_refused_if_changed_or_misplaced);
    RUN(a_page_fills_up_exactly);
    RUN(images_lose_their_hole_and_shrink);
    RUN(an_incompressible_image_is_stored_as_it_is);
    RUN(pglz_round_trips);
    RUN(pglz_refuses_malformed_input);
    RUN(malformed_records_are_refused);
    RUN(a_damaged_or_newer_control_file_is_refused);
    return 0;
}
