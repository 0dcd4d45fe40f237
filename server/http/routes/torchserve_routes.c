/* TorchServe's management API. */
#include "api/admin/peer_metadata.h"
#include "api/tasks/text_json.h"
#include "api/wire/json_value.h"
#include "api/wire/request_options.h"
#include "engine/core/text/patterns.h"
#include "server/call/route.h"

#include <sys/param.h>

enum {
    MAX_PAGE_COUNT = 100 /* as in TorchServe */
};

typedef bool answer_with(struct call *call, struct json_field options, struct error *error);

/* A registration's options may be a JSON body instead of the query. */
static bool read_options(struct call *call, json_t **options, struct error *error)
{
    if (!call_read_query(call, options, error)) {
        return false;
    }
    if (call->body.length == 0) {
        return true;
    }
    json_t *body = text_json_parse(byte_builder_span(&call->body), error);
    bool ok = body && (json_is_object(body) ||
                       FAIL(error, ERROR_INVALID_ARGUMENT, "the body must be a JSON object"));
    for (void *member = json_object_iter(body); ok && member;
         member = json_object_iter_next(body, member)) {
        ok = request_options_add(options, json_object_iter_key(member),
                                 json_object_iter_value(member), error);
    }
    json_decref(body);
    return ok;
}

static bool answer(struct call *call, const char *const *known, answer_with *reply,
                   struct error *error)
{
    json_t *options = NULL;
    bool is_answered = read_options(call, &options, error) &&
                       request_options_check(options, known, "the request", error) &&
                       reply(call, JSON_REQUEST(options, error), error);
    json_decref(options);
    return is_answered;
}

static bool list(struct call *call, struct json_field options, struct error *error)
{
    size_t limit = request_options_as_count(json_get(options, "limit"), MAX_PAGE_COUNT);
    size_t first = request_options_as_size(json_get(options, "next_page_token"), 0);
    struct model_list models;
    if (!json_is_sound(options) ||
        !repository_acquire_defaults(call->service->repository, &models, error)) {
        return false;
    }
    json_t *page = metadata_list_for_torchserve(&models, first, MIN(limit, MAX_PAGE_COUNT));
    model_list_release(&models);
    return call_reply_json(call, page, error);
}

static bool describe_all(struct call *call, struct error *error)
{
    struct model_list versions;
    if (!repository_acquire_all(call->service->repository, call->path_model.name, &versions,
                                error)) {
        return false;
    }
    json_t *items = json_array();
    for (size_t i = 0; i < versions.count; i++) {
        items = json_appended(items, metadata_for_torchserve(versions.items[i]));
    }
    model_list_release(&versions);
    return call_reply_json(call, items, error);
}

static bool describe(struct call *call, struct json_field options, struct error *error)
{
    if (request_options_as_flag(json_get(options, "customized"), false)) {
        JSON_FAIL(options, ERROR_UNSUPPORTED_OPERATION,
                  "'customized' metadata comes from a Python handler, and Brine runs none");
    }
    if (!json_is_sound(options)) {
        return false;
    }
    if (strcmp(call->path_model.version, "all") == 0) {
        return describe_all(call, error);
    }
    struct model *model = call_acquire_model(call, error);
    bool is_answered =
        model && call_reply_json(call, json_pack("[o]", metadata_for_torchserve(model)), error);
    model_release(model);
    return is_answered;
}

__attribute__((format(printf, 3, 4))) static bool
reply_status(struct call *call, struct error *error, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return call_reply_json(call, json_pack("{s:o}", "status", json_from_text(text)), error);
}

static const char *read_name(struct json_field option)
{
    const char *name = json_as_string(option, NULL);
    json_expect(option, !name || strlen(name) == json_string_length(option.value),
                "a name with no zero byte");
    return name;
}

