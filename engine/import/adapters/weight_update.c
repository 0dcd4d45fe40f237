#include "engine/import/adapters/weight_update.h"

#include "engine/import/adapters/principal_vectors.h"
#include "engine/json/json_reader.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

bool update_fits(const struct weight_update *update, const struct shape *base)
{
    const struct shape *up = &update->up->shape;
    if (!update->down) {
        return base->rank == 1 && up->rank == 1 && up->dims[0] == base->dims[0];
    }
    const struct shape *down = &update->down->shape;
    int outputs_axis = update->is_table;
    bool fits = (update->is_table ? base->rank == 2 : base->rank >= 2) &&
                down->rank == base->rank && up->rank == base->rank &&
                up->dims[0] == base->dims[outputs_axis] && up->dims[1] == down->dims[0] &&
                down->dims[1] == base->dims[!outputs_axis];
    for (int axis = 2; fits && axis < base->rank; axis++) {
        fits = down->dims[axis] == base->dims[axis] && up->dims[axis] == 1;
    }
    return fits &&
           (!update->magnitudes || shape_element_count(&update->magnitudes->shape) == up->dims[0]);
}

static struct tensor transposed(const struct tensor *matrix)
{
    struct tensor view = *matrix;
    for (int axis = 0; axis < 2; axis++) {
        view.shape.dims[axis] = matrix->shape.dims[!axis];
        view.strides[axis] = matrix->strides[!axis];
    }
    return view;
}

/* A new constant with these values, and room for `row_count` rows. */
static struct value *build_copy(struct builder *builder, const struct tensor *source,
                                int64_t row_count)
{
    struct shape shape = source->shape;
    shape.dims[0] = row_count;
    struct value *copy = build_constant(builder, DTYPE_FP32, shape);
    struct tensor dense;
    if (!copy || !build_check(builder, tensor_to_dense_fp32(source, &dense, builder->error))) {
        return NULL;
    }
    memcpy(tensor_data(&copy->constant), tensor_data(&dense), tensor_size_bytes(&dense));
    tensor_release(&dense);
    return copy;
}

/* Each row's update is summed in `sums` first, so that the weight is rounded once. */
static void add_product(struct plain_matrix weight, double scale, const float *factors,
                        const float *terms, size_t rank, float *restrict sums)
{
    size_t width = weight.column_count;
    for (size_t row = 0; row < weight.row_count; row++) {
        memset(sums, 0, width * sizeof *sums);
        for (size_t i = 0; i < rank; i++) {
            float factor = (float)(scale * factors[row * rank + i]);
            for (size_t column = 0; column < width; column++) {
                sums[column] += factor * terms[i * width + column];
            }
        }
        for (size_t column = 0; column < width; column++) {
            weight.values[row * width + column] += sums[column];
        }
    }
}

/* Gives each output's weights the length that DoRA learned. `factors` has one for each output. */
static void set_magnitudes(struct plain_matrix weight, bool is_table, const float *magnitudes,
                           double *factors)
{
    size_t width = weight.column_count;
    for (size_t row = 0; row < weight.row_count; row++) {
        for (size_t column = 0; column < width; column++) {
            double value = weight.values[row * width + column];
            factors[is_table ? column : row] += value * value;
        }
    }
    for (size_t i = 0; i < (is_table ? width : weight.row_count); i++) {
        factors[i] = magnitudes[i] / sqrt(factors[i]);
    }
    for (size_t row = 0; row < weight.row_count; row++) {
        for (size_t column = 0; column < width; column++) {
            weight.values[row * width + column] *= (float)factors[is_table ? column : row];
        }
    }
}

static bool remove_initial_part(const struct weight_update *update, struct plain_matrix weight,
                                size_t rank, struct error *error)
{
    if (update->removed_part == REMOVES_PRINCIPAL_PART) {
        return remove_principal_part(weight, rank, error);
    }
    return update->removed_part == REMOVES_NOTHING ||
           remove_first_columns(weight, rank, update->scale, error);
}

enum {
    FACTORS,
    TERMS,
    MAGNITUDES,
    PART_COUNT,
};

