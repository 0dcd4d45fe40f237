#include "engine/backend/cuda/tuning.h"

#include "engine/backend/cuda/device/timer.h"
#include "engine/backend/cuda/launching.h"

enum {
    CANDIDATE_COUNT = 6,
    TIMED_LAUNCH_COUNT = 3,
};

/* A later candidate wins only below this fraction of the best time, so that noise does not choose.
 */
static const double winning_ratio = 0.97;

struct timed_call {
    const struct implementation *candidate;
    struct step_call call;
    bool is_replayed;
};

static bool enqueue_launches(const void *context, struct error *error)
{
    const struct timed_call *timed = context;
    bool ok = true;
    for (int i = 0; ok && i < TIMED_LAUNCH_COUNT; i++) {
        ok = implementation_enqueue(timed->candidate, &timed->call, error);
    }
    return ok;
}

static bool enqueue_graph(cudaGraphExec_t graph, const struct cuda_worker *worker,
                          struct error *error)
{
    return CUDA_OK(cudaGraphLaunch(graph, worker->stream), "launch a graph", error);
}

/* A library takes longer to launch a small kernel than that takes to run, so launches are timed as
 * a graph if requests will be. The first launch loads the kernel, and the first replay the graph.
 */
static bool time_launches(const struct timed_call *timed, uint64_t *duration_ns,
                          struct error *error)
{
    const struct cuda_worker *worker = timed->call.worker;
    if (!implementation_enqueue(timed->candidate, &timed->call, error)) {
        return false;
    }
    if (!timed->is_replayed) {
        return timer_start(worker, error) && enqueue_launches(timed, error) &&
               timer_stop(worker, error) && timer_await(worker, duration_ns, error);
    }
    cudaGraphExec_t graph =
        capture_graph(worker, (struct captured_work){enqueue_launches, timed}, error);
    if (!graph) {
        return false;
    }
    bool ok = enqueue_graph(graph, worker, error) && timer_start(worker, error) &&
              enqueue_graph(graph, worker, error) && timer_stop(worker, error) &&
              timer_await(worker, duration_ns, error);
    cudaGraphExecDestroy(graph);
    return ok;
}

/* Returns UINT64_MAX for a candidate that does not run. */
static uint64_t time_candidate(const struct executable *executable,
                               const struct implementation *candidate, struct step_call call)
{
    struct cuda_device *device = call.worker->device;
    struct error error;
    struct buffer *larger_scratch = NULL;
    if (candidate->scratch_bytes > executable->scratch_bytes) {
        larger_scratch =
            BUFFER_CREATE(&device->memory, candidate->scratch_bytes, "timing a kernel", &error);
        if (!larger_scratch) {
            return UINT64_MAX;
        }
        call.scratch = larger_scratch->data;
    }
    uint64_t duration_ns = 0;
    struct timed_call timed = {candidate, call, executable->replay.is_allowed};
    if (!time_launches(&timed, &duration_ns, &error)) {
        device_recover(device, call.launch.stream);
        duration_ns = UINT64_MAX;
    }
    buffer_release(larger_scratch);
    return duration_ns;
}

static int find_fastest_rank(const struct executable *executable, const struct cuda_step *step,
                             const struct step_call *call)
{
    struct recipe recipe = step->implementation.recipe;
    int fastest_rank = 0;
    uint64_t fastest_ns = UINT64_MAX;
    struct implementation candidate;
    struct error error;
    for (recipe.engines.rank = 0;
         recipe.engines.rank < CANDIDATE_COUNT &&
         implementation_try(&candidate, executable->worker, &step->placed, recipe, &error);
         recipe.engines.rank++) {
        uint64_t duration_ns = time_candidate(executable, &candidate, *call);
        implementation_release(&candidate, step->placed.step);
        if ((double)duration_ns < winning_ratio * (double)fastest_ns) {
            fastest_ns = duration_ns;
            fastest_rank = recipe.engines.rank;
        }
    }
    return fastest_rank;
}

bool tune_steps(struct executable *executable, void *arena, struct error *error)
{
    struct choices *choices = &executable->weights->choices;
    struct launching launching = {.executable = executable, .arena = arena};
    for (size_t s = 0; s < executable->program->step_count; s++) {
        const struct cuda_step *step = &executable->steps[s];
        if (!step->implementation.state || !step_kind_of(step->placed.step)->is_timed) {
            continue;
        }
        struct choice choice =
            choices_get(choices, timing_key(&step->placed, &step->implementation.recipe));
        if (choice.is_timed) {
            continue;
        }
        struct step_call call = launching_next_call(&launching, step);
        choice.rank = (uint16_t)find_fastest_rank(executable, step, &call);
        choice.is_timed = true;
        if (!backend_check(&executable->worker->device->base, error) ||
            !choices_set(choices, &choice, error)) {
            return false;
        }
    }
    return true;
}
