/* These read the disk or wait for a load, so they run off the transport's thread. */
#include "api/admin/repository_json.h"
#include "server/call/route.h"

static bool answer_index(struct call *call, struct error *error)
{
    bool wants_ready_only;
    struct model_index index = {0};
    bool is_answered =
        repository_json_read_index_request(&call->body, &wants_ready_only, error) &&
        repository_index(call->service->repository, &index, error) &&
        call_reply_json(call, repository_json_of_index(&index, wants_ready_only), error);
    region_release(&index.region);
    return is_answered;
}

static bool check_model_control(struct call *call, struct error *error)
{
    if (!service_check_model_control(call->service, error)) {
        return false;
    }
    if (call->path_model.version[0]) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "a model's versions are loaded and unloaded together: leave out /versions/%s",
                    call->path_model.version);
    }
    return true;
}

static bool load(struct call *call, struct error *error)
{
    return repository_load(call->service->repository, call->path_model.name, error);
}

static bool unload(struct call *call, struct error *error)
{
    return repository_unload(call->service->repository, call->path_model.name, error);
}

static bool check_change(struct call *call, struct error *error)
{
    return repository_json_check_change(&call->body, error);
}

const struct handler index_handler = {
    .answer = answer_index,
    .answer_thread = THREAD_POOL,
    .answer_needs_body = true,
};

const struct handler load_handler = {
    .check_headers = check_model_control,
    .check_body = check_change,
    .answer = load,
    .answer_thread = THREAD_MANAGER,
    .answer_needs_body = true,
};

const struct handler unload_handler = {
    .check_headers = check_model_control,
    .check_body = check_change,
    .answer = unload,
    .answer_thread = THREAD_MANAGER,
    .answer_needs_body = true,
};
