/* text-embeddings-inference's /tokenize. It runs no model, so `write` does all the work. */
#include "api/tasks/task_texts.h"
#include "api/wire/request_options.h"
#include "engine/core/text/patterns.h"
#include "engine/core/text/utf8.h"

enum {
    MAX_TOKEN_COUNT = 1024 * 1024 /* of a request */
};

struct tokenize_settings {
    bool adds_special_tokens;
};

static bool takes_text(const struct prep *prep)
{
    return prep->input == TAKES_TEXT;
}

static bool read_request(struct task_request *request, const struct prep *prep, struct error *error)
{
    (void)prep;
    struct tokenize_settings *settings = request->settings;
    struct json_field root = JSON_REQUEST(request->root, error);
    const json_t *texts = json_get(root, "inputs").value;
    if (!json_is_string(texts) && !json_is_array(texts)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'inputs' must be a string or a list of them");
    }
    for (size_t i = 0; i < json_array_size(texts); i++) {
        json_required(json_item(json_get(root, "inputs"), i), JSON_STRING);
    }
    settings->adds_special_tokens = json_as_flag(json_get(root, "add_special_tokens"), true);
    return json_is_sound(root) &&
           request_options_check(root.value,
                                 STRINGS("inputs", "model", "add_special_tokens", "prompt_name"),
                                 "the body", error) &&
           (json_is_string(texts) || text_json_check_count(texts, "inputs", error)) &&
           task_read_text_options(request, root);
}

/* Turns the tokenizer's counts of characters into TEI's counts of bytes. */
struct cursor {
    struct span text;
    int32_t character;
    size_t offset_bytes;
};

static size_t seek(struct cursor *cursor, int32_t character)
{
    while (cursor->character != character) {
        int step = cursor->character < character ? 1 : -1;
        cursor->character += step;
        do {
            cursor->offset_bytes += (size_t)step;
        } while (cursor->offset_bytes < cursor->text.size_bytes &&
                 utf8_is_continuation(cursor->text.bytes[cursor->offset_bytes]));
    }
    return cursor->offset_bytes;
}

static void write_token(const struct tokenizer *tokenizer, const struct token *token,
                        struct cursor *cursor, struct json_writer *json)
{
    json_put_format(json, "{\"id\":%d,\"text\":", token->id);
    if (token->is_added) {
        json_put_string(json, tokenizer_added_spelling(tokenizer, token->id));
        json_put(json, ",\"special\":true,\"start\":null,\"stop\":null}");
        return;
    }
    size_t start = seek(cursor, token->start);
    size_t stop = seek(cursor, token->end);
    json_put_span(json, span_after(span_first(cursor->text, stop), start));
    json_put_format(json, ",\"special\":false,\"start\":%zu,\"stop\":%zu}", start, stop);
}

/* Takes the text's tokens from `room`. */
static bool write_text(const struct task_request *request, struct span text, int64_t *room,
                       struct json_writer *json)
{
    const struct tokenize_settings *settings = request->settings;
    const struct tokenizer *tokenizer = request->prediction.prep->text.tokenizer;
    struct encoding encoding = {0};
    bool ok =
        tokenizer_encode(tokenizer, text, NULL, MAX_TOKEN_COUNT, &encoding, json->error) &&
        ((!encoding.is_truncated && (*room -= (int64_t)encoding.token_count) >= 0) ||
         FAIL(json->error, ERROR_TOO_LARGE, "the texts have over %d tokens", MAX_TOKEN_COUNT));
    struct cursor cursor = {.text = text};
    const char *separator = "";
    for (size_t i = 0; ok && i < encoding.token_count; i++) {
        if (settings->adds_special_tokens || !encoding.tokens[i].is_added) {
            json_put(json, separator);
            write_token(tokenizer, &encoding.tokens[i], &cursor, json);
            separator = ",";
        }
    }
    encoding_release(&encoding);
    return ok;
}

/* As in TEI, the offsets count the prompt too. */
static void write_reply(const struct task_request *request, struct json_writer *json)
{
    const json_t *texts = json_object_get(request->root, "inputs");
    bool is_list = json_is_array(texts);
    struct span prompt = request->prediction.prompt.text;
    struct byte_builder joined = {.purpose = "a text with its prompt"};
    int64_t room = MAX_TOKEN_COUNT;
    for (size_t i = 0; i < (is_list ? json_array_size(texts) : 1) && !json->has_failed; i++) {
        struct span text = json_span(is_list ? json_array_get(texts, i) : texts);
        joined.length = 0;
        json_put(json, i > 0 ? ",[" : "[[");
        json->has_failed |=
            (prompt.size_bytes > 0 &&
             !byte_builder_append(&joined, prompt.bytes, prompt.size_bytes, json->error)) ||
            !byte_builder_append(&joined, text.bytes, text.size_bytes, json->error) ||
            !write_text(request, byte_builder_span(&joined), &room, json);
        json_put(json, "]");
    }
    json_put(json, "]");
    byte_builder_release(&joined);
}

const struct task_format tokenize_format = {
    .fits = takes_text,
    .model_kind = "text model",
    .settings_bytes = sizeof(struct tokenize_settings),
    .read = read_request,
    .write = write_reply,
};
