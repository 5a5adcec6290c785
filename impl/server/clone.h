/* Making one folder the standby of another. */
#ifndef SERVER_CLONE_H
#define SERVER_CLONE_H

#include "options.h"

/* If it fails, the primary's slot and the standby's folder are as they were. */
wp_status clone_primary(const server_options *options);

#endif
