#include "api/admin/metadata.h"

#include "api/wire/json_value.h"
#include "engine/prep/rows/columns.h"

#include <string.h>

json_t *metadata_of_server(void)
{
    return json_pack("{s:s, s:s, s:[s, s, s, s, s, s]}", "name", "brine", "version", BRINE_VERSION,
                     "extensions", "binary_tensor_data", "classification", "model_configuration",
                     "model_repository", "schedule_policy", "statistics");
}

json_t *metadata_of_model(const struct model *model, const struct model_list *versions)
{
    const struct model_signature *signature = &model->definition->signature;
    json_t *numbers = json_array();
    for (size_t i = 0; i < versions->count; i++) {
        numbers = json_appended(numbers, json_string(versions->items[i]->version));
    }
    json_t *inputs = metadata_of_tensors(signature->inputs, signature->input_count);
    json_t *outputs = metadata_of_tensors(signature->outputs, signature->output_count);
    return json_pack("{s:o, s:o, s:s, s:o, s:o}", "name", json_from_text(model->name), "versions",
                     numbers, "platform", "pytorch", "inputs", inputs, "outputs", outputs);
}

/* The names that a row must have, in the order of the features. */
static json_t *list_columns(const struct columns *columns)
{
    json_t *names = json_array();
    for (size_t i = 0; i < columns->count; i++) {
        if (!columns->items[i].next_same) {
            names = json_appended(names, json_from_text(columns->items[i].name.bytes));
        }
    }
    return names;
}

json_t *metadata_of_task(const struct model *model)
{
    /* Two towers give the same, so the one for text stands for both, unless its files bar text. */
    const struct prep *image = prep_for(model->prep, TAKES_IMAGE);
    const struct prep *text = prep_for(model->prep, TAKES_TEXT);
    const struct prep *prep = text->input == TAKES_TEXT ? text : image;
    bool takes_both = image->input == TAKES_IMAGE && text->input == TAKES_TEXT;
    bool is_refused = prep->input == TAKES_TENSORS_ONLY;
    json_t *size = is_refused || prep->width == 0 ? json_null() : json_integer(prep->kept_width);
    json_t *max_tokens =
        prep->input == TAKES_TEXT ? json_integer(prep->text.max_token_count) : json_null();
    json_t *reason = is_refused ? json_from_text(prep->refusal.message) : json_null();
    json_t *task = json_pack(
        "{s:o, s:s?, s:s?, s:o, s:o, s:o}", "name", json_from_text(model->name), "input",
        takes_both ? "image_or_text" : prep_input_name(prep), "output", prep_output_name(prep),
        "output_size", size, "max_input_tokens", max_tokens, "reason", reason);
    return prep->input == TAKES_ROWS
               ? json_with_member(task, "columns", list_columns(prep->columns))
               : task;
}

json_t *metadata_of_tensors(const struct tensor_signature *tensors, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct tensor_signature *tensor = &tensors[i];
        json_t *item = json_pack("{s:o, s:s, s:o}", "name", json_from_text(tensor->name),
                                 "datatype", dtype_name(tensor->dtype), "shape",
                                 json_from_integers(tensor->shape.dims, tensor->shape.rank));
        array = json_appended(array, item);
    }
    return array;
}
