#include "api/tasks/sent_inputs.h"

#include "api/tasks/rows/csv_rows.h"
#include "api/tasks/rows/json_rows.h"
#include "api/tasks/sent_kind.h"
#include "api/tasks/text_json.h"
#include "api/wire/request_options.h"
#include "engine/core/allocate.h"
#include "engine/core/text/utf8.h"
#include "engine/json/json_scanner.h"

#include <string.h>

/* The names that an input may have in JSON or in a form, in order of preference. */
static const char *const image_keys[] = {"inputs", "image", "images", "instances", NULL};
static const char *const text_keys[] = {"inputs", "text", "instances", NULL};
static const char *const image_or_text_keys[] = {"inputs", "image",     "images",
                                                 "text",   "instances", NULL};
static const char *const row_keys[] = {"inputs", NULL};
static const char *const context_keys[] = {"inputs", "context", "instances", NULL};

static const char *const *input_keys(enum input_kind kind, const struct prep *prep)
{
    if (kind == TAKES_ROWS) {
        return row_keys;
    }
    if (kind != TAKES_TEXT) {
        return kind == TAKES_IMAGE ? image_keys : image_or_text_keys;
    }
    return prep->output == GIVES_ANSWERS ? context_keys : text_keys;
}

/* curl joins several -d with an ampersand. */
static bool has_form_field(struct span text)
{
    static const char *const fields[] = {
        "&data=",     "&body=",    "&inputs=",          "&input=",
        "&text=",     "&top_k=",   "&prompt_name=",     "&text_pair=",
        "&question=", "&context=", "&candidate_labels="};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (span_starts_with(text, span_of(fields[i] + 1)) ||
            span_contains(text, span_of(fields[i]))) {
            return true;
        }
    }
    return false;
}

/* Brackets with a quote inside are JSON as it was meant, with Python's quotes or a stray comma too.
 * Others, as in "[CLS] hello [SEP]", must parse. */
static bool check_is_not_json(struct span content, struct error *error)
{
    content = span_trim(content, ASCII_WHITESPACE);
    const char *start = content.bytes;
    const char *end = span_end(content);
    if (content.size_bytes < 2 ||
        !((*start == '{' && end[-1] == '}') || (*start == '[' && end[-1] == ']'))) {
        return true;
    }
    char first = span_trim(span_after(content, 1), ASCII_WHITESPACE).bytes[0];
    if (first != '"' && first != '\'') {
        json_t *root = text_json_parse(content, error);
        if (!root) {
            return error->code == ERROR_INVALID_ARGUMENT;
        }
        json_decref(root);
    }
    return FAIL(error, ERROR_INVALID_ARGUMENT,
                "the body is a JSON %s: add 'Content-Type: application/json' to send it as JSON, "
                "or 'Content-Type: text/plain' if this is the text",
                *start == '{' ? "object" : "list");
}

/* curl labels all that it sends as a form, so that label says nothing. A body that a client may
 * have wrapped is refused, since classifying the wrapper would give a wrong answer. */
static bool check_is_plain(const struct upload *upload, struct span text, struct error *error)
{
    if (upload_has_type(upload, "text/plain")) {
        return true;
    }
    if (has_form_field(text) && upload_has_type(upload, "application/x-www-form-urlencoded")) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "the body looks like a URL-encoded form: send the bare text or a multipart "
                    "form, or add 'Content-Type: text/plain' if this is the text");
    }
    return check_is_not_json(text, error);
}

/* Hugging Face's clients put options under "parameters". Their "options" steer only its own
 * service. */
static bool gather_options(json_t **options, json_t *object, const json_t *inputs,
                           struct error *error)
{
    static const char *const service_keys[] = {"wait_for_model", "use_cache", "use_gpu", NULL};
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value)
    {
        bool is_group = inputs && json_is_object(value);
        if (value == inputs ||
            (is_group && strcmp(key, "options") == 0 && !json_unlisted_key(value, service_keys))) {
            continue;
        }
        if (!(is_group && strcmp(key, "parameters") == 0
                  ? gather_options(options, value, NULL, error)
                  : request_options_add(options, key, value, error))) {
            return false;
        }
    }
    return true;
}

