/* OpenAI's /v1/embeddings. */
#include "api/tasks/task_texts.h"
#include "api/wire/request_options.h"
#include "engine/prep/heads/embedding.h"

/* "user" only tells OpenAI whom to blame for abuse. */
static const char *const body_keys[] = {
    "input", "model", "encoding_format", "dimensions", "prompt_name", "user", NULL};

struct embeddings_settings {
    bool wants_base64;
    size_t dimension_count; /* 0 leaves the model's */
};

static bool read_request(struct task_request *request, const struct prep *prep, struct error *error)
{
    struct embeddings_settings *settings = request->settings;
    static const char *const formats[] = {[false] = "float", [true] = "base64", NULL};
    struct json_field root = JSON_REQUEST(request->root, error);
    settings->wants_base64 =
        json_as_choice(json_get(root, "encoding_format"), formats, ERROR_INVALID_ARGUMENT, false);
    settings->dimension_count = task_read_dimensions(root, prep);
    return json_is_sound(root) && request_options_check(root.value, body_keys, "the body", error) &&
           task_read_text_options(request, root) && task_add_inputs(request, "input", error);
}

static void put_vector(const struct task_request *request, float *vector, struct json_writer *json)
{
    const struct embeddings_settings *settings = request->settings;
    size_t count = embedding_shorten(request->prediction.prep, vector, settings->dimension_count);
    if (request->defaults->are_used) {
        embedding_scale_to_unit_length(vector, count);
    }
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
