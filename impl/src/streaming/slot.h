/*
 * Which standby holds the primary's one slot.  Were there two, each would lack commits that the
 * other had acknowledged, and a failover to either would lose some.
 *
 * The holder has a random name, and takes a new one after each start, so that a copy of its folder
 * cannot take turns with it.  The standby saves the name that it asks for, then the primary does,
 * and then the standby forgets the old one: a crash at any point leaves them a name in common.
 *
 * The primary's WP_RETENTION_NAME and the standby's WP_CLAIM_NAME are laid out alike:
 *
 *    0  u32  CRC-32C of the rest
 *    4  u64  the name held
 *   12  u64  the name asked for, or the same again
 *
 * An empty file has no names.  Such a slot goes to the first standby that is fit to stream.
 */
#ifndef WP_SLOT_H
#define WP_SLOT_H

#include "io/vfs.h"

#define WP_RETENTION_NAME "keep_wal"
#define WP_CLAIM_NAME "claim"
#define WP_NO_HOLDER 0

typedef struct {
    uint64_t held, asked;
} wp_slot_claim;

wp_status wp_slot_exists(wp_vfs *vfs, bool *exists);

/* Gives a stopped primary a slot for this standby alone.  The primary's folder changes last. */
wp_status wp_slot_assign(wp_vfs *primary, wp_vfs *standby);

/* WP_CORRUPT if a folder has either file, and it is damaged. */
wp_status wp_slot_check_files(wp_vfs *vfs);

/* ---- The primary ---- */

wp_status wp_slot_holder(wp_vfs *vfs, uint64_t *holder);
wp_status wp_slot_rename_holder(wp_vfs *vfs, uint64_t holder);

/* ---- The standby ---- */

/* Draws a name to ask for, unless the primary may have one that it never confirmed. */
wp_status wp_slot_prepare_claim(wp_vfs *vfs, wp_slot_claim *claim);

/* Once the primary has accepted. */
wp_status wp_slot_settle_claim(wp_vfs *vfs, wp_slot_claim *claim);

#endif
