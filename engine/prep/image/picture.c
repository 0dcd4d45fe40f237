#include "engine/prep/image/picture.h"

#include <inttypes.h>

enum {
    /* This is above any camera's single exposure: phones save 200 million pixels, and medium format
     * 150. */
    MAX_IMAGE_PIXELS = 250 * 1000 * 1000,
    /* Decoding this many pixels takes about a millisecond. */
    PIXELS_BETWEEN_CHECKS = 256 * 1024
};

bool picture_begin(struct picture *picture, struct extent stored_size, int orientation,
                   struct error *error)
{
    if (stored_size.height * stored_size.width > MAX_IMAGE_PIXELS) {
        return FAIL(error, ERROR_TOO_LARGE,
                    "the image is %" PRId64 " pixels wide and %" PRId64 " high, and the limit is "
                    "%d million pixels: scale it down",
                    stored_size.width, stored_size.height, MAX_IMAGE_PIXELS / 1000000);
    }
    picture->stored_size = stored_size;
    orientation = picture->recipe->ignores_orientation ? 0 : orientation;
    picture->upright_size = extent_upright(stored_size, orientation);
    if (!cancellation_allows(picture->cancellation, error) ||
        !image_geometry_of(picture->recipe, picture->upright_size, &picture->geometry, error)) {
        return false;
    }
    struct resizing resizing = {
        .stored_size = stored_size,
        .orientation = orientation,
        .is_grey = picture->recipe->channel_count == 1,
        .filter = picture->recipe->filter,
        .rows = picture->geometry.rows.kept,
        .columns = picture->geometry.columns.kept,
    };
    return resizer_begin(&picture->resizer, resizing, error);
}

bool picture_count_work(struct picture *picture, int64_t pixel_count, struct error *error)
{
    picture->unchecked_pixel_count += pixel_count;
    if (picture->unchecked_pixel_count < PIXELS_BETWEEN_CHECKS) {
        return true;
    }
    picture->unchecked_pixel_count = 0;
    return cancellation_allows(picture->cancellation, error);
}

bool picture_add_row(struct picture *picture, const uint8_t *pixels, struct error *error)
{
    resizer_add_row(&picture->resizer, pixels);
    return picture_count_work(picture, picture->stored_size.width, error);
}

bool picture_add_bitmap(struct picture *picture, const struct bitmap *bitmap, struct error *error)
{
    for (int64_t row = 0; row < bitmap->size.height; row++) {
        if (!picture_add_row(picture, bitmap_row(bitmap, row), error)) {
            return false;
        }
    }
    return true;
}
