#include "engine/backend/cuda/ops/attention_step.h"

#include "engine/backend/cuda/ops/own_kernels.h"
#include "engine/backend/step_geometry.h"

#include <string.h>

/* Two operands at one place of one block hold the same values: a block is written only once. */
static bool is_same_operand(const struct operand *left, const struct operand *right)
{
    return left->place == right->place && left->block == right->block &&
           left->tensor.buffer == right->tensor.buffer &&
           left->tensor.offset == right->tensor.offset;
}

static bool is_program_input(const struct placed_step *placed, int input)
{
    bool is_found = false;
    for (size_t i = 0; i < placed->program->input_count; i++) {
        is_found |= is_same_operand(&placed->step->inputs[input], &placed->program->inputs[i]);
    }
    return is_found;
}

static bool suits_cudnn(const struct cuda_device *device, const struct placed_step *placed)
{
    struct attention_shape shape;
    return device->attention_builder && fused_attention_shape(placed, &shape) &&
           (!shape.is_packed || (is_program_input(placed, ATTENTION_OFFSETS) &&
                                 is_program_input(placed, ATTENTION_KEY_COUNTS)));
}

static bool is_aligned(const struct placed_step *placed)
{
    size_t misalignment_bytes = address_misalignment_bytes(&placed->output);
    for (int i = ATTENTION_QUERY; i <= ATTENTION_VALUE; i++) {
        misalignment_bytes |= address_misalignment_bytes(&placed->inputs[i]);
    }
    return misalignment_bytes == 0;
}

static bool suits_tensor_cores(const struct cuda_device *device, const struct placed_step *placed)
{
    struct attention_geometry geometry = step_attention_geometry(placed->step, placed->program);
    return (device->base.precision != PRECISION_FP32 || device->options.splits_products) &&
           !placed->program->preserves_nan && is_aligned(placed) &&
           tensor_core_attention_suits(device->compute_capability, device_element_type(device),
                                       &geometry);
}

static bool attention_offers(const struct cuda_device *device, const struct placed_step *placed,
                             const struct recipe *recipe)
{
    return !recipe->is_split && (recipe->tier == TIER_FUSED ? suits_cudnn(device, placed)
                                                            : suits_tensor_cores(device, placed));
}

static bool attention_prepare(struct implementation *implementation,
                              const struct cuda_worker *worker, const struct placed_step *placed,
                              struct error *error)
{
    struct attention *attention = implementation->state;
    attention->geometry = step_attention_geometry(placed->step, placed->program);
    attention->suits_tensor_cores = suits_tensor_cores(worker->device, placed);
    implementation->engine = OWN_ENGINE;
    if (implementation->recipe.tier != TIER_FUSED) {
        return true;
    }
    struct attention_shape shape;
    fused_attention_shape(placed, &shape);
    implementation->scratch_bytes = fused_attention_scratch_bytes(worker->device, &shape);
    attention->table_bytes = fused_attention_table_bytes(&shape);
    attention->order = attention_order_place(worker, &shape, error);
    return attention->order != NULL;
}

static bool attention_can_share(const struct placed_step *left, const struct placed_step *right)
{
    struct attention_geometry left_geometry = step_attention_geometry(left->step, left->program);
    struct attention_geometry right_geometry = step_attention_geometry(right->step, right->program);
    const struct operand *left_inputs = left->step->inputs;
    const struct operand *right_inputs = right->step->inputs;
    struct attention_shape unused;
    /* A geometry has no padding, and floats whose bits differ only cost a kernel of their own. */
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison)
    return memcmp(&left_geometry, &right_geometry, sizeof left_geometry) == 0 &&
           fused_attention_shape(left, &unused) == fused_attention_shape(right, &unused) &&
           is_aligned(left) == is_aligned(right) &&
           is_same_operand(&left_inputs[ATTENTION_OFFSETS], &right_inputs[ATTENTION_OFFSETS]) &&
           is_same_operand(&left_inputs[ATTENTION_KEY_COUNTS], &right_inputs[ATTENTION_KEY_COUNTS]);
}

bool attention_adopt_fused(struct implementation *implementation)
{
    struct attention *attention = implementation->state;
    if (attention->fused || !attention->order) {
        return false;
    }
    attention->fused = attention_order_kernel(attention->order);
    implementation->engine = attention->fused ? attention->fused->engine : OWN_ENGINE;
    return attention->fused != NULL;
}

bool attention_write_tables(const struct attention *attention, const struct placed_step *placed,
                            const char *inputs, char *tables)
{
    if (attention->table_bytes == 0) {
        return true;
    }
    const void *offsets = inputs + placed->inputs[ATTENTION_OFFSETS].arena_offset_bytes;
    const void *key_counts = inputs + placed->inputs[ATTENTION_KEY_COUNTS].arena_offset_bytes;
    return fused_attention_write_tables(&attention->geometry, offsets, key_counts,
                                        tables + attention->table_offset_bytes);
}

static bool attention_enqueue(const struct implementation *implementation,
                              const struct step_call *call, struct error *error)
{
    const struct attention *attention = implementation->state;
    if (attention->fused && call->may_fuse) {
        return fused_attention_enqueue(attention->fused, &attention->geometry, call,
                                       (char *)call->tables + attention->table_offset_bytes, error);
    }
    if (!attention->suits_tensor_cores) {
        return own_kernel_enqueue(call, error);
    }
    struct attention_operands operands = step_attention_operands(call->inputs, call->output);
    return LAUNCH_OK(launch_tensor_core_attention(call->launch, &attention->geometry, &operands),
                     "tensor_core_attention", error);
}

static void attention_release(void *state)
{
    attention_order_release(((struct attention *)state)->order);
}

const struct step_kind attention_kind = {
    .engine_noun = "cuDNN engine",
    .state_bytes = sizeof(struct attention),
    .has_one_engine = true,
    .offers = attention_offers,
    .prepare = attention_prepare,
    .enqueue = attention_enqueue,
    .release = attention_release,
    .can_share = attention_can_share,
};
