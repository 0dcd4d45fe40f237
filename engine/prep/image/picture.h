/* Where a decoder puts its rows. Each is resized as it comes, so the whole picture is never held.
 */
#pragma once

#include "engine/core/cancellation.h"
#include "engine/prep/image/image_geometry.h"
#include "engine/prep/image/resize.h"

/* The caller sets the first two members, zeroes the rest, and releases `resizer` in the end. */
struct picture {
    const struct image_recipe *recipe;
    struct cancellation cancellation;
    struct extent stored_size;
    struct extent upright_size;
    struct geometry geometry;
    struct resizer resizer;
    int64_t unchecked_pixel_count; /* the work done since the last check for cancellation */
};

/* Fails with ERROR_TOO_LARGE above the limits, before it allocates. */
bool picture_begin(struct picture *picture, struct extent stored_size, int orientation,
                   struct error *error);

/* Counts work on so many pixels, and fails if the request has been cancelled meanwhile. */
bool picture_count_work(struct picture *picture, int64_t pixel_count, struct error *error);

/* Takes the stored rows from the top. Fails only on cancellation. */
bool picture_add_row(struct picture *picture, const uint8_t *pixels, struct error *error);

/* For a decoder that can only make all the rows at once. */
bool picture_add_bitmap(struct picture *picture, const struct bitmap *bitmap, struct error *error);
