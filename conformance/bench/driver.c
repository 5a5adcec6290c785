#define _DEFAULT_SOURCE
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static char **settings;

void give_up(wp_status status)
{
    fprintf(stderr, "%s\n", status == WP_WAIT ? "a step cannot be taken" : wp_error());
    _Exit(1);
}

uint32_t setting(const char *name)
{
    size_t length = strlen(name);
    for (char **each = settings; *each; each++)
        if (strncmp(*each, name, length) == 0 && (*each)[length] == '=')
            return (uint32_t)strtoul(*each + length + 1, NULL, 10);
    give_up(WP_FAIL(WP_INVALID, "the setting %s is missing", name));
}

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void report(const char *name, double value)
{
    printf("%s %.9g\n", name, value);
}

wp_options store_options(void)
{
    wp_options options = wp_default_options();
    options.create = true;
    options.mode = setting("mode");
    options.compression = setting("compression");
    options.pool_pages = setting("pool");
    options.copy_slots = setting("slots");
    options.combine_limit = setting("combine");
    options.combine_in_place = setting("in_place");
    return options;
}

wp_store *open_store(const char *folder)
{
    wp_options options = store_options();
    wp_vfs *vfs;
    wp_store *store;
    must(wp_vfs_posix(folder, &vfs));
    must(wp_open_unrehearsed(vfs, &options, &store));
    return store;
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(const char *folder);
    } commands[] = {
        {"load", load_tables},           {"run", run_clients},
        {"recover", time_recovery},      {"replay", time_replay},
        {"checkpoint", time_checkpoint}, {"plain", time_plain_writes},
        {"hinted", time_hinted_writes},
    };
    for (size_t i = 0; count >= 3 && i < sizeof commands / sizeof *commands; i++) {
        if (strcmp(arguments[1], commands[i].name) == 0) {
            settings = arguments + 3;
            commands[i].run(arguments[2]);
            return 0;
        }
    }
    give_up(WP_FAIL(WP_INVALID, "usage: driver COMMAND FOLDER NAME=NUMBER..."));
}
