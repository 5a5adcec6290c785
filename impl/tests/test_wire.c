/* The wire format, and what either side does with a bad message. */
#include "common/crc32c.h"
#include "test_streaming_pair.h"

#define BUFFER_SIZE 1000
#define FRAME_SIZE (WP_FRAME_HEADER_SIZE + WP_RECORD_HEADER_SIZE + ROW_SIZE)

static uint8_t bytes[WP_MAX_MESSAGE_SIZE], frame[FRAME_SIZE];

/* A message with the first record of a WAL. */
static wp_message first_record(wp_lsn flush)
{
    uint8_t row[ROW_SIZE];
    wp_record record = {.kind = WP_RECORD_INIT, .change = row_change(0, row)};
    wp_record_encode(&record, frame + WP_FRAME_HEADER_SIZE);
    wp_store32(frame + 4, FRAME_SIZE);
    wp_store64(frame + 8, 0);
    wp_seal(frame, FRAME_SIZE);
    return (wp_message){
        .kind = WP_MESSAGE_WAL, .flush = flush, .tail = frame, .tail_size = FRAME_SIZE};
}

static size_t encode(wp_message message)
{
    return wp_message_encode(&message, bytes);
}

static void messages_have_the_documented_layout(void)
{
    static const uint8_t request[] = {59, 0, 0, 0, 2, 1, 6, 5, 0, 0,  0, 0, 0, 0, 7, 0, 0, 0, 2,
                                      1,  0, 0, 0, 0, 0, 0, 4, 3, 0,  0, 2, 8, 0, 0, 0, 0, 0, 0,
                                      0,  9, 0, 0, 0, 0, 0, 0, 0, 10, 0, 0, 0, 0, 0, 0, 0};
    size_t size = encode((wp_message){WP_MESSAGE_REQUEST, .system = 0x506, .timeline = 7,
                                      .start = 0x102, .buffer_size = 0x304,
                                      .protocol = WP_OVERLAPPED, .history = 8, .claim = {9, 10}});
    CHECK(size == 4 + sizeof request && memcmp(bytes + 4, request, sizeof request) == 0);
    CHECK(wp_load32(bytes) == wp_crc32c(request, sizeof request));

    wp_message read;
    CHECK_OK(wp_message_decode(bytes, size, &read));
    CHECK(read.start == 0x102 && read.buffer_size == 0x304 && read.protocol == WP_OVERLAPPED);
    CHECK(read.system == 0x506 && read.timeline == 7);
    CHECK(read.history == 8 && read.claim.held == 9 && read.claim.asked == 10);
    CHECK_OK(wp_message_decode(
        bytes, encode((wp_message){WP_MESSAGE_REPLY, .report = {9, 8, 6, 7}}), &read));
    CHECK(read.report.write == 9 && read.report.flush == 8 && read.report.apply == 6 &&
          read.report.resume == 7);
    CHECK_OK(wp_message_decode(bytes, encode(first_record(5)), &read));
    CHECK(read.flush == 5 && read.tail_size == FRAME_SIZE &&
          memcmp(read.tail, frame, FRAME_SIZE) == 0);
}

static void every_flipped_bit_and_every_cut_is_noticed(void)
{
    wp_message read;
    size_t size = encode(first_record(0));
    for (size_t bit = 0; bit < 8 * size; bit++) {
        bytes[bit / 8] ^= 1u << bit % 8;
        CHECK(wp_message_decode(bytes, size, &read) != WP_OK);
        bytes[bit / 8] ^= 1u << bit % 8;
    }
    for (size_t cut = 0; cut < size; cut++)
        CHECK(wp_message_decode(bytes, cut, &read) == WP_CORRUPT);
}

