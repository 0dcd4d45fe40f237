/* What TorchServe's image_segmenter gives: for each pixel of each row, [class, probability]. */
#include "api/tasks/answers/answer_format.h"

#include <math.h>

static void find_best_class(const float *scores, int64_t class_count, int64_t stride, float pair[2])
{
    int64_t best = 0;
    for (int64_t i = 1; i < class_count; i++) {
        best = scores[i * stride] > scores[best * stride] ? i : best;
    }
    double sum = 0;
    for (int64_t i = 0; i < class_count; i++) {
        sum += expf(scores[i * stride] - scores[best * stride]);
    }
    pair[0] = (float)best;
    pair[1] = (float)(1 / sum);
}

static bool reduce(const struct answer_request *request, struct prediction_item *item,
                   struct error *error)
{
    (void)request;
    const int64_t *sizes = item->outputs->outputs->shape.dims; /* classes, height, width */
    int64_t pixel_count = sizes[1] * sizes[2];
    struct tensor layout = tensor_layout(DTYPE_FP32, SHAPE(sizes[1], sizes[2], 2));
    struct bundle *pairs = bundle_create(host_memory(), &layout, 1, error);
    if (!pairs) {
        return false;
    }
    for (int64_t pixel = 0; pixel < pixel_count; pixel++) {
        find_best_class(item_floats(item, 0) + pixel, sizes[0], pixel_count,
                        (float *)tensor_data(pairs->outputs) + 2 * pixel);
    }
    bundle_release(item->outputs);
    item->outputs = pairs;
    return true;
}

static void write_pixels(const struct answer_request *request, const struct task_input *input,
                         const struct prediction_item *item, struct json_writer *json)
{
    (void)request;
    (void)input;
    json_put_nested(json, item->outputs->outputs);
}

const struct answer_format pixels_answer = {
    .output = GIVES_CLASS_MAP,
    .is_torchserves = true,
    .reduce = reduce,
    .write = write_pixels,
};
