/*
 * A page image for the WAL.
 *
 *   0  u8   wp_compression
 *   1  u16  offset of the page's hole
 *   3  u16  size of the hole
 *   5       the page without its hole, compressed unless that would save nothing
 */
#ifndef WP_IMAGE_H
#define WP_IMAGE_H

#include "pages/page.h"

#define WP_IMAGE_HEADER_SIZE 5
#define WP_MAX_IMAGE_SIZE (WP_IMAGE_HEADER_SIZE + WP_PAGE_SIZE)

/* Returns the image's size. */
size_t wp_image_pack(const uint8_t *page, wp_compression compression, uint8_t *image);

/* Whether the image is well formed. */
bool wp_image_unpack(const uint8_t *image, size_t size, uint8_t *page);

#endif
