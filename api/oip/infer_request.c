#include "api/oip/infer_request.h"

#include "api/oip/parameters.h"
#include "api/tensor_json/json_data.h"
#include "api/wire/number_text.h"
#include "engine/serving/signature_check.h"

#include <math.h>
#include <string.h>

struct parser {
    const struct model_signature *signature;
    struct infer_request *request;
    struct request_json json;
    struct span binary;    /* the bytes that no input has claimed yet */
    struct buffer *holder; /* holds those bytes, if tensors may share it */
};

bool infer_body_frame(struct infer_body *body, const char *bytes, size_t size_bytes,
                      const char *json_length, struct error *error)
{
    uint64_t json_bytes = size_bytes;
    if (size_bytes == 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the request has no body");
    }
    if (json_length) {
        const char *end = json_length + strlen(json_length);
        if (number_read_unsigned(json_length, end, &json_bytes) != end || json_bytes > size_bytes) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        JSON_LENGTH_HEADER " is '%.40s', but must be a number from 0 to the "
                                           "body's length, %zu",
                        json_length, size_bytes);
        }
    }
    *body = (struct infer_body){bytes, size_bytes, json_bytes, NULL};
    return true;
}

size_t infer_body_lead_bytes(const char *json_length)
{
    uint64_t json_bytes = 0;
    if (json_length) {
        number_read_unsigned(json_length, json_length + strlen(json_length), &json_bytes);
    }
    return -json_bytes % BUFFER_ALIGNMENT_BYTES;
}

bool infer_request_find_tensor(const struct model_signature *signature, bool is_output,
                               const char *name, size_t *index, struct error *error)
{
    const struct tensor_signature *tensors = is_output ? signature->outputs : signature->inputs;
    size_t count = is_output ? signature->output_count : signature->input_count;
    for (*index = 0; *index < count; ++*index) {
        if (strcmp(name, tensors[*index].name) == 0) {
            return true;
        }
    }
    RAISE(error, is_output ? ERROR_INVALID_OUTPUT : ERROR_INVALID_ARGUMENT,
          "the model has no %s '%.100s'; it has", is_output ? "output" : "input", name);
    for (size_t i = 0; i < count; i++) {
        error_append(error, "%s '%s'", i ? "," : "", tensors[i].name);
    }
    return false;
}

/* Finds the tensor that `item` names among the model's inputs or its outputs. */
static bool find_tensor(const struct model_signature *signature, bool is_output,
                        struct json_field item, size_t *index, struct error *error)
{
    const char *name = json_string_value(json_required(json_get(item, "name"), JSON_STRING).value);
    return name && infer_request_find_tensor(signature, is_output, name, index, error);
}

void infer_request_want_all_outputs(struct infer_request *request,
                                    const struct model_signature *signature, bool is_binary)
{
    request->output_count = signature->output_count;
    request->wants_all_outputs = true;
    for (size_t i = 0; i < signature->output_count; i++) {
        request->outputs[i] = (struct requested_output){.index = i, .is_binary = is_binary};
    }
}

bool infer_request_add_output(struct infer_request *request,
                              const struct model_signature *signature,
                              struct requested_output output, struct error *error)
{
    const struct tensor_signature *wanted = &signature->outputs[output.index];
    if (output.class_count > 0 && wanted->is_per_token) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "'classification' ranks a whole row, but output '%s' has values for each token",
                    wanted->name);
    }
    for (size_t i = 0; i < request->output_count; i++) {
        if (request->outputs[i].index == output.index) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "output '%s' is asked for twice",
                        wanted->name);
        }
    }
    request->outputs[request->output_count++] = output;
    return true;
}

static bool read_output(struct parser *parser, struct json_field item, bool is_binary_by_default,
                        struct error *error)
{
    struct requested_output output = {0};
    if (!find_tensor(parser->signature, true, item, &output.index, error)) {
        return false;
    }
    struct json_field parameters = parameters_find(item, true);
    output.is_binary = json_as_flag(json_get(parameters, "binary_data"), is_binary_by_default);
    output.class_count = parameters_read_count(parameters, "classification");
    return json_is_sound(item) &&
           infer_request_add_output(parser->request, parser->signature, output, error);
}

static bool read_outputs(struct parser *parser, struct json_field root,
                         struct json_field parameters, struct error *error)
{
    bool is_binary = json_as_flag(json_get(parameters, "binary_data_output"), false);
    struct json_field outputs = json_typed(json_get(root, "outputs"), JSON_ARRAY);
    if (json_array_size(outputs.value) == 0) {
        infer_request_want_all_outputs(parser->request, parser->signature, is_binary);
    }
    JSON_FOR_EACH (item, outputs) {
        if (!read_output(parser, item, is_binary, error)) {
            return false;
        }
    }
    return json_is_sound(root);
}

