#include "api/tasks/task_texts.h"

#include <inttypes.h>

bool task_find_default_prompt(const struct tei_defaults *defaults, const struct prep *prep,
                              struct prompt *prompt, struct error *error)
{
    /* A chat's prompt is a part of its layout, and TEI lays out no chats. */
    bool is_chat = prep->text.prompts.none.chat_layout != NULL;
    if (is_chat && defaults->prompt) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "the model has a chat template, which takes only the prompts in its files");
    }
    if (!defaults->are_used || defaults->prompt_name || is_chat) {
        return text_inputs_find_prompt(&prep->text, defaults->prompt_name, prompt, error);
    }
    *prompt = (struct prompt){"--default-prompt",
                              .text = span_of(defaults->prompt ? defaults->prompt : "")};
    return true;
}

bool task_read_text_options(struct task_request *request, struct json_field options)
{
    struct prediction *prediction = &request->prediction;
    struct error *error = options.source.error;
    request->may_truncate =
        json_as_flag(json_get(options, "truncate"), !request->defaults->refuses_long_texts);
    prediction->cut =
        text_json_read_cut(options, request->defaults->are_used ? CUT_END : CUT_AS_SAVED);
    if (!json_is_sound(options)) {
        return false;
    }
    return json_get(options, "prompt_name").value
               ? text_json_choose_prompt(prediction, options.value, error)
               : task_find_default_prompt(request->defaults, prediction->prep, &prediction->prompt,
                                          error);
}

/* Some clients send the ids of OpenAI's own tokenizer, which would run and mean nothing. */
static bool check_own_ids(const struct text_inputs *inputs, const struct token *tokens,
                          size_t count, struct error *error)
{
    struct encoding empty = {0};
    bool ok =
        tokenizer_encode(inputs->tokenizer, SPAN(""), NULL, inputs->max_token_count, &empty, error);
    size_t lead_count = empty.texts[0].start;
    bool is_framed = count >= empty.token_count;
    for (size_t i = 0; is_framed && i < empty.token_count; i++) {
        is_framed =
            tokens[i < lead_count ? i : count - empty.token_count + i].id == empty.tokens[i].id;
    }
    if (ok && !is_framed) {
        ok = FAIL(error, ERROR_INVALID_ARGUMENT,
                  "token ids must come from the model's own tokenizer, which makes a text [");
        for (size_t i = 0; i < empty.token_count; i++) {
            error_append(error,
                         i < lead_count    ? "%d, "
                         : i == lead_count ? "..., %d"
                                           : ", %d",
                         empty.tokens[i].id);
        }
        error_append(error, "%s]", lead_count == empty.token_count ? "..." : "");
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

static bool add_input(struct task_request *request, const json_t *input, struct error *error)
{
    if (!json_is_array(input)) {
        return text_json_add(&request->prediction, NULL, input, request->may_truncate, error);
    }
    if (add_token_ids(&request->prediction, input, error)) {
        return true;
    }
    if (error->code != ERROR_ALLOCATION_FAILED) {
        error_append(error, ". To make LangChain's OpenAIEmbeddings send text, give it "
                            "check_embedding_ctx_length=False");
    }
    return false;
}

bool task_add_inputs(struct task_request *request, const char *key, struct error *error)
{
    const json_t *input = json_object_get(request->root, key);
    if (!json_is_string(input) && !json_is_array(input)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "'%s' must be a string, a list of token ids, or a list of either", key);
    }
    bool is_list = json_is_array(input) && !json_is_number(json_array_get(input, 0));
    if (is_list && !text_json_check_count(input, key, error)) {
        return false;
    }
    for (size_t i = 0; i < (is_list ? json_array_size(input) : 1); i++) {
        if (!add_input(request, is_list ? json_array_get(input, i) : input, error)) {
            error_add_context(error, "input %zu", i);
            return false;
        }
    }
    return true;
}

size_t task_read_dimensions(struct json_field root, const struct prep *prep)
{
    struct json_field dimensions = json_get(root, "dimensions");
    int64_t count = json_as_integer(dimensions, 0);
    json_expect(dimensions, count >= 1 && count <= prep->width,
                "a whole number from 1 to the model's %" PRId64, prep->width);
    return (size_t)count;
}
