#include "engine/backend/cuda/executable.h"

#include "engine/backend/cuda/own_kernels.h"
#include "engine/backend/cuda/timer.h"
#include "engine/backend/cuda/upload.h"
#include "engine/backend/step_checks.h"
#include "engine/backend/step_geometry.h"

#include <stdlib.h>
#include <string.h>

static bool upload_missing_constants(struct cuda_executable *executable,
                                     const struct constant_store *weights, struct error *error)
{
    struct cuda_device *device = executable->worker->device;
    const struct program *program = executable->program;
    for (size_t s = 0; s < program->step_count; s++) {
        for (int i = 0; i < MAX_STEP_INPUTS; i++) {
            const struct operand *input = &program->steps[s]->inputs[i];
            if (input->place == OPERAND_CONSTANT && !store_find(weights, device, input) &&
                !store_add_operand(&executable->constants, device, input, error)) {
                return false;
            }
        }
    }
    return store_upload(&executable->constants, device, error);
}

static struct address locate(const struct cuda_executable *executable,
                             const struct constant_store *weights, const struct operand *operand)
{
    const struct cuda_device *device = executable->worker->device;
    if (shape_element_count(&operand->tensor.shape) == 0) {
        return (struct address){.place = OPERAND_ABSENT};
    }
    struct address address = {.place = operand->place};
    if (operand->place == OPERAND_ARENA) {
        address.arena_offset_bytes = arena_offset_bytes(operand);
    } else if (operand->place != OPERAND_ABSENT) {
        address.constant = store_find(weights, device, operand);
        if (!address.constant) {
            address.constant = store_find(&executable->constants, device, operand);
        }
    }
    return address;
}

static bool can_share(const struct placed_step *left, const struct placed_step *right)
{
    if (left->step->op != right->step->op) {
        return false;
    }
    switch (left->step->op) {
    case OP_CONVOLUTION:
        return convolution_steps_match(left->step, right->step);
    case OP_ATTENTION:
        return attention_steps_match(left, right);
    default:
        return false;
    }
}

static struct cuda_step *find_owner(struct cuda_executable *executable, struct cuda_step *step)
{
    struct cuda_step *earlier = executable->steps;
    while (earlier < step &&
           !(earlier->owner == earlier && can_share(&earlier->placed, &step->placed))) {
        earlier++;
    }
    return earlier;
}

/* The arena is aligned wherever it lies. */
static size_t misalignment_bytes(const struct address *address)
{
    size_t bits = address->place == OPERAND_ARENA ? address->arena_offset_bytes
                                                  : (uintptr_t)address->constant;
    return bits % PRODUCT_ALIGNMENT_BYTES;
}

static bool prepare_matmul(struct matmul *matmul, const struct cuda_worker *worker,
                           const struct placed_step *placed, struct error *error)
{
    struct matmul_geometry geometry = step_matmul_geometry(placed->step);
    const struct matmul_problem problem = {
        .row_count = geometry.row_count,
        .column_count = geometry.column_count,
        .depth = geometry.depth,
        .batch_count = geometry.batch,
        .is_right_transposed = geometry.transposes_right,
        .left_misalignment_bytes = misalignment_bytes(&placed->inputs[0]),
        .right_misalignment_bytes = misalignment_bytes(&placed->inputs[1]),
        .output_type = device_element_type(worker->device),
        .epilogue = CUBLASLT_EPILOGUE_DEFAULT,
    };
    return matmul_prepare(matmul, worker, &problem, worker->device->options.workspace_limit_bytes,
                          error);
}

