#include "api/grpc/infer_message.h"

#include "api/grpc/proto_message.h"
#include "api/grpc/typed_contents.h"
#include "api/oip/parameters.h"
#include "api/wire/json_value.h"
#include "engine/core/allocate.h"
#include "engine/core/text/utf8.h"
#include "engine/serving/signature_check.h"

#include <inference.pb-c.h>

/* The numbers of fields, as in protos/inference.proto. */
enum {
    REQUEST_MODEL_NAME = 1,
    REQUEST_MODEL_VERSION,
    REQUEST_ID,
    REQUEST_PARAMETERS,
    REQUEST_INPUTS,
    REQUEST_OUTPUTS,
    REQUEST_RAW_CONTENTS,
};
enum {
    INPUT_NAME = 1,
    INPUT_DATATYPE,
    INPUT_SHAPE,
    INPUT_PARAMETERS,
    INPUT_CONTENTS,
};
enum {
    OUTPUT_NAME = 1,
    OUTPUT_PARAMETERS,
};

enum {
    MAX_FIELD_COUNT = 1024,
    MAX_NAME_BYTES = 1024,
};

struct reader {
    const struct model_signature *signature;
    struct infer_request *request;
    struct buffer *holder;
    struct span raw_rest;   /* of the message, after the raw tensors that inputs have claimed */
    size_t parameter_bytes; /* of the request, its inputs and its outputs together */
    struct region region;
};

struct infer_envelope infer_message_preview(struct span start)
{
    struct infer_envelope envelope = {SPAN(""), SPAN(""), SPAN(""), 0};
    struct span *const texts[] = {
        [REQUEST_MODEL_NAME] = &envelope.model_name,
        [REQUEST_MODEL_VERSION] = &envelope.model_version,
        [REQUEST_ID] = &envelope.id,
    };
    bool has_passed_version = false;
    struct span rest = start;
    struct proto_field field;
    for (int i = 0; i < MAX_FIELD_COUNT && proto_take_lead(&rest, &field); i++) {
        has_passed_version = has_passed_version || field.number > REQUEST_MODEL_VERSION;
        if (field.number == REQUEST_RAW_CONTENTS) {
            envelope.raw_offset_bytes = (size_t)(field.bytes.bytes - start.bytes);
            break;
        }
        if (field.number < COUNT_OF(texts) && field.bytes.size_bytes <= rest.size_bytes) {
            *texts[field.number] = field.bytes;
        }
        rest = span_after(rest, field.bytes.size_bytes);
    }
    envelope.model_name.size_bytes *= has_passed_version;
    return envelope;
}

/* The fields up to `last_number` must be delimited, but for a shape, which may be unpacked. */
static bool check_fields(struct span message, uint32_t last_number, uint32_t shape_number,
                         const char *type, struct error *error)
{
    struct proto_field field;
    for (int count = 0; message.size_bytes > 0; count++) {
        if (!proto_take_field(&message, &field) ||
            (field.number <= last_number && field.type != WIRE_DELIMITED &&
             (field.number != shape_number || field.type != WIRE_VARINT))) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "the message is not a valid %s", type);
        }
        if (count == MAX_FIELD_COUNT) {
            return FAIL(error, ERROR_TOO_LARGE, "the %s has over %d fields", type, MAX_FIELD_COUNT);
        }
    }
    return true;
}

static bool find_text(struct span message, uint32_t number, const char *key, struct span *text,
                      struct error *error)
{
    *text = proto_find(message, number);
    if (text->size_bytes > MAX_NAME_BYTES) {
        return FAIL(error, ERROR_TOO_LARGE, "'%s' is over %d bytes", key, MAX_NAME_BYTES);
    }
    return (utf8_valid_bytes(*text) == text->size_bytes && !span_contains(*text, SPAN("\0"))) ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' must be UTF-8 text with no zero byte", key);
}

static bool copy_text(struct span message, uint32_t number, const char *key,
                      char target[MAX_NAME_BYTES + 1], struct error *error)
{
    struct span text;
    if (!find_text(message, number, key, &text, error)) {
        return false;
    }
    *(char *)mempcpy(target, text.bytes, text.size_bytes) = '\0';
    return true;
}

