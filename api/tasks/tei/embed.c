/* text-embeddings-inference's /embed, with a vector for each text, and /embed_all, with one for
 * each token. */
#include "api/tasks/task_texts.h"
#include "api/wire/request_options.h"
#include "engine/core/text/patterns.h"
#include "engine/prep/heads/embedding.h"

enum {
    MAX_TOKEN_NUMBERS = 32 * 1024 * 1024 /* in a reply of /embed_all */
};

struct embed_settings {
    struct prep view;
    size_t dimension_count;
    bool normalises;
};

/* Hugging Face's clients may send "encoding_format", and an empty "parameters". */
static bool check_keys(struct json_field root, struct error *error)
{
    json_as_choice(json_get(root, "encoding_format"), STRINGS("float"), ERROR_INVALID_ARGUMENT, 0);
    const json_t *parameters = json_typed(json_get(root, "parameters"), JSON_OBJECT).value;
    return json_is_sound(root) &&
           request_options_check(root.value,
                                 STRINGS("inputs", "model", "normalize", "dimensions", "truncate",
                                         "truncation_direction", "prompt_name", "encoding_format",
                                         "parameters"),
                                 "the body", error) &&
           request_options_check(parameters, (const char *const[]){NULL}, "'parameters'", error);
}

static bool read_embed(struct task_request *request, const struct prep *prep, struct error *error)
{
    struct embed_settings *settings = request->settings;
    struct json_field root = JSON_REQUEST(request->root, error);
    size_t wanted_count = task_read_dimensions(root, prep);
    settings->dimension_count = wanted_count > 0 ? wanted_count : (size_t)prep->kept_width;
    settings->normalises = json_as_flag(json_get(root, "normalize"), true);
    /* TEI runs no Normalize module, so that this option alone decides. */
    if (!settings->normalises &&
        prep_view_output(prep, UNNORMALISED_OUTPUT, false, &settings->view)) {
        request->prediction.prep = &settings->view;
    }
    return check_keys(root, error) && task_read_text_options(request, root) &&
           task_add_inputs(request, "inputs", error);
}

static void write_embed(const struct task_request *request, struct json_writer *json)
{
    const struct embed_settings *settings = request->settings;
    for (size_t i = 0; i < request->prediction.item_count; i++) {
        float *vector = item_floats(&request->prediction.items[i], 0);
        if (settings->normalises) {
            embedding_scale_to_unit_length(vector, settings->dimension_count);
        }
        json_put(json, i > 0 ? "," : "[");
        json_put_floats(json, vector, settings->dimension_count);
    }
    json_put(json, "]");
}

const struct task_format embed_format = {
    .fits = prep_embeds_text,
    .model_kind = "text embedding model",
    .settings_bytes = sizeof(struct embed_settings),
    .read = read_embed,
    .write = write_embed,
};

static bool view_tokens(const struct prep *prep, struct prep *view)
{
    return prep->input == TAKES_TEXT && (prep_view_output(prep, "last_hidden_state", true, view) ||
                                         prep_view_output(prep, "token_embeddings", true, view));
}

static bool gives_token_vectors(const struct prep *prep)
{
    struct prep view;
    return view_tokens(prep, &view);
}

static bool read_embed_all(struct task_request *request, const struct prep *prep,
                           struct error *error)
{
    struct prep *view = request->settings;
    view_tokens(prep, view);
    request->prediction.prep = view;
    if (!request_options_check(
            request->root,
            STRINGS("inputs", "model", "truncate", "truncation_direction", "prompt_name"),
            "the body", error) ||
        !task_read_text_options(request, JSON_REQUEST(request->root, error)) ||
        !task_add_inputs(request, "inputs", error)) {
        return false;
    }
    size_t most_count = MAX_TOKEN_NUMBERS / (size_t)view->width;
    return request->prediction.token_count <= most_count ||
           FAIL(error, ERROR_TOO_LARGE,
                "the texts have %zu tokens, and a reply takes the vectors of %zu at most",
                request->prediction.token_count, most_count);
}

static void write_embed_all(const struct task_request *request, struct json_writer *json)
{
    for (size_t i = 0; i < request->prediction.item_count; i++) {
        json_put(json, i > 0 ? "," : "[");
        json_put_nested(json, &request->prediction.items[i].outputs->outputs[0]);
    }
    json_put(json, "]");
}

const struct task_format embed_all_format = {
    .fits = gives_token_vectors,
    .model_kind = "text encoder with a vector for each token",
    .settings_bytes = sizeof(struct prep),
    .read = read_embed_all,
    .write = write_embed_all,
};
