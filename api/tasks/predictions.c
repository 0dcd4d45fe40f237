/* TorchServe's /predictions. It takes images, texts or rows, and answers each as the model's task
 * does. */
#include "api/tasks/sent_inputs.h"
#include "api/tasks/text_json.h"
#include "api/wire/request_options.h"
#include "engine/core/allocate.h"
#include "engine/prep/rows/table.h"

#include <assert.h>

/* Each is a `struct answer_format` in answers/. The first that applies is taken. */
#define ANSWER_FORMATS(ROW) \
    ROW(entailment_answer)  \
    ROW(labels_answer)      \
    ROW(entities_answer)    \
    ROW(matches_answer)     \
    ROW(question_answer)    \
    ROW(sparse_answer)      \
    ROW(vector_answer)      \
    ROW(boxes_answer)       \
    ROW(segments_answer)    \
    ROW(pixels_answer)      \
    ROW(class_map_answer)   \
    ROW(tensors_answer)

#define DECLARE(name) extern const struct answer_format name;
#define POINT_TO(name) &(name),
ANSWER_FORMATS(DECLARE)
static const struct answer_format *const formats[] = {ANSWER_FORMATS(POINT_TO)};

enum {
    MAX_OPTION_COUNT = 16, /* of one format */
};

static const struct answer_format *choose_format(const struct prep *prep, const json_t *options)
{
    const struct answer_format *const *format = formats;
    while ((*format)->output != prep->output ||
           ((*format)->only_for && (*format)->only_for != prep->input) ||
           ((*format)->is_torchserves && !prep->follows_torchserve) ||
           ((*format)->chosen_by && !json_member(options, (*format)->chosen_by))) {
        format++;
        assert(format < formats + COUNT_OF(formats));
    }
    return *format;
}

/* The pipelines say "truncation", and text-embeddings-inference "truncate". */
static const char *const text_options[] = {"prompt_name", "truncation", "truncate",
                                           "truncation_direction"};

static bool read_text_options(struct answer_request *request, struct json_field options)
{
    bool truncates = request_options_as_flag(json_get(options, "truncate"), true);
    request->may_truncate =
        request_options_as_flag(json_get(options, "truncation"), true) && truncates;
    request->prediction->cut = text_json_read_cut(options, CUT_AS_SAVED);
    if (request->prediction->cut == CUT_START) {
        JSON_FAIL(options, ERROR_UNSUPPORTED_OPERATION,
                  "'truncation_direction' can be \"Left\" only at text-embeddings-inference's "
                  "routes, such as /embed and /predict");
    }
    return json_is_sound(options) &&
           text_json_choose_prompt(request->prediction, options.value, options.source.error);
}

static bool check_option_names(const struct answer_format *format, enum input_kind kind,
                               const json_t *options, struct error *error)
{
    const char *known[MAX_OPTION_COUNT + COUNT_OF(text_options) + 2] = {0};
    size_t count = 0;
    for (; format->option_names && format->option_names[count]; count++) {
        assert(count < MAX_OPTION_COUNT);
        known[count] = format->option_names[count];
    }
    if (kind == TAKES_TEXT) {
        memcpy(known + count, text_options, sizeof text_options);
        known[count + COUNT_OF(text_options)] = format->pair_key;
    }
    return request_options_check(options, known, "besides its input, the request", error);
}

static bool read_options(struct answer_request *request, enum input_kind kind, struct error *error)
{
    const struct answer_format *format = request->format;
    struct prediction *prediction = request->prediction;
    const json_t *options = request->task->options;
    request->settings = REGION_NEW(&prediction->region, char, format->settings_bytes, error);
    return request->settings && check_option_names(format, kind, options, error) &&
           (kind != TAKES_TEXT || read_text_options(request, JSON_REQUEST(options, error))) &&
           (!format->read_options || format->read_options(request, JSON_REQUEST(options, error)));
}

bool answer_count_texts(struct answer_request *request, size_t size_bytes, size_t item_count,
                        struct error *error)
{
    request->text_bytes += size_bytes;
    if (!text_check_size(request->text_bytes, error)) {
        error_append(error, ", counting a text once for each pair that it is in");
        return false;
    }
    return request->prediction->item_count + item_count <= MAX_ITEM_COUNT ||
           FAIL(error, ERROR_TOO_LARGE, "the request makes over %d inputs for the model",
                MAX_ITEM_COUNT);
}

