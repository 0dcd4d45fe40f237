/* text-embeddings-inference's /decode. It runs no model, so `write` does all the work. */
#include "api/tasks/task_texts.h"
#include "api/wire/request_options.h"
#include "engine/core/text/patterns.h"

struct id_list {
    int32_t *ids;
    size_t count;
};

struct decode_settings {
    bool skips_special_tokens;
    struct id_list *lists;
    size_t list_count;
};

static bool takes_text(const struct prep *prep)
{
    return prep->input == TAKES_TEXT;
}

static bool read_ids(struct task_request *request, struct json_field field, struct id_list *list)
{
    list->count = json_array_size(field.value);
    json_expect(field, list->count > 0, "a list of one or more token ids");
    list->ids = json_is_sound(field) ? REGION_NEW(&request->prediction.region, int32_t,
                                                  list->count + 1, field.source.error)
                                     : NULL;
    for (size_t i = 0; list->ids && i < list->count; i++) {
        struct json_field id = json_required(json_item(field, i), JSON_REAL);
        list->ids[i] = (int32_t)json_as_integer_in(id, 0, INT32_MAX, 0);
    }
    return list->ids && json_is_sound(field);
}

static bool read_request(struct task_request *request, const struct prep *prep, struct error *error)
{
    (void)prep;
    struct decode_settings *settings = request->settings;
    struct json_field root = JSON_REQUEST(request->root, error);
    struct json_field ids = json_required(json_get(root, "ids"), JSON_ARRAY);
    bool is_batch = json_is_array(json_array_get(ids.value, 0));
    settings->list_count = is_batch ? json_array_size(ids.value) : 1;
    settings->skips_special_tokens = json_as_flag(json_get(root, "skip_special_tokens"), true);
    bool ok = json_is_sound(root) &&
              request_options_check(root.value, STRINGS("ids", "model", "skip_special_tokens"),
                                    "the body", error) &&
              (!is_batch || text_json_check_count(ids.value, "ids", error)) &&
              (settings->lists = REGION_NEW(&request->prediction.region, struct id_list,
                                            settings->list_count, error));
    for (size_t i = 0; ok && i < settings->list_count; i++) {
        ok = read_ids(request, is_batch ? json_required(json_item(ids, i), JSON_ARRAY) : ids,
                      &settings->lists[i]);
    }
    return ok;
}

static void write_reply(const struct task_request *request, struct json_writer *json)
{
    const struct decode_settings *settings = request->settings;
    for (size_t i = 0; i < settings->list_count && !json->has_failed; i++) {
        const struct id_list *list = &settings->lists[i];
        struct region region = {0};
        struct span text = SPAN("");
        json->has_failed =
            !tokenizer_decode(request->prediction.prep->text.tokenizer, list->ids, list->count,
                              settings->skips_special_tokens, &region, &text, json->error);
        json_put(json, i > 0 ? "," : "[");
        json_put_span(json, text);
        region_release(&region);
    }
    json_put(json, "]");
}

const struct task_format decode_format = {
    .fits = takes_text,
    .model_kind = "text model",
    .settings_bytes = sizeof(struct decode_settings),
    .read = read_request,
    .write = write_reply,
};
