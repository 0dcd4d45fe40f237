/* From a JPEG, PNG or WebP file to a model's input. A recipe is immutable and thread-safe. */
#pragma once

#include "engine/core/cancellation.h"
#include "engine/core/pixel_table.h"
#include "engine/import/import.h"
#include "engine/prep/image/bitmap.h"

/* How to resize, crop and normalise. */
struct image_recipe;

/* ERROR_NOT_FOUND if the model's one input is not an image. Adds a note to the definition that says
 * what the recipe is and where it came from. */
struct image_recipe *image_recipe_create(const struct model_files *files,
                                         struct model_definition *definition, struct error *error);

/* Accepts NULL. */
void image_recipe_destroy(struct image_recipe *recipe);

/* The shape of a prepared image. Its height and width are FREE_DIMENSION if they depend on the
 * file. */
struct shape image_recipe_shape(const struct image_recipe *recipe);

/* How a detector's image processor reads its logits. */
enum box_scoring {
    BOX_SCORING_UNKNOWN,
    BOX_SCORING_SOFTMAX, /* the last class is no object, and a query gives its best other one */
    /* The sigmoid of each pair of a query and a class. The best pairs count: as many as there are
     * queries, or 100. */
    BOX_SCORING_SIGMOID,
    BOX_SCORING_SIGMOID_OF_100,
};

enum box_scoring image_recipe_box_scoring(const struct image_recipe *recipe);

/* The stretch of one axis of a picture, in its own pixels, that the model's input shows. It is the
 * whole axis unless the recipe crops or pads. */
struct stretch {
    double start;
    double length;
};

struct field_of_view {
    struct stretch rows;
    struct stretch columns;
};

/* `own_size` is what image_prepare() gave. For a processor of transformers this is the whole
 * picture, as that library stretches its answers over the picture even after a crop. */
struct field_of_view image_recipe_field_of_view(const struct image_recipe *recipe,
                                                struct extent own_size);

/* Turns a prepared image's 8-bit pixels into the floats that the model takes. */
const struct pixel_table *image_recipe_pixel_table(const struct image_recipe *recipe);

/* Makes UINT8 [1, channels, height, width], for the caller to release. Fails with
 * ERROR_UNSUPPORTED_OPERATION for another format, ERROR_TOO_LARGE for too many pixels, and
 * ERROR_INVALID_ARGUMENT for a damaged file. Checks for cancellation about once a millisecond.
 * `own_size` may be NULL, or gets the picture's size as it is meant to be seen. */
bool image_prepare(const struct image_recipe *recipe, const void *file, size_t size_bytes,
                   struct cancellation cancellation, struct tensor *pixels, struct extent *own_size,
                   struct error *error);
