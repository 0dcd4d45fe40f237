#include "engine/prep/image/image.h"

#include "engine/prep/image/decode/decode.h"

#include <string.h>

static void write_channel(const struct image_recipe *recipe, const struct geometry *geometry,
                          struct pixel_view kept, int channel, uint8_t *plane)
{
    int64_t width = geometry->columns.length;
    int64_t pixel_count = geometry->rows.length * width;
    if (kept.size.height * kept.size.width < pixel_count) {
        memset(plane, recipe->padding[channel], (size_t)pixel_count);
    }
    for (int64_t row = 0; row < kept.size.height; row++) {
        const uint8_t *source = kept.first + row * kept.row_stride_bytes + channel;
        uint8_t *target = plane + (geometry->rows.margin + row) * width + geometry->columns.margin;
        for (int64_t column = 0; column < kept.size.width; column++) {
            target[column] = source[column * kept.column_stride_bytes];
        }
    }
}

static bool make_input(const struct image_recipe *recipe, const struct geometry *geometry,
                       struct pixel_view kept, struct tensor *pixels, struct error *error)
{
    struct shape shape =
        SHAPE(1, recipe->channel_count, geometry->rows.length, geometry->columns.length);
    if (!TENSOR_CREATE(pixels, DTYPE_UINT8, shape, "a prepared image", error)) {
        return false;
    }
    for (int channel = 0; channel < recipe->channel_count; channel++) {
        uint8_t *plane = (uint8_t *)tensor_data(pixels) + channel * pixels->strides[1];
        write_channel(recipe, geometry, kept, channel, plane);
    }
    return true;
}

bool image_prepare(const struct image_recipe *recipe, const void *file, size_t size_bytes,
                   struct cancellation cancellation, struct tensor *pixels, struct extent *own_size,
                   struct error *error)
{
    struct picture picture = {.recipe = recipe, .cancellation = cancellation};
    bool is_made =
        decode_image(span_at(file, size_bytes), &picture, error) &&
        make_input(recipe, &picture.geometry, resizer_view(&picture.resizer), pixels, error);
    resizer_release(&picture.resizer);
    if (own_size) {
        *own_size = picture.upright_size;
    }
    return is_made;
}
