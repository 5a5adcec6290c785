#define _POSIX_C_SOURCE 200809L
#include "common/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[WP_ERROR_SIZE];

const char *wp_error(void)
{
    return last_error;
}

void wp_set_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
}

void wp_set_io_error(int error, const char *verb, const char *name)
{
    char cause[100] = "unknown error";
    (void)strerror_r(error, cause, sizeof cause);
    wp_set_error("could not %s \"%s\": %s", verb, name, cause);
}
