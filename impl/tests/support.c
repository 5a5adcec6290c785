#define _DEFAULT_SOURCE
#include "support.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Noreturn void check_failed(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, what, wp_error());
    abort();
}

bool failed_with(wp_status status, wp_status expected, const char *words)
{
    return status == expected && strstr(wp_error(), words) != NULL;
}

char *temporary_folder(void)
{
    const char *base = getenv("TMPDIR");
    char *folder = malloc(PATH_MAX);
    CHECK(folder != NULL);
    snprintf(folder, PATH_MAX, "%s/walproof-test-XXXXXX", base && *base ? base : "/tmp");
    CHECK(mkdtemp(folder) != NULL);
    return folder;
}

void remove_folder(char *folder)
{
    DIR *listing = opendir(folder);
    CHECK(listing != NULL);
    int handle = dirfd(listing);
    CHECK(handle >= 0);
    for (const struct dirent *entry; (entry = readdir(listing));)
        CHECK(entry->d_name[0] == '.' || unlinkat(handle, entry->d_name, 0) == 0);
    closedir(listing);
    CHECK(rmdir(folder) == 0);
    free(folder);
}

uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 33);
}
