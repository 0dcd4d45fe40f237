/* The handler of every route that takes images or text. The route's argument is its format. */
#include "api/tasks/text_json.h"
#include "api/wire/request_options.h"
#include "engine/core/allocate.h"
#include "engine/serving/signature_check.h"
#include "server/http/routes/text_model_choice.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Parses the body, and finds the model that it names or leaves to the server. */
static bool choose_by_body(struct call *call, struct task_request *request,
                           struct model_reference *chosen, struct error *error)
{
    const char *asked;
    request->root = text_json_parse(request->body.content, error);
    return request->root && text_json_read_model(request->root, &asked, error) &&
           choose_text_model(call, request->format, asked, chosen, error);
}

static bool take_model_of_body(struct call *call, struct task_request *request, struct error *error)
{
    struct model_reference chosen;
    if (!choose_by_body(call, request, &chosen, error)) {
        return false;
    }
    if (!call_take_model(call, chosen.name, error)) {
        explain_unknown_model(chosen.name, error);
        return false;
    }
    return true;
}

static bool read_query(const struct call *call, const struct task_format *format, json_t **options,
                       struct error *error)
{
    static const char *const no_keys[] = {NULL};
    return call_read_query(call, options, error) &&
           (format->takes_query || request_options_check(*options, no_keys, "the query", error));
}

/* The prediction that runs now. */
static struct prediction *prediction_of(struct task_request *request)
{
    return prediction_is_done(&request->label_texts) ? &request->prediction : &request->label_texts;
}

static bool make_next_part(struct inference *inference, struct prediction *prediction,
                           struct error *error)
{
    inference->model = model_tower_of(inference->model, prediction->prep);
    inference->unwanted_outputs = prep_unread_outputs(prediction->prep);
    const struct model_signature *signature = &inference->model->definition->signature;
    inference->pixel_table = prep_pixel_table(inference->model->prep);
    inference->unpooled_token_count = prediction->prompt.unpooled_token_count;
    bool ok =
        prediction_next_part(prediction, inference->model->batching, inference->inputs, error);
    for (size_t i = 0; ok && i < signature->input_count; i++) {
        ok = (signature->inputs[i].is_optional && !inference->inputs[i].buffer) ||
             signature_check_shape(&signature->inputs[i], &inference->inputs[i].shape, error);
    }
    return ok;
}

static struct task_request *create_request(struct call *call, struct error *error)
{
    struct task_request *request = ALLOCATE(struct task_request, 1, error);
    if (request) {
        const char *type = call_header(call, "Content-Type");
        request->format = call->route->argument;
        request->defaults = &call->service->options->tei.defaults;
        request->id = call->request_id;
        request->body = (struct upload){byte_builder_span(&call->body), span_of(type ? type : "")};
    }
    return request;
}

static bool read_for_model(struct call *call, struct task_request *request,
                           const struct model *model, struct error *error)
{
    const struct prep *prep = find_task_prep(model, request->format, error);
    if (!prep) {
        return false;
    }
    if (request->format->choose) {
        request->format = request->format->choose(prep, request->root);
    }
    const struct task_format *format = request->format;
    request->prediction.prep = prep;
    request->settings = allocate_at(1, format->settings_bytes, HERE, error);
    return request->settings && read_query(call, format, &request->options, error) &&
           format->read(request, prep, error);
}

static bool read_request(struct call *call, struct error *error)
{
    struct task_request *request = call->handler_state = create_request(call, error);
    if (!request) {
        return false;
    }
    request->prediction.cancellation = request->label_texts.cancellation = call_cancellation(call);
    if ((!call->inference.model && !take_model_of_body(call, request, error)) ||
        !read_for_model(call, request, call->inference.model, error)) {
        return false;
    }
    call_count_texts(call, request->prediction.token_count + request->label_texts.token_count,
                     request->prediction.truncated_count + request->label_texts.truncated_count);
    if (request->prediction.token_count == 0) { /* a reply may quote texts, so their body stays */
        byte_builder_release(&call->body);
    }
    return make_next_part(&call->inference, prediction_of(request), error);
}

static bool take_part(const struct task_format *format, struct task_request *request,
                      const struct bundle *outputs, struct error *error)
{
    struct prediction *prediction = prediction_of(request);
    size_t first = prediction->done_count;
    bool ok = prediction_take_part(prediction, outputs, error);
    for (size_t i = first; ok && format->reduce && i < prediction->done_count; i++) {
        ok = format->reduce(request, prediction->order[i], error);
    }
    return ok;
}

static bool print_reply(struct call *call, struct task_request *request, const struct model *model,
                        struct error *error)
{
    call->reply.body.json.purpose = "the reply";
    struct json_writer json = {&call->reply.body.json, .error = error};
    request->model_name = model->name;
    request->format->write(request, &json);
    return !json.has_failed;
}

static bool write_reply(struct call *call, struct error *error)
{
    struct task_request *request = call->handler_state;
    if (!take_part(request->format, request, call->inference.outputs, error)) {
        return false;
    }
    if (!prediction_is_done(&request->prediction)) {
        call->has_next_run = true;
        return make_next_part(&call->inference, prediction_of(request), error);
    }
    const struct prediction *texts =
        request->label_texts.item_count > 0 ? &request->label_texts : &request->prediction;
    int64_t max_token_count = texts->prep->text.max_token_count;
    if (max_token_count > 0) {
        call_add_header(call, "X-Truncated-Inputs", "%zu", texts->truncated_count);
        call_add_header(call, "X-Max-Input-Tokens", "%" PRId64, max_token_count);
    }
    return print_reply(call, request, call->inference.model, error);
}

static void release_request(void *state)
{
    struct task_request *request = state;
    prediction_release(&request->prediction);
    prediction_release(&request->label_texts);
    json_decref(request->root);
    json_decref(request->options);
    free(request->settings);
    free(request);
}

/* Decoding, tokenizing and printing are never quick, so they all run in the pool. */
const struct handler task_handler = {
    .read = read_request,
    .write = write_reply,
    .release = release_request,
};

static bool answer_without_run(struct call *call, struct error *error)
{
    struct task_request *request = call->handler_state = create_request(call, error);
    struct model *model = request && choose_by_body(call, request, &call->path_model, error)
                              ? call_acquire_model(call, error)
                              : NULL;
    bool is_answered = model && read_for_model(call, request, model, error) &&
                       print_reply(call, request, model, error);
    model_release(model);
    return is_answered;
}

/* For a format that needs only the model's tokenizer. */
const struct handler tokenizer_task_handler = {
    .answer = answer_without_run,
    .answer_thread = THREAD_POOL,
    .answer_needs_body = true,
    .release = release_request,
};