static void fields_out_of_range_are_refused(void)
{
    const wp_message messages[] = {
        {WP_MESSAGE_REQUEST, .buffer_size = 0},
        {WP_MESSAGE_REPLY, .report = {1, 2, 0, 0}},
        {WP_MESSAGE_REPLY, .report = {2, 2, 2, 1}},
        {WP_MESSAGE_REPLY, .report = {2, 1, 0, 2}},
        {WP_MESSAGE_ERROR, .tail = (const uint8_t *)"a\nb", .tail_size = 3},
    };
    wp_message read;
    for (size_t i = 0; i < sizeof messages / sizeof *messages; i++)
        CHECK(failed_with(wp_message_decode(bytes, encode(messages[i]), &read), WP_CORRUPT,
                          "out of range"));
    /* The protocols asked for and agreed, and the mode. */
    const struct {
        wp_message_kind kind;
        size_t offset;
    } fields[] = {{WP_MESSAGE_REQUEST, 24}, {WP_MESSAGE_ACCEPT, 12}, {WP_MESSAGE_ACCEPT, 13}};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        size_t size = encode((wp_message){fields[i].kind, .buffer_size = 1});
        bytes[WP_MESSAGE_HEADER_SIZE + fields[i].offset] = 9;
        wp_seal(bytes, size);
        CHECK(failed_with(wp_message_decode(bytes, size, &read), WP_CORRUPT, "out of range"));
    }
}

/* ---- A peer that misbehaves ---- */

static sim_pair connected(wp_protocol protocol)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    CHECK_OK(start_sim_pair(&sim, WP_FULL_PAGES, WP_FULL_PAGES, protocol, BUFFER_SIZE));
    return sim;
}

static void send_from(sim_pair *sim, wp_sim_end end, size_t size)
{
    wp_socket *socket = wp_sim_link_socket(sim->link, end);
    size_t sent;
    CHECK(socket->send(socket, bytes, size, &sent) == 0 && sent == size);
}

/* An overlapped standby then has a tail, which `first_record` would cut. */
static void get_a_tail(sim_pair *sim)
{
    wp_change change = {.page = {2, 0}, .bytes = "tail", .size = 4};
    CHECK_OK(wp_step_primary_insert(&sim->both.primary, &change, NULL));
    CHECK_OK(settle(&sim->both));
    restart_primary(sim, WP_FULL_PAGES);
    relink(sim);
    CHECK_OK(wp_step_connect_accept(&sim->both.primary));
    CHECK_OK(wp_step_connect_finish(&sim->both.standby));
    CHECK(wp_has_tail(sim->both.standby.store));
}

/* The standby must hang up on `bytes` without touching its disk, and then be able to go on. */
static void refuses_under(wp_protocol protocol, size_t size, wp_status status, const char *words)
{
    sim_pair sim = connected(protocol);
    wp_standby *standby = &sim.both.standby;
    if (protocol == WP_OVERLAPPED)
        get_a_tail(&sim);
    uint64_t operations = wp_sim_operations(sim.standby_disk);
    send_from(&sim, WP_PRIMARY_END, size);
    if (status == WP_IO)
        wp_connection_close(sim.both.primary.connection);
    CHECK(failed_with(wp_step_receive_wal(standby), status, words));
    CHECK(!wp_sim_link_is_open(sim.link) && strstr(standby->connection->cause, words));
    CHECK(wp_step_cut_tail(standby) == WP_WAIT && wp_step_standby_write(standby) == WP_WAIT);
    CHECK(wp_step_save_bound(standby) == WP_WAIT);
    CHECK_OK(wp_step_stop_receiver(standby));
    CHECK(wp_sim_operations(sim.standby_disk) == operations);
    CHECK_OK(promote(&sim.both));
    free_sim_pair(&sim);
}

static void standby_refuses(size_t size, wp_status status, const char *words)
{
    refuses_under(WP_STAGED, size, status, words);
    refuses_under(WP_OVERLAPPED, size, status, words);
}