static bool is_whole_number(const json_t *value)
{
    return json_is_number(value) && json_number_value(value) == trunc(json_number_value(value));
}

static bool read_shape(struct json_field item, struct shape *shape, struct error *error)
{
    const json_t *sizes = json_required(json_get(item, "shape"), JSON_ARRAY).value;
    if (!sizes) {
        return false;
    }
    if (json_array_size(sizes) > MAX_RANK) {
        return FAIL(error, ERROR_INVALID_DIMENSION, "the shape has %zu dimensions; the most is %d",
                    json_array_size(sizes), MAX_RANK);
    }
    shape->rank = (int)json_array_size(sizes);
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *size = json_array_get(sizes, axis);
        if (!is_whole_number(size)) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "dimension %d is not an integer", axis);
        }
        if (fabs(json_number_value(size)) > 0x1p53) { /* past this it was not read exactly */
            return FAIL(error, ERROR_INVALID_DIMENSION, "dimension %d is %g, which overflows", axis,
                        json_number_value(size));
        }
        shape->dims[axis] = (int64_t)json_number_value(size);
    }
    return true;
}

static bool read_datatype(struct json_field item, struct input_layout *layout, struct error *error)
{
    const json_t *name = json_required(json_get(item, "datatype"), JSON_STRING).value;
    return name && input_read_datatype(layout, json_string_value(name), error);
}

static bool read_binary_data(struct parser *parser, const json_t *size,
                             const struct input_layout *layout, struct tensor *tensor,
                             struct error *error)
{
    double claimed_bytes = json_number_value(size);
    if (!is_whole_number(size) || claimed_bytes < 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'binary_data_size' is %g, not a byte count",
                    claimed_bytes);
    }
    const char *bytes = parser->binary.bytes;
    size_t left_bytes = parser->binary.size_bytes;
    if (claimed_bytes > (double)left_bytes) {
        RAISE(error, ERROR_BUFFER_TOO_SMALL,
              "'binary_data_size' is %.16g, but the body has %zu bytes left for it", claimed_bytes,
              left_bytes);
        error->expected_bytes = (int64_t)fmin(claimed_bytes, 0x1p62);
        error->actual_bytes = (int64_t)left_bytes;
        return false;
    }
    parser->binary = span_after(parser->binary, (size_t)claimed_bytes);
    return input_from_binary(layout, bytes, (size_t)claimed_bytes, parser->holder, tensor, error);
}

static bool read_data(struct parser *parser, struct json_field item, struct span data_text,
                      const struct input_layout *layout, struct tensor *tensor, struct error *error)
{
    struct json_field parameters = parameters_find(item, false);
    const json_t *binary_size =
        json_typed(json_get(parameters, "binary_data_size"), JSON_REAL).value;
    const json_t *data = json_typed(json_get(item, "data"), JSON_ARRAY).value;
    if (!json_is_sound(item)) {
        return false;
    }
    if (!data == !binary_size) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "give either 'data' or the parameter 'binary_data_size'");
    }
    if (binary_size) {
        return read_binary_data(parser, binary_size, layout, tensor, error);
    }
    if (!data_text.bytes) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "write the keys 'inputs' and 'data' without escapes");
    }
    return json_data_read(layout, parser->json.text, data_text, tensor, error);
}

bool infer_request_blame_input(const struct tensor_signature *input, struct error *error)
{
    error_add_context(error, "input '%s'", input->name);
    return false;
}

static bool read_input(struct parser *parser, struct json_field item, struct span data_text,
                       struct error *error)
{
    size_t index;
    if (!find_tensor(parser->signature, false, item, &index, error)) {
        return false;
    }
    const struct tensor_signature *input = &parser->signature->inputs[index];
    struct tensor *tensor = &parser->request->inputs[index];
    if (tensor->buffer) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "input '%s' is given twice", input->name);
    }
    struct input_layout layout = {.model_dtype = input->dtype};
    if (!read_datatype(item, &layout, error) || !read_shape(item, &layout.shape, error)) {
        return infer_request_blame_input(input, error);
    }
    if (!signature_check_shape(input, &layout.shape, error)) {
        return false;
    }
    return read_data(parser, item, data_text, &layout, tensor, error) ||
           infer_request_blame_input(input, error);
}

static bool read_inputs(struct parser *parser, struct json_field root, struct error *error)
{
    struct json_field inputs = json_required(json_get(root, "inputs"), JSON_ARRAY);
    if (json_array_size(inputs.value) > MAX_MODEL_INPUTS) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "'inputs' has %zu items, but is a list of tensors, and the model takes %zu",
                    json_array_size(inputs.value), parser->signature->input_count);
    }
    JSON_FOR_EACH (item, inputs) {
        if (!read_input(parser, item, parser->json.data[item.index], error)) {
            return false;
        }
    }
    if (parser->binary.size_bytes > 0) {
        return JSON_FAIL(root, ERROR_INVALID_ARGUMENT,
                         "the body ends with %zu bytes that no 'binary_data_size' accounts for",
                         parser->binary.size_bytes);
    }
    return json_is_sound(root);
}

