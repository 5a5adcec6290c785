/* Numbers and names, on the command line and in the client protocol.  `what` is for the error. */
#ifndef SERVER_WORDS_H
#define SERVER_WORDS_H

#include "common/status.h"

wp_status parse_number(const char *what, const char *word, uint32_t least, uint32_t most,
                       uint32_t *number);

/* `names` ends with NULL. */
wp_status parse_name(const char *what, const char *word, const char *const *names, int *index);

#endif
