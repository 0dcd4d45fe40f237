/* text-embeddings-inference's /rerank. */
#include "api/tasks/task_format.h"
#include "api/tasks/text_json.h"
#include "api/wire/request_options.h"

#include <sys/param.h>

static const char *const body_keys[] = {
    "query",
    "texts",
    "model",
    "raw_scores",
    "return_text",
    "truncate",
    "truncation_direction",
    "top_n",
    "top_k",
    "prompt_name",
    NULL,
};

struct rerank_settings {
    size_t top_count;
    bool wants_raw_scores;
    bool wants_text;
};

static bool read_options(struct task_request *request, struct json_field root, bool *may_truncate)
{
    struct rerank_settings *settings = request->settings;
    /* The first is Cohere's name for it, and the second sentence-transformers'. */
    size_t top_n = request_options_as_count(json_get(root, "top_n"), 0);
    size_t top_k = request_options_as_count(json_get(root, "top_k"), top_n);
    if (top_n > 0 && top_n != top_k) {
        JSON_FAIL(root, ERROR_INVALID_ARGUMENT, "'top_n' and 'top_k' differ: give one of them");
    }
    settings->top_count = top_k > 0 ? top_k : MAX_TEXT_COUNT;
    settings->wants_raw_scores = json_as_flag(json_get(root, "raw_scores"), false);
    settings->wants_text = json_as_flag(json_get(root, "return_text"), false);
    *may_truncate = text_json_may_truncate(root);
    return json_is_sound(root);
}

static bool check_activation(const struct task_request *request, const struct prep *prep,
                             struct error *error)
{
    const struct rerank_settings *settings = request->settings;
    return !prep->other_activation || settings->wants_raw_scores ||
           FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "the model's activation_fn is %.100s, which Brine lacks: set 'raw_scores', and "
                "apply it yourself",
                prep->other_activation);
}

/* The query is tokenized with each text, so it counts each time. */
static bool check_total_size(const json_t *query, const json_t *texts, struct error *error)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < json_array_size(texts); i++) {
        size_bytes += json_string_length(query) + json_string_length(json_array_get(texts, i));
    }
    if (text_check_size(size_bytes, error)) {
        return true;
    }
    error_append(error, ", counting the query once for each text");
    return false;
}

static bool read_request(struct task_request *request, const struct prep *prep, struct error *error)
{
    struct json_field root = JSON_REQUEST(request->root, error);
    const json_t *query = json_required(json_get(root, "query"), JSON_STRING).value;
    const json_t *texts = json_required(json_get(root, "texts"), JSON_ARRAY).value;
    bool may_truncate;
    return json_is_sound(root) && request_options_check(root.value, body_keys, "the body", error) &&
           read_options(request, root, &may_truncate) && check_activation(request, prep, error) &&
           text_json_check_count(texts, "texts", error) && check_total_size(query, texts, error) &&
           text_json_choose_prompt(&request->prediction, root.value, error) &&
           text_json_add_all(&request->prediction, query, texts, "text", may_truncate, error);
}

static void write_reply(const struct task_request *request, struct json_writer *json)
{
    const struct rerank_settings *settings = request->settings;
    const struct prediction *prediction = &request->prediction;
    float scores[MAX_TEXT_COUNT];
    for (size_t i = 0; i < prediction->item_count; i++) {
        scores[i] = *item_floats(&prediction->items[i], 0);
    }
    size_t order[MAX_TEXT_COUNT];
    size_t count = scores_rank(scores, prediction->item_count, order,
                               MIN(settings->top_count, MAX_TEXT_COUNT));

    /* transformers takes any model with one output for a regression once it has trained it. */
    enum score_function function = prediction->prep->score_function;
    if (!settings->wants_raw_scores) {
        scores_apply(function == SCORE_REGRESSION ? SCORE_SIGMOID : function, scores,
                     prediction->item_count);
    }
    const json_t *texts = json_object_get(request->root, "texts");
    for (size_t i = 0; i < count; i++) {
        json_put_format(json, "%s{\"index\":%zu,\"score\":", i > 0 ? "," : "[", order[i]);
        json_put_float(json, scores[order[i]]);
        if (settings->wants_text) {
            json_put(json, ",\"text\":");
            json_put_value(json, json_incref(json_array_get(texts, order[i])));
        }
        json_put(json, "}");
    }
    json_put(json, "]");
}

const struct task_format rerank_format = {
    .fits = prep_can_rerank,
    .model_kind = "cross-encoder with one score",
    .settings_bytes = sizeof(struct rerank_settings),
    .read = read_request,
    .write = write_reply,
};
