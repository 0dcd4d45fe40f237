/* The methods that run no model. Their replies are written as JSON, whose keys are the fields. */
#include "api/admin/repository_json.h"
#include "api/grpc/reflection.h"
#include "engine/core/allocate.h"
#include "server/grpc/methods/grpc_handlers.h"

#include <health.pb-c.h>
#include <inference.pb-c.h>

static struct grpc_stream *stream_of(const struct call *call)
{
    return ((const struct grpc_call *)call)->stream;
}

static const void *request_of(const struct call *call)
{
    return ((const struct grpc_call *)call)->request;
}

static bool refuse_size(struct error *error)
{
    return FAIL(error, ERROR_TOO_LARGE,
                "the message is over %s: only tensors may be larger, and no model is uploaded",
                size_text(PROTO_MAX_UNPACKED_BYTES).text);
}

static bool check_size(struct call *call, struct error *error)
{
    return call->body.promised_bytes <= PROTO_MAX_UNPACKED_BYTES || refuse_size(error);
}

static bool inflate_message(struct call *call, struct error *error)
{
    struct byte_builder compressed = call->body;
    call->body = (struct byte_builder){.purpose = compressed.purpose};
    enum content_coding coding;
    bool is_inflated =
        coding_of_request(grpc_stream_header(stream_of(call), HEADER_ENCODING), &coding, error) &&
        compression_inflate(coding, byte_builder_span(&compressed), PROTO_MAX_UNPACKED_BYTES,
                            &call->body, error);
    byte_builder_release(&compressed);
    return is_inflated || (error->code == ERROR_TOO_LARGE && refuse_size(error));
}

/* Empty if the request's type has no string of this name. */
static struct span find_text(const ProtobufCMessage *request, const char *name)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(request->descriptor, name);
    return span_of(field ? *(char *const *)((const char *)request + field->offset) : "");
}

/* The model that the request names takes the place of the one in an HTTP route's path. */
static bool read_request(struct call *call, struct error *error)
{
    struct grpc_call *grpc = (struct grpc_call *)call;
    if (grpc->is_compressed && !inflate_message(call, error)) {
        return false;
    }
    const ProtobufCMessage *request = grpc->request = proto_unpack(
        grpc->stream->method->request_type, byte_builder_span(&call->body), &grpc->region, error);
    if (!request) {
        return false;
    }
    if (find_text(request, "repository_name").size_bytes > 0) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "'repository_name' is not supported, as all paths form one: leave it out");
    }
    struct span name = find_text(request, "model_name");
    return grpc_name_model(&call->path_model, name.size_bytes ? name : find_text(request, "name"),
                           find_text(request, "version"), error);
}

static bool answer_as_http(struct call *call, struct error *error)
{
    return stream_of(call)->method->shared_handler->answer(call, error);
}

/* Clients expect "no" as an answer, where HTTP has an error. */
static bool answer_live(struct call *call, struct error *error)
{
    bool is_live = scheduler_check_devices(call->service->scheduler, error);
    return call_reply_json(call, json_pack("{s:b}", "live", is_live), error);
}

static bool answer_ready(struct call *call, struct error *error)
{
    bool is_ready = service_check_ready(call->service, error);
    return call_reply_json(call, json_pack("{s:b}", "ready", is_ready), error);
}

static bool answer_model_ready(struct call *call, struct error *error)
{
    struct model *model = call_acquire_model(call, error);
    bool is_ready = model != NULL;
    model_release(model);
    return call_reply_json(call, json_pack("{s:b}", "ready", is_ready), error);
}

static bool answer_index(struct call *call, struct error *error)
{
    const Inference__RepositoryIndexRequest *request = request_of(call);
    struct model_index index = {0};
    bool is_answered =
        repository_index(call->service->repository, &index, error) &&
        call_reply_json(call, repository_json_of_index(&index, request->ready), error);
    region_release(&index.region);
    return is_answered;
}

static bool read_change(struct call *call, struct error *error)
{
    if (!read_request(call, error) ||
        !stream_of(call)->method->shared_handler->check_headers(call, error)) {
        return false;
    }
    /* An unload has the same fields as a load. */
    const Inference__RepositoryModelLoadRequest *request =
        proto_unpack(&inference__repository_model_load_request__descriptor,
                     byte_builder_span(&call->body), &((struct grpc_call *)call)->region, error);
    for (size_t i = 0; request && i < request->n_parameters; i++) {
        if (!repository_check_parameter(request->parameters[i]->key, error)) {
            return false;
        }
    }
    return request != NULL;
}

static bool answer_health(struct call *call, struct error *error)
{
    const Grpc__Health__V1__HealthCheckRequest *request = request_of(call);
    const char *known = inference__grpcinference_service__descriptor.name;
    bool is_known = !request->service[0] || strcmp(request->service, known) == 0;
    struct grpc_stream *stream = stream_of(call);
    if (!is_known && stream->method->kind != METHOD_WATCH) {
        return FAIL(error, ERROR_NOT_FOUND, "there is no service '%.100s': name %s, or none",
                    request->service, known);
    }
    stream->watches_readiness = is_known && stream->method->kind == METHOD_WATCH;
    stream->was_ready = service_check_ready(call->service, error);
    const char *status = stream->was_ready ? "SERVING" : "NOT_SERVING";
    return call_reply_json(
        call, json_pack("{s:s}", "status", is_known ? status : "SERVICE_UNKNOWN"), error);
}

static bool answer_reflection(struct call *call, struct error *error)
{
    size_t size_bytes;
    char *bytes = reflection_answer(request_of(call), &size_bytes, error);
    return grpc_call_reply_packed(call, bytes, size_bytes);
}

static bool refuse_method(struct call *call, struct error *error)
{
    const char *path = grpc_stream_header(stream_of(call), HEADER_PATH);
    bool is_for_shared_memory = path && strstr(path, "SharedMemory");
    return FAIL(error, ERROR_UNSUPPORTED_OPERATION, "there is no method %.200s%s", path ? path : "",
                is_for_shared_memory ? ": send tensors in the request, not in shared memory" : "");
}

#define SMALL .check_headers = check_size, .answer_needs_body = true
#define QUICK SMALL, .check_body = read_request

const struct handler grpc_shared_handler = {QUICK, .answer = answer_as_http};
const struct handler grpc_live_handler = {QUICK, .answer = answer_live};
const struct handler grpc_ready_handler = {QUICK, .answer = answer_ready};
const struct handler grpc_model_ready_handler = {QUICK, .answer = answer_model_ready};
const struct handler grpc_health_handler = {QUICK, .answer = answer_health};
const struct handler grpc_reflection_handler = {QUICK, .answer = answer_reflection};
const struct handler grpc_index_handler = {SMALL, .check_body = read_request,
                                           .answer = answer_index, .answer_thread = THREAD_POOL};
const struct handler grpc_change_handler = {
    SMALL, .check_body = read_change, .answer = answer_as_http, .answer_thread = THREAD_MANAGER};
const struct handler grpc_unknown_handler = {.check_headers = refuse_method,
                                             .answer = refuse_method};
