/* A detector's objects, as transformers' pipeline gives them: [{"score", "label", "box"}]. */
#include "api/tasks/answers/answer_format.h"
#include "api/wire/request_options.h"
#include "engine/prep/heads/detections.h"

#include <inttypes.h>

struct boxes_settings {
    float threshold;
    size_t most_count;
};

static bool read_options(struct answer_request *request, struct json_field options)
{
    struct boxes_settings *settings = request->settings;
    settings->threshold = (float)request_options_as_fraction(json_get(options, "threshold"), 0.5);
    settings->most_count = request_options_as_count(json_get(options, "top_k"), SIZE_MAX);
    return json_is_sound(options);
}

static void write_boxes(const struct answer_request *request, const struct task_input *input,
                        const struct prediction_item *item, struct json_writer *json)
{
    (void)input;
    const struct boxes_settings *settings = request->settings;
    const struct prep *prep = request->prediction->prep;
    struct detections found;
    json->has_failed |= !detections_find(&found, prep, item, settings->threshold,
                                         settings->most_count, json->error);
    json_put(json, "[");
    for (size_t i = 0; i < found.count; i++) {
        const struct detection *object = &found.items[i];
        char index_text[INDEX_TEXT_BYTES];
        json_put(json, i > 0 ? ",{\"score\":" : "{\"score\":");
        json_put_float(json, object->score);
        json_put(json, ",\"label\":");
        json_put_string(json, class_name(prep->definition, object->class_index, index_text));
        json_put_format(json,
                        ",\"box\":{\"xmin\":%" PRId32 ",\"ymin\":%" PRId32 ",\"xmax\":%" PRId32
                        ",\"ymax\":%" PRId32 "}}",
                        object->left, object->top, object->right, object->bottom);
    }
    json_put(json, "]");
    buffer_release(found.buffer);
}

const struct answer_format boxes_answer = {
    .output = GIVES_BOXES,
    .option_names = (const char *const[]){"threshold", "top_k", NULL},
    .settings_bytes = sizeof(struct boxes_settings),
    .read_options = read_options,
    .write = write_boxes,
};
