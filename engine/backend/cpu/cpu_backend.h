/* The CPU back end's own types. Everything else reaches it through backend.h. */
#pragma once

#include "engine/backend/cpu/packed_weights.h"
#include "engine/backend/cpu/team.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/extensions/cpu_features.h"

#include <pthread.h>

struct cpu_backend {
    struct backend base;
    const struct cpu_kernels *kernels;
    unsigned features; /* each enum cpu_feature that its kernels may use */
    char fallback_note[160];
    int thread_count;
    bool keeps_plain_weights;
    bool rounds_narrow_layers; /* to bf16, which is slower; for tests on tiny models */
    struct team team;
    pthread_mutex_t compile_lock; /* compiling packs weights, which the workers share */
};

struct cpu_step {
    const struct step *step;
    int thread_count;
    int most_threads; /* a run's thread_count is less while the team has shrunk */
    bool is_chained;  /* an earlier step does its work */
    size_t scratch_bytes;
    const void *packed_weight; /* a GEMM's */
    enum gemm_method attention_method;
    union {
        struct gemm_geometry gemm;
        struct elementwise_geometry elementwise;
        struct attention_geometry attention;
        struct indexed_geometry indexed;
    };
};

struct executable {
    const struct program *program;
    bool uses_team;          /* some step has several threads */
    struct cpu_step steps[]; /* one for each of the program's */
};

/* What a step is prepared with. */
struct cpu_preparation {
    const struct cpu_backend *cpu;
    struct backend_weights *weights;
    const struct program *program;
    int team_size;
    bool wakes_team;
    struct error *error;
};

/* steps.c */
bool cpu_program_wakes_team(const struct program *program, int team_size);

bool cpu_step_prepare(const struct cpu_preparation *with, const struct step *step,
                      struct cpu_step *prepared);

bool cpu_step_run(const struct cpu_backend *cpu, struct cpu_step *prepared, struct buffer *arena,
                  void *scratch, struct error *error);

/* The operand as a host tensor, which borrows the arena or the constant. */
struct tensor cpu_operand_tensor(const struct operand *operand, struct buffer *arena);

/* NULL for an operand that is absent. */
void *cpu_operand_data(const struct operand *operand, struct buffer *arena);

/* chain_steps.c */
size_t cpu_count_chained(const struct backend *backend, struct step *const *steps,
                         size_t step_count);

/* Call it once each of the chain's steps is prepared. They follow `first` in memory. */
void cpu_chain_prepare(const struct cpu_backend *cpu, struct cpu_step *first);

void cpu_chain_run(const struct cpu_backend *cpu, const struct cpu_step *first,
                   struct buffer *arena, void *scratch);

/* gemm_plan.c */
struct gemm_geometry cpu_gemm_geometry(const struct cpu_backend *cpu, const struct step *step);

bool cpu_gemm_prepare(const struct cpu_preparation *with, struct cpu_step *prepared);

/* int8_choice.c. Returns the geometry's own method, if the layer is better left alone. A linear
 * layer has no window. */
enum gemm_method cpu_int8_method(unsigned features, const struct window *window,
                                 const struct gemm_geometry *geometry);

/* bf16_choice.c */
/* The method that multiplies in bf16, if there is one for the layer, and otherwise its own. */
enum gemm_method cpu_bf16_method(const struct cpu_backend *cpu, const struct step *step,
                                 const struct gemm_geometry *geometry);

/* True of a window of two dimensions, with neither stride nor dilation. */
bool has_unit_steps(const struct window *window);

enum gemm_method cpu_attention_method(const struct cpu_backend *cpu);

/* The load checks of AMX, for PRECISION_BF16 and PRECISION_FP32. */
bool amx_bf16_agrees(const struct cpu_kernels *kernels);
bool amx_split_agrees(const struct cpu_kernels *kernels);
