#include "api/grpc/infer_response.h"

#include "api/grpc/proto_message.h"
#include "api/grpc/proto_wire.h"
#include "api/wire/escape.h"
#include "engine/core/allocate.h"
#include "engine/core/text/utf8.h"

#include <inference.pb-c.h>

/* The numbers of fields, as in protos/inference.proto. */
enum {
    RESPONSE_RAW_CONTENTS = 6,
    STREAM_INFER_RESPONSE = 2,
};

_Static_assert((int)PROTO_MAX_LEAD_BYTES <= (int)MAX_OUTPUT_LEAD_BYTES, "a lead must fit");

/* By this a client of a stream knows that its request has no more replies. */
static const Inference__ModelInferResponse__ParametersEntry final_flag = {
    .base = PROTOBUF_C_MESSAGE_INIT(&inference__model_infer_response__parameters_entry__descriptor),
    .key = "triton_final_response",
    .value =
        &(Inference__InferParameter){
            .base = PROTOBUF_C_MESSAGE_INIT(&inference__infer_parameter__descriptor),
            .parameter_choice_case = INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM,
            .bool_param = true,
        },
};

/* A name from a file need not be UTF-8, and clients refuse a string that is not. */
static char *as_utf8(const char *text, struct region *region, struct error *error)
{
    struct span span = span_of(text);
    if (utf8_valid_bytes(span) == span.size_bytes) {
        return (char *)text;
    }
    size_t capacity_bytes = ESCAPE_MAX_GROWTH * span.size_bytes + 1;
    char *mended = REGION_NEW(region, char, capacity_bytes, error);
    if (mended) {
        escape_text(mended, capacity_bytes, text, ESCAPE_TO_UTF8);
    }
    return mended;
}

struct output_field {
    struct output_description description;
    Inference__ModelInferResponse__InferOutputTensor message;
};

static bool add_output(struct reply_body *reply, const struct infer_result *result, size_t position,
                       struct output_field *field, struct region *region, struct error *error)
{
    struct output_description *description = &field->description;
    if (!infer_reply_add_binary(reply, result, result->request->outputs[position], description,
                                error)) {
        return false;
    }
    struct binary_output *raw = &reply->binary_outputs[position];
    raw->lead_bytes =
        (uint8_t)proto_write_lead(raw->lead, RESPONSE_RAW_CONTENTS, raw->bytes.size_bytes);
    inference__model_infer_response__infer_output_tensor__init(&field->message);
    field->message.name = as_utf8(description->name, region, error);
    field->message.datatype = (char *)description->datatype;
    field->message.n_shape = (size_t)description->shape.rank;
    field->message.shape = description->shape.dims;
    return field->message.name != NULL;
}

/* Writes all that comes before the raw tensors, which the reply already has. */
static bool write_head(struct reply_body *reply, const ProtobufCMessage *head, bool is_for_stream,
                       struct error *error)
{
    size_t head_bytes = protobuf_c_message_get_packed_size(head);
    size_t size_bytes = head_bytes + reply_body_size_bytes(reply);
    if (size_bytes > INT32_MAX - PROTO_MAX_LEAD_BYTES) {
        return FAIL(error, ERROR_TOO_LARGE,
                    "the reply would be %s, and a gRPC message holds under 2 GiB: send fewer rows",
                    size_text(size_bytes).text);
    }
    reply->json.purpose = "the reply";
    char *target = byte_builder_reserve(&reply->json, PROTO_MAX_LEAD_BYTES + head_bytes, error);
    if (!target) {
        return false;
    }
    size_t lead_bytes =
        is_for_stream ? proto_write_lead(target, STREAM_INFER_RESPONSE, size_bytes) : 0;
    reply->json.length = lead_bytes + protobuf_c_message_pack(head, (uint8_t *)target + lead_bytes);
    return true;
}

static bool write_response(struct reply_body *reply, const struct infer_result *result,
                           bool is_for_stream, struct region *region, struct error *error)
{
    const struct infer_request *request = result->request;
    struct output_field fields[MAX_MODEL_OUTPUTS];
    Inference__ModelInferResponse__InferOutputTensor *outputs[MAX_MODEL_OUTPUTS];
    for (size_t i = 0; i < request->output_count; i++) {
        if (!add_output(reply, result, i, &fields[i], region, error)) {
            return false;
        }
        outputs[i] = &fields[i].message;
    }
    Inference__ModelInferResponse__ParametersEntry *parameters[] = {(void *)&final_flag};
    Inference__ModelInferResponse head = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    head.model_name = as_utf8(result->model_name, region, error);
    head.model_version = (char *)result->model_version;
    head.id = request->id ? (char *)json_string_value(request->id) : head.id;
    head.n_parameters = is_for_stream;
    head.parameters = parameters;
    head.n_outputs = request->output_count;
    head.outputs = outputs;
    return head.model_name && write_head(reply, &head.base, is_for_stream, error);
}

bool infer_response_write(struct reply_body *reply, const struct infer_result *result,
                          bool is_for_stream, struct error *error)
{
    struct region region = {0};
    bool is_written = write_response(reply, result, is_for_stream, &region, error);
    region_release(&region);
    return is_written;
}

char *infer_response_pack_failure(const char *id, const char *message, const char *details,
                                  size_t *size_bytes, struct error *error)
{
    Inference__InferParameter value = INFERENCE__INFER_PARAMETER__INIT;
    value.parameter_choice_case = INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_STRING_PARAM;
    value.string_param = (char *)details;
    Inference__ModelInferResponse__ParametersEntry entry = final_flag;
    entry.key = "brine_error";
    entry.value = &value;
    Inference__ModelInferResponse__ParametersEntry *parameters[] = {(void *)&final_flag, &entry};
    Inference__ModelInferResponse response = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    response.id = id ? (char *)id : response.id;
    response.n_parameters = COUNT_OF(parameters);
    response.parameters = parameters;
    Inference__ModelStreamInferResponse failure = INFERENCE__MODEL_STREAM_INFER_RESPONSE__INIT;
    failure.error_message = (char *)message;
    failure.infer_response = &response;
    return proto_pack(&failure.base, size_bytes, error);
}
