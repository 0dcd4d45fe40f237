/* text-embeddings-inference's /similarity: the cosine of each sentence with a source sentence. */
#include "api/tasks/task_texts.h"
#include "api/wire/request_options.h"

#include <math.h>

static const char *const body_keys[] = {"inputs", "parameters", "model", NULL};
static const char *const input_keys[] = {"source_sentence", "sentences", NULL};
static const char *const parameter_keys[] = {"truncate", "truncation_direction", "prompt_name",
                                             NULL};

/* The source sentence becomes item 0. */
static bool read_request(struct task_request *request, const struct prep *prep, struct error *error)
{
    (void)prep;
    struct json_field root = JSON_REQUEST(request->root, error);
    struct json_field inputs = json_required(json_get(root, "inputs"), JSON_OBJECT);
    struct json_field parameters = json_typed(json_get(root, "parameters"), JSON_OBJECT);
    const json_t *source = json_required(json_get(inputs, "source_sentence"), JSON_STRING).value;
    const json_t *sentences = json_required(json_get(inputs, "sentences"), JSON_ARRAY).value;
    struct prediction *prediction = &request->prediction;
    if (!json_is_sound(root) || !request_options_check(root.value, body_keys, "the body", error) ||
        !request_options_check(inputs.value, input_keys, "'inputs'", error) ||
        !request_options_check(parameters.value, parameter_keys, "'parameters'", error) ||
        !text_json_check_count(sentences, "sentences", error) ||
        !task_read_text_options(request, parameters)) {
        return false;
    }
    if (!text_json_add(prediction, NULL, source, request->may_truncate, error)) {
        error_add_context(error, "source_sentence");
        return false;
    }
    return text_json_add_all(prediction, NULL, sentences, "sentence", request->may_truncate, error);
}

static double dot(const float *left, const float *right, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += (double)left[i] * right[i];
    }
    return sum;
}

/* As in sentence-transformers, the cosine with a vector of zeros is 0. */
static float cosine(const float *left, const float *right, int64_t count)
{
    double lengths = sqrt(dot(left, left, count) * dot(right, right, count));
    return lengths == 0 ? 0 : (float)(dot(left, right, count) / lengths);
}

static void write_reply(const struct task_request *request, struct json_writer *json)
{
    const struct prediction *prediction = &request->prediction;
    const struct prediction_item *items = prediction->items;
    float scores[MAX_TEXT_COUNT];
    for (size_t i = 1; i < prediction->item_count; i++) {
        scores[i - 1] =
            cosine(item_floats(items, 0), item_floats(&items[i], 0), prediction->prep->kept_width);
    }
    json_put_floats(json, scores, prediction->item_count - 1);
}

const struct task_format similarity_format = {
    .fits = prep_embeds_text,
    .model_kind = "text embedding model",
    .read = read_request,
    .write = write_reply,
};
