#include "engine/prep/prediction.h"

#include "engine/prep/rows/table.h"
#include "engine/prep/stages.h"

#include <stdlib.h>
#include <string.h>

struct prediction_item *prediction_add_item(struct prediction *prediction, struct error *error)
{
    if (!REGION_GROW(&prediction->region, prediction->items, prediction->item_count, error)) {
        return NULL;
    }
    struct prediction_item *item = &prediction->items[prediction->item_count++];
    *item = (struct prediction_item){0};
    return item;
}

static int compare_sizes(const void *left_place, const void *right_place)
{
    const struct prediction_item *left = *(struct prediction_item *const *)left_place;
    const struct prediction_item *right = *(struct prediction_item *const *)right_place;
    if (left->encoding.token_count != right->encoding.token_count) {
        return left->encoding.token_count > right->encoding.token_count ? -1 : 1;
    }
    for (int axis = 0; axis < left->pixels.shape.rank; axis++) {
        if (left->pixels.shape.dims[axis] != right->pixels.shape.dims[axis]) {
            return left->pixels.shape.dims[axis] > right->pixels.shape.dims[axis] ? -1 : 1;
        }
    }
    return (left > right) - (left < right);
}

static bool choose_order(struct prediction *prediction, struct error *error)
{
    prediction->order =
        REGION_NEW(&prediction->region, struct prediction_item *, prediction->item_count, error);
    if (!prediction->order) {
        return false;
    }
    for (size_t i = 0; i < prediction->item_count; i++) {
        prediction->order[i] = &prediction->items[i];
    }
    qsort(prediction->order, prediction->item_count, sizeof *prediction->order, compare_sizes);
    return true;
}

bool prediction_next_part(struct prediction *prediction, struct batching batching,
                          struct tensor *inputs, struct error *error)
{
    return (prediction->order || choose_order(prediction, error)) &&
           prediction->prep->adapter->make_part(prediction, batching, inputs, error);
}

static bool refuse_shape(const struct tensor *output, const char *unit, struct error *error)
{
    return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "the model's output has shape %s, which is not one row for each %s",
                shape_text(&output->shape).text, unit);
}

/* Makes `share` a view of one running item's part of the head's output `index`. */
static bool find_share(const struct prediction *prediction, const struct bundle *outputs,
                       size_t index, size_t row, struct tensor *share, struct error *error)
{
    const struct prep *prep = prediction->prep;
    size_t place = prep->output_places[index];
    const struct tensor *output = &outputs->outputs[place];
    bool has_rows =
        output->shape.rank > 0 && (size_t)output->shape.dims[0] == prediction->running_count;
    if (!has_rows && prediction->running_count > 1) {
        return refuse_shape(output, "input", error);
    }
    *share = has_rows ? tensor_item(output, (int64_t)row) : *output;

    int64_t vector_count = 1;
    if (prep->head->is_per_token || prep->definition->signature.outputs[place].is_per_token) {
        struct prediction_item *const *running = prediction->order + prediction->done_count;
        if (share->shape.rank == 0 ||
            share->shape.dims[0] != text_inputs_row_length(&prep->text, &running[0]->encoding)) {
            return refuse_shape(output, "token", error);
        }
        const struct encoding *encoding = &running[row]->encoding;
        share->shape.dims[0] = vector_count = (int64_t)encoding->token_count;
        share->offset +=
            (int64_t)text_inputs_first_place(&prep->text, encoding) * share->strides[0];
    }
    return !prep->head->reads_vectors || index > 0 ||
           shape_element_count(&share->shape) == vector_count * prep->width ||
           refuse_shape(output, "input", error);
}

static bool take_row(struct prediction *prediction, const struct bundle *outputs, size_t row,
                     struct error *error)
{
    size_t count = prediction->prep->output_count;
    struct tensor shares[MAX_MODEL_OUTPUTS];
    for (size_t i = 0; i < count; i++) {
        if (!find_share(prediction, outputs, i, row, &shares[i], error)) {
            return false;
        }
    }
    struct prediction_item *item = prediction->order[prediction->done_count + row];
    item->outputs = bundle_create(host_memory(), shares, count, error);
    for (size_t i = 0; item->outputs && i < count; i++) {
        memcpy(tensor_data(&item->outputs->outputs[i]), tensor_data(&shares[i]),
               tensor_size_bytes(&shares[i]));
    }
    return item->outputs != NULL;
}

bool prediction_take_part(struct prediction *prediction, const struct bundle *outputs,
                          struct error *error)
{
    if (prediction->prep->adapter->take_part) {
        return prediction->prep->adapter->take_part(prediction, outputs, error);
    }
    for (size_t row = 0; row < prediction->running_count; row++) {
        if (!take_row(prediction, outputs, row, error)) {
            return false;
        }
    }
    prediction->done_count += prediction->running_count;
    return true;
}

void prediction_release(struct prediction *prediction)
{
    for (size_t i = 0; i < prediction->item_count; i++) {
        encoding_release(&prediction->items[i].encoding);
        tensor_release(&prediction->items[i].pixels);
        bundle_release(prediction->items[i].outputs);
    }
    table_release(prediction->table);
    region_release(&prediction->region);
    *prediction = (struct prediction){0};
}
