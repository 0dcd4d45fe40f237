#include "engine/backend/cuda/probing.h"

#include "engine/backend/cuda/launching.h"
#include "engine/backend/cuda/ops/nan_trial.h"
#include "engine/backend/cuda/tuning.h"

bool probe_change_choices(struct backend_weights *weights, const struct program *program,
                          enum probe_change change, struct error *error)
{
    if (change == PROBE_STOPS_REPLAY) {
        return replay_forbid(weights, error);
    }
    struct choice choice = choices_get(&weights->choices, program_key(program));
    choice.is_split = change == PROBE_SPLITS_PRODUCTS && !program->preserves_nan;
    return choices_set(&weights->choices, &choice, error);
}

static bool fill_arena(const struct executable *executable, void *arena, int byte,
                       struct error *error)
{
    size_t size_bytes = executable->program->arena_bytes + executable_workspace_bytes(executable);
    return size_bytes == 0 ||
           CUDA_OK(cudaMemsetAsync(arena, byte, size_bytes, executable->worker->stream),
                   "fill the arena", error);
}

/* If timing picks other kernels, those are tried once the executable is compiled again. */
static bool try_kernels(struct executable *executable, void *arena, struct error *error)
{
    return fill_arena(executable, arena, 0, error) && tune_steps(executable, arena, error) &&
           (executable_is_outdated(executable) || try_fused_relus(executable, arena, error));
}

bool probe_begin(struct executable *executable, const struct execution *execution,
                 struct error *error)
{
    struct probe *probe = execution->probe;
    void *arena = execution->arena->data;
    if (executable_is_outdated(executable)) {
        return true;
    }
    probe->has_fused_kernels = false;
    probe->has_split_products = false;
    for (size_t s = 0; s < executable->program->step_count; s++) {
        const struct cuda_step *step = &executable->steps[s];
        probe->has_fused_kernels |= step_uses_library(step, true) != step_uses_library(step, false);
        probe->has_split_products |= step->implementation.recipe.is_split;
    }
    return (!probe->times_candidates || try_kernels(executable, arena, error)) &&
           fill_arena(executable, arena, NAN_BYTE, error);
}

static bool fetch_tensors(const struct launching *launching, struct buffer *target,
                          struct error *error)
{
    const struct executable *executable = launching->executable;
    cudaStream_t stream = executable->worker->stream;
    return CUDA_OK(cudaMemcpyAsync(target->data, executable_tensors(executable, launching->arena),
                                   target->size_bytes, cudaMemcpyDeviceToHost, stream),
                   "copy the arena from the GPU", error) &&
           CUDA_OK(cudaStreamSynchronize(stream), "finish a step", error);
}

static bool judge_step(const struct launching *launching, const struct cuda_step *step,
                       struct probe *probe, const struct step_evidence *evidence,
                       struct error *error)
{
    if (probe->judge_step(probe->judge, evidence, error)) {
        return true;
    }
    if (error->code == ERROR_SELF_CHECK_FAILED && step->owner->implementation.state) {
        probe->has_demoted |=
            implementation_demote(&step->owner->implementation, launching->executable->weights,
                                  &step->placed, DEMOTE_AT_EVERY_SHAPE, error);
    } else {
        error_add_context(error, "%s (Brine's own kernel)", step->placed.step->name);
    }
    return false;
}

static bool walk_steps(struct launching launching, struct probe *probe,
                       struct step_evidence evidence, struct error *error)
{
    struct executable *executable = launching.executable;
    size_t first_judged = probe->passed_step_count;
    for (size_t s = 0; s < executable->program->step_count; s++) {
        struct cuda_step *step = &executable->steps[s];
        if ((s == first_judged && !fetch_tensors(&launching, evidence.before, error)) ||
            !launch_step(&launching, step, error)) {
            return false;
        }
        if (s < first_judged) {
            continue;
        }
        evidence.step = step->placed.step;
        if (!fetch_tensors(&launching, evidence.after, error) ||
            !judge_step(&launching, step, probe, &evidence, error)) {
            return false;
        }
        probe->passed_step_count++;
        struct buffer *spent = evidence.before;
        evidence.before = evidence.after;
        evidence.after = spent;
    }
    return true;
}

bool probe_walk(struct executable *executable, const struct execution *execution, bool may_fuse,
                struct error *error)
{
    struct probe *probe = execution->probe;
    size_t size_bytes = executable->program->arena_bytes;
    struct step_evidence evidence = {.program = executable->program};
    const char *purpose = "checking each step";
    evidence.before = BUFFER_CREATE(probe->host_memory, size_bytes, purpose, error);
    evidence.after =
        evidence.before ? BUFFER_CREATE(probe->host_memory, size_bytes, purpose, error) : NULL;
    struct launching launching = {executable, execution->arena->data, .may_fuse = may_fuse};
    bool ok = evidence.after && walk_steps(launching, probe, evidence, error);
    buffer_release(evidence.before);
    buffer_release(evidence.after);
    return ok;
}
