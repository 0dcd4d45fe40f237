/* Finds which of several planes is the greatest at each pixel of a picture. The planes are enlarged
 * bilinearly, as by torch's interpolate, a row at a time, so none is ever held at the picture's
 * size. */
#pragma once

#include "engine/core/cancellation.h"
#include "engine/prep/image/image.h"

enum {
    NO_OWNER = UINT16_MAX /* of a pixel that the model did not see */
};

struct plane {
    const float *values; /* row-major */
    float weight;        /* multiplies them */
    /* These are results: at how many pixels it is the greatest, and at least `level`. */
    int64_t owned_count;
    int64_t level_count;
};

struct contest {
    struct plane *planes;
    size_t plane_count; /* at least 1 */
    struct extent plane_size;
    float level;
    struct extent picture_size;
    struct field_of_view view; /* what the planes cover */
    struct cancellation cancellation;
};

/* Fails with ERROR_TOO_LARGE if the picture has too many pixels for masks. */
bool pixel_owners_check_size(struct extent picture_size, struct error *error);

/* Returns a uint16_t for each pixel, row-major: the index of its plane. Ties go to the first. */
struct buffer *pixel_owners_find(const struct contest *contest, struct error *error);
