/* Runs requests whose tensors the graph takes as they are: alone, or joined along axis 0. */
#include "engine/serving/batching/batcher.h"

#include "engine/core/allocate.h"
#include "engine/serving/signature_check.h"

#include <stdlib.h>
#include <sys/param.h>

/* An absent mask gets a shape, and stays without a buffer, which a back end takes for ones. */
static void shape_absent_mask(struct inference *inference)
{
    const struct model_definition *definition = inference->model->definition;
    size_t count = definition->signature.input_count;
    if (count > 1 && !inference->inputs[count - 1].buffer) {
        inference->inputs[count - 1] = tensor_layout(
            DTYPE_INT64, model_absent_mask_shape(definition, &inference->inputs[0].shape));
    }
}

static bool admit_alone(struct inference *inference, struct error *error)
{
    shape_absent_mask(inference);
    return signature_check_sizes(inference->model->definition, inference->inputs, error);
}

static bool admit_rows(struct inference *inference, struct error *error)
{
    const struct shape *shape = &inference->inputs[0].shape;
    /* A request with no rows joins no batch, as it has no row to pad with. */
    if (shape->rank == inference->model->definition->signature.inputs[0].shape.rank &&
        shape->dims[0] > 0) {
        inference->row_count = shape->dims[0];
    }
    return admit_alone(inference, error);
}

/* The inputs must agree in all but axis 0, and have the rank at which rows were shown to stay
 * apart. */
static bool can_join(const struct inference *first, const struct inference *other)
{
    const struct model_definition *definition = first->model->definition;
    if (first->pixel_table != other->pixel_table) {
        return false;
    }
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        struct shape shape = first->inputs[i].shape;
        if (shape.rank != definition->sample_shapes[i].rank || shape.dims[0] != first->row_count) {
            return false;
        }
        shape.dims[0] = other->row_count;
        if (!shape_equal(&shape, &other->inputs[i].shape)) {
            return false;
        }
    }
    return true;
}

static void list_row_buckets(struct bucket_list *buckets, const struct model *model)
{
    const struct model_definition *definition = model->definition;
    struct tensor samples[MAX_MODEL_INPUTS];
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        samples[i].shape = model_usual_shape(model, i);
    }
    const int64_t most_coarse_rows = 16;
    int64_t most_rows = model->batching.max_batch_size;
    for (int64_t rows = 0; rows < most_rows && buckets->count < COUNT_OF(buckets->items);) {
        rows = MIN(round_up_to_digits(rows + 1, rows < most_coarse_rows ? 2 : 3), most_rows);
        if (signature_allows_rows(definition, samples, rows)) {
            buckets->items[buckets->count++] = (struct bucket){.row_count = rows};
        }
    }
    if (buckets->count == 0) {
        buckets->items[buckets->count++] = (struct bucket){0};
    }
}

static const struct bucket *find_row_bucket(const struct batch_run *run)
{
    const struct inference *first = run->first;
    const struct model *model = first->model;
    for (size_t i = 0; i < model->definition->signature.input_count; i++) {
        struct shape usual = model_usual_shape(model, i);
        usual.dims[0] = first->row_count;
        if (!shape_equal(&usual, &first->inputs[i].shape)) {
            return NULL;
        }
    }
    return bucket_list_find(&model->buckets, (struct bucket){.row_count = run->row_count});
}

/* Fills `layouts` with the request's inputs as the graph takes them. */
static void describe_inputs(const struct inference *inference, struct tensor *layouts)
{
    const struct model_signature *signature = &inference->model->definition->signature;
    for (size_t i = 0; i < signature->input_count; i++) {
        const struct tensor *input = &inference->inputs[i];
        layouts[i] = tensor_layout(inference->pixel_table && i == 0 ? DTYPE_FP32 : input->dtype,
                                   input->shape);
    }
}

static bool run_alone(struct batch_run *run)
{
    struct inference *inference = run->first;
    const struct tensor *part = inference->inputs;
    struct tensor layouts[MAX_MODEL_INPUTS];
    describe_inputs(inference, layouts);
    inference->outputs = batch_run_graph(
        run, (struct run_order){layouts, .inputs = {&part, 1, NULL}}, ALL_ROWS, ALL_ROWS);
    if (!inference->outputs && run->error->code == ERROR_INVALID_DIMENSION) {
        const struct model_signature *signature = &inference->model->definition->signature;
        for (size_t i = signature->input_count; i-- > 0;) {
            error_add_context(run->error, "input '%s' has shape %s, where the model takes %s",
                              signature->inputs[i].name,
                              shape_text(&inference->inputs[i].shape).text,
                              shape_text(&signature->inputs[i].shape).text);
        }
        signature_advise_after_run(inference->model->definition, inference->inputs, run->error);
    }
    return inference->outputs != NULL;
}

/* Rounds the batch up by less than an eighth, so that few plans cover all batch sizes. */
static int64_t padded_row_count(const struct batch_run *run)
{
    int64_t row_count = round_up_to_digits(run->row_count, 4);
    const struct inference *first = run->first;
    return signature_allows_rows(first->model->definition, first->inputs, row_count)
               ? row_count
               : run->row_count;
}

static bool run_joined(struct batch_run *run)
{
    int64_t row_count = run->bucket ? run->bucket->row_count : padded_row_count(run);
    struct tensor layouts[MAX_MODEL_INPUTS];
    describe_inputs(run->first, layouts);
    for (size_t i = 0; i < run->first->model->definition->signature.input_count; i++) {
        layouts[i].shape.dims[0] = row_count;
    }
    const struct tensor **parts = ALLOCATE(const struct tensor *, run->member_count, run->error);
    if (!parts) {
        return false;
    }
    struct run_order order = {layouts, .inputs.parts = parts};
    for (const struct inference *member = run->first; member; member = member->next) {
        parts[order.inputs.part_count++] = member->inputs;
    }
    struct bundle *outputs = batch_run_graph(run, order, run->row_count, run->row_count);
    free(parts);

    bool ok = outputs &&
              (bundle_has_rows(outputs, row_count) ||
               FAIL(run->error, ERROR_INVALID_DIMENSION, "at these shapes, axis 0 is not a batch"));
    int64_t first_row = 0;
    for (struct inference *member = run->first; ok && member; member = member->next) {
        member->outputs = bundle_slice(outputs, first_row, member->row_count, run->error);
        ok = member->outputs != NULL;
        first_row += member->row_count;
    }
    bundle_release(outputs);
    return ok;
}

static bool run_rows(struct batch_run *run)
{
    return run->first->next || batch_run_is_padded(run) ? run_joined(run) : run_alone(run);
}

const struct batcher lone_batcher = {admit_alone, NULL, list_row_buckets, find_row_bucket,
                                     run_alone};
const struct batcher row_batcher = {admit_rows, can_join, list_row_buckets, find_row_bucket,
                                    run_rows};