static bool prepare_step(struct cuda_executable *executable, struct cuda_step *step,
                         struct error *error)
{
    const struct cuda_worker *worker = executable->worker;
    struct region *region = &executable->region;
    size_t limit_bytes = worker->device->options.workspace_limit_bytes;
    size_t scratch_bytes = 0;
    switch (step->placed.step->op) {
    case OP_LINEAR:
        step->linear = REGION_NEW(region, struct linear, 1, error);
        if (!step->linear || !linear_prepare(step->linear, worker, &step->placed, error)) {
            return false;
        }
        scratch_bytes = step->linear->matmul.workspace_bytes;
        break;
    case OP_CONVOLUTION:
        step->convolution = REGION_NEW(region, struct convolution, 1, error);
        if (!step->convolution ||
            !convolution_prepare(step->convolution, worker, step->placed.step, error)) {
            return false;
        }
        scratch_bytes = step->convolution->scratch_bytes;
        break;
    case OP_ATTENTION:
        step->attention = REGION_NEW(region, struct attention, 1, error);
        if (!step->attention || !attention_prepare(step->attention, worker, &step->placed, error)) {
            return false;
        }
        scratch_bytes = step->attention->scratch_bytes;
        executable->table_bytes =
            larger_size(executable->table_bytes, step->attention->table_bytes);
        break;
    case OP_MATMUL:
        step->matmul = REGION_NEW(region, struct matmul, 1, error);
        if (!step->matmul || !prepare_matmul(step->matmul, worker, &step->placed, error)) {
            return false;
        }
        scratch_bytes = step->matmul->workspace_bytes;
        break;
    case OP_ELEMENTWISE:
        step->formula = formula_prepare(worker->device, step->placed.step, error);
        return step->formula != NULL;
    default:
        scratch_bytes = own_kernel_scratch_bytes(step->placed.step);
        if (scratch_bytes > limit_bytes) {
            return FAIL_FOR_WORKSPACE(error, scratch_bytes, limit_bytes);
        }
    }
    executable->scratch_bytes = larger_size(executable->scratch_bytes, scratch_bytes);
    return true;
}

static bool prepare_steps(struct cuda_executable *executable, const struct constant_store *weights,
                          struct error *error)
{
    const struct program *program = executable->program;
    const struct cuda_step *latest_attention = NULL;
    size_t lacking_bytes = 0; /* the most workspace that a step has gone without */
    for (size_t s = 0; s < program->step_count; s++) {
        const struct step *planned = program->steps[s];
        struct cuda_step *step = &executable->steps[s];
        step->placed = (struct placed_step){
            planned, program, .output = locate(executable, weights, &planned->output)};
        for (int i = 0; i < MAX_STEP_INPUTS; i++) {
            step->placed.inputs[i] = locate(executable, weights, &planned->inputs[i]);
        }
        step->owner = find_owner(executable, step);
        if (planned->op == OP_ATTENTION) {
            step->follows_same_attention = step->owner == latest_attention;
            latest_attention = step->owner;
        }

        /* Goes on past a lack of workspace, so that the error names a size that does for all. */
        struct error failure;
        if (step->owner != step || prepare_step(executable, step, &failure)) {
            continue;
        }
        error_add_context(&failure, "%s", planned->name);
        if (failure.code != ERROR_WORKSPACE_REQUIRED) {
            *error = failure;
            return false;
        }
        if ((size_t)failure.size_bytes > lacking_bytes) {
            lacking_bytes = (size_t)failure.size_bytes;
            *error = failure;
        }
    }
    return lacking_bytes == 0;
}

static bool create_flags(struct cuda_executable *executable, struct error *error)
{
    size_t count = 0;
    for (size_t s = 0; s < executable->program->step_count; s++) {
        count += step_checks_values(executable->program->steps[s]);
    }
    if (count > 0) {
        executable->flags = BUFFER_CREATE(&executable->worker->device->pinned_memory,
                                          count * sizeof(int32_t), "a plan's flags", error);
    }
    return count == 0 || executable->flags;
}

struct cuda_executable *executable_create(struct cuda_worker *worker,
                                          const struct constant_store *weights,
                                          const struct program *program, struct error *error)
{
    struct cuda_executable *executable = allocate_at(
        1, sizeof *executable + program->step_count * sizeof(struct cuda_step), HERE, error);
    if (!executable) {
        return NULL;
    }
    executable->worker = worker;
    executable->program = program;
    executable->scratch_bytes = upload_scratch_bytes(program);
    if (!create_flags(executable, error) || !upload_missing_constants(executable, weights, error) ||
        !prepare_steps(executable, weights, error)) {
        executable_destroy(executable);
        return NULL;
    }
    return executable;
}

static void release_step(struct cuda_step *step)
{
    enum op_kind op = step->placed.step->op;
    if (op == OP_LINEAR && step->linear) {
        matmul_release(&step->linear->matmul);
    } else if (op == OP_CONVOLUTION && step->convolution) {
        cudnn_graph_release(&step->convolution->graph);
    } else if (op == OP_ATTENTION && step->attention) {
        attention_release(step->attention);
    } else if (op == OP_MATMUL && step->matmul) {
        matmul_release(step->matmul);
    } else if (op == OP_ELEMENTWISE && step->formula) {
        kernel_cache_release(step->formula);
    }
}

void executable_destroy(struct cuda_executable *executable)
{
    replay_reset(&executable->replay);
    for (size_t s = 0; s < executable->program->step_count; s++) {
        if (executable->steps[s].owner == &executable->steps[s]) {
            release_step(&executable->steps[s]);
        }
    }
    buffer_release(executable->flags);
    store_release(&executable->constants);
    region_release(&executable->region);
    free(executable);
}

