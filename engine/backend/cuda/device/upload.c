#include "engine/backend/cuda/device/upload.h"

#include "engine/backend/cuda/ops/attention_step.h"

#include <string.h>
#include <sys/param.h>

static size_t input_end_bytes(const struct program *program)
{
    size_t end_bytes = 0;
    for (size_t i = 0; i < program->input_count; i++) {
        const struct operand *input = &program->inputs[i];
        end_bytes = MAX(end_bytes, arena_offset_bytes(input) + tensor_size_bytes(&input->tensor));
    }
    return end_bytes;
}

size_t upload_scratch_bytes(const struct program *program)
{
    const struct tensor *input = program->input_count > 0 ? &program->inputs->tensor : NULL;
    if (!input || input->dtype != DTYPE_FP32 || input->shape.rank != 4 ||
        input->shape.dims[1] > MAX_PIXEL_CHANNELS) {
        return 0;
    }
    return sizeof(struct pixel_table) + (size_t)shape_element_count(&input->shape);
}

static bool reserve_staging(struct cuda_worker *worker, size_t size_bytes, struct error *error)
{
    if (!worker->staging || worker->staging->size_bytes < size_bytes) {
        buffer_release(worker->staging);
        worker->staging =
            BUFFER_CREATE(&worker->device->pinned_memory, size_bytes, "staging the inputs", error);
    }
    return worker->staging != NULL;
}

static bool send_staging(const struct cuda_worker *worker, void *target, size_t size_bytes,
                         struct error *error)
{
    return size_bytes == 0 || CUDA_OK(cudaMemcpyAsync(target, worker->staging->data, size_bytes,
                                                      cudaMemcpyHostToDevice, worker->stream),
                                      "copy the inputs to the GPU", error);
}

/* Returns true if a value is extreme. The loop is memory-bound, so the scan costs little more than
 * the copy. */
static bool copy_and_scan(float *restrict target, const float *restrict source, int64_t count,
                          enum precision precision)
{
    int is_extreme = 0;
    for (int64_t i = 0; i < count; i++) {
        target[i] = source[i];
        is_extreme |= value_is_extreme(source[i], precision);
    }
    return is_extreme;
}

/* As run_inputs_join(), but true if a value is extreme. */
static bool join_and_scan(const struct run_inputs *inputs, size_t input,
                          const struct tensor *target, enum precision precision)
{
    float *values = tensor_data(target);
    int64_t filled_count = 0;
    bool is_extreme = false;
    for (size_t i = 0; i < inputs->part_count; i++) {
        const struct tensor *part = &inputs->parts[i][input];
        int64_t count = shape_element_count(&part->shape);
        is_extreme |= copy_and_scan(values + filled_count, tensor_data(part), count, precision);
        filled_count += count;
    }
    run_repeat_last_row(values, (size_t)filled_count * sizeof *values, tensor_size_bytes(target),
                        target->shape.dims[0]);
    return is_extreme;
}

static bool write_tables(const struct executable *executable, char *staging)
{
    bool suits_fusion = true;
    for (size_t s = 0; s < executable->program->step_count; s++) {
        const struct cuda_step *step = &executable->steps[s];
        const struct attention *attention = step_attention(step);
        if (attention && attention->fused) {
            suits_fusion &= attention_write_tables(
                attention, &step->placed, executable_tensors(executable, staging), staging);
        }
    }
    return suits_fusion;
}

/* The staging buffer has the layout of the arena's start, so one copy uploads every input. */
static bool upload_tensors(struct executable *executable, struct execution *execution,
                           bool *suits_fusion, struct error *error)
{
    struct cuda_worker *worker = executable->worker;
    const struct program *program = executable->program;
    size_t size_bytes = executable->table_bytes + input_end_bytes(program);
    if (!reserve_staging(worker, size_bytes, error)) {
        return false;
    }
    for (size_t i = 0; i < program->input_count; i++) {
        struct tensor staged = program->inputs[i].tensor;
        staged.buffer = worker->staging;
        staged.offset += (int64_t)(executable->table_bytes / dtype_size_bytes(staged.dtype));
        if (staged.dtype == DTYPE_FP32) {
            execution->has_extreme_input |=
                join_and_scan(&execution->inputs, i, &staged, worker->device->base.precision);
        } else {
            run_inputs_join(&execution->inputs, i, &staged);
        }
    }
    *suits_fusion = executable->table_bytes == 0 || write_tables(executable, worker->staging->data);
    return send_staging(worker, execution->arena->data, size_bytes, error);
}

/* Sends the INT64 mask that follows an image, through the staging buffer at `offset_bytes`. */
static bool upload_mask(const struct executable *executable, const struct execution *execution,
                        size_t offset_bytes, struct error *error)
{
    const struct operand *mask = &executable->program->inputs[1];
    struct tensor staged = mask->tensor;
    staged.buffer = executable->worker->staging;
    staged.offset = (int64_t)(offset_bytes / sizeof(int64_t));
    run_inputs_join(&execution->inputs, 1, &staged);
    char *tensors = (char *)executable_tensors(executable, execution->arena->data);
    return CUDA_OK(cudaMemcpyAsync(tensors + arena_offset_bytes(mask), tensor_data(&staged),
                                   tensor_size_bytes(&staged), cudaMemcpyHostToDevice,
                                   executable->worker->stream),
                   "copy a mask to the GPU", error);
}

/* The table and the pixels go to the scratch, which no step is using yet. Looking them up is kept
 * out of the program, so that images and tensors share their plans. */
static bool upload_pixels(const struct executable *executable, const struct execution *execution,
                          struct error *error)
{
    struct cuda_worker *worker = executable->worker;
    const struct program *program = executable->program;
    const struct shape *shape = &program->inputs->tensor.shape;
    size_t size_bytes = upload_scratch_bytes(program);
    size_t mask_offset_bytes = roundup(size_bytes, sizeof(int64_t));
    const struct operand *mask = program->input_count > 1 ? &program->inputs[1] : NULL;
    if (!reserve_staging(worker, mask_offset_bytes + (mask ? tensor_size_bytes(&mask->tensor) : 0),
                         error)) {
        return false;
    }
    memcpy(worker->staging->data, execution->inputs.pixel_table, sizeof(struct pixel_table));
    struct tensor staged = tensor_layout(DTYPE_UINT8, *shape);
    staged.buffer = worker->staging;
    staged.offset = sizeof(struct pixel_table);
    run_inputs_join(&execution->inputs, 0, &staged);

    void *arena = execution->arena->data;
    void *scratch = executable_scratch(executable, arena);
    return send_staging(worker, scratch, size_bytes, error) &&
           (!mask || upload_mask(executable, execution, mask_offset_bytes, error)) &&
           LAUNCH_OK(
               launch_pixel_lookup(worker->stream, scratch, (uint8_t *)scratch + staged.offset,
                                   (void *)executable_tensors(executable, arena), shape->dims[0],
                                   shape->dims[1], shape->dims[2] * shape->dims[3]),
               "pixels", error);
}

bool upload_inputs(struct executable *executable, struct execution *execution, bool *suits_fusion,
                   struct error *error)
{
    return execution->inputs.pixel_table
               ? upload_pixels(executable, execution, error)
               : upload_tensors(executable, execution, suits_fusion, error);
}
