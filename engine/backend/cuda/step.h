/* What the code for each kind of step has in common. */
#pragma once

#include "engine/backend/cuda/device/device.h"

/* Where an operand lies. The arena may move between runs. */
struct address {
    enum operand_place place;
    size_t arena_offset_bytes;
    void *constant;
};

/* A step whose constants are on the device. */
struct placed_step {
    const struct step *step;
    const struct program *program;
    struct address inputs[MAX_STEP_INPUTS];
    struct address output;
    /* For a first convolution, the image's FP32 planes, which it may read in place of its input. */
    struct address planes;
};

/* One step of one run, with its operands as device pointers. */
struct step_call {
    const struct cuda_worker *worker;
    struct launch launch;
    bool may_fuse; /* kernels built in the background may run */
    const struct step *step;
    const struct program *program;
    const void *inputs[MAX_STEP_INPUTS];
    void *output;
    void *scratch;          /* aligned to DEVICE_ALIGNMENT_BYTES; lasts for this step */
    void *tables;           /* uploaded with the inputs */
    int32_t *has_bad_value; /* the step's own flag, if step_checks_values() */
};

static inline size_t arena_offset_bytes(const struct operand *operand)
{
    return (size_t)operand->tensor.offset * dtype_size_bytes(operand->tensor.dtype);
}

/* The arena's start is always aligned, so only the offset counts. */
static inline size_t address_misalignment_bytes(const struct address *address)
{
    size_t bits = address->place == OPERAND_ARENA ? address->arena_offset_bytes
                                                  : (uintptr_t)address->constant;
    return bits % GEMM_ALIGNMENT_BYTES;
}

static inline bool step_has_input(const struct step *step, int input)
{
    return step->inputs[input].place != OPERAND_ABSENT;
}