static void a_bad_frame_closes_the_connection(void)
{
    size_t size = encode(first_record(FRAME_SIZE));
    for (size_t cut = 1; cut < size; cut += 7)
        standby_refuses(cut, WP_IO, "cut off");
    bytes[size - 1] ^= 1;
    standby_refuses(size, WP_CORRUPT, "message of kind WAL fails its CRC");
    wp_seal(bytes, size);
    standby_refuses(size, WP_CORRUPT, "record at 0 fails its CRC");
    wp_store32(bytes + 4, BUFFER_SIZE + WP_WAL_MESSAGE_OVERHEAD + 1);
    standby_refuses(size, WP_CORRUPT, "can never fit");
    wp_store32(bytes + 4, UINT32_MAX);
    standby_refuses(size, WP_CORRUPT, "too many");
    wp_store32(bytes + 4, WP_MESSAGE_HEADER_SIZE);
    standby_refuses(size, WP_CORRUPT, "too few");
    bytes[9] = 77;
    standby_refuses(size, WP_CORRUPT, "unknown kind 77");
    bytes[8] = 3;
    standby_refuses(size, WP_REFUSED, "version 3");
}

static void a_message_that_breaks_the_protocol_closes_the_connection(void)
{
    standby_refuses(encode((wp_message){.kind = WP_MESSAGE_REPLY}), WP_CORRUPT, "expected");
    standby_refuses(encode((wp_message){WP_MESSAGE_WAL, .start = 8}), WP_CORRUPT, "goes on at 8");
    refuses_under(WP_FLUSH_FIRST, encode(first_record(0)), WP_CORRUPT, "not agreed");
    standby_refuses(encode(first_record(30)), WP_CORRUPT, "flush position is in the middle");

    wp_message message = first_record(FRAME_SIZE);
    message.tail_size--;
    standby_refuses(encode(message), WP_CORRUPT, "ends in the middle");
    message = first_record(FRAME_SIZE);
    frame[WP_FRAME_HEADER_SIZE] = 99;
    wp_seal(frame, FRAME_SIZE);
    standby_refuses(encode(message), WP_CORRUPT, "record is malformed");
}

static void a_flush_position_may_not_split_an_earlier_record(void)
{
    for (int is_written = 0; is_written <= 1; is_written++) {
        sim_pair sim = connected(WP_OVERLAPPED);
        wp_standby *standby = &sim.both.standby;
        send_from(&sim, WP_PRIMARY_END, encode(first_record(0)));
        CHECK_OK(wp_step_receive_wal(standby));
        if (is_written)
            CHECK_OK(wp_step_standby_write(standby));
        send_from(&sim, WP_PRIMARY_END,
                  encode((wp_message){WP_MESSAGE_WAL, .start = FRAME_SIZE, .flush = 30}));
        CHECK(failed_with(wp_step_receive_wal(standby), WP_CORRUPT, "in the middle"));
        CHECK(standby->receiver.confirmed == 0);
        free_sim_pair(&sim);
    }
}

static void standby_refuses_accept(uint64_t other_system, uint32_t timeline, wp_protocol protocol,
                                   const char *words)
{
    sim_pair sim = connected(WP_STAGED);
    uint64_t system = sim.both.standby.store->control.system + other_system;
    relink(&sim);
    send_from(&sim, WP_PRIMARY_END,
              encode((wp_message){WP_MESSAGE_ACCEPT, .system = system, .timeline = timeline,
                                  .protocol = protocol}));
    CHECK(wp_step_connect_finish(&sim.both.standby) != WP_OK && !wp_sim_link_is_open(sim.link));
    CHECK(strstr(sim.both.standby.connection->cause, words));
    free_sim_pair(&sim);
}

static void the_standby_checks_who_accepts_it_and_how(void)
{
    standby_refuses_accept(1, 1, WP_STAGED, "another primary");
    standby_refuses_accept(0, 3, WP_STAGED, "on timeline 1, and the primary on 3");
    standby_refuses_accept(0, 1, WP_OVERLAPPED, "not asked for");
}

static void primary_refuses_report(wp_protocol protocol, bool resumes_there)
{
    sim_pair sim = connected(protocol);
    wp_lsn lsn;
    CHECK_OK(insert_row(&sim.both, &lsn));
    CHECK_OK(wp_step_send_wal(&sim.both.primary, SIZE_MAX));
    send_from(
        &sim, WP_STANDBY_END,
        encode((wp_message){WP_MESSAGE_REPLY, .report = {lsn, lsn, 0, resumes_there ? lsn : 0}}));
    CHECK(failed_with(wp_step_receive_reply(&sim.both.primary), WP_CORRUPT, "not confirmed"));
    CHECK(sim.both.primary.store->wal.retained == 0);
    free_sim_pair(&sim);
}

