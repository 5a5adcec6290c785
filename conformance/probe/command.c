#define _POSIX_C_SOURCE 200809L
#include "command.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_ARGUMENTS 64

static struct {
    const char *name, *value;
} arguments[MAX_ARGUMENTS];
static int argument_count;
static bool needs_comma;

const char *text_argument(const char *name)
{
    for (int i = 0; i < argument_count; i++)
        if (strcmp(arguments[i].name, name) == 0)
            return arguments[i].value;
    return "";
}

uint64_t number_argument(const char *name)
{
    return strtoull(text_argument(name), NULL, 10);
}

uint64_t indexed_argument(const char *name, uint64_t index)
{
    char indexed[64];
    snprintf(indexed, sizeof indexed, "%s%" PRIu64, name, index);
    return number_argument(indexed);
}

_Noreturn void probe_die(const char *what, const char *detail)
{
    fprintf(stderr, "\nprobe: %s: %s\n", what, detail);
    _exit(2);
}

static void begin_value(const char *key)
{
    if (needs_comma)
        putchar(',');
    if (key)
        printf("\"%s\":", key);
    needs_comma = true;
}

void json_open(const char *key, char bracket)
{
    begin_value(key);
    putchar(bracket);
    needs_comma = false;
}

void json_close(char bracket)
{
    putchar(bracket);
    needs_comma = true;
}

void json_number(const char *key, int64_t value)
{
    begin_value(key);
    printf("%" PRId64, value);
}

void json_text(const char *key, const char *value)
{
    begin_value(key);
    printf("\"%s\"", value);
}

void json_bool(const char *key, bool value)
{
    begin_value(key);
    fputs(value ? "true" : "false", stdout);
}

static const char *parse(char *line)
{
    const char *action = strtok(line, " \n");
    char *word;
    for (argument_count = 0; (word = strtok(NULL, " \n")); argument_count++) {
        char *equals = strchr(word, '=');
        if (!equals || argument_count == MAX_ARGUMENTS)
            probe_die("bad argument", word);
        *equals = '\0';
        arguments[argument_count].name = word;
        arguments[argument_count].value = equals + 1;
    }
    return action ? action : "";
}

static void push(void)
{
    pid_t child = fork();
    int status = 0;
    if (child < 0 || (child > 0 && waitpid(child, &status, 0) < 0))
        probe_die("Push", "cannot fork");
    /* End as the child did, so that the cause reaches whoever started the probe. */
    if (WIFSIGNALED(status))
        raise(WTERMSIG(status));
    if (status != 0)
        _exit(WEXITSTATUS(status) ? WEXITSTATUS(status) : 1);
}

/* Every command is answered before the next is sent, so a fork finds the input's buffer empty. */
int main(void)
{
    static char line[4096], output[1 << 16];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    while (fgets(line, sizeof line, stdin)) {
        const char *action = parse(line);
        if (strcmp(action, "Pop") == 0)
            _exit(0);
        needs_comma = false;
        json_open(NULL, '{');
        if (strcmp(action, "Push") == 0) {
            push();
        } else {
            json_bool("blocked", !probe_take(action));
            json_open("state", '{');
            probe_print_state();
            json_close('}');
        }
        puts("}");
        fflush(stdout);
    }
    return 0;
}
