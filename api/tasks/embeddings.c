/* OpenAI's /v1/embeddings. */
#include "api/tasks/task_format.h"
#include "api/tasks/text_json.h"
#include "api/wire/request_options.h"
#include "engine/prep/heads/embedding.h"

#include <inttypes.h>

/* "user" only tells OpenAI whom to blame for abuse. */
static const char *const body_keys[] = {
    "input", "model", "encoding_format", "dimensions", "prompt_name", "user", NULL};

struct embeddings_settings {
    bool wants_base64;
    size_t dimension_count; /* 0 leaves the model's */
};

static bool read_options(struct task_request *request, int64_t width, struct error *error)
{
    struct embeddings_settings *settings = request->settings;
    static const char *const formats[] = {[false] = "float", [true] = "base64", NULL};
    struct json_field root = JSON_REQUEST(request->root, error);
    settings->wants_base64 =
        json_as_choice(json_get(root, "encoding_format"), formats, ERROR_INVALID_ARGUMENT, false);
    struct json_field dimensions = json_get(root, "dimensions");
    int64_t count = json_as_integer(dimensions, 0);
    settings->dimension_count = (size_t)count;
    json_expect(dimensions, count >= 1 && count <= width,
                "a whole number from 1 to the model's %" PRId64, width);
    return json_is_sound(root);
}

/* Some clients send the ids of OpenAI's own tokenizer, which would run and mean nothing. */
static bool check_own_ids(const struct text_inputs *inputs, const struct token *tokens,
                          size_t count, struct error *error)
{
    struct encoding empty = {0};
    bool ok = tokenizer_encode(inputs->tokenizer, (struct span){"", 0}, NULL,
                               inputs->max_token_count, &empty, error);
    if (ok && empty.token_count == 2 &&
        (tokens[0].id != empty.tokens[0].id || tokens[count - 1].id != empty.tokens[1].id)) {
        ok = FAIL(error, ERROR_INVALID_ARGUMENT,
                  "token ids must come from the model's own tokenizer, which starts a text with %d "
                  "and ends it with %d: send text instead",
                  empty.tokens[0].id, empty.tokens[1].id);
    }
    encoding_release(&empty);
    return ok;
}

static bool add_token_ids(struct prediction *prediction, const json_t *ids, struct error *error)
{
    size_t count = json_array_size(ids);
    struct token *tokens = prediction_add_tokens(prediction, count, error);
    if (!tokens) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        int64_t id;
        if (!json_read_integer(json_array_get(ids, i), &id) || id < 0) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "item %zu is not a token id", i);
        }
        tokens[i].id = (int32_t)id;
    }
    return check_own_ids(&prediction->prep->text, tokens, count, error);
}

static bool add_input(struct prediction *prediction, const json_t *input, struct error *error)
{
    return json_is_array(input) ? add_token_ids(prediction, input, error)
                                : text_json_add(prediction, NULL, input, true, error);
}

static bool read_request(struct task_request *request, const struct prep *prep, struct error *error)
{
    const json_t *input = json_object_get(request->root, "input");
    if (!json_is_string(input) && !json_is_array(input)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "'input' must be a string, a list of token ids, or a list of either");
    }
    bool is_list = json_is_array(input) && !json_is_number(json_array_get(input, 0));
    size_t count = is_list ? json_array_size(input) : 1;
    if (!request_options_check(request->root, body_keys, "the body", error) ||
        !read_options(request, prep->width, error) ||
        (is_list && !text_json_check_count(input, "input", error)) ||
        !text_json_choose_prompt(&request->prediction, request->root, error)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (!add_input(&request->prediction, is_list ? json_array_get(input, i) : input, error)) {
            error_add_context(error, "input %zu", i);
            return false;
        }
    }
    return true;
}

static void put_vector(const struct task_request *request, float *vector, struct json_writer *json)
{
    const struct embeddings_settings *settings = request->settings;
    size_t count = embedding_shorten(request->prediction.prep, vector, settings->dimension_count);
    if (settings->wants_base64) {
        json_put_base64(json, vector, count * sizeof *vector);
    } else {
        json_put_floats(json, vector, count);
    }
}

static void write_reply(const struct task_request *request, struct json_writer *json)
{
    const struct prediction *prediction = &request->prediction;
    json_put(json, "{\"object\":\"list\",\"model\":");
    json_put_string(json, request->model_name);
    json_put(json, ",\"data\":[");
    for (size_t i = 0; i < prediction->item_count; i++) {
        json_put(json, i > 0 ? "," : "");
        json_put_format(json, "{\"object\":\"embedding\",\"index\":%zu,\"embedding\":", i);
        put_vector(request, item_floats(&prediction->items[i], 0), json);
        json_put(json, "}");
    }
    json_put_format(json, "],\"usage\":{\"prompt_tokens\":%zu,\"total_tokens\":%zu}}",
                    prediction->token_count, prediction->token_count);
}

const struct task_format embeddings_format = {
    .fits = prep_embeds_text,
    .model_kind = "text embedding model",
    .settings_bytes = sizeof(struct embeddings_settings),
    .read = read_request,
    .write = write_reply,
};