static const json_t *find_inputs(const json_t *root, const char *const *keys)
{
    const json_t *found = json_is_object(root) ? NULL : root;
    for (; !found && *keys; keys++) {
        found = json_member(root, *keys);
    }
    return found;
}

static bool find_in_json(struct sent_inputs *sent, struct task_request *request,
                         const struct prep *prep, struct error *error)
{
    const char *const *keys = input_keys(sent->kind, prep);
    struct span body = sent->uploads[0].content;
    if (sent->kind == TAKES_IMAGE && !image_json_find(body, keys, &sent->images, error)) {
        return false;
    }
    request->root = text_json_parse_without(body, sent->images.strings, sent->images.count, error);
    if (!request->root) {
        return false;
    }
    sent->json = find_inputs(request->root, keys);
    sent->is_list = json_is_array(sent->json);
    sent->are_instances = sent->json && sent->json == json_member(request->root, "instances");
    if (sent->are_instances && !sent->is_list) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'instances' must be a list");
    }
    sent->count = sent->is_list ? json_array_size(sent->json) : 1;
    if (!sent->is_list && !json_is_string(sent->json) && !json_is_object(sent->json)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "expected %s or a list of them, alone or under 'inputs' or '%s'",
                    sent->kind == TAKES_IMAGE ? "an image in base64" : "a string", keys[1]);
    }
    return (!sent->is_list || text_json_check_count(sent->json, "inputs", error)) &&
           gather_options(&request->options, request->root, sent->json, error);
}

/* Clients label a body as JSON by habit, or forget to. An image's first bytes are never these. */
static bool holds_json(const struct upload *upload, enum input_kind kind)
{
    if (kind == TAKES_TEXT) {
        return upload_has_type(upload, "application/json");
    }
    struct json_scanner scanner = json_scan_start(upload->content);
    char first = json_scan_next(&scanner);
    return first == '{' || first == '[' || first == '"';
}

bool sent_inputs_find(struct sent_inputs *sent, struct task_request *request,
                      const struct prep *prep, struct error *error)
{
    sent->kind = prep->input;
    sent->uploads[0] = request->body;
    sent->count = 1;
    if (upload_has_type(&request->body, "multipart/form-data")) {
        sent->count = multipart_find_inputs(&request->body, input_keys(sent->kind, prep),
                                            sent->uploads, &request->options, error);
    }
    if (sent->kind == TAKES_IMAGE_OR_TEXT) {
        sent->kind = sent_kind_of(sent->uploads, sent->count);
    }
    if (sent->count != 1) {
        sent->is_list = true;
        return sent->count > 0;
    }
    if (sent->uploads[0].content.size_bytes == 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the request is empty: send %s as its body",
                    prep->input == TAKES_IMAGE  ? "a JPEG, PNG or WebP file"
                    : prep->input == TAKES_TEXT ? "a text"
                    : prep->input == TAKES_ROWS ? "rows in JSON or CSV"
                                                : "an image or a text");
    }
    return sent->kind == TAKES_ROWS || !holds_json(&sent->uploads[0], sent->kind) ||
           find_in_json(sent, request, prep, error);
}

bool sent_inputs_add_rows(struct sent_inputs *sent, struct task_request *request,
                          const char *const *option_names, struct error *error)
{
    if (sent->count > 1) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the form has %zu inputs: send the rows in one",
                    sent->count);
    }
    const struct upload *upload = sent->uploads;
    struct json_scanner scanner = json_scan_start(upload->content);
    char first = json_scan_next(&scanner);
    if ((first != '{' && first != '[') || upload_has_type(upload, "text/csv")) {
        sent->is_list = true;
        return csv_rows_add(&request->prediction, upload, error);
    }
    struct json_rows rows;
    if (!json_rows_add(&request->prediction, upload->content, option_names, &rows, error)) {
        return false;
    }
    sent->is_list = rows.is_list;
    if (!rows.inside.bytes) {
        return true;
    }
    request->root = text_json_parse_without(upload->content, &rows.inside, 1, error);
    sent->are_instances = rows.are_instances;
    const char *key = rows.are_instances ? "instances" : "inputs";
    return request->root &&
           gather_options(&request->options, request->root, json_member(request->root, key), error);
}