static bool read_json_request(struct infer_request *request, const struct infer_body *body,
                              const struct model_signature *signature, struct error *error)
{
    struct parser parser = {
        .signature = signature,
        .request = request,
        .binary = {body->bytes + body->json_bytes, body->size_bytes - body->json_bytes},
        /* A tensor that shares the body keeps the JSON in memory too. */
        .holder = body->json_bytes <= body->size_bytes / 2 ? body->buffer : NULL,
    };
    if (!request_json_parse(&parser.json, span_at(body->bytes, body->json_bytes), false, error)) {
        return false;
    }
    struct json_field root = JSON_REQUEST(parser.json.root, error);
    const json_t *id = json_typed(json_get(root, "id"), JSON_STRING).value;
    struct json_field parameters = parameters_find(root, false);
    bool is_read = parameters_read_schedule(parameters, request) &&
                   read_outputs(&parser, root, parameters, error) &&
                   read_inputs(&parser, root, error);
    if (is_read) {
        request->id = json_incref((json_t *)id);
    }
    json_decref(parser.json.root);
    return is_read;
}

/* The body's size decides one free dimension. Where there are two, the batch is 1. */
static bool find_raw_shape(const struct tensor_signature *input, size_t size_bytes,
                           struct shape *shape, struct error *error)
{
    *shape = input->shape;
    int free_axis = -1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != FREE_DIMENSION) {
            continue;
        }
        if (free_axis > 0) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "a raw request cannot tell the free dimensions of input '%s', %s",
                        input->name, shape_text(&input->shape).text);
        }
        shape->dims[axis] = 1;
        free_axis = axis;
    }
    size_t step_bytes = (size_t)shape_element_count(shape) * dtype_size_bytes(input->dtype);
    if (free_axis >= 0 && step_bytes > 0 && size_bytes > step_bytes) {
        shape->dims[free_axis] = (int64_t)(size_bytes / step_bytes);
    }
    return true;
}

static bool read_raw_request(struct infer_request *request, const struct infer_body *body,
                             const struct model_signature *signature, struct error *error)
{
    const struct tensor_signature *input = &signature->inputs[0];
    struct input_layout layout = {.sent_dtype = input->dtype, .model_dtype = input->dtype};
    if (!find_raw_shape(input, body->size_bytes, &layout.shape, error) ||
        !signature_check_shape(input, &layout.shape, error)) {
        return false;
    }
    infer_request_want_all_outputs(request, signature, true);
    return input_from_binary(&layout, body->bytes, body->size_bytes, body->buffer,
                             &request->inputs[0], error) ||
           infer_request_blame_input(input, error);
}

/* Returns the name of an absent input that the output needs, or NULL. */
static const char *find_lacking_input(const struct infer_request *request,
                                      const struct model_signature *signature, size_t output)
{
    for (size_t i = 0; i < signature->input_count; i++) {
        if (signature->outputs[output].needed_inputs >> i & 1 && !request->inputs[i].buffer) {
            return signature->inputs[i].name;
        }
    }
    return NULL;
}

static bool keep_possible_outputs(struct infer_request *request,
                                  const struct model_signature *signature, struct error *error)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < request->output_count; i++) {
        size_t output = request->outputs[i].index;
        const char *lacking = find_lacking_input(request, signature, output);
        if (!lacking) {
            request->outputs[kept_count++] = request->outputs[i];
        } else if (!request->wants_all_outputs) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "input '%s' is missing, which output '%s' needs", lacking,
                        signature->outputs[output].name);
        }
    }
    request->output_count = kept_count;
    return true;
}

bool infer_request_check_complete(struct infer_request *request,
                                  const struct model_signature *signature, struct error *error)
{
    for (size_t i = 0; i < signature->input_count; i++) {
        if (!request->inputs[i].buffer && !signature->inputs[i].is_optional) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "input '%s' is missing",
                        signature->inputs[i].name);
        }
    }
    return keep_possible_outputs(request, signature, error);
}

bool infer_request_parse(struct infer_request *request, const struct infer_body *body,
                         const struct model_signature *signature, struct error *error)
{
    bool is_read = body->json_bytes == 0 ? read_raw_request(request, body, signature, error)
                                         : read_json_request(request, body, signature, error);
    return is_read && infer_request_check_complete(request, signature, error);
}

void infer_request_release(struct infer_request *request)
{
    tensors_release(request->inputs, MAX_MODEL_INPUTS);
    tensor_release(&request->token_counts);
    json_decref(request->id);
    request->id = NULL;
}