static bool add_one_item(struct answer_request *request, const struct task_input *input,
                         struct error *error)
{
    if (input->kind == TAKES_IMAGE) {
        return prediction_add_image(request->prediction, input->content, error);
    }
    return answer_count_texts(request, input->content.size_bytes + input->pair.size_bytes, 1,
                              error) &&
           prediction_add_text(request->prediction, input->content,
                               input->pair.bytes ? &input->pair : NULL, error);
}

static bool add_input(struct answer_request *request, struct sent_inputs *sent, size_t index,
                      struct error *error)
{
    const struct answer_format *format = request->format;
    struct task_input *input = &request->inputs[index];
    input->first_item = request->prediction->item_count;
    if (sent_inputs_get(sent, index, format, input, error) &&
        (format->add_input ? format->add_input : add_one_item)(request, input, error) &&
        (request->may_truncate || text_json_check_whole(request->prediction, "", error))) {
        input->item_count = request->prediction->item_count - input->first_item;
        return true;
    }
    if (sent->is_list) {
        error_add_context(error, "%s %zu", sent->kind == TAKES_IMAGE ? "image" : "text", index);
    } else if (sent->kind == TAKES_TEXT && !sent->json && error->code == ERROR_INVALID_ARGUMENT) {
        error_add_context(error, "the model takes text");
    }
    return false;
}

static bool add_inputs(struct answer_request *request, struct sent_inputs *sent,
                       struct error *error)
{
    request->is_list = sent->is_list;
    request->are_instances = sent->are_instances;
    request->input_count = sent->count;
    request->inputs =
        REGION_NEW(&request->prediction->region, struct task_input, sent->count, error);
    bool ok = request->inputs != NULL;
    for (size_t i = 0; ok && i < sent->count; i++) {
        ok = add_input(request, sent, i, error);
    }
    return ok;
}

/* The options come last, as they may follow the rows in the body. */
static bool read_rows(struct answer_request *request, struct sent_inputs *sent, struct error *error)
{
    bool ok = sent_inputs_add_rows(sent, request->task, request->format->option_names, error);
    request->is_list = sent->is_list;
    request->are_instances = sent->are_instances;
    request->input_count = table_row_count(request->prediction);
    return ok && read_options(request, TAKES_ROWS, error);
}

static bool read_request(struct task_request *task, const struct prep *prep, struct error *error)
{
    struct answer_request *request = task->settings;
    request->task = task;
    request->prediction = &task->prediction;
    struct sent_inputs sent = {0};
    if (!sent_inputs_find(&sent, task, prep, error)) {
        return false;
    }
    task->label_texts.prep = prep_for(prep, TAKES_TEXT);
    task->prediction.prep = prep = prep_for(prep, sent.kind);
    request->format = choose_format(prep, task->options);
    if (sent.kind == TAKES_ROWS) {
        return read_rows(request, &sent, error);
    }
    bool ok = prep_check(prep, error) && read_options(request, sent.kind, error) &&
              sent_inputs_find_pairs(&sent, request->format, task->options, error) &&
              add_inputs(request, &sent, error);
    sent_inputs_release(&sent);
    return ok;
}

static bool reduce_item(const struct task_request *task, struct prediction_item *item,
                        struct error *error)
{
    const struct answer_request *request = task->settings;
    return !request->format->reduce || request->format->reduce(request, item, error);
}

static void write_reply(const struct task_request *task, struct json_writer *json)
{
    const struct answer_request *request = task->settings;
    const struct task_input row = {.kind = TAKES_ROWS, .item_count = 1};
    json_put(json, request->are_instances ? "{\"predictions\":" : "");
    json_put(json, request->is_list ? "[" : "");
    for (size_t i = 0; i < request->input_count && !json->has_failed; i++) {
        json_put(json, i > 0 ? "," : "");
        if (task->prediction.table) {
            request->format->write(request, &row, table_row(&task->prediction, i), json);
        } else {
            const struct task_input *input = &request->inputs[i];
            request->format->write(request, input, task->prediction.items + input->first_item,
                                   json);
        }
    }
    json_put(json, request->is_list ? "]" : "");
    json_put(json, request->are_instances ? "}" : "");
}

const struct task_format predictions_format = {
    .takes_query = true,
    .settings_bytes = sizeof(struct answer_request),
    .read = read_request,
    .reduce = reduce_item,
    .write = write_reply,
};
