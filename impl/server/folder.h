/* Making and opening a server's folder. */
#ifndef SERVER_FOLDER_H
#define SERVER_FOLDER_H

#include "io/vfs.h"

/* Creates it, durably, if it is missing. */
wp_status make_folder(const char *folder, bool *is_new);

/* Both lock the folder. */
wp_status open_folder(const char *folder, wp_vfs **vfs);
wp_status open_or_make_folder(const char *folder, wp_vfs **vfs);

/* WP_REFUSED if the folder holds a standby, which opening it as a primary would promote. */
wp_status refuse_standby(wp_vfs *vfs);

/* Puts the folder's name before wp_error(). */
wp_status blame_folder(const char *folder);

#endif
