/* The secret in FOLDER/key, which every connection must show first. */
#ifndef SERVER_KEY_H
#define SERVER_KEY_H

#include "io/vfs.h"

#define MAX_KEY_SIZE 256

/* Padded with zeros, and empty if the folder has none. */
typedef struct {
    char text[MAX_KEY_SIZE + 1];
} server_key;

/* Refuses a key that is malformed, or that other users may read or write. */
wp_status read_key(const char *folder, wp_vfs *vfs, server_key *key);
wp_status write_key(wp_vfs *vfs, const server_key *key);

/* Draws a key and writes it, unless there is one. */
wp_status ensure_key(wp_vfs *vfs, server_key *key);

/* How long it takes says nothing of the key. */
bool is_key(const server_key *key, const char *shown, size_t size);

#endif
