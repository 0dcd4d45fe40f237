/* A segmenter's masks, as Hugging Face's servers give its pipeline's: [{"score", "label", "mask"}],
 * where a mask is a PNG in base64. */
#include "api/tasks/answers/answer_format.h"
#include "api/wire/request_options.h"
#include "engine/core/text/patterns.h"
#include "engine/prep/heads/pixel_owners.h"
#include "engine/prep/heads/segments.h"

#include <math.h>
#include <string.h>

static float read_fraction(struct json_field options, const char *key, double fallback)
{
    return (float)request_options_as_fraction(json_get(options, key), fallback);
}

/* With nothing to fuse, the library's instance and panoptic segments are the same. */
static bool read_options(struct answer_request *request, struct json_field options)
{
    struct segment_rules *rules = request->settings;
    bool has_queries = request->prediction->prep->output == GIVES_SEGMENTS;
    const char *const *subtasks =
        has_queries ? STRINGS("semantic", "panoptic", "instance") : STRINGS("semantic");
    rules->is_semantic = json_as_choice(json_get(options, "subtask"), subtasks,
                                        ERROR_INVALID_ARGUMENT, has_queries) == 0;
    rules->least_score = read_fraction(options, "threshold", 0.9);
    rules->mask_level = read_fraction(options, "mask_threshold", 0.5);
    rules->least_owned_share = read_fraction(options, "overlap_mask_area_threshold", 0.5);
    return json_is_sound(options);
}

static bool add_image(struct answer_request *request, const struct task_input *input,
                      struct error *error)
{
    struct prediction *prediction = request->prediction;
    return prediction_add_image(prediction, input->content, error) &&
           pixel_owners_check_size(prediction->items[input->first_item].picture_size, error);
}

static void put_segment(struct json_writer *json, const struct prediction *prediction,
                        const struct segmentation *segmentation, const struct segment *segment)
{
    json_put(json, "{\"score\":");
    if (isnan(segment->score)) {
        json_put(json, "null");
    } else {
        json_put_float(json, segment->score);
    }
    char index_text[INDEX_TEXT_BYTES];
    json_put(json, ",\"label\":");
    json_put_string(json,
                    class_name(prediction->prep->definition, segment->class_index, index_text));
    json_put(json, ",\"mask\":");
    size_t size_bytes = 0;
    struct buffer *file =
        !json->has_failed && cancellation_allows(prediction->cancellation, json->error)
            ? segmentation_encode_mask(segmentation, segment, &size_bytes, json->error)
            : NULL;
    json->has_failed |= !file;
    if (file) {
        json_put_base64(json, file->data, size_bytes);
    }
    json_put(json, "}");
    buffer_release(file);
}

/* The answer is far smaller than the outputs, so its text takes their place at once. */
static bool reduce(const struct answer_request *request, struct prediction_item *item,
                   struct error *error)
{
    const struct segment_rules *rules = request->settings;
    struct byte_builder text = {.purpose = "masks"};
    struct segmentation found;
    struct json_writer json = {
        &text, error, !segmentation_find(&found, request->prediction, item, *rules, error)};
    json_put(&json, "[");
    for (size_t i = 0; i < found.segment_count; i++) {
        json_put(&json, i > 0 ? "," : "");
        put_segment(&json, request->prediction, &found, &found.segments[i]);
    }
    json_put(&json, "]");
    segmentation_release(&found);

    struct tensor layout = tensor_layout(DTYPE_UINT8, SHAPE((int64_t)text.length + 1));
    bundle_release(item->outputs);
    item->outputs = json.has_failed ? NULL : bundle_create(host_memory(), &layout, 1, error);
    if (item->outputs) {
        char *copy = tensor_data(item->outputs->outputs);
        *(char *)mempcpy(copy, byte_builder_data(&text), text.length) = '\0';
    }
    byte_builder_release(&text);
    return item->outputs != NULL;
}

static void write_masks(const struct answer_request *request, const struct task_input *input,
                        const struct prediction_item *item, struct json_writer *json)
{
    (void)request;
    (void)input;
    json_put(json, tensor_data(item->outputs->outputs));
}

/* As in the pipeline, a whole class takes the thresholds and is not changed by them. */
#define MASKS_ANSWER                                                                      \
    .option_names =                                                                       \
        STRINGS("subtask", "threshold", "mask_threshold", "overlap_mask_area_threshold"), \
    .settings_bytes = sizeof(struct segment_rules), .read_options = read_options,         \
    .add_input = add_image, .reduce = reduce, .write = write_masks

const struct answer_format segments_answer = {.output = GIVES_SEGMENTS, MASKS_ANSWER};
const struct answer_format class_map_answer = {.output = GIVES_CLASS_MAP, MASKS_ANSWER};