static bool register_model(struct call *call, struct json_field options, struct error *error)
{
    const char *file_name = read_name(json_required(json_get(options, "url"), JSON_STRING));
    const char *name = read_name(json_get(options, "model_name"));
    if (json_get(options, "handler").value) {
        JSON_FAIL(options, ERROR_UNSUPPORTED_OPERATION,
                  "'handler' cannot be chosen here, as Brine runs no Python: the model's own files "
                  "say how it takes its input");
    }
    struct model *model = json_is_sound(options) ? repository_register(call->service->repository,
                                                                       file_name, name, error)
                                                 : NULL;
    bool sets_batches =
        json_get(options, "batch_size").value || json_get(options, "max_batch_delay").value;
    bool is_answered =
        model && reply_status(call, error, "Model \"%s\" Version: %s registered%s", model->name,
                              model->version,
                              sets_batches ? ". batch_size and max_batch_delay have no effect: "
                                             "the model's own settings make its batches"
                                           : "");
    model_release(model);
    return is_answered;
}

static bool scale(struct call *call, struct json_field options, struct error *error)
{
    if (request_options_as_size(json_get(options, "min_worker"), 1) == 0) {
        JSON_FAIL(options, ERROR_UNSUPPORTED_OPERATION,
                  "'min_worker' cannot be 0, as a loaded model always serves: unregister it");
    }
    struct model *model = json_is_sound(options) ? call_acquire_model(call, error) : NULL;
    bool is_answered =
        model && reply_status(call, error,
                              "Model \"%s\" is ready. It shares the server's threads and devices, "
                              "so it has no workers to scale",
                              model->name);
    model_release(model);
    return is_answered;
}

static bool answer_list(struct call *call, struct error *error)
{
    return answer(call, STRINGS("limit", "next_page_token"), list, error);
}

static bool answer_describe(struct call *call, struct error *error)
{
    return answer(call, STRINGS("customized"), describe, error);
}

static bool answer_register(struct call *call, struct error *error)
{
    return answer(call,
                  STRINGS("url", "model_name", "handler", "runtime", "batch_size",
                          "max_batch_delay", "initial_workers", "synchronous", "response_timeout",
                          "startup_timeout"),
                  register_model, error);
}

static bool answer_scale(struct call *call, struct error *error)
{
    return answer(call, STRINGS("min_worker", "max_worker", "number_gpu", "synchronous", "timeout"),
                  scale, error);
}

static bool answer_set_default(struct call *call, struct error *error)
{
    const struct model_reference *model = &call->path_model;
    if (!model->version[0]) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "name a version, as in /models/NAME/VERSION/set-default");
    }
    return repository_set_default(call->service->repository, model->name, model->version, error) &&
           reply_status(call, error, "Default version of model \"%s\" set to \"%s\"", model->name,
                        model->version);
}

static bool answer_unregister(struct call *call, struct error *error)
{
    const struct model_reference *model = &call->path_model;
    return repository_unregister(call->service->repository, model->name,
                                 model->version[0] ? model->version : NULL, error) &&
           reply_status(call, error, "Model \"%s\" unregistered", model->name);
}

/* Scripts take 404 as their cue to register a model, so an unloaded one does not get 503 here. */
static bool check_registered(struct call *call, struct error *error)
{
    const char *name = call->path_model.name;
    return !name[0] || repository_check_registered(call->service->repository, name, error);
}

static bool check_control(struct call *call, struct error *error)
{
    return service_check_model_control(call->service, error) && check_registered(call, error);
}

const struct handler list_models_handler = {.answer = answer_list};
const struct handler describe_model_handler = {
    .check_headers = check_registered,
    .answer = answer_describe,
};

const struct handler scale_handler = {.check_headers = check_control, .answer = answer_scale};

const struct handler register_handler = {
    .check_headers = check_control,
    .answer = answer_register,
    .answer_thread = THREAD_MANAGER,
    .answer_needs_body = true,
};

const struct handler set_default_handler = {
    .check_headers = check_control,
    .answer = answer_set_default,
    .answer_thread = THREAD_MANAGER,
};

const struct handler unregister_handler = {
    .check_headers = check_control,
    .answer = answer_unregister,
    .answer_thread = THREAD_MANAGER,
};
