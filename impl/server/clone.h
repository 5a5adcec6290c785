/* Making folders, and making one the standby of another. */
#ifndef SERVER_CLONE_H
#define SERVER_CLONE_H

#include "options.h"

/* Both lock the folder.  The second creates it, durably, if it is missing. */
wp_status open_folder(const char *folder, wp_vfs **vfs);
wp_status open_or_make_folder(const char *folder, wp_vfs **vfs);

/* WP_REFUSED if the folder holds a standby, which opening it as a primary would promote. */
wp_status refuse_standby(wp_vfs *vfs);

/* Puts the folder's name before wp_error(). */
wp_status blame_folder(const char *folder);

wp_status clone_primary(const server_options *options);

#endif
