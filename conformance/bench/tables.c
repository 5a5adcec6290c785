/* pgbench's four tables, with its sizes of row, and its transaction.  There are no indexes. */
#include "driver.h"

#define TELLERS 2
#define BRANCHES 3
#define HISTORY 4

#define ACCOUNT_SIZE 128
#define ACCOUNTS_ON_PAGE 61
#define SMALL_ROW_SIZE 40
#define SMALL_ROWS 100
#define HISTORY_SIZE 48
#define HISTORY_ON_PAGE 156

static uint32_t pages, noise;
static uint32_t history_rows;
static pthread_mutex_t history_lock = PTHREAD_MUTEX_INITIALIZER;

uint32_t draw(uint64_t *seed, uint32_t below)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 33) % below;
}

static wp_lsn put_row(wp_store *store, wp_change change, uint64_t *seed)
{
    uint8_t row[ACCOUNT_SIZE];
    wp_lsn lsn;
    memset(row, ' ', sizeof row);
    for (size_t i = 0; i < wp_min(noise, change.size); i++)
        row[i] = (uint8_t)draw(seed, 256);
    change.bytes = row;
    must(wp_put(store, &change, &lsn));
    return lsn;
}

static wp_change place(uint32_t relation, uint32_t block, uint32_t row, size_t size)
{
    return (wp_change){.page = {relation, block}, .row = (uint16_t)row, .size = size};
}

static void read_settings(void)
{
    pages = setting("pages");
    noise = setting("noise");
}

void load_tables(const char *folder)
{
    wp_store *store = open_store(folder);
    uint64_t seed = 0;
    read_settings();
    for (uint32_t block = 0; block < pages; block++)
        for (uint32_t row = 0; row < ACCOUNTS_ON_PAGE; row++)
            put_row(store, place(ACCOUNTS, block, row, ACCOUNT_SIZE), &seed);
    for (uint32_t relation = TELLERS; relation <= BRANCHES; relation++)
        for (uint32_t row = 0; row < SMALL_ROWS; row++)
            put_row(store, place(relation, 0, row, SMALL_ROW_SIZE), &seed);
    must(wp_close(store));
    /* A start removes the recycled segments, which each run would otherwise have to copy. */
    must(wp_close(open_store(folder)));
}

void prepare_tables(wp_store *store)
{
    uint8_t page[WP_PAGE_SIZE];
    read_settings();
    for (wp_page_id id = {ACCOUNTS, 0}; id.block < pages; id.block++)
        must(store->pool.free && !wp_pool_find(&store->pool, id)
                 ? wp_step_read_page(store, id)
                 : wp_relations_read(&store->relations, id, page));
}

void put_account(wp_store *store, uint32_t block, uint64_t *seed)
{
    put_row(store, place(ACCOUNTS, block, draw(seed, ACCOUNTS_ON_PAGE), ACCOUNT_SIZE), seed);
}

static wp_lsn add_history(wp_store *store, uint64_t *seed)
{
    pthread_mutex_lock(&history_lock);
    uint32_t block = history_rows / HISTORY_ON_PAGE, row = history_rows % HISTORY_ON_PAGE;
    wp_lsn lsn = put_row(store, place(HISTORY, block, row, HISTORY_SIZE), seed);
    history_rows++;
    pthread_mutex_unlock(&history_lock);
    return lsn;
}

void transact(wp_store *store, uint64_t *seed)
{
    put_account(store, draw(seed, pages), seed);
    for (uint32_t relation = TELLERS; relation <= BRANCHES; relation++)
        put_row(store, place(relation, 0, draw(seed, SMALL_ROWS), SMALL_ROW_SIZE), seed);
    must(wp_commit(store, add_history(store, seed)));
}
