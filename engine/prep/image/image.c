#include "engine/prep/image/image.h"

#include "engine/prep/image/decode.h"
#include "engine/prep/image/format.h"

enum {
    LEVEL_COUNT = UINT8_MAX + 1
};

static void write_channel(const struct image_recipe *recipe, const struct geometry *geometry,
                          struct pixel_view kept, int channel, float *plane)
{
    float values[LEVEL_COUNT];
    for (int level = 0; level < LEVEL_COUNT; level++) {
        values[level] =
            (float)((level * recipe->scale - recipe->mean[channel]) / recipe->std[channel]);
    }
    int64_t width = geometry->columns.length;
    int64_t value_count = geometry->rows.length * width;
    if (kept.size.height * kept.size.width < value_count) {
        for (int64_t i = 0; i < value_count; i++) {
            plane[i] = values[recipe->padding[channel]];
        }
    }
    for (int64_t row = 0; row < kept.size.height; row++) {
        const uint8_t *levels = kept.first + row * kept.row_stride_bytes + channel;
        float *target = plane + (geometry->rows.margin + row) * width + geometry->columns.margin;
        for (int64_t column = 0; column < kept.size.width; column++) {
            target[column] = values[levels[column * kept.column_stride_bytes]];
        }
    }
}

static bool make_input(const struct image_recipe *recipe, const struct geometry *geometry,
                       struct pixel_view kept, struct tensor *pixels, struct error *error)
{
    struct shape shape =
        SHAPE(1, recipe->channel_count, geometry->rows.length, geometry->columns.length);
    if (!TENSOR_CREATE(pixels, DTYPE_FP32, shape, "a prepared image", error)) {
        return false;
    }
    for (int channel = 0; channel < recipe->channel_count; channel++) {
        float *plane = (float *)tensor_data(pixels) + channel * pixels->strides[1];
        write_channel(recipe, geometry, kept, channel, plane);
    }
    return true;
}

bool image_prepare(const struct image_recipe *recipe, const void *file, size_t size_bytes,
                   struct cancellation cancellation, struct tensor *pixels, struct error *error)
{
    static bool (*const decoders[])(struct bytes, struct picture *, struct error *) = {
        [IMAGE_JPEG] = decode_jpeg,
        [IMAGE_PNG] = decode_png,
        [IMAGE_WEBP] = decode_webp,
    };
    struct bytes content = {file, size_bytes};
    struct picture picture = {.recipe = recipe, .cancellation = cancellation};
    enum image_format format;
    bool is_made =
        identify_image(content, &format, error) && decoders[format](content, &picture, error) &&
        make_input(recipe, &picture.geometry, resizer_view(&picture.resizer), pixels, error);
    resizer_release(&picture.resizer);
    return is_made;
}
