#include "words.h"

#include <stdio.h>
#include <string.h>

wp_status parse_number(const char *what, const char *word, uint32_t least, uint32_t most,
                       uint32_t *number)
{
    uint64_t value = 0;
    const char *digit = word;
    for (; *digit >= '0' && *digit <= '9' && value <= most; digit++)
        value = 10 * value + (uint64_t)(*digit - '0');
    if (digit == word || *digit || value < least || value > most)
        return WP_FAIL(WP_INVALID, "%s must be a number from %u to %u, not \"%.40s\"", what, least,
                       most, word);
    *number = (uint32_t)value;
    return WP_OK;
}

wp_status parse_name(const char *what, const char *word, const char *const *names, int *index)
{
    char known[WP_ERROR_SIZE / 2] = "";
    for (*index = 0; names[*index]; ++*index) {
        if (strcmp(word, names[*index]) == 0)
            return WP_OK;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", names[*index]);
    }
    return WP_FAIL(WP_INVALID, "%s must be one of %s, not \"%.40s\"", what, known, word);
}
