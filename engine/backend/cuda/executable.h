/* One program with its kernels chosen, for one worker. */
#pragma once

#include "engine/backend/cuda/attention.h"
#include "engine/backend/cuda/constants.h"
#include "engine/backend/cuda/convolution.h"
#include "engine/backend/cuda/formula_step.h"
#include "engine/backend/cuda/linear.h"
#include "engine/backend/cuda/replay.h"

struct cuda_step {
    struct placed_step placed;
    /* Layers that repeat share what the first of them prepared. */
    struct cuda_step *owner;
    bool follows_same_attention;
    union {
        struct linear *linear;
        struct convolution *convolution;
        struct attention *attention;
        struct matmul *matmul;
        struct loaded_kernel *formula;
    };
};

struct cuda_executable {
    struct cuda_worker *worker;
    const struct program *program;
    struct constant_store constants; /* those that the model's store lacks */
    struct region region;
    /* An int32_t for each step that checks values, in order; NULL if there are none. They are in
     * pinned memory, which kernels can write, so a good run copies nothing for them. */
    struct buffer *flags;
    size_t table_bytes;
    size_t scratch_bytes;
    struct replay replay;
    struct cuda_step steps[]; /* one for each of the program's */
};

struct cuda_executable *executable_create(struct cuda_worker *worker,
                                          const struct constant_store *weights,
                                          const struct program *program, struct error *error);
void executable_destroy(struct cuda_executable *executable);

/* What the arena must hold beyond the program's own tensors. */
size_t executable_workspace_bytes(const struct cuda_executable *executable);

/* What each step may use for its own while. */
void *executable_scratch(const struct cuda_executable *executable, void *arena);

void executable_clear_flags(struct cuda_executable *executable);

/* After a run, fails as the first step that set its flag. */
bool executable_check_flags(const struct cuda_executable *executable, struct error *error);

/* Takes up kernels that have been built in the background. True if there were any. */
bool executable_adopt_kernels(struct cuda_executable *executable);

/* Launches every step on the worker's stream, without allocating. It waits only after a failure,
 * and never if `is_captured`. */
bool executable_enqueue(struct cuda_executable *executable, void *arena, bool is_captured,
                        struct error *error);

/* The same, but waits for each step, and records its time. */
bool executable_time_steps(struct cuda_executable *executable, void *arena, uint64_t *step_ns,
                           struct error *error);
