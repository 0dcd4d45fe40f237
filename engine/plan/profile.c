#include "engine/plan/profile.h"

#include "engine/backend/step_geometry.h"

#include <math.h>
#include <stdlib.h>

static double count_bytes(const struct step *step)
{
    double size_bytes = (double)tensor_size_bytes(&step->output.tensor);
    double most_count =
        op_info(step->op)->is_output_bound ? (double)step_element_count(step) : INFINITY;
    for (int i = 0; i < MAX_STEP_INPUTS; i++) {
        if (step->inputs[i].place != OPERAND_ABSENT) {
            const struct tensor *input = &step->inputs[i].tensor;
            double count = fmin((double)shape_element_count(&input->shape), most_count);
            size_bytes += count * (double)dtype_size_bytes(input->dtype);
        }
    }
    return size_bytes;
}

static struct profile_row *find_row(struct profile *profile, enum op_kind op,
                                    const struct shape *weight_shape)
{
    for (size_t i = 0; i < profile->row_count; i++) {
        struct profile_row *row = &profile->rows[i];
        if (row->op == op && shape_equal(&row->weight_shape, weight_shape)) {
            return row;
        }
    }
    if (weight_shape->rank > 0 && profile->row_count >= MAX_PROFILED_WEIGHT_SHAPES) {
        return find_row(profile, op, &(struct shape){0});
    }
    struct profile_row *row = &profile->rows[profile->row_count++];
    *row = (struct profile_row){.op = op, .weight_shape = *weight_shape};
    return row;
}

/* A chain has only one time, which goes to the row of its first GEMM. */
static struct profile_row *find_chain_row(struct profile *profile, struct step *const *steps,
                                          size_t step_count)
{
    for (size_t i = 0; i < step_count; i++) {
        if (op_is_gemm(steps[i]->op)) {
            return find_row(profile, steps[i]->op, &steps[i]->inputs[GEMM_WEIGHT].tensor.shape);
        }
    }
    return find_row(profile, steps[0]->op, &(struct shape){0});
}

void profile_add_run(struct profile *profile, const struct program *program,
                     const uint64_t *step_ns)
{
    profile->run_count++;
    for (size_t i = 0; i < program->step_count;) {
        size_t length = program->steps[i]->chain_length ? program->steps[i]->chain_length : 1;
        struct profile_row *row = find_chain_row(profile, program->steps + i, length);
        for (size_t end = i + length; i < end; i++) {
            const struct step *step = program->steps[i];
            row->step_count++;
            row->duration_ns += step_ns[i];
            row->operation_count += step_operation_count(step);
            row->size_bytes += count_bytes(step);
            if (i + 1 < end && step->feeds_only_next) { /* neither stored nor loaded */
                row->size_bytes -= 2 * (double)tensor_size_bytes(&step->output.tensor);
            }
        }
    }
}

static int compare_durations(const void *left, const void *right)
{
    uint64_t left_ns = ((const struct profile_row *)left)->duration_ns;
    uint64_t right_ns = ((const struct profile_row *)right)->duration_ns;
    return (left_ns < right_ns) - (left_ns > right_ns);
}

void profile_sort(struct profile *profile)
{
    qsort(profile->rows, profile->row_count, sizeof profile->rows[0], compare_durations);
}
