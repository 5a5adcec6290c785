#define _DEFAULT_SOURCE
#include "key.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#define KEY_NAME "key"
#define RANDOM_BYTES 32

static wp_status require_private(const char *folder)
{
    char path[PATH_MAX + sizeof "/" KEY_NAME];
    struct stat about;
    snprintf(path, sizeof path, "%s/" KEY_NAME, folder);
    WP_TRY(wp_io(stat(path, &about) != 0 ? errno : 0, "inspect", KEY_NAME));
    if (about.st_mode & (S_IRWXG | S_IRWXO))
        return WP_FAIL(WP_REFUSED, "\"%s\" is open to other users: its mode must be 0600, not %04o",
                       KEY_NAME, about.st_mode & ACCESSPERMS);
    return WP_OK;
}

static wp_status parse(const uint8_t *bytes, size_t size, server_key *key)
{
    size_t length = 0;
    if (size > 0 && bytes[size - 1] == '\n')
        size--;
    while (length < size && bytes[length] > ' ' && bytes[length] <= '~')
        length++;
    if (length < size || size == 0 || size > MAX_KEY_SIZE)
        return WP_FAIL(WP_CORRUPT, "\"%s\" must hold one word of 1 to %d ASCII characters",
                       KEY_NAME, MAX_KEY_SIZE);
    memcpy(key->text, bytes, size);
    return WP_OK;
}

wp_status read_key(const char *folder, wp_vfs *vfs, server_key *key)
{
    uint8_t *bytes;
    size_t size;
    *key = (server_key){0};
    wp_status status = wp_vfs_read_file(vfs, KEY_NAME, &bytes, &size);
    if (status != WP_OK)
        return status == WP_NOT_FOUND ? WP_OK : status;
    status = parse(bytes, size, key);
    free(bytes);
    return status == WP_OK ? require_private(folder) : status;
}

wp_status write_key(wp_vfs *vfs, const server_key *key)
{
    char line[sizeof key->text + 1];
    snprintf(line, sizeof line, "%s\n", key->text);
    return wp_vfs_replace_file(vfs, KEY_NAME, line, strlen(line));
}

wp_status ensure_key(wp_vfs *vfs, server_key *key)
{
    uint8_t secret[RANDOM_BYTES];
    if (*key->text)
        return WP_OK;
    WP_TRY(wp_io(getentropy(secret, sizeof secret) != 0 ? errno : 0, "draw", "a key"));
    for (size_t i = 0; i < sizeof secret; i++)
        snprintf(key->text + 2 * i, sizeof "ff", "%02x", secret[i]);
    return write_key(vfs, key);
}

bool is_key(const server_key *key, const char *shown, size_t size)
{
    volatile unsigned difference = size != strlen(key->text);
    for (size_t i = 0; i < MAX_KEY_SIZE; i++)
        difference |= (unsigned char)(key->text[i] ^ (i < size ? shown[i] : 0));
    return difference == 0;
}
