/* A classifier's best classes, as TorchServe gives them: {"cat": 0.9, "dog": 0.1}. */
#include "api/tasks/answers/answer_format.h"
#include "api/wire/json_value.h"
#include "api/wire/request_options.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    USUAL_CLASS_COUNT = 5,
    MAX_CLASS_COUNT = 1000,
};

struct labels_settings {
    size_t top_count;
    enum score_function score_function;
};

/* The option is the pipelines', whose models all give logits. */
static enum score_function read_function(struct json_field option, enum score_function usual)
{
    static const char *const names[] = {"default", "softmax", "sigmoid", "none", NULL};
    const enum score_function functions[] = {usual, SCORE_SOFTMAX, SCORE_SIGMOID, SCORE_REGRESSION};
    return functions[json_as_choice(option, names, ERROR_INVALID_ARGUMENT, 0)];
}

static bool read_options(struct answer_request *request, struct json_field options)
{
    struct labels_settings *settings = request->settings;
    const struct prep *prep = request->prediction->prep;
    settings->top_count = request_options_as_count(json_get(options, "top_k"), USUAL_CLASS_COUNT);
    settings->score_function =
        read_function(json_get(options, "function_to_apply"), prep->score_function);
    if (settings->top_count > MAX_CLASS_COUNT && prep->width > MAX_CLASS_COUNT) {
        JSON_FAIL(options, ERROR_TOO_LARGE,
                  "'top_k' is over %d: the tensor routes give every score", MAX_CLASS_COUNT);
    }
    return json_is_sound(options);
}

/* A label that an earlier class has too gets its index after it, as keys must differ. */
static json_t *class_key(const struct model_definition *definition, size_t index)
{
    char index_text[INDEX_TEXT_BYTES];
    json_t *name = json_from_text(class_name(definition, index, index_text));
    for (size_t i = 0; name && i < index && index < definition->label_count; i++) {
        if (strcmp(definition->labels[i], json_string_value(name)) == 0) {
            json_t *key = json_sprintf("%s (%zu)", json_string_value(name), index);
            json_decref(name);
            return key;
        }
    }
    return name;
}

/* TorchServe gives a label bare, and so loses a class whose label a better one has. Only that class
 * gets its index. */
static json_t *ranked_class_key(const struct model_definition *definition, const size_t *classes,
                                size_t rank)
{
    char index_text[INDEX_TEXT_BYTES];
    char other_text[INDEX_TEXT_BYTES];
    const char *name = class_name(definition, classes[rank], index_text);
    json_t *bare = json_from_text(name);
    for (size_t i = 0; bare && i < rank; i++) {
        if (strcmp(class_name(definition, classes[i], other_text), name) == 0) {
            json_t *key = json_sprintf("%s (%zu)", json_string_value(bare), classes[rank]);
            json_decref(bare);
            return key;
        }
    }
    return bare;
}

/* A single score stands for two classes. Its complement is computed from the logit, as 1 - p would
 * lose the digits of a small one. */
static void write_both_sides(const struct labels_settings *settings,
                             const struct model_definition *definition, float score,
                             struct json_writer *json)
{
    float scores[] = {-score, score};
    scores_apply(settings->score_function, scores, 2);
    if (settings->score_function != SCORE_SIGMOID) {
        scores[0] = settings->score_function == SCORE_EXPONENTIAL ? -expm1f(score) : 1 - score;
    }
    const char *labels[] = {definition->negative_label, definition->labels[0]};
    size_t classes[2];
    size_t count = scores_rank(scores, 2, classes, MIN(settings->top_count, 2));
    for (size_t i = 0; i < count; i++) {
        json_put(json, i > 0 ? "," : "{");
        json_put_string(json, labels[classes[i]]);
        json_put(json, ":");
        json_put_float(json, scores[classes[i]]);
    }
    json_put(json, "}");
}

static void write_labels(const struct answer_request *request, const struct task_input *input,
                         const struct prediction_item *item, struct json_writer *json)
{
    (void)input;
    const struct labels_settings *settings = request->settings;
    const struct prep *prep = request->prediction->prep;
    float *scores = item_floats(item, 0);
    if (prep->definition->negative_label && settings->score_function != SCORE_REGRESSION &&
        settings->score_function != SCORE_SOFTMAX) {
        write_both_sides(settings, prep->definition, scores[0], json);
        return;
    }
    size_t classes[MAX_CLASS_COUNT];
    size_t count = scores_rank(scores, (size_t)prep->width, classes,
                               MIN(settings->top_count, MAX_CLASS_COUNT));
    scores_apply(settings->score_function, scores, (size_t)prep->width);
    for (size_t i = 0; i < count; i++) {
        json_put(json, i > 0 ? "," : "{");
        json_put_value(json, prep->follows_torchserve
                                 ? ranked_class_key(prep->definition, classes, i)
                                 : class_key(prep->definition, classes[i]));
        json_put(json, ":");
        json_put_float(json, scores[classes[i]]);
    }
    json_put(json, "}");
}

const struct answer_format labels_answer = {
    .output = GIVES_LABELS,
    .pair_key = "text_pair",
    .option_names = (const char *const[]){"top_k", "function_to_apply", NULL},
    .settings_bytes = sizeof(struct labels_settings),
    .read_options = read_options,
    .write = write_labels,
};
