#include "options.h"

#include <getopt.h>

#include "words.h"

#define MAX_BYTES (1u << 30)

const char USAGE[] =
    "Usage:\n"
    "  walproof-server clone PRIMARY_FOLDER STANDBY_FOLDER   make a standby of a stopped primary\n"
    "  walproof-server primary FOLDER                        run a primary\n"
    "  walproof-server standby FOLDER [HOST:]PORT            run a standby of the primary there\n"
    "\n"
    "The command primary creates its folder if it is missing.\n"
    "\n"
    "Options:\n"
    "  --listen [HOST:]PORT      where to take connections; port 0 picks one (127.0.0.1:0)\n"
    "  --protocol NAME           flush_first, staged or overlapped (flush_first)\n"
    "  --mode NAME               off, full_pages, double_writes or atomic_writes (full_pages)\n"
    "  --buffer BYTES            the WAL that a standby may hold in memory (1048576)\n"
    "  --checkpoint-after BYTES  the WAL between a primary's checkpoints (67108864)\n"
    "  --trace FILE              append each step to FILE, for checking against the spec\n"
    "  --create                  let clone create the primary too\n"
    "  --replace                 let clone take the slot from the primary's present standby\n"
    "  --help                    show this\n"
    "\n"
    "A client's first line is auth KEY, with the key in FOLDER/key.\n"
    "Then it sends lines: put LEVEL BLOCK ROW VALUE, get BLOCK ROW, status, checkpoint, promote.\n"
    "SIGTERM or SIGINT shuts down cleanly.  SIGQUIT crashes between two steps.";

const char *const PROTOCOL_NAMES[] = {
    [WP_FLUSH_FIRST] = "flush_first",
    [WP_STAGED] = "staged",
    [WP_OVERLAPPED] = "overlapped",
    NULL,
};

const char *const LEVEL_NAMES[] = {
    [WP_COMMIT_OFF] = "off",
    [WP_COMMIT_LOCAL] = "local",
    [WP_COMMIT_REMOTE_WRITE] = "remote_write",
    [WP_COMMIT_ON] = "on",
    [WP_COMMIT_REMOTE_APPLY] = "remote_apply",
    [NO_COMMIT] = "none",
    NULL,
};

static const struct option FLAGS[] = {
    {"listen", required_argument, NULL, 'l'},
    {"protocol", required_argument, NULL, 'p'},
    {"mode", required_argument, NULL, 'm'},
    {"buffer", required_argument, NULL, 'b'},
    {"checkpoint-after", required_argument, NULL, 'c'},
    {"trace", required_argument, NULL, 't'},
    {"create", no_argument, NULL, 'C'},
    {"replace", no_argument, NULL, 'R'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static wp_status parse_mode(const char *word, wp_mode *mode)
{
    const char *names[WP_ATOMIC_WRITES + 2] = {0};
    int index;
    for (index = 0; index <= WP_ATOMIC_WRITES; index++)
        names[index] = wp_mode_name(index);
    WP_TRY(parse_name("--mode", word, names, &index));
    *mode = index;
    return WP_OK;
}

static wp_status parse_flag(int flag, const char *last_word, server_options *options)
{
    int index;
    switch (flag) {
    case 'l':
        return tcp_resolve(optarg, &options->listen);
    case 'p':
        WP_TRY(parse_name("--protocol", optarg, PROTOCOL_NAMES, &index));
        options->protocol = index;
        return WP_OK;
    case 'm':
        return parse_mode(optarg, &options->store.mode);
    case 'b':
        return parse_number("--buffer", optarg, WP_MAX_FRAME_SIZE, MAX_BYTES,
                            &options->buffer_size);
    case 'c':
        return parse_number("--checkpoint-after", optarg, WP_PAGE_SIZE, MAX_BYTES,
                            &options->checkpoint_after);
    case 't':
        options->trace_file = optarg;
        return WP_OK;
    case 'C':
        options->store.create = true;
        return WP_OK;
    case 'R':
        options->replaces_standby = true;
        return WP_OK;
    case ':':
        return WP_FAIL(WP_INVALID, "%.40s needs a value", last_word);
    default:
        if (optopt && strncmp(last_word, "--", 2) != 0)
            return WP_FAIL(WP_INVALID, "there is no option -%c", optopt);
        return WP_FAIL(WP_INVALID, "there is no option %.40s", last_word);
    }
}

static wp_status parse_command(int count, char **words, server_options *options)
{
    static const char *const names[] = {"primary", "standby", "clone", NULL};
    static const char *const takes[] = {"FOLDER", "FOLDER [HOST:]PORT",
                                        "PRIMARY_FOLDER STANDBY_FOLDER"};
    int command;
    WP_TRY(parse_name("the command", count > 0 ? words[0] : "", names, &command));
    if (count != (command == RUN_PRIMARY ? 2 : 3))
        return WP_FAIL(WP_INVALID, "%s takes %s", names[command], takes[command]);
    options->command = command;
    options->folder = words[1];
    if (command == RUN_CLONE)
        options->clone_folder = words[2];
    else if (options->store.create || options->replaces_standby)
        return WP_FAIL(WP_INVALID, "--create and --replace are options of clone");
    if (command != RUN_STANDBY)
        return WP_OK;
    WP_TRY(tcp_resolve(words[2], &options->primary));
    return options->primary.port ? WP_OK : WP_FAIL(WP_INVALID, "the primary's port cannot be 0");
}

wp_status parse_options(int count, char **arguments, server_options *options)
{
    *options = (server_options){.store = wp_default_options(),
                                .protocol = WP_FLUSH_FIRST,
                                .buffer_size = 1 << 20,
                                .checkpoint_after = 64 << 20};
    WP_TRY(tcp_resolve("0", &options->listen));
    for (int flag; (flag = getopt_long(count, arguments, ":h", FLAGS, NULL)) != -1;) {
        if (flag == 'h') {
            options->command = RUN_HELP;
            return WP_OK;
        }
        WP_TRY(parse_flag(flag, arguments[optind - 1], options));
    }
    return parse_command(count - optind, arguments + optind, options);
}
