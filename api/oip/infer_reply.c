#include "api/oip/infer_reply.h"

#include "api/oip/classification.h"
#include "api/wire/json_value.h"

int64_t infer_result_printed_count(const struct infer_result *result)
{
    int64_t count = 0;
    for (size_t i = 0; i < result->request->output_count; i++) {
        struct requested_output output = result->request->outputs[i];
        bool is_printed = !output.is_binary || output.class_count > 0;
        if (is_printed && output.index < result->outputs->output_count) {
            count += shape_element_count(&result->outputs->outputs[output.index].shape);
        }
    }
    return count;
}

/* One output in its declared dtype. */
struct prepared_output {
    struct output_description description;
    struct classification classes; /* its `scores` are the tensor, and its count may be 0 */
    struct tensor converted;
};

/* `prepared` starts zeroed. Release its converted tensor afterwards. */
static bool prepare_output(const struct infer_result *result, struct requested_output output,
                           struct prepared_output *prepared, struct error *error)
{
    const struct tensor_signature *declared = &result->signature->outputs[output.index];
    const struct tensor *tensor = bundle_borrow(result->outputs, output.index, error);
    if (tensor && declared->dtype != DTYPE_FP32 && tensor->dtype == DTYPE_FP32) {
        struct tensor *converted = &prepared->converted;
        tensor = tensor_from_fp32(tensor, declared->dtype, converted, error) ? converted : NULL;
    }
    if (!tensor) {
        return false;
    }
    /* Some models also take one sample without its batch axis. */
    bool is_batched = result->is_batched && tensor->shape.rank >= declared->shape.rank;
    prepared->classes =
        (struct classification){tensor, is_batched, output.class_count, result->labels,
                                output.index == 0 ? result->label_count : 0};
    bool is_ranked = output.class_count > 0;
    prepared->description = (struct output_description){
        .name = declared->name,
        .datatype = is_ranked ? "BYTES" : dtype_name(tensor->dtype),
        .shape = is_ranked ? classification_shape(&prepared->classes) : tensor->shape,
    };
    return true;
}

/* The reply takes a reference to `holder`, which may be NULL if there are no bytes. */
static bool add_bytes(struct reply_body *reply, struct span bytes, struct buffer *holder,
                      struct error *error)
{
    if (holder && !buffer_retain(holder, error)) {
        return false;
    }
    reply->binary_outputs[reply->binary_output_count++] =
        (struct binary_output){.bytes = bytes, .holder = holder};
    return true;
}

static bool add_binary(struct reply_body *reply, const struct classification *classes,
                       struct error *error)
{
    const struct tensor *tensor = classes->scores;
    if (classes->class_count == 0) {
        return add_bytes(reply, span_at(tensor_data(tensor), tensor_size_bytes(tensor)),
                         tensor->buffer, error);
    }
    struct byte_builder elements = {.purpose = "the reply"};
    struct json_writer binary = {&elements, error, false};
    classification_write(classes, true, &binary);
    bool is_added = !binary.has_failed &&
                    add_bytes(reply, byte_builder_span(&elements), elements.buffer, error);
    byte_builder_release(&elements);
    return is_added;
}

bool infer_reply_add_binary(struct reply_body *reply, const struct infer_result *result,
                            struct requested_output output, struct output_description *description,
                            struct error *error)
{
    struct prepared_output prepared = {0};
    bool is_added = prepare_output(result, output, &prepared, error) &&
                    add_binary(reply, &prepared.classes, error);
    *description = prepared.description;
    tensor_release(&prepared.converted);
    return is_added;
}

static void put_description(struct json_writer *json, const struct output_description *output)
{
    json_put(json, "{\"name\":");
    json_put_string(json, output->name);
    json_put_format(json, ",\"datatype\":\"%s\",\"shape\":", output->datatype);
    json_put_value(json, json_from_integers(output->shape.dims, output->shape.rank));
}

static void put_binary(struct reply_body *reply, struct json_writer *json,
                       const struct infer_result *result, struct requested_output output)
{
    struct output_description description;
    json->has_failed = json->has_failed ||
                       !infer_reply_add_binary(reply, result, output, &description, json->error);
    if (!json->has_failed) {
        put_description(json, &description);
        json_put_format(json, ",\"parameters\":{\"binary_data_size\":%zu}}",
                        reply->binary_outputs[reply->binary_output_count - 1].bytes.size_bytes);
    }
}

static void put_printed(struct json_writer *json, const struct infer_result *result,
                        struct requested_output output)
{
    struct prepared_output prepared = {0};
    json->has_failed = json->has_failed || !prepare_output(result, output, &prepared, json->error);
    if (!json->has_failed) {
        put_description(json, &prepared.description);
        json_put(json, ",\"data\":");
        if (output.class_count > 0) {
            classification_write(&prepared.classes, false, json);
        } else {
            json_put_flat(json, prepared.classes.scores);
        }
        json_put(json, "}");
    }
    tensor_release(&prepared.converted);
}

bool infer_reply_write(struct reply_body *reply, const struct infer_result *result,
                       struct error *error)
{
    struct json_writer json = {&reply->json, .error = error};
    reply->json.purpose = "the reply";
    json_put(&json, "{\"model_name\":");
    json_put_string(&json, result->model_name);
    json_put(&json, ",\"model_version\":");
    json_put_string(&json, result->model_version);
    if (result->request->id) {
        json_put(&json, ",\"id\":");
        json_put_value(&json, json_incref(result->request->id));
    }
    json_put(&json, ",\"outputs\":[");
    for (size_t i = 0; !json.has_failed && i < result->request->output_count; i++) {
        json_put(&json, i > 0 ? "," : "");
        struct requested_output output = result->request->outputs[i];
        if (output.is_binary) {
            put_binary(reply, &json, result, output);
        } else {
            put_printed(&json, result, output);
        }
    }
    json_put(&json, "]}");
    reply->binary_offset_bytes = reply->binary_output_count > 0 ? reply->json.length : 0;
    return !json.has_failed;
}
