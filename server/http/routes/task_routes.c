/* The handler of every route that takes images or text. The route's argument is its format. */
#include "api/tasks/task_format.h"
#include "api/tasks/text_json.h"
#include "api/wire/request_options.h"
#include "engine/core/allocate.h"
#include "engine/serving/signature_check.h"
#include "server/call/route.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool is_bare_encoder(const struct prep *prep)
{
    return prep->input == TAKES_TEXT && prep->output == GIVES_TENSORS_ONLY;
}

#define BARE_ENCODER_ADVICE \
    "has no pooling or score, which sentence-transformers adds when it loads and saves a model"

/* A text model that was refused, or has no task, is likely the one that the client meant. */
static void explain_absence(const struct model_list *models, const struct task_format *format,
                            struct error *error)
{
    RAISE(error, ERROR_NOT_FOUND, "the server has no %s loaded", format->model_kind);
    for (size_t i = 0; i < models->count; i++) {
        const struct model *model = models->items[i];
        struct error refusal;
        const struct prep *prep = prep_for(model->prep, TAKES_TEXT);
        if (prep->definition->kind.takes == TAKES_TEXT && !prep_check(prep, &refusal)) {
            error_append(error, "; %s %s", model->name, refusal.message);
            return;
        }
        if (is_bare_encoder(prep)) {
            error_append(error, "; %s " BARE_ENCODER_ADVICE, model->name);
            return;
        }
    }
}

static const char *find_only_candidate(const struct model_list *models,
                                       const struct task_format *format, struct error *error)
{
    const char *name = NULL;
    size_t count = 0;
    RAISE(error, ERROR_INVALID_ARGUMENT, "'model' must name one of:");
    for (size_t i = 0; i < models->count; i++) {
        if (format->fits(prep_for(models->items[i]->prep, TAKES_TEXT))) {
            name = models->items[i]->name;
            error_append(error, "%s %s", count++ > 0 ? "," : "", name);
        }
    }
    if (count == 0) {
        explain_absence(models, format, error);
    }
    return count == 1 ? name : NULL;
}

static bool take_only_candidate(struct call *call, struct error *error)
{
    struct repository *repository = call->service->repository;
    if (!repository_has_started(repository)) {
        return FAIL(error, ERROR_INVALID_STATE, "the server is still loading its models");
    }
    struct model_list models;
    if (!repository_acquire_defaults(repository, &models, error)) {
        return false;
    }
    const char *name = find_only_candidate(&models, call->route->argument, error);
    bool is_taken = name && call_take_model(call, name, error);
    model_list_release(&models);
    return is_taken;
}

static bool take_model_of_body(struct call *call, struct task_request *request, struct error *error)
{
    const char *name;
    request->root = text_json_parse(request->body.content, error);
    if (!request->root || !text_json_read_model(request->root, &name, error)) {
        return false;
    }
    return name ? call_take_model(call, repository_resolve_hub_id(call->service->repository, name),
                                  error)
                : take_only_candidate(call, error);
}

/* The formats that say which models fit all take text. */
static const struct prep *prep_of(const struct model *model, const struct task_format *format)
{
    return format->fits ? prep_for(model->prep, TAKES_TEXT) : model->prep;
}

static bool check_model(const struct model *model, const struct task_format *format,
                        struct error *error)
{
    const struct prep *prep = prep_of(model, format);
    if (!prep_check(prep, error)) {
        error_add_context(error, "%s", model->name);
        return false;
    }
    if (!format->fits || format->fits(prep)) {
        return true;
    }
    return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "'%s' is not a %s: its input is %s and its output %s, at /predictions/%s%s",
                model->name, format->model_kind, prep_input_name(prep), prep_output_name(prep),
                model->name, is_bare_encoder(prep) ? ". It " BARE_ENCODER_ADVICE : "");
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

static bool read_request(struct call *call, struct error *error)
{
    const struct task_format *format = call->route->argument;
    struct task_request *request = call->handler_state =
        allocate_at(1, sizeof *request + format->settings_bytes, HERE, error);
    if (!request) {
        return false;
    }
    request->settings = request + 1;
    const char *type = call_header(call, "Content-Type");
    request->body = (struct upload){byte_builder_span(&call->body), span_of(type ? type : "")};
    request->prediction.cancellation = request->label_texts.cancellation = call_cancellation(call);
    if (!call->inference.model && !take_model_of_body(call, request, error)) {
        return false;
    }
    const struct prep *prep = prep_of(call->inference.model, format);
    request->prediction.prep = prep;
    if (!check_model(call->inference.model, format, error) ||
        !read_query(call, format, &request->options, error) ||
        !format->read(request, prep, error)) {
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

static bool write_reply(struct call *call, struct error *error)
{
    const struct task_format *format = call->route->argument;
    struct task_request *request = call->handler_state;
    if (!take_part(format, request, call->inference.outputs, error)) {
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
    call->reply.body.json.purpose = "the reply";
    struct json_writer json = {&call->reply.body.json, .error = error};
    request->model_name = call->inference.model->name;
    format->write(request, &json);
    return !json.has_failed;
}

static void release_request(void *state)
{
    struct task_request *request = state;
    prediction_release(&request->prediction);
    prediction_release(&request->label_texts);
    json_decref(request->root);
    json_decref(request->options);
    free(request);
}

/* Decoding, tokenizing and printing are never quick, so they all run in the pool. */
const struct handler task_handler = {
    .read = read_request,
    .write = write_reply,
    .release = release_request,
};
