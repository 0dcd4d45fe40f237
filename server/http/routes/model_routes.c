/* The routes that describe the server and its loaded models. */
#include "api/admin/metadata.h"
#include "api/admin/peer_metadata.h"
#include "api/wire/json_value.h"
#include "server/call/route.h"

static bool describe_model(struct call *call, json_t *(*describe)(const struct model *),
                           struct error *error)
{
    struct model *model = call_acquire_model(call, error);
    bool is_answered = model && call_reply_json(call, describe(model), error);
    model_release(model);
    return is_answered;
}

/* The versions of the model that the path names, or of every model if it names none. */
static bool describe_versions(struct call *call, json_t *(*describe)(const struct model_list *),
                              struct error *error)
{
    const char *name = call->path_model.name[0] ? call->path_model.name : NULL;
    struct model_list versions;
    if (!repository_acquire_all(call->service->repository, name, &versions, error)) {
        return false;
    }
    json_t *document = describe(&versions);
    model_list_release(&versions);
    return call_reply_json(call, document, error);
}

static json_t *describe_readiness(const struct model *model)
{
    return json_pack("{s:o, s:b}", "name", json_from_text(model->name), "ready", true);
}

static bool answer_model_ready(struct call *call, struct error *error)
{
    return describe_model(call, describe_readiness, error);
}

static bool answer_model_metadata(struct call *call, struct error *error)
{
    struct model *model = call_acquire_model(call, error);
    struct model_list versions = {0};
    bool is_answered = model &&
                       repository_acquire_all(call->service->repository, call->path_model.name,
                                              &versions, error) &&
                       call_reply_json(call, metadata_of_model(model, &versions), error);
    model_list_release(&versions);
    model_release(model);
    return is_answered;
}

static bool answer_model_config(struct call *call, struct error *error)
{
    return describe_model(call, metadata_of_config, error);
}

static bool answer_model_task(struct call *call, struct error *error)
{
    return describe_model(call, metadata_of_task, error);
}

static json_t *describe_stats_of_one(const struct model *model)
{
    return metadata_of_statistics(&(struct model_list){(struct model **)&model, 1});
}

/* Covers as much as the path names: one version, all of a model's, or all models'. */
static bool answer_model_stats(struct call *call, struct error *error)
{
    return call->path_model.version[0] ? describe_model(call, describe_stats_of_one, error)
                                       : describe_versions(call, metadata_of_statistics, error);
}

/* KServe's clients and OpenAI's share these two paths, and each finds its own keys. */
static bool answer_v1_model(struct call *call, struct error *error)
{
    struct model *model = call_acquire_model(call, error);
    if (!model) {
        return false;
    }
    json_t *document = metadata_for_openai(call->service->repository, model);
    document = json_with_member(document, "name", json_from_text(model->name));
    model_release(model);
    return call_reply_json(call, json_with_member(document, "ready", json_true()), error);
}

static bool answer_model_names(struct call *call, struct error *error)
{
    struct repository *repository = call->service->repository;
    struct model_list models;
    if (!repository_acquire_defaults(repository, &models, error)) {
        return false;
    }
    json_t *names = json_array();
    json_t *data = json_array();
    for (size_t i = 0; i < models.count; i++) {
        names = json_appended(names, json_from_text(models.items[i]->name));
        data = json_appended(data, metadata_for_openai(repository, models.items[i]));
    }
    model_list_release(&models);
    return call_reply_json(
        call, json_pack("{s:o, s:s, s:o}", "models", names, "object", "list", "data", data), error);
}

static bool answer_server_metadata(struct call *call, struct error *error)
{
    return call_reply_json(call, metadata_of_server(), error);
}

const struct handler model_ready_handler = {.answer = answer_model_ready};
const struct handler model_metadata_handler = {.answer = answer_model_metadata};
const struct handler model_config_handler = {.answer = answer_model_config};
const struct handler model_task_handler = {.answer = answer_model_task};
const struct handler model_stats_handler = {.answer = answer_model_stats};
const struct handler v1_model_handler = {.answer = answer_v1_model};
const struct handler model_names_handler = {.answer = answer_model_names};
const struct handler server_metadata_handler = {.answer = answer_server_metadata};
