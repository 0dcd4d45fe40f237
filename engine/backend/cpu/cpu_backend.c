#include "engine/backend/cpu/cpu_backend.h"

#include "engine/backend/cpu/kernel_check.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static void cpu_destroy(struct backend *backend)
{
    free(backend);
}

static void cpu_destroy_executable(struct executable *executable)
{
    free(executable);
}

static struct executable *cpu_compile(struct backend *backend, size_t worker_index,
                                      struct backend_weights *weights,
                                      const struct program *program, size_t *workspace_bytes,
                                      struct error *error)
{
    struct cpu_backend *cpu = (struct cpu_backend *)backend;
    int team_size = worker_index < backend->worker_count ? cpu->thread_count : 1;
    const struct cpu_preparation with = {
        cpu, weights, program, team_size, cpu_program_wakes_team(program, team_size), error};
    struct executable *compiled = allocate_at(
        1, sizeof *compiled + program->step_count * sizeof(struct cpu_step), HERE, error);
    if (!compiled) {
        return NULL;
    }
    compiled->program = program;
    *workspace_bytes = 0;
    for (size_t i = 0; i < program->step_count; i++) {
        struct cpu_step *prepared = &compiled->steps[i];
        pthread_mutex_lock(&cpu->compile_lock);
        bool is_prepared = cpu_step_prepare(&with, program->steps[i], prepared);
        pthread_mutex_unlock(&cpu->compile_lock);
        if (!is_prepared) {
            error_add_context(error, "%s", program->steps[i]->name);
            free(compiled);
            return NULL;
        }
    }
    for (size_t i = 0; i < program->step_count; i++) {
        struct cpu_step *prepared = &compiled->steps[i];
        if (prepared->step->chain_length > 0) {
            cpu_chain_prepare(cpu, prepared);
        }
        prepared->most_threads = prepared->thread_count;
        compiled->uses_team |= prepared->most_threads > 1;
        if (prepared->scratch_bytes > *workspace_bytes) {
            *workspace_bytes = prepared->scratch_bytes;
        }
    }
    return compiled;
}

static bool run_steps(struct cpu_backend *cpu, struct executable *compiled,
                      struct execution *execution, struct error *error)
{
    const struct program *program = compiled->program;
    void *workspace = (char *)execution->arena->data + program->arena_bytes;
    execution->compute_ns = 0;
    for (size_t i = 0; i < program->step_count; i++) {
        if (!cancellation_allows(execution->between_steps, error)) {
            return false;
        }
        struct cpu_step *step = &compiled->steps[i];
        if (step->most_threads > 1) {
            step->thread_count = MIN(step->most_threads, cpu->team.size);
        }
        uint64_t start_ns = host_monotonic_ns();
        if (!cpu_step_run(cpu, step, execution->arena, workspace, error)) {
            error_add_context(error, "%s", program->steps[i]->name);
            return false;
        }
        uint64_t end_ns = host_monotonic_ns();
        execution->compute_ns += end_ns - start_ns;
        if (execution->step_ns) {
            execution->step_ns[i] = end_ns - start_ns;
        }
        if (compiled->uses_team) {
            team_review(&cpu->team, end_ns - start_ns, end_ns);
        }
    }
    return true;
}

static bool cpu_run(struct backend *backend, struct executable *compiled,
                    struct execution *execution, struct error *error)
{
    struct buffer *arena = execution->arena;
    const struct program *program = compiled->program;
    for (size_t i = 0; i < program->input_count; i++) {
        struct tensor slot = cpu_operand_tensor(&program->inputs[i], arena);
        run_inputs_join(&execution->inputs, i, &slot);
    }
    if (!run_steps((struct cpu_backend *)backend, compiled, execution, error)) {
        return false;
    }
    execution->is_single_threaded = !compiled->uses_team;
    for (size_t i = 0; i < program->output_count; i++) {
        struct tensor slot = cpu_operand_tensor(&program->outputs[i], arena);
        size_t size_bytes = run_output_bytes(&execution->outputs, i);
        if (size_bytes > 0) {
            memcpy(tensor_data(&execution->outputs.tensors[i]), tensor_data(&slot), size_bytes);
        }
    }
    return true;
}

/* The only change is PROBE_UNSPLITS_PRODUCTS, and it holds for all shapes. */
static bool cpu_change_choices(struct backend_weights *weights, const struct program *program,
                               enum probe_change change, struct error *error)
{
    (void)program;
    (void)change;
    (void)error;
    packed_weights_keep_whole(weights);
    return true;
}

static const struct backend_ops cpu_ops = {
    .destroy = cpu_destroy,
    .create_weights = packed_weights_create,
    .destroy_weights = packed_weights_destroy,
    .compile = cpu_compile,
    .destroy_executable = cpu_destroy_executable,
    .run = cpu_run,
    .count_chained = cpu_count_chained,
    .change_choices = cpu_change_choices,
};

struct backend *cpu_backend_create(int thread_count, struct error *error)
{
    struct cpu_backend *cpu = ALLOCATE(struct cpu_backend, 1, error);
    if (!cpu) {
        return NULL;
    }
    cpu->base.ops = &cpu_ops;
    cpu->base.memory = host_memory();
    cpu->base.output_memory = host_memory();
    cpu->base.sums_in_place = true;
    cpu->base.worker_count = 1;
    cpu->base.single_core_worker_count = thread_count > 1 ? (size_t)thread_count : 0;
    cpu->compile_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    cpu->kernels = cpu_kernels_supported(0);
    cpu->features = cpu_features() & ~CPU_AMX;
#ifdef __aarch64__
    cpu_admit_kernels(&cpu->base, cpu_kernels_supported(1));
#endif
    cpu->thread_count = thread_count;
    cpu->team = (struct team){.least_size = 1, .full_size = thread_count, .size = thread_count};
    snprintf(cpu->base.description, sizeof cpu->base.description, "%s kernels", cpu->kernels->name);
    return &cpu->base;
}

bool cpu_backend_set_precision(struct backend *backend, enum precision precision,
                               struct error *error)
{
    unsigned features = ((struct cpu_backend *)backend)->features;
    bool has_int8 = features & (CPU_AVX2 | CPU_NEON_DOT);
    if (precision == PRECISION_FP32 ||
        (precision == PRECISION_BF16 && features & CPU_AVX512_BF16) ||
        (precision == PRECISION_INT8 && has_int8)) {
        backend->precision = precision;
        backend->may_split_products = false;
        cpu_admit_amx(backend);
        return true;
    }
    if (precision == PRECISION_INT8) {
        RAISE(error, ERROR_UNSUPPORTED_OPERATION,
              "int8 needs a processor with AVX2 or Arm's dot products, which this one lacks");
    } else if (precision == PRECISION_BF16) {
        RAISE(error, ERROR_UNSUPPORTED_OPERATION,
              "bf16 needs a processor with AMX or AVX-512 BF16, which this one lacks");
    } else {
        RAISE(error, ERROR_UNSUPPORTED_OPERATION, "the CPU runs fp32, bf16 or int8, not %s",
              precision_name(precision));
    }
    error->device = backend_device(backend);
    return false;
}

void cpu_backend_keep_plain_weights(struct backend *backend)
{
    ((struct cpu_backend *)backend)->keeps_plain_weights = true;
}
