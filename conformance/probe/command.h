/*
 * What all probes share.  A probe reads one command a line, `Action name=value ...`, takes that
 * step on the engine, and answers with one line of JSON: {"blocked": ..., "state": ...}.
 *
 * `Push` forks, and the child serves until `Pop`, which so undoes everything in between.
 */
#ifndef PROBE_COMMAND_H
#define PROBE_COMMAND_H

#include <stdbool.h>
#include <stdint.h>

/* Each probe defines these two.  The first returns whether the step was taken. */
bool probe_take(const char *action);
void probe_print_state(void);

/* Arguments of the current command.  A missing one is "" or 0. */
const char *text_argument(const char *name);
uint64_t number_argument(const char *name);
uint64_t indexed_argument(const char *name, uint64_t index);

_Noreturn void probe_die(const char *what, const char *detail);

/* JSON, with the commas seen to.  `key` is NULL inside an array. */
void json_open(const char *key, char bracket);
void json_close(char bracket);
void json_number(const char *key, int64_t value);
void json_text(const char *key, const char *value);
void json_bool(const char *key, bool value);

#endif
