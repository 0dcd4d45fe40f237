/* The routes that take and give tensors: the Open Inference Protocol's infer, and v1's predict. */
#include "api/oip/parameters.h"
#include "api/v1/predict_reply.h"
#include "api/v1/predict_request.h"
#include "engine/core/allocate.h"
#include "server/call/tensor_call.h"
#include "server/http/routes/platform_routes.h"

#include <string.h>

extern const struct handler predict_handler;

static bool is_v1(const struct call *call)
{
    return call->route->handler == &predict_handler;
}

static bool align_binary_tensors(struct call *call, struct error *error)
{
    (void)error;
    call->body.lead_bytes = infer_body_lead_bytes(call_header(call, JSON_LENGTH_HEADER));
    return true;
}

static bool frame_body(const struct call *call, struct infer_body *body, struct error *error)
{
    const char *json_length = is_v1(call) ? NULL : call_header(call, JSON_LENGTH_HEADER);
    bool is_framed = infer_body_frame(body, byte_builder_data(&call->body), call->body.length,
                                      json_length, error);
    body->buffer = call->body.buffer;
    return is_framed;
}

static bool is_quick_to_read(const struct call *call)
{
    struct infer_body body;
    struct error raised_again_by_reading;
    return !frame_body(call, &body, &raised_again_by_reading) ||
           (body.json_bytes <= QUICK_PARSED_BYTES && body.size_bytes <= QUICK_BODY_BYTES);
}

static bool json_holds(const struct infer_body *body, const char *word)
{
    return body->json_bytes > 0 && memmem(body->bytes, body->json_bytes, word, strlen(word));
}

/* The start of a body holds all of its JSON only if binary tensors follow that. */
static bool may_be_urgent(const struct call *call)
{
    struct infer_body body;
    struct error not_yet_whole;
    return call->progress.body_coding != CODING_IDENTITY ||
           !call_header(call, JSON_LENGTH_HEADER) || !frame_body(call, &body, &not_yet_whole) ||
           json_holds(&body, "priority") || json_holds(&body, "timeout");
}

static bool names_priority(const struct call *call)
{
    struct infer_body body;
    struct error malformed;
    return frame_body(call, &body, &malformed) && json_holds(&body, "priority");
}

static bool check_query(const struct call *call, struct error *error)
{
    json_t *query = NULL;
    bool is_sound = call_read_query(call, &query, error) && parameters_check_outside(query, error);
    json_decref(query);
    return is_sound;
}

static bool read_request(struct call *call, struct error *error)
{
    struct infer_request *request = call->handler_state = ALLOCATE(struct infer_request, 1, error);
    if (!request) {
        return false;
    }
    const struct model_definition *definition = call->inference.model->definition;
    const struct model_signature *signature = &definition->signature;
    /* Padding a short row would change which token is its last. */
    bool is_for_text =
        model_packs_tokens(definition) && definition->text.pooled_token != POOLS_LAST_COLUMN;
    struct infer_body body;
    bool is_parsed =
        check_query(call, error) && frame_body(call, &body, error) &&
        (is_v1(call) ? predict_request_parse(request, &body, signature, is_for_text, error)
                     : infer_request_parse(request, &body, signature, error));
    tensor_call_take_request(call);
    return is_parsed;
}

static bool write_reply(struct call *call, struct error *error)
{
    struct infer_result result = tensor_call_result(call);
    return is_v1(call) ? predict_reply_write(&call->reply.body, &result, error)
                       : infer_reply_write(&call->reply.body, &result, error);
}

static bool read_instances(struct call *call, struct error *error)
{
    return has_task_instances(call) ? read_as_prediction(call, error) : read_request(call, error);
}

static bool are_instances_quick_to_read(const struct call *call)
{
    return is_quick_to_read(call) && !has_task_instances(call);
}

const struct handler infer_handler = {
    .check_headers = align_binary_tensors,
    .read = read_request,
    .write = write_reply,
    .release = tensor_call_release,
    .is_quick_to_read = is_quick_to_read,
    .is_quick_to_write = tensor_call_is_quick_to_write,
    .may_be_urgent = may_be_urgent,
    .names_priority = names_priority,
};

const struct handler predict_handler = {
    .read = read_instances,
    .write = write_reply,
    .release = tensor_call_release,
    .is_quick_to_read = are_instances_quick_to_read,
    .is_quick_to_write = tensor_call_is_quick_to_write,
};
