/* A token classifier's entities, as transformers' pipeline gives them. */
#include "api/tasks/answers/answer_format.h"
#include "engine/prep/heads/entities.h"

static bool read_options(struct answer_request *request, struct json_field options)
{
    static const char *const strategies[] = {"simple", NULL};
    (void)request;
    json_as_choice(json_get(options, "aggregation_strategy"), strategies,
                   ERROR_UNSUPPORTED_OPERATION, 0);
    return json_is_sound(options);
}

static void write_entities(const struct answer_request *request, const struct task_input *input,
                           const struct prediction_item *item, struct json_writer *json)
{
    (void)input;
    const struct prep *prep = request->prediction->prep;
    size_t width = (size_t)prep->width;
    for (size_t token = 0; token < item->encoding.token_count; token++) {
        scores_apply(prep->score_function, item_floats(item, 0) + token * width, width);
    }
    struct entity_reader reader = {.prep = prep, .item = item};
    struct entity entity;
    json_put(json, "[");
    for (size_t i = 0; entity_read_next(&reader, &entity); i++) {
        json_put_format(json, "%s{\"entity_group\":", i > 0 ? "," : "");
        json_put_string(json, entity.group);
        json_put(json, ",\"score\":");
        json_put_float(json, entity.score);
        json_put(json, ",\"word\":");
        json_put_span(json, entity.word);
        json_put_format(json, ",\"start\":%d,\"end\":%d}", entity.start, entity.end);
    }
    json_put(json, "]");
}

const struct answer_format entities_answer = {
    .output = GIVES_ENTITIES,
    .option_names = (const char *const[]){"aggregation_strategy", NULL},
    .read_options = read_options,
    .write = write_entities,
};