bool infer_message_open(struct span message, struct infer_envelope *envelope, struct error *error)
{
    envelope->raw_offset_bytes = 0;
    return check_fields(message, REQUEST_RAW_CONTENTS, 0, "ModelInferRequest", error) &&
           find_text(message, REQUEST_MODEL_NAME, "model_name", &envelope->model_name, error) &&
           find_text(message, REQUEST_MODEL_VERSION, "model_version", &envelope->model_version,
                     error) &&
           find_text(message, REQUEST_ID, "id", &envelope->id, error);
}

/* As the JSON of a request would have it, where every number is a real. */
static json_t *describe_parameter(const Inference__InferParameter *parameter)
{
    switch (parameter ? parameter->parameter_choice_case : 0) {
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM:
        return json_boolean(parameter->bool_param);
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_INT64_PARAM:
        return json_real((double)parameter->int64_param);
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_UINT64_PARAM:
        return json_real((double)parameter->uint64_param);
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_DOUBLE_PARAM:
        return json_from_double(parameter->double_param);
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_STRING_PARAM:
        return json_from_text(parameter->string_param);
    default:
        return json_null();
    }
}

static bool add_parameter(struct reader *reader, struct span bytes, json_t **owner,
                          struct error *error)
{
    reader->parameter_bytes += bytes.size_bytes;
    if (reader->parameter_bytes > PROTO_MAX_UNPACKED_BYTES) {
        return FAIL(error, ERROR_TOO_LARGE, "the request's parameters are over %s",
                    size_text(PROTO_MAX_UNPACKED_BYTES).text);
    }
    const Inference__ModelInferRequest__ParametersEntry *entry =
        proto_unpack(&inference__model_infer_request__parameters_entry__descriptor, bytes,
                     &reader->region, error);
    /* Each request has one reply, which is final and never empty, so this asks for nothing. */
    if (!entry || strcmp(entry->key, "triton_enable_empty_final_response") == 0) {
        return entry != NULL;
    }
    if (!*owner) {
        *owner = json_pack("{s:{}}", "parameters");
    }
    return JSON_CHECK(json_object_set_new_nocheck(json_object_get(*owner, "parameters"), entry->key,
                                                  describe_parameter(entry->value)) == 0,
                      error);
}

/* Gives parameters.h what it checks in JSON: an object with "parameters", or NULL if there are
 * none. Release that after a failure too. */
static bool gather_parameters(struct reader *reader, struct span message, uint32_t number,
                              json_t **owner, struct error *error)
{
    *owner = NULL;
    PROTO_FOR_EACH (field, message) {
        if (field.number == number && !add_parameter(reader, field.bytes, owner, error)) {
            return false;
        }
    }
    return true;
}

static bool read_schedule(struct reader *reader, struct span message, struct error *error)
{
    json_t *owner;
    bool is_read =
        gather_parameters(reader, message, REQUEST_PARAMETERS, &owner, error) &&
        (!owner || parameters_read_schedule(parameters_find(JSON_REQUEST(owner, error), false),
                                            reader->request));
    json_decref(owner);
    return is_read;
}

/* `class_count` is NULL for an input. */
static bool read_tensor_parameters(struct reader *reader, struct span tensor, uint32_t number,
                                   uint64_t *class_count, struct error *error)
{
    json_t *owner;
    bool is_read = gather_parameters(reader, tensor, number, &owner, error);
    if (is_read && owner) {
        struct json_field root = JSON_REQUEST(owner, error);
        struct json_field parameters = parameters_find(root, class_count != NULL);
        if (class_count) {
            *class_count = parameters_read_count(parameters, "classification");
        }
        is_read = json_is_sound(root);
    }
    json_decref(owner);
    return is_read;
}

static bool read_output(struct reader *reader, struct span item, struct error *error)
{
    char name[MAX_NAME_BYTES + 1];
    struct requested_output output = {.is_binary = true};
    return check_fields(item, OUTPUT_PARAMETERS, 0, "InferRequestedOutputTensor", error) &&
           copy_text(item, OUTPUT_NAME, "name", name, error) &&
           infer_request_find_tensor(reader->signature, true, name, &output.index, error) &&
           read_tensor_parameters(reader, item, OUTPUT_PARAMETERS, &output.class_count, error) &&
           infer_request_add_output(reader->request, reader->signature, output, error);
}

