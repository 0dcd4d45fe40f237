/* A gRPC message, read as a ModelInferRequest for each of a few models, and as a request for
 * reflection. A request that is taken must mean the same to protobuf-c. The bytes are also read as
 * a deadline, and sent back as an error's text. */
#include "api/grpc/grpc_status.h"
#include "api/grpc/infer_message.h"
#include "api/grpc/reflection.h"
#include "tests/fuzz/support/requests.h"
#include "tests/fuzz/target.h"

#include <inference.pb-c.h>
#include <reflection.pb-c.h>
#include <stdlib.h>

static void require_same_input(const struct tensor *tensor,
                               const Inference__ModelInferRequest__InferInputTensor *input,
                               const ProtobufCBinaryData *raw)
{
    REQUIRE((size_t)tensor->shape.rank == input->n_shape);
    for (size_t axis = 0; axis < input->n_shape; axis++) {
        REQUIRE(tensor->shape.dims[axis] == input->shape[axis]);
    }
    size_t size_bytes = tensor_size_bytes(tensor);
    if (raw && size_bytes > 0 && tensor->dtype != DTYPE_BOOL &&
        strcmp(input->datatype, dtype_name(tensor->dtype)) == 0) {
        REQUIRE(raw->len == size_bytes && memcmp(raw->data, tensor_data(tensor), size_bytes) == 0);
    }
}

static void require_same_meaning(const struct infer_request *request, struct span message,
                                 const struct model_signature *signature, struct region *region)
{
    struct error error;
    const Inference__ModelInferRequest *other =
        proto_unpack(&inference__model_infer_request__descriptor, message, region, &error);
    for (size_t i = 0; other && i < other->n_inputs; i++) {
        size_t index;
        REQUIRE(
            infer_request_find_tensor(signature, false, other->inputs[i]->name, &index, &error));
        require_same_input(&request->inputs[index], other->inputs[i],
                           other->n_raw_input_contents ? &other->raw_input_contents[i] : NULL);
    }
}

static void read_inference(struct span message, struct region *region)
{
    struct infer_envelope envelope = infer_message_preview(message);
    REQUIRE(envelope.raw_offset_bytes <= message.size_bytes);
    struct error error = {0};
    if (!infer_message_open(message, &envelope, &error)) {
        require_refusal(&error);
        return;
    }
    for (size_t model = 0; model < SIGNATURE_COUNT; model++) {
        struct infer_request request = {0};
        if (infer_message_read(&request, message, NULL, &signatures[model], &error)) {
            require_sound(&request, &signatures[model]);
            require_same_meaning(&request, message, &signatures[model], region);
        } else {
            require_refusal(&error);
        }
        infer_request_release(&request);
    }
}

static void read_reflection(struct span message, struct region *region)
{
    struct error error = {0};
    const ProtobufCMessage *request = proto_unpack(
        &grpc__reflection__v1__server_reflection_request__descriptor, message, region, &error);
    if (!request) {
        require_refusal(&error);
        return;
    }
    size_t size_bytes;
    char *reply = reflection_answer(request, &size_bytes, &error);
    REQUIRE(reply && size_bytes > 0);
    free(reply);
}

static void require_fit_for_header(const char *value)
{
    for (; *value; value++) {
        REQUIRE(*value >= ' ' && *value <= '~');
    }
}

static void read_as_text(struct span message)
{
    struct error error;
    RAISE(&error, ERROR_INVALID_ARGUMENT, "%.*s", (int)message.size_bytes, message.bytes);
    char value[GRPC_MAX_TRAILER_BYTES];
    grpc_format_message(value, error.message);
    require_fit_for_header(value);
    grpc_format_details(value, &error, NULL, false);
    require_fit_for_header(value);
    json_t *details = json_loads(value, 0, NULL);
    REQUIRE(details);
    json_decref(details);

    uint64_t duration_ns;
    struct error refusal;
    REQUIRE(!grpc_read_timeout(error.message, &duration_ns, &refusal) || duration_ns <= INT64_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    uint8_t *bytes = exact_copy(data, size_bytes);
    struct span message = size_bytes ? span_at(bytes, size_bytes) : SPAN("");
    struct region region = {0};
    read_inference(message, &region);
    read_reflection(message, &region);
    read_as_text(message);
    region_release(&region);
    free(bytes);
    require_no_buffers();
    return 0;
}
