#include "log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/status.h"

void say(const char *format, ...)
{
    char text[2 * WP_ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* If the log cannot be written, there is nowhere to say so. */
    (void)fprintf(stderr, "walproof-server: %s\n", text);
}

void panic(void)
{
    say("PANIC: %s", wp_error());
    _Exit(EXIT_PANIC);
}