static bool merge(const struct weight_update *update, struct plain_matrix weight,
                  struct tensor parts[PART_COUNT], struct region *region, struct error *error)
{
    if (!update->down) {
        if (!tensor_to_dense_fp32(update->up, &parts[FACTORS], error)) {
            return false;
        }
        const float *bias = tensor_data(&parts[FACTORS]);
        for (size_t i = 0; i < weight.row_count; i++) {
            weight.values[i] += (float)(update->scale * bias[i]);
        }
        return true;
    }
    size_t rank = (size_t)update->down->shape.dims[0];
    struct tensor factors = update->is_table ? transposed(update->down) : *update->up;
    struct tensor terms = update->is_table ? transposed(update->up) : *update->down;
    float *sums = REGION_NEW(region, float, weight.column_count, error);
    if (!sums || !tensor_to_dense_fp32(&factors, &parts[FACTORS], error) ||
        !tensor_to_dense_fp32(&terms, &parts[TERMS], error) ||
        !remove_initial_part(update, weight, rank, error)) {
        return false;
    }
    add_product(weight, update->scale, tensor_data(&parts[FACTORS]), tensor_data(&parts[TERMS]),
                rank, sums);
    if (!update->magnitudes) {
        return true;
    }
    double *lengths = REGION_NEW(region, double, (size_t)update->up->shape.dims[0], error);
    if (!lengths || !tensor_to_dense_fp32(update->magnitudes, &parts[MAGNITUDES], error)) {
        return false;
    }
    set_magnitudes(weight, update->is_table, tensor_data(&parts[MAGNITUDES]), lengths);
    return true;
}

struct value *build_updated_weight(struct importer *importer, const struct weight *weight)
{
    struct builder *builder = &importer->builder;
    const struct shape *shape = &weight->tensor->shape;
    struct value *merged = build_copy(builder, weight->tensor, shape->dims[0]);
    if (!merged) {
        return NULL;
    }
    struct plain_matrix matrix = {tensor_data(&merged->constant), (size_t)shape->dims[0],
                                  (size_t)(shape_element_count(shape) / shape->dims[0])};
    struct tensor parts[PART_COUNT] = {0};
    struct region region = {0};
    build_check(builder, merge(weight->update, matrix, parts, &region, builder->error));
    tensors_release(parts, PART_COUNT);
    region_release(&region);
    return builder->failed ? NULL : merged;
}

/* A table that was resized for new tokens need not have been saved, if each new row was trained.
 * Returns 0 if some row would have no values. */
static int64_t count_rows_with(struct importer *importer, int64_t row_count, const json_t *ids)
{
    size_t count = json_array_size(ids);
    bool *is_given = SCRATCH_NEW(importer, bool, count + 1);
    int64_t end = row_count;
    for (size_t i = 0; is_given && i < count; i++) {
        int64_t id;
        if (!json_read_integer(json_array_get(ids, i), &id) || id < 0 ||
            id - row_count >= (int64_t)count) {
            return 0;
        }
        is_given[id < row_count ? count : (size_t)(id - row_count)] = true;
        end = MAX(end, id + 1);
    }
    return is_given && !memchr(is_given, false, (size_t)(end - row_count)) ? end : 0;
}

const struct tensor *replace_token_rows(struct importer *importer, const struct tensor *table,
                                        const struct tensor *rows, const json_t *ids,
                                        const char *name)
{
    struct builder *builder = &importer->builder;
    if (!check_is_weight(importer, table, name) || table->shape.rank != 2 ||
        rows->shape.rank != 2 || rows->shape.dims[1] != table->shape.dims[1] ||
        rows->shape.dims[0] != (int64_t)json_array_size(ids)) {
        REFUSE_WITH(importer, BY(REMEDY_NONE), ERROR_INVALID_CHECKPOINT,
                    "the adapter's %.200s does not have a row of the base's width for each of "
                    "\"trainable_token_indices\"",
                    name);
        return NULL;
    }
    int64_t row_count = count_rows_with(importer, table->shape.dims[0], ids);
    if (row_count == 0) {
        REFUSE_WITH(importer, BY(REMEDY_NONE), ERROR_INVALID_CHECKPOINT,
                    "\"trainable_token_indices\" does not fit the base's %" PRId64 " tokens. If "
                    "the table was resized, save the adapter with save_embedding_layers=True",
                    table->shape.dims[0]);
    }
    struct value *merged = build_copy(builder, table, row_count);
    struct value *trained = build_weight(builder, rows);
    for (int64_t i = 0; !builder->failed && i < rows->shape.dims[0]; i++) {
        int64_t id = (int64_t)json_number_value(json_array_get(ids, (size_t)i));
        struct tensor source = tensor_item(&trained->constant, i);
        struct tensor target = tensor_item(&merged->constant, id);
        tensor_copy(&source, &target);
    }
    return builder->failed ? NULL : &merged->constant;
}