static void a_reply_may_not_rely_on_unconfirmed_wal(void)
{
    primary_refuses_report(WP_STAGED, false);
    primary_refuses_report(WP_OVERLAPPED, true);
}

static void the_flush_position_may_not_go_back(void)
{
    sim_pair sim = connected(WP_STAGED);
    send_from(&sim, WP_PRIMARY_END, encode((wp_message){WP_MESSAGE_WAL, .flush = FRAME_SIZE}));
    send_from(&sim, WP_PRIMARY_END, encode(first_record(0)));
    CHECK(failed_with(settle(&sim.both), WP_CORRUPT, "goes back"));
    free_sim_pair(&sim);
}

static void a_false_reply_releases_no_commit(void)
{
    sim_pair sim = connected(WP_STAGED);
    wp_lsn lsn;
    CHECK_OK(insert_row(&sim.both, &lsn));
    sim.both.waiter.level = WP_COMMIT_ON;
    wp_begin_commit(&sim.both.primary, &sim.both.waiter, lsn);
    CHECK_OK(wp_commit(sim.both.primary.store, lsn));
    send_from(&sim, WP_STANDBY_END,
              encode((wp_message){WP_MESSAGE_REPLY, .report = {lsn, lsn, 0, 0}}));
    CHECK(failed_with(wp_step_receive_reply(&sim.both.primary), WP_CORRUPT, "not sent"));
    CHECK(wp_step_release_commits(&sim.both.primary) == WP_WAIT);
    free_sim_pair(&sim);
}

static void primary_refuses_start(wp_lsn start, wp_status status, const char *words)
{
    sim_pair sim = new_sim_pair(SIZE_MAX);
    wp_primary *primary = &sim.both.primary;
    wp_lsn lsn;
    CHECK_OK(start_primary(&sim.both, wp_sim_vfs(sim.primary_disk), WP_FULL_PAGES, WP_STAGED));
    CHECK_OK(insert_row(&sim.both, &lsn));
    CHECK_OK(wp_commit(primary->store, lsn));
    CHECK_OK(wp_step_connect_admit(primary, wp_sim_link_socket(sim.link, WP_PRIMARY_END)));
    send_from(&sim, WP_STANDBY_END,
              encode((wp_message){WP_MESSAGE_REQUEST, .system = primary->store->control.system,
                                  .timeline = 1, .start = start, .buffer_size = BUFFER_SIZE}));
    wp_status outcome = wp_step_connect_accept(primary);
    CHECK(failed_with(outcome == WP_OK ? wp_step_send_wal(primary, SIZE_MAX) : outcome, status,
                      words));
    CHECK_OK(wp_step_stop_sender(primary));
    free_sim_pair(&sim);
}

static void a_stream_starts_only_at_a_flushed_record(void)
{
    primary_refuses_start(FRAME_SIZE + 1, WP_REFUSED, "ahead of the primary");
    primary_refuses_start(3, WP_CORRUPT, "no WAL record starts at 3");
    primary_refuses_start(FRAME_SIZE - 1, WP_CORRUPT, "no WAL record starts at");
}

int main(void)
{
    RUN(messages_have_the_documented_layout);
    RUN(every_flipped_bit_and_every_cut_is_noticed);
    RUN(fields_out_of_range_are_refused);
    RUN(a_bad_frame_closes_the_connection);
    RUN(a_message_that_breaks_the_protocol_closes_the_connection);
    RUN(a_flush_position_may_not_split_an_earlier_record);
    RUN(the_standby_checks_who_accepts_it_and_how);
    RUN(a_reply_may_not_rely_on_unconfirmed_wal);
    RUN(the_flush_position_may_not_go_back);
    RUN(a_false_reply_releases_no_commit);
    RUN(a_stream_starts_only_at_a_flushed_record);
    return 0;
}