bool sent_inputs_find_pairs(struct sent_inputs *sent, const struct answer_format *format,
                            const json_t *options, struct error *error)
{
    sent->pairs = format->pair_key ? json_member(options, format->pair_key) : NULL;
    if (!json_is_array(sent->pairs)) {
        return true;
    }
    size_t count = json_array_size(sent->pairs);
    if (sent->is_list && count != sent->count) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' has %zu items, for %zu texts",
                    format->pair_key, count, sent->count);
    }
    sent->repeats_one_text = !sent->is_list;
    sent->is_list = true;
    sent->count = count;
    return text_json_check_count(sent->pairs, format->pair_key, error);
}

static bool get_image(struct sent_inputs *sent, size_t index, struct span *file,
                      struct error *error)
{
    if (!sent->json && !is_encoded_image(sent->uploads[index].content)) {
        *file = sent->uploads[index].content;
        return true;
    }
    if (sent->json && index >= sent->images.count) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "expected a string with an image in base64");
    }
    buffer_release(sent->decoded);
    sent->decoded = image_json_decode(
        sent->json ? sent->images.strings[index] : sent->uploads[index].content, file, error);
    return sent->decoded != NULL;
}

static bool set_pair(struct task_input *input, const json_t *pair, const char *key,
                     struct error *error)
{
    if (!pair) {
        return true;
    }
    if (input->pair.bytes) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' is given twice", key);
    }
    input->pair = json_span(pair);
    return json_is_string(pair) ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' must be a string", key);
}

/* A pair is an object as the pipelines take it or, for a text and its text_pair, a list of two as
 * sentence-transformers takes it. */
static bool get_json_text(const json_t *text, const struct answer_format *format,
                          struct task_input *input, struct error *error)
{
    const char *keys[] = {format->text_key ? format->text_key : "text", format->pair_key, NULL};
    const json_t *pair = NULL;
    if (json_object_size(text) == 1 && json_is_string(json_object_get(text, "data"))) {
        text = json_object_get(text, "data"); /* as TorchServe's instances have it */
    } else if (json_is_object(text)) {
        if (!request_options_check(text, keys, "it", error)) {
            return false;
        }
        pair = format->pair_key ? json_member(text, format->pair_key) : NULL;
        text = json_member(text, keys[0]);
        if (!json_is_string(text)) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' must be a string", keys[0]);
        }
    } else if (format->pair_key && !format->text_key && json_array_size(text) == 2) {
        pair = json_array_get(text, 1);
        text = json_array_get(text, 0);
    }
    input->content = json_span(text);
    return (json_is_string(text) || FAIL(error, ERROR_INVALID_ARGUMENT, "expected a string")) &&
           set_pair(input, pair, format->pair_key, error);
}

static bool get_text(const struct sent_inputs *sent, size_t index,
                     const struct answer_format *format, struct task_input *input,
                     struct error *error)
{
    if (sent->json) {
        return get_json_text(json_is_array(sent->json) ? json_array_get(sent->json, index)
                                                       : sent->json,
                             format, input, error);
    }
    input->content = utf8_without_bom(sent->uploads[index].content);
    return text_check_size(input->content.size_bytes, error) &&
           check_is_plain(&sent->uploads[index], input->content, error);
}

bool sent_inputs_get(struct sent_inputs *sent, size_t index, const struct answer_format *format,
                     struct task_input *input, struct error *error)
{
    input->kind = sent->kind;
    if (sent->kind == TAKES_IMAGE) {
        return get_image(sent, index, &input->content, error);
    }
    const json_t *pair =
        json_is_array(sent->pairs) ? json_array_get(sent->pairs, index) : sent->pairs;
    return get_text(sent, sent->repeats_one_text ? 0 : index, format, input, error) &&
           set_pair(input, pair, format->pair_key, error);
}

void sent_inputs_release(struct sent_inputs *sent)
{
    buffer_release(sent->decoded);
}
