/* ModelInfer and ModelStreamInfer. The start of a message names its model, so the call is admitted,
 * paused or refused before its tensors come, as on HTTP. */
#include "api/grpc/infer_message.h"
#include "api/grpc/infer_response.h"
#include "engine/core/allocate.h"
#include "server/call/tensor_call.h"
#include "server/grpc/methods/grpc_handlers.h"

#include <sys/param.h>

static const struct grpc_stream *stream_of(const struct call *call)
{
    return ((const struct grpc_call *)call)->stream;
}

static bool is_on_stream(const struct call *call)
{
    return stream_of(call)->method->kind == METHOD_STREAM;
}

static bool copy_name(char *target, size_t capacity_bytes, struct span text)
{
    bool fits = text.size_bytes < capacity_bytes;
    *(char *)mempcpy(target, text.bytes, fits ? text.size_bytes : 0) = '\0';
    return fits;
}

bool grpc_name_model(struct model_reference *model, struct span name, struct span version,
                     struct error *error)
{
    return (copy_name(model->version, sizeof model->version, version) &&
            copy_name(model->name, sizeof model->name, name)) ||
           FAIL(error, ERROR_NOT_FOUND, "no model has so long a name or version");
}

static void keep_id(struct grpc_call *call, struct span id)
{
    if (is_on_stream(&call->call) && id.size_bytes > 0) {
        json_decref(call->id);
        call->id = json_stringn(id.bytes, id.size_bytes);
    }
}

void grpc_preview_inference(struct grpc_call *call, struct span start)
{
    struct infer_envelope envelope = infer_message_preview(start);
    struct error raised_again_by_reading;
    grpc_name_model(&call->call.path_model, envelope.model_name, envelope.model_version,
                    &raised_again_by_reading);
    call->call.body.lead_bytes = -envelope.raw_offset_bytes % BUFFER_ALIGNMENT_BYTES;
    keep_id(call, envelope.id);
}

/* All before the raw tensors; or empty if the body so far does not reach them, or has none. */
static struct span find_envelope(const struct call *call)
{
    struct span start = span_first(byte_builder_span(&call->body), QUICK_PARSED_BYTES);
    return span_first(start, infer_message_preview(start).raw_offset_bytes);
}

static bool is_quick_to_read(const struct call *call)
{
    return call->body.length <= QUICK_PARSED_BYTES ||
           (call->body.length <= QUICK_BODY_BYTES && find_envelope(call).size_bytes > 0);
}

static bool names_priority(const struct call *call)
{
    return span_contains(byte_builder_span(&call->body), SPAN("priority"));
}

static bool may_be_urgent(const struct call *call)
{
    struct span envelope = find_envelope(call);
    return call->progress.body_coding != CODING_IDENTITY || envelope.size_bytes == 0 ||
           span_contains(envelope, SPAN("priority")) || span_contains(envelope, SPAN("timeout"));
}

/* Takes the model that the whole message names, unless the preview has guessed that one. */
static bool take_model(struct call *call, const struct infer_envelope *envelope,
                       struct error *error)
{
    struct model_reference *model = &call->path_model;
    if (call->inference.model && span_equals(envelope->model_name, span_of(model->name)) &&
        span_equals(envelope->model_version, span_of(model->version))) {
        return true;
    }
    call_drop_model(call);
    if (envelope->model_name.size_bytes == 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the request has no 'model_name'");
    }
    return grpc_name_model(model, envelope->model_name, envelope->model_version, error) &&
           call_take_model(call, model->name, error);
}

/* The scheduler then drops the request at the deadline, as it does for the parameter 'timeout'. */
static void apply_deadline(struct call *call)
{
    uint64_t deadline_ns = stream_of(call)->deadline_ns;
    uint64_t *timeout_us = &call->inference.timeout_us;
    if (deadline_ns) {
        uint64_t left_us = (deadline_ns - MIN(deadline_ns, call->progress.body_end_ns)) / 1000 + 1;
        *timeout_us = *timeout_us ? MIN(*timeout_us, left_us) : left_us;
    }
}

static bool read_request(struct call *call, struct error *error)
{
    struct span message = byte_builder_span(&call->body);
    struct infer_envelope envelope;
    if (!infer_message_open(message, &envelope, error)) {
        return false;
    }
    keep_id((struct grpc_call *)call, envelope.id);
    struct infer_request *request = call->handler_state =
        take_model(call, &envelope, error) ? ALLOCATE(struct infer_request, 1, error) : NULL;
    if (!request || !infer_message_read(request, message, call->body.buffer,
                                        &call->inference.model->definition->signature, error)) {
        return false;
    }
    tensor_call_take_request(call);
    apply_deadline(call);
    return true;
}

static bool write_reply(struct call *call, struct error *error)
{
    struct infer_result result = tensor_call_result(call);
    return infer_response_write(&call->reply.body, &result, is_on_stream(call), error);
}

const struct handler grpc_infer_handler = {
    .read = read_request,
    .write = write_reply,
    .release = tensor_call_release,
    .is_quick_to_read = is_quick_to_read,
    .is_quick_to_write = tensor_call_is_quick_to_write,
    .may_be_urgent = may_be_urgent,
    .names_priority = names_priority,
};