/* The workspace holds the ragged tables, then each step's scratch. */
size_t executable_workspace_bytes(const struct cuda_executable *executable)
{
    return executable->table_bytes + executable->scratch_bytes;
}

void *executable_scratch(const struct cuda_executable *executable, void *arena)
{
    return (char *)arena + executable->program->arena_bytes + executable->table_bytes;
}

void executable_clear_flags(struct cuda_executable *executable)
{
    if (executable->flags) {
        memset(executable->flags->data, 0, executable->flags->size_bytes);
    }
}

bool executable_check_flags(const struct cuda_executable *executable, struct error *error)
{
    const struct program *program = executable->program;
    const int32_t *flags = executable->flags ? executable->flags->data : NULL;
    for (size_t s = 0; flags && s < program->step_count; s++) {
        const struct step *step = program->steps[s];
        if (step_checks_values(step) && *flags++) {
            raise_bad_value(error, step, HERE);
            error_add_context(error, "%s", step->name);
            return false;
        }
    }
    return true;
}

bool executable_adopt_kernels(struct cuda_executable *executable)
{
    bool has_changed = false;
    for (size_t s = 0; s < executable->program->step_count; s++) {
        struct cuda_step *step = &executable->steps[s];
        if (step->owner == step && step->placed.step->op == OP_ATTENTION) {
            has_changed |= attention_adopt_fused(step->attention);
        }
    }
    return has_changed;
}

static void *resolve(const struct address *address, void *arena)
{
    return address->place == OPERAND_ARENA ? (char *)arena + address->arena_offset_bytes
                                           : address->constant;
}

static bool enqueue_step(const struct cuda_step *step, const struct step_call *call,
                         struct error *error)
{
    switch (call->step->op) {
    case OP_LINEAR:
        return linear_enqueue(step->linear, call, error);
    case OP_CONVOLUTION:
        return convolution_enqueue(step->owner->convolution, call, error);
    case OP_ATTENTION:
        return attention_enqueue(step->owner->attention, step->follows_same_attention, call, error);
    case OP_MATMUL: {
        struct matmul_operands operands = {call->inputs[0], call->inputs[1], .output = call->output,
                                           .workspace = call->scratch};
        return matmul_enqueue(step->matmul, call->worker, operands, error);
    }
    case OP_ELEMENTWISE:
        return formula_enqueue(step->formula, call, error);
    default:
        return own_kernel_enqueue(call, error);
    }
}

static bool time_step(const struct cuda_step *step, const struct step_call *call,
                      uint64_t *duration_ns, struct error *error)
{
    return timer_start(call->worker, error) && enqueue_step(step, call, error) &&
           timer_stop(call->worker, error) && timer_await(call->worker, duration_ns, error);
}

static bool launch_steps(struct cuda_executable *executable, void *arena, bool is_captured,
                         uint64_t *step_ns, struct error *error)
{
    const struct cuda_worker *worker = executable->worker;
    const struct program *program = executable->program;
    int32_t *flags = executable->flags ? executable->flags->data : NULL;
    struct step_call call = {
        .worker = worker,
        .launch = {worker->stream, device_element_type(worker->device)},
        .is_captured = is_captured,
        .scratch = executable_scratch(executable, arena),
        .ragged_tables = (char *)arena + program->arena_bytes,
    };
    for (size_t s = 0; s < program->step_count; s++) {
        const struct cuda_step *step = &executable->steps[s];
        call.step = step->placed.step;
        call.has_bad_value = step_checks_values(call.step) ? flags++ : NULL;
        call.output = resolve(&step->placed.output, arena);
        for (int i = 0; i < MAX_STEP_INPUTS; i++) {
            call.inputs[i] = resolve(&step->placed.inputs[i], arena);
        }
        if (step_ns ? !time_step(step, &call, &step_ns[s], error)
                    : !enqueue_step(step, &call, error)) {
            error_add_context(error, "%s", call.step->name);
            return false;
        }
    }
    return true;
}

bool executable_enqueue(struct cuda_executable *executable, void *arena, bool is_captured,
                        struct error *error)
{
    return launch_steps(executable, arena, is_captured, NULL, error);
}

bool executable_time_steps(struct cuda_executable *executable, void *arena, uint64_t *step_ns,
                           struct error *error)
{
    return launch_steps(executable, arena, false, step_ns, error);
}