static bool read_shape(struct span item, struct shape *shape, struct error *error)
{
    PROTO_FOR_EACH (field, item) {
        for (uint64_t size; field.number == INPUT_SHAPE && field.bytes.size_bytes > 0;) {
            if (!proto_take_varint(&field.bytes, &size)) {
                return FAIL(error, ERROR_INVALID_ARGUMENT, "'shape' is not a list of integers");
            }
            if (shape->rank == MAX_RANK) {
                return FAIL(error, ERROR_INVALID_DIMENSION, "the shape has over %d dimensions",
                            MAX_RANK);
            }
            shape->dims[shape->rank++] = (int64_t)size;
        }
    }
    return true;
}

/* Sets `bytes` to the next raw tensor, if there is one. */
static bool take_raw_contents(struct reader *reader, struct span *bytes)
{
    for (struct proto_field field; proto_take_field(&reader->raw_rest, &field);) {
        if (field.number == REQUEST_RAW_CONTENTS) {
            *bytes = field.bytes;
            return true;
        }
    }
    return false;
}

static bool read_data(struct reader *reader, struct span item, const struct input_layout *layout,
                      struct tensor *tensor, struct error *error)
{
    struct span raw;
    if (!take_raw_contents(reader, &raw)) {
        return typed_contents_read(layout, item, INPUT_CONTENTS, reader->holder, tensor, error);
    }
    if (proto_find(item, INPUT_CONTENTS).size_bytes > 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "give either 'contents' or 'raw_input_contents', for all inputs alike");
    }
    return input_from_binary(layout, raw.bytes, raw.size_bytes, reader->holder, tensor, error);
}

static bool read_input(struct reader *reader, struct span item, struct error *error)
{
    char name[MAX_NAME_BYTES + 1];
    size_t index;
    if (!check_fields(item, INPUT_CONTENTS, INPUT_SHAPE, "InferInputTensor", error) ||
        !copy_text(item, INPUT_NAME, "name", name, error) ||
        !infer_request_find_tensor(reader->signature, false, name, &index, error)) {
        return false;
    }
    const struct tensor_signature *input = &reader->signature->inputs[index];
    struct tensor *tensor = &reader->request->inputs[index];
    if (tensor->buffer) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "input '%s' is given twice", input->name);
    }
    char datatype[MAX_NAME_BYTES + 1];
    struct input_layout layout = {.model_dtype = input->dtype};
    if (!copy_text(item, INPUT_DATATYPE, "datatype", datatype, error) ||
        !input_read_datatype(&layout, datatype, error) || !read_shape(item, &layout.shape, error) ||
        !read_tensor_parameters(reader, item, INPUT_PARAMETERS, NULL, error)) {
        return infer_request_blame_input(input, error);
    }
    return signature_check_shape(input, &layout.shape, error) &&
           (read_data(reader, item, &layout, tensor, error) ||
            infer_request_blame_input(input, error));
}

static bool check_raw_count(struct span message, struct error *error)
{
    size_t input_count = 0;
    size_t raw_count = 0;
    PROTO_FOR_EACH (field, message) {
        input_count += field.number == REQUEST_INPUTS;
        raw_count += field.number == REQUEST_RAW_CONTENTS;
    }
    return raw_count == 0 || raw_count == input_count ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "'raw_input_contents' has %zu items and 'inputs' has %zu: give one for each input, "
                "or none",
                raw_count, input_count);
}

static bool read_tensors(struct reader *reader, struct span message, struct error *error)
{
    PROTO_FOR_EACH (field, message) {
        if ((field.number == REQUEST_INPUTS && !read_input(reader, field.bytes, error)) ||
            (field.number == REQUEST_OUTPUTS && !read_output(reader, field.bytes, error))) {
            return false;
        }
    }
    if (reader->request->output_count == 0) {
        infer_request_want_all_outputs(reader->request, reader->signature, true);
    }
    return true;
}

bool infer_message_read(struct infer_request *request, struct span message, struct buffer *holder,
                        const struct model_signature *signature, struct error *error)
{
    struct span id = proto_find(message, REQUEST_ID);
    request->id = id.size_bytes > 0 ? json_stringn_nocheck(id.bytes, id.size_bytes) : NULL;
    struct reader reader = {
        .signature = signature, .request = request, .holder = holder, .raw_rest = message};
    bool is_read = JSON_CHECK(request->id || id.size_bytes == 0, error) &&
                   read_schedule(&reader, message, error) && check_raw_count(message, error) &&
                   read_tensors(&reader, message, error) &&
                   infer_request_check_complete(request, signature, error);
    region_release(&reader.region);
    return is_read;
}
