#include "api/v1/predict_reply.h"

#include "api/tensor_json/json_writer.h"

#include <inttypes.h>

enum {
    WHOLE_OUTPUT = -1 /* in place of a row's index */
};

static bool is_padded(const struct infer_result *result, size_t output)
{
    return result->request->token_counts.buffer && result->signature->outputs[output].is_per_token;
}

/* Leaves out the padding that the server added. */
static void put_output(struct json_writer *json, const struct infer_result *result, size_t output,
                       int64_t row)
{
    struct tensor view = result->outputs->outputs[output];
    if (row == WHOLE_OUTPUT && is_padded(result, output)) {
        json_put(json, "[");
        for (row = 0; row < view.shape.dims[0]; row++) {
            json_put(json, row > 0 ? "," : "");
            put_output(json, result, output, row);
        }
        json_put(json, "]");
        return;
    }
    if (row != WHOLE_OUTPUT) {
        view = tensor_item(&view, row);
    }
    if (is_padded(result, output)) {
        view.shape.dims[0] = ((const int64_t *)tensor_data(&result->request->token_counts))[row];
    }
    json_put_nested(json, &view);
}

/* A single output is written alone, and several as an object. */
static void put_outputs(struct json_writer *json, const struct infer_result *result, int64_t row)
{
    const struct model_signature *signature = result->signature;
    if (signature->output_count == 1) {
        put_output(json, result, 0, row);
        return;
    }
    for (size_t i = 0; i < result->request->output_count; i++) {
        size_t output = result->request->outputs[i].index;
        json_put(json, i > 0 ? "," : "{");
        json_put_string(json, signature->outputs[output].name);
        json_put(json, ":");
        put_output(json, result, output, row);
    }
    json_put(json, "}");
}

static bool check_outputs(const struct infer_result *result, struct error *error)
{
    const struct infer_request *request = result->request;
    for (size_t i = 0; i < request->output_count; i++) {
        size_t output = request->outputs[i].index;
        const struct tensor *tensor = bundle_borrow(result->outputs, output, error);
        if (!tensor) {
            return false;
        }
        bool has_rows = tensor->shape.rank > 0 && tensor->shape.dims[0] == request->instance_count;
        if (request->reply_form == REPLY_PREDICTIONS && !has_rows) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "output '%s' has shape %s, not a row for each of %" PRId64
                        " instances: send 'inputs' instead",
                        result->signature->outputs[output].name, shape_text(&tensor->shape).text,
                        request->instance_count);
        }
    }
    return true;
}

bool predict_reply_write(struct reply_body *reply, const struct infer_result *result,
                         struct error *error)
{
    if (!check_outputs(result, error)) {
        return false;
    }
    struct json_writer json = {&reply->json, .error = error};
    reply->json.purpose = "the reply";
    if (result->request->reply_form == REPLY_OUTPUTS) {
        json_put(&json, "{\"outputs\":");
        put_outputs(&json, result, WHOLE_OUTPUT);
    } else {
        json_put(&json, "{\"predictions\":[");
        for (int64_t row = 0; row < result->request->instance_count; row++) {
            json_put(&json, row > 0 ? "," : "");
            put_outputs(&json, result, row);
        }
        json_put(&json, "]");
    }
    json_put(&json, "}");
    return !json.has_failed;
}
