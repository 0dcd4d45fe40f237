#include "engine/prep/stages.h"

#include <string.h>

enum {
    /* A part's most bytes of pixels, unless it is one image. This bounds the memory of a run. */
    MAX_PART_BYTES = 16 * 3 * 224 * 224
};

static const char *load(struct prep *prep, struct prep_source source, struct error *error)
{
    prep->recipe = image_recipe_create(source.files, source.definition, error);
    return prep->recipe ? "images" : NULL;
}

bool prediction_add_image(struct prediction *prediction, struct span file, struct error *error)
{
    struct prediction_item *item = prediction_add_item(prediction, error);
    return item &&
           image_prepare(prediction->prep->recipe, file.bytes, file.size_bytes,
                         prediction->cancellation, &item->pixels, &item->picture_size, error);
}

static int64_t count_part(const struct prediction *prediction, struct batching batching)
{
    struct prediction_item *const *waiting = prediction->order + prediction->done_count;
    const struct tensor *first = &waiting[0]->pixels;
    size_t count = 1;
    while (prediction->done_count + count < prediction->item_count &&
           (int64_t)count < batching.max_batch_size &&
           (count + 1) * tensor_size_bytes(first) <= MAX_PART_BYTES &&
           shape_equal(&waiting[count]->pixels.shape, &first->shape)) {
        count++;
    }
    return (int64_t)count;
}

static bool make_part(struct prediction *prediction, struct batching batching,
                      struct tensor *inputs, struct error *error)
{
    struct prediction_item *const *waiting = prediction->order + prediction->done_count;
    struct shape shape = waiting[0]->pixels.shape;
    shape.dims[0] = count_part(prediction, batching);
    prediction->running_count = (size_t)shape.dims[0];
    if (prediction->running_count == 1) {
        inputs[0] = waiting[0]->pixels;
        waiting[0]->pixels.buffer = NULL;
        return true;
    }
    if (!TENSOR_CREATE(&inputs[0], DTYPE_UINT8, shape, "prepared images", error)) {
        return false;
    }
    char *next = tensor_data(&inputs[0]);
    for (size_t row = 0; row < prediction->running_count; row++) {
        struct tensor *pixels = &waiting[row]->pixels;
        next = mempcpy(next, tensor_data(pixels), tensor_size_bytes(pixels));
        tensor_release(pixels);
    }
    return true;
}

const struct input_adapter image_adapter = {"image", "images", load, make_part, NULL};
