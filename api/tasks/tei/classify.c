/* text-embeddings-inference's /predict: every class of a text or of a pair, the best first. */
#include "api/tasks/task_texts.h"
#include "api/wire/request_options.h"
#include "engine/core/text/patterns.h"

#include <sys/param.h>

enum {
    MAX_CLASS_COUNT = 16 * 1024 /* in the answer to one input */
};

struct classify_settings {
    bool is_batch;
    bool wants_raw_scores;
    size_t top_count;
    size_t *classes; /* room for that many */
};

static bool add_sequence(struct task_request *request, const json_t *input, struct error *error)
{
    size_t count = json_array_size(input);
    const json_t *first = json_is_array(input) ? json_array_get(input, 0) : input;
    const json_t *second = json_array_get(input, 1);
    if (!json_is_string(first) || count > 2 || (second && !json_is_string(second))) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "expected a text, a pair [TEXT, TEXT], or a batch such as "
                    "[[TEXT], [TEXT, TEXT]]");
    }
    return text_json_add(&request->prediction, second ? first : NULL, second ? second : first,
                         request->may_truncate, error);
}

static bool add_batch(struct task_request *request, const json_t *inputs, struct error *error)
{
    bool ok = text_json_check_count(inputs, "inputs", error);
    for (size_t i = 0; ok && i < json_array_size(inputs); i++) {
        if (!(ok = add_sequence(request, json_array_get(inputs, i), error))) {
            error_add_context(error, "input %zu", i);
        }
    }
    return ok;
}

static bool read_options(struct task_request *request, const struct prep *prep, struct error *error)
{
    struct classify_settings *settings = request->settings;
    struct json_field root = JSON_REQUEST(request->root, error);
    struct json_field parameters = json_typed(json_get(root, "parameters"), JSON_OBJECT);
    size_t top_count = request_options_as_count(json_get(parameters, "top_k"), SIZE_MAX);
    settings->top_count = MIN(top_count, (size_t)prep->width);
    settings->wants_raw_scores = json_as_flag(json_get(root, "raw_scores"), false);
    if (settings->top_count > MAX_CLASS_COUNT) {
        JSON_FAIL(root, ERROR_TOO_LARGE,
                  "the model has over %d classes: ask for fewer with 'top_k' in 'parameters'",
                  MAX_CLASS_COUNT);
    }
    return json_is_sound(root) &&
           request_options_check(root.value,
                                 STRINGS("inputs", "model", "raw_scores", "truncate",
                                         "truncation_direction", "parameters"),
                                 "the body", error) &&
           request_options_check(parameters.value, STRINGS("top_k"), "'parameters'", error) &&
           task_read_text_options(request, root) &&
           (settings->classes =
                REGION_NEW(&request->prediction.region, size_t, settings->top_count, error));
}

/* As in TEI, a list of two strings is one pair, and not two texts. */
static bool read_request(struct task_request *request, const struct prep *prep, struct error *error)
{
    struct classify_settings *settings = request->settings;
    const json_t *inputs = json_object_get(request->root, "inputs");
    settings->is_batch = json_is_array(json_array_get(inputs, 0));
    if (!read_options(request, prep, error)) {
        return false;
    }
    if (settings->is_batch) {
        return add_batch(request, inputs, error);
    }
    if (!add_sequence(request, inputs, error)) {
        error_add_context(error, "'inputs'");
        return false;
    }
    return true;
}

/* TEI goes by the count of logits alone, whatever config.json's problem_type says. */
static enum score_function choose_function(const struct prep *prep)
{
    bool gives_logits =
        prep->score_function != SCORE_EXPONENTIAL && prep->score_function != SCORE_PROBABILITY;
    if (!gives_logits) {
        return prep->score_function;
    }
    return prep->width > 1 ? SCORE_SOFTMAX : SCORE_SIGMOID;
}

static void write_classes(const struct task_request *request, float *scores,
                          struct json_writer *json)
{
    const struct classify_settings *settings = request->settings;
    const struct prep *prep = request->prediction.prep;
    size_t count = scores_rank(scores, (size_t)prep->width, settings->classes, settings->top_count);
    if (!settings->wants_raw_scores) {
        scores_apply(choose_function(prep), scores, (size_t)prep->width);
    }
    for (size_t i = 0; i < count; i++) {
        char index_text[INDEX_TEXT_BYTES];
        json_put(json, i > 0 ? ",{\"score\":" : "[{\"score\":");
        json_put_float(json, scores[settings->classes[i]]);
        json_put(json, ",\"label\":");
        json_put_string(json, class_name(prep->definition, settings->classes[i], index_text));
        json_put(json, "}");
    }
    json_put(json, "]");
}

static void write_reply(const struct task_request *request, struct json_writer *json)
{
    const struct classify_settings *settings = request->settings;
    json_put(json, settings->is_batch ? "[" : "");
    for (size_t i = 0; i < request->prediction.item_count && !json->has_failed; i++) {
        json_put(json, i > 0 ? "," : "");
        write_classes(request, item_floats(&request->prediction.items[i], 0), json);
    }
    json_put(json, settings->is_batch ? "]" : "");
}

const struct task_format classify_format = {
    .fits = prep_classifies_text,
    .model_kind = "text classifier",
    .settings_bytes = sizeof(struct classify_settings),
    .read = read_request,
    .write = write_reply,
};
