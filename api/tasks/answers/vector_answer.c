/* An embedding, as a list of numbers. The options are those of Hugging Face's clients. */
#include "api/tasks/answers/answer_format.h"
#include "api/wire/request_options.h"
#include "engine/prep/heads/embedding.h"

struct vector_settings {
    size_t dimension_count; /* 0 leaves the model's */
    bool normalises;
};

static bool read_options(struct answer_request *request, struct json_field options)
{
    struct vector_settings *settings = request->settings;
    size_t width = (size_t)request->prediction->prep->width;
    struct json_field dimensions = json_get(options, "dimensions");
    settings->dimension_count = request_options_as_count(dimensions, 0);
    json_expect(dimensions, settings->dimension_count <= width, "at most the model's %zu", width);
    settings->normalises = request_options_as_flag(json_get(options, "normalize"), false);
    return json_is_sound(options);
}

static void write_vector(const struct answer_request *request, const struct task_input *input,
                         const struct prediction_item *item, struct json_writer *json)
{
    (void)input;
    const struct vector_settings *settings = request->settings;
    float *vector = item_floats(item, 0);
    size_t count = embedding_shorten(request->prediction->prep, vector, settings->dimension_count);
    if (settings->normalises) {
        embedding_scale_to_unit_length(vector, count);
    }
    json_put_floats(json, vector, count);
}

const struct answer_format vector_answer = {
    .output = GIVES_EMBEDDING,
    .option_names = (const char *const[]){"dimensions", "normalize", NULL},
    .settings_bytes = sizeof(struct vector_settings),
    .read_options = read_options,
    .write = write_vector,
};
