/* An image or a text, bare or in a form; then labels, entities or a vector. */
#include "api/json_text.h"
#include "api/json_value.h"
#include "api/task_format.h"
#include "api/text_json.h"
#include "engine/prep/entities.h"

#include <string.h>

enum {
    TOP_CLASS_COUNT = 5
};

/* The texts of {"inputs": ...} or {"text": ...}, or NULL. */
static const json_t *find_texts(const json_t *root)
{
    const json_t *inputs = json_object_get(root, "inputs");
    return inputs ? inputs : json_object_get(root, "text");
}

static bool read_json(struct task_request *request, const struct prep *prep, struct error *error)
{
    const json_t *texts = find_texts(request->root);
    request->is_list = json_is_array(texts);
    if (json_object_size(request->root) != 1 || !(request->is_list || json_is_string(texts))) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "expected an object with only 'inputs' or 'text': a string, or a list of them");
    }
    size_t count = request->is_list ? json_array_size(texts) : 1;
    if ((request->is_list && !text_json_check_count(texts, "inputs", error)) ||
        !prediction_begin(&request->prediction, prep, count, error)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        struct text text;
        if (!text_json_read(request->is_list ? json_array_get(texts, i) : texts, &text, error) ||
            !prediction_add_text(&request->prediction, text, NULL, error)) {
            error_add_context(error, "text %zu", i);
            return false;
        }
    }
    return true;
}

/* curl labels all that it sends as a form, so that label says nothing. A body that a client may
 * have wrapped is refused, since classifying the wrapper would give a wrong answer. */
static bool check_is_plain(const struct upload *upload, struct text text, struct error *error)
{
    if (upload_has_type(upload, "text/plain")) {
        return true;
    }
    bool has_field_name =
        text.size_bytes > strlen("data=") && (!memcmp(text.bytes, "data=", strlen("data=")) ||
                                              !memcmp(text.bytes, "body=", strlen("body=")));
    if (has_field_name && upload_has_type(upload, "application/x-www-form-urlencoded")) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "the body looks like a URL-encoded form: send the bare text or a multipart "
                    "form, or add 'Content-Type: text/plain' if this is the text");
    }
    if (!memchr(text.bytes, '{', text.size_bytes)) {
        return true;
    }
    json_t *root = text_json_parse(upload->content, error);
    if (!root) {
        return error->code != ERROR_ALLOCATION_FAILED;
    }
    json_decref(root);
    return FAIL(error, ERROR_INVALID_ARGUMENT,
                "the body is a JSON object: add 'Content-Type: application/json' to send "
                "{\"inputs\": TEXT}, or 'Content-Type: text/plain' if this is the text");
}

static bool read_text(struct task_request *request, const struct prep *prep,
                      const struct upload *upload, struct error *error)
{
    if (upload_has_type(upload, "application/json")) {
        request->root = text_json_parse(upload->content, error);
        return request->root && read_json(request, prep, error);
    }
    struct text_span content = without_byte_order_mark(upload->content);
    struct text text = {content.start, (size_t)(content.end - content.start)};
    if (!text_check_size(text.size_bytes, error) || !check_is_plain(upload, text, error) ||
        !prediction_begin(&request->prediction, prep, 1, error)) {
        return false;
    }
    if (prediction_add_text(&request->prediction, text, NULL, error)) {
        return true;
    }
    if (error->code == ERROR_INVALID_ARGUMENT) {
        error_add_context(error, "the model takes text");
    }
    return false;
}

static bool read_request(struct task_request *request, const struct prep *prep, struct error *error)
{
    struct upload upload = request->body;
    if (upload_has_type(&upload, "multipart/form-data") &&
        !multipart_find_input(&request->body, &upload, error)) {
        return false;
    }
    size_t size_bytes = (size_t)(upload.content.end - upload.content.start);
    if (size_bytes == 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the request is empty: send %s as its body",
                    prep->input == TAKES_TEXT ? "a text" : "a JPEG, PNG or WebP file");
    }
    if (prep->input == TAKES_TEXT) {
        return read_text(request, prep, &upload, error);
    }
    return prediction_begin(&request->prediction, prep, 1, error) &&
           prediction_add_image(&request->prediction, upload.content.start, size_bytes, error);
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

static bool write_labels(const struct prep *prep, float *scores, struct byte_builder *json,
                         struct error *error)
{
    size_t classes[TOP_CLASS_COUNT];
    size_t count = scores_rank(scores, (size_t)prep->width, classes, TOP_CLASS_COUNT);
    scores_apply(prep->score_function, scores, (size_t)prep->width);
    for (size_t i = 0; i < count; i++) {
        if (!byte_builder_append_text(json, i > 0 ? "," : "{", error) ||
            !json_append_value(json, class_key(prep->definition, classes[i]), error) ||
            !byte_builder_append_text(json, ":", error) ||
            !json_append_float(json, scores[classes[i]], error)) {
            return false;
        }
    }
    return byte_builder_append_text(json, "}", error);
}

static bool write_entity(const struct entity *entity, struct byte_builder *json,
                         struct error *error)
{
    return byte_builder_append_text(json, "{\"entity_group\":", error) &&
           json_append_value(json, json_from_text(entity->group), error) &&
           byte_builder_append_text(json, ",\"score\":", error) &&
           json_append_float(json, entity->score, error) &&
           byte_builder_append_text(json, ",\"word\":", error) &&
           json_append_value(json, json_stringn(entity->word.bytes, entity->word.size_bytes),
                             error) &&
           json_append_format(json, error, ",\"start\":%d,\"end\":%d}", entity->start, entity->end);
}

static bool write_entities(const struct prep *prep, const struct prediction_item *item,
                           struct byte_builder *json, struct error *error)
{
    size_t width = (size_t)prep->width;
    for (size_t token = 0; token < item->encoding.token_count; token++) {
        scores_apply(prep->score_function, item->results + token * width, width);
    }
    struct entity_reader reader = {.prep = prep, .item = item};
    struct entity entity;
    bool ok = byte_builder_append_text(json, "[", error);
    for (size_t i = 0; ok && entity_read_next(&reader, &entity); i++) {
        ok = byte_builder_append_text(json, i > 0 ? "," : "", error) &&
             write_entity(&entity, json, error);
    }
    return ok && byte_builder_append_text(json, "]", error);
}

static bool write_item(const struct prep *prep, const struct prediction_item *item,
                       struct byte_builder *json, struct error *error)
{
    switch (prep->output) {
    case GIVES_LABELS:
        return write_labels(prep, item->results, json, error);
    case GIVES_ENTITIES:
        return write_entities(prep, item, json, error);
    default:
        return json_append_floats(json, item->results, (size_t)prep->width, error);
    }
}

static bool write_reply(const struct task_request *request, const char *model_name,
                        struct byte_builder *json, struct error *error)
{
    (void)model_name;
    const struct prediction *prediction = &request->prediction;
    bool ok = byte_builder_append_text(json, request->is_list ? "[" : "", error);
    for (size_t i = 0; ok && i < prediction->item_count; i++) {
        ok = byte_builder_append_text(json, i > 0 ? "," : "", error) &&
             write_item(prediction->prep, &prediction->items[i], json, error);
    }
    return ok && byte_builder_append_text(json, request->is_list ? "]" : "", error);
}

const struct task_format predictions_format = {.read = read_request, .write = write_reply};
