/* What the C tests share.  A failed check ends the program. */
#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include <stdio.h>

#include "walproof.h"

_Noreturn void check_failed(const char *file, int line, const char *what);

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define CHECK_OK(call) CHECK((call) == WP_OK)
#define RUN(test) (test(), printf("ok %s: %s\n", __FILE__, #test))

/* Whether the call failed with this status, and wp_error() holds these words. */
bool failed_with(wp_status status, wp_status expected, const char *words);

char *temporary_folder(void);

/* Removes the folder with its files, and frees the name. */
void remove_folder(char *folder);

/* The next of a repeatable series of pseudo-random numbers. */
uint32_t next_random(uint64_t *seed);

#endif
