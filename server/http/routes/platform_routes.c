#include "server/http/routes/platform_routes.h"

#include "api/oip/infer_request.h"
#include "api/tasks/task_format.h"
#include "api/v1/body_form.h"
#include "engine/core/text/patterns.h"
#include "server/http/route_table.h"

#include <stdio.h>
#include <string.h>

#define INVOCATIONS_PATH "/invocations"

extern const struct handler infer_handler, predict_handler, task_handler;
extern const struct task_format predictions_format;

const struct route *platform_route(const struct options *options, const char *method,
                                   const char *path, const struct route *found)
{
    bool is_post = strcmp(method, "POST") == 0;
    if (is_post && options->tei.model_id && strcmp(path, INVOCATIONS_PATH) == 0) {
        return http_route_find(method, "/", NULL, &(struct model_reference){0});
    }
    const char *named = is_post ? options->vertex_predict_path : options->vertex_health_path;
    /* Vertex AI's users mostly choose /predict, and do not mean text-embeddings-inference's. */
    if (!named || strcmp(path, named) != 0 || (found && strcmp(path, "/predict") != 0)) {
        return found;
    }
    return http_route_find(method, is_post ? INVOCATIONS_PATH : "/ping", NULL,
                           &(struct model_reference){0});
}

static bool choose_only_model(struct call *call, struct error *error)
{
    struct repository *repository = call->service->repository;
    struct model_list models;
    if (!repository_has_started(repository)) {
        return FAIL(error, ERROR_INVALID_STATE, "the server is still loading its models");
    }
    if (!repository_acquire_defaults(repository, &models, error)) {
        return false;
    }
    size_t count = models.count;
    if (count == 1) {
        snprintf(call->path_model.name, sizeof call->path_model.name, "%s", models.items[0]->name);
    }
    model_list_release(&models);
    return count == 1 ? infer_handler.check_headers(call, error)
                      : FAIL(error, ERROR_NOT_FOUND,
                             "this route is for a server with one model, but %zu are loaded: "
                             "serve one, or use /predictions/NAME",
                             count);
}

static bool hand_over(struct call *call, const struct route *route, struct error *error)
{
    call->route = route;
    return route->handler->read(call, error);
}

bool read_as_prediction(struct call *call, struct error *error)
{
    static const struct route route = {&task_handler, "POST", INVOCATIONS_PATH,
                                       .argument = &predictions_format};
    return hand_over(call, &route, error);
}

bool has_task_instances(const struct call *call)
{
    return call->inference.model->definition->kind.takes != TAKES_TENSORS_ONLY &&
           body_form_of(byte_builder_span(&call->body), STRINGS("instances")) == BODY_STRINGS;
}

static bool read_invocation(struct call *call, struct error *error)
{
    static const struct route infer = {&infer_handler, "POST", .path = INVOCATIONS_PATH};
    static const struct route predict = {&predict_handler, "POST", .path = INVOCATIONS_PATH};
    enum body_form form =
        body_form_of(byte_builder_span(&call->body), STRINGS("instances", "inputs"));
    if (form == BODY_OPEN_INFERENCE || call_header(call, JSON_LENGTH_HEADER)) {
        return hand_over(call, &infer, error);
    }
    /* As tensors, a table's numbers would skip the scaling in its columns. */
    return form == BODY_NUMBERS && call->inference.model->definition->kind.takes != TAKES_ROWS
               ? hand_over(call, &predict, error)
               : read_as_prediction(call, error);
}

/* Its reading moves the call to another handler, which writes the reply. */
const struct handler invocation_handler = {
    .check_headers = choose_only_model,
    .read = read_invocation,
};
