/* Error returns. */
#ifndef WP_STATUS_H
#define WP_STATUS_H

#include "walproof.h"

#define WP_ERROR_SIZE 256

#define WP_TRY(call)                                                                               \
    do {                                                                                           \
        wp_status tried = (call);                                                                  \
        if (tried != WP_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

__attribute__((format(printf, 1, 2))) void wp_set_error(const char *format, ...);

/* Notes the cause for wp_error(), and evaluates to the status. */
#define WP_FAIL(status, ...) (wp_set_error(__VA_ARGS__), (status))
#define WP_OUT_OF_MEMORY() WP_FAIL(WP_NO_MEMORY, "out of memory")

void wp_set_io_error(int error, const char *verb, const char *name);

/* Turns a result of the vfs, 0 or an errno, into a status. */
static inline wp_status wp_io(int error, const char *verb, const char *name)
{
    if (error == 0)
        return WP_OK;
    wp_set_io_error(error, verb, name);
    return WP_IO;
}

#endif
