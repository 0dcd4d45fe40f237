/* `brine inspect --json`, printed one tensor to a line, so that no document holds them all. */
#include "api/admin/metadata.h"
#include "api/wire/error_body.h"
#include "api/wire/json_value.h"
#include "server/cli/inspection.h"

#include <stdio.h>

/* A NULL element becomes JSON's null. */
static json_t *describe_element(enum dtype dtype, const void *element)
{
    if (!element) {
        return json_null();
    }
    int64_t integer = dtype_is_float(dtype) ? 0 : dtype_read_integer(dtype, element);
    bool is_past_jansson = dtype == DTYPE_UINT64 && integer < 0; /* its integers are signed */
    if (dtype_is_float(dtype) || is_past_jansson) {
        return json_from_double(dtype_read_double(dtype, element));
    }
    return json_integer(integer);
}

static json_t *describe_stats(enum dtype dtype, const struct tensor_stats *stats)
{
    json_t *first = json_array();
    for (int i = 0; i < stats->first_count; i++) {
        first = json_appended(first, describe_element(dtype, stats->first[i]));
    }
    if (!stats->has_totals) {
        return json_pack("{s:n, s:n, s:n, s:n, s:o}", "sum", "min", "max", "nan_count", "first",
                         first);
    }
    json_t *min = describe_element(dtype, stats->min);
    json_t *max = describe_element(dtype, stats->max);
    return json_pack("{s:o, s:o, s:o, s:I, s:o}", "sum", json_from_double(stats->sum), "min", min,
                     "max", max, "nan_count", (json_int_t)stats->nan_count, "first", first);
}

static json_t *describe_tensor(const struct inspection *inspection, size_t index)
{
    const struct checkpoint_tensor *named = &inspection->checkpoint->tensors[index];
    const struct tensor *tensor = &named->tensor;
    json_t *shape = json_from_integers(tensor->shape.dims, tensor->shape.rank);
    json_t *strides = json_from_integers(tensor->strides, tensor->shape.rank);
    json_t *description =
        json_pack("{s:o, s:s, s:o, s:o, s:I, s:o, s:I}", "name", json_from_text(named->name),
                  "dtype", dtype_name(named->saved_dtype), "shape", shape, "stride", strides,
                  "offset", (json_int_t)tensor->offset, "path", json_from_text(named->storage_path),
                  "storage_size", (json_int_t)named->storage_element_count);
    if (inspection->stats &&
        json_object_update_new(
            description, describe_stats(named->saved_dtype, &inspection->stats[index])) != 0) {
        json_decref(description);
        return NULL;
    }
    return description;
}

static json_t *describe_signature(const struct tensor_signature *tensors, size_t count)
{
    json_t *array = metadata_of_tensors(tensors, count);
    for (size_t i = 0; i < count; i++) {
        if (tensors[i].is_optional &&
            json_object_set_new(json_array_get(array, i), "optional", json_true()) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static json_t *describe_model(const struct inspection *inspection)
{
    const struct model_definition *definition = inspection->definition;
    const struct model_locations *found = inspection->versions;
    const struct model_signature *signature = &definition->signature;
    json_t *inputs = describe_signature(signature->inputs, signature->input_count);
    json_t *outputs = describe_signature(signature->outputs, signature->output_count);
    json_t *notes = json_array();
    for (size_t i = 0; i < definition->note_count; i++) {
        notes = json_appended(notes, json_from_text(definition->notes[i]));
    }
    json_t *versions = json_array();
    for (size_t i = 0; i < found->count; i++) {
        versions = json_appended(versions, json_string(found->items[i].version));
    }
    return json_pack("{s:o, s:o, s:s, s:o, s:o, s:o, s:I, s:o}", "name",
                     json_from_text(found->items[0].name), "versions", versions, "default_version",
                     default_location(found->items, found->count)->version, "architecture",
                     json_from_text(definition->architecture), "inputs", inputs, "outputs", outputs,
                     "label_count", (json_int_t)definition->label_count, "notes", notes);
}

/* Releases `value`. */
static bool print_value(json_t *value, struct error *error)
{
    json_dumpf(value, stdout, JSON_ENCODE_ANY);
    bool is_printed = JSON_CHECK(value, error);
    json_decref(value);
    return is_printed;
}

bool inspection_print_json(const struct inspection *inspection, struct error *error)
{
    fputs("{\"tensors\": [", stdout);
    for (size_t i = 0; i < inspection->checkpoint->tensor_count; i++) {
        fputs(i > 0 ? ",\n" : "\n", stdout);
        if (!print_value(describe_tensor(inspection, i), error)) {
            return false;
        }
    }
    fputs("\n], \"model\": ", stdout);
    if (!inspection->definition) {
        struct error_body body;
        error_body_format(&body, &inspection->refusal, NULL, false);
        fputs(body.text, stdout);
    } else if (!print_value(describe_model(inspection), error)) {
        return false;
    }
    const char *advice = inspection->definition ? NULL : inspection->refusal.advice;
    if (advice) {
        fputs(", \"advice\": ", stdout);
        if (!print_value(json_string(advice), error)) {
            return false;
        }
    }
    puts("}");
    return true;
}
