#include "engine/plan/runner.h"

#include "engine/backend/step_geometry.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/graph/ops/op_table.h"
#include "engine/plan/profile.h"

#include <stdlib.h>

static const uint64_t profile_interval_ns = UINT64_C(5) * 1000 * 1000 * 1000;

struct worker_state {
    struct plan_cache cache;
    struct profile *profile; /* covers the runs since the last report; NULL at first */
    uint64_t next_report_ns;
};

struct runner {
    struct backend *backend;
    struct graph *graph;
    const char *name;
    struct backend_weights *weights;
    bool has_extreme_weights;
    struct worker_state workers[];
};

static bool has_extreme_value(const struct tensor *tensor, const struct backend *backend)
{
    if (!tensor->buffer || tensor->dtype != DTYPE_FP32) {
        return false;
    }
    if (!tensor_is_contiguous(tensor)) {
        return true; /* rare, and assuming the worst costs only speed */
    }
    const float *values = tensor_data(tensor);
    int64_t count = shape_element_count(&tensor->shape);
    int is_extreme = 0;
    for (int64_t i = 0; i < count; i++) {
        is_extreme |= value_is_extreme(values[i], backend->precision);
    }
    return is_extreme;
}

static size_t count_workers(const struct backend *backend)
{
    return backend->worker_count + backend->single_core_worker_count;
}

struct runner *runner_create(struct backend *backend, struct graph *graph, const char *name,
                             struct error *error)
{
    struct runner *runner = allocate_at(
        1, sizeof *runner + count_workers(backend) * sizeof(struct worker_state), HERE, error);
    if (!runner) {
        return NULL;
    }
    runner->backend = backend;
    runner->graph = graph;
    runner->name = name;
    for (size_t index = 0; index < count_workers(backend); index++) {
        plan_cache_init(&runner->workers[index].cache, backend, index);
    }
    for (size_t id = 0; backend->may_lose_nan && id < graph->value_count; id++) {
        runner->has_extreme_weights |= has_extreme_value(&graph->values[id]->constant, backend);
    }
    runner->weights = backend->ops->create_weights(backend, graph, error);
    if (!runner->weights) {
        free(runner);
        return NULL;
    }
    return runner;
}

static void report_profile(const struct runner *runner, struct worker_state *state)
{
    if (state->profile && state->profile->run_count > 0) {
        profile_sort(state->profile);
        runner->backend->on_profile(runner->backend, state->profile);
        *state->profile = (struct profile){.model_name = runner->name};
    }
}

static bool prepare_to_profile(const struct runner *runner, struct worker_state *state,
                               struct cached_plan *cached, struct error *error)
{
    if (!state->profile) {
        state->profile = ALLOCATE(struct profile, 1, error);
        if (!state->profile) {
            return false;
        }
        state->profile->model_name = runner->name;
    }
    struct plan *plan = cached->plan;
    cached->step_ns = REGION_NEW(&plan->region, uint64_t, plan->program.step_count, error);
    return cached->step_ns != NULL;
}

static void profile_run(const struct runner *runner, struct worker_state *state,
                        const struct cached_plan *cached)
{
    profile_add_run(state->profile, &cached->plan->program, cached->step_ns);
    uint64_t now_ns = host_monotonic_ns();
    if (now_ns >= state->next_report_ns) {
        report_profile(runner, state);
        state->next_report_ns = now_ns + profile_interval_ns;
    }
}

void runner_destroy(struct runner *runner)
{
    if (!runner) {
        return;
    }
    for (size_t worker = 0; worker < count_workers(runner->backend); worker++) {
        struct worker_state *state = &runner->workers[worker];
        plan_cache_clear(&state->cache);
        report_profile(runner, state);
        free(state->profile);
    }
    runner->backend->ops->destroy_weights(runner->weights);
    free(runner);
}

static struct gemm_work count_gemm_work(const struct program *program)
{
    double multiplication_count = 0;
    double weight_count = 0;
    for (size_t i = 0; i < program->step_count; i++) {
        const struct step *step = program->steps[i];
        if (op_is_gemm(step->op)) {
            multiplication_count += step_multiplication_count(step);
            weight_count += (double)shape_element_count(&step->inputs[GEMM_WEIGHT].tensor.shape);
        }
    }
    return weight_count > 0
               ? (struct gemm_work){multiplication_count, multiplication_count / weight_count}
               : (struct gemm_work){INFINITY, INFINITY};
}

static bool compile_plan(struct runner *runner, const struct worker *worker,
                         struct cached_plan *cached, struct error *error)
{
    /* The old executable is kept meanwhile, so that kernels common to both are not built again. */
    struct executable *outdated = cached->executable;
    cached->executable =
        runner->backend->ops->compile(runner->backend, worker->index, runner->weights,
                                      &cached->plan->program, &cached->workspace_bytes, error);
    if (outdated) {
        runner->backend->ops->destroy_executable(outdated);
    }
    return cached->executable != NULL;
}

static bool build_plan(struct runner *runner, struct worker *worker, const struct tensor *inputs,
                       struct plan_options options, struct cached_plan *cached, struct error *error)
{
    cached->plan = plan_create(runner->graph, inputs, options, error);
    if (!cached->plan ||
        (runner->backend->on_profile &&
         !prepare_to_profile(runner, &runner->workers[worker->index], cached, error))) {
        return false;
    }
    const struct program *program = &cached->plan->program;
    cached->work = count_gemm_work(program);
    cached->output_layouts =
        REGION_NEW(&cached->plan->region, struct tensor, program->output_count, error);
    /* Reserved before compiling, so that shapes which can never run cost no kernels. */
    return cached->output_layouts &&
           arena_reserve(&worker->arena, program->arena_bytes, runner->name, error);
}

static struct bundle *create_outputs(const struct runner *runner, const struct cached_plan *cached,
                                     const int64_t *row_counts, struct error *error)
{
    const struct program *program = &cached->plan->program;
    struct tensor *layouts = cached->output_layouts;
    for (size_t i = 0; i < program->output_count; i++) {
        layouts[i] =
            row_counts && row_counts[i] == 0 ? bundle_omitted_layout() : program->outputs[i].tensor;
    }
    return bundle_create(runner->backend->output_memory, layouts, program->output_count, error);
}

/* `execution` starts zeroed, and gets what the run tells besides its outputs. */
static struct bundle *run_plan(struct runner *runner, struct worker *worker,
                               const struct cached_plan *cached, const struct run_order *order,
                               struct execution *execution, struct error *error)
{
    const struct program *program = &cached->plan->program;
    worker->arena_bytes = program->arena_bytes + cached->workspace_bytes;
    worker->work = cached->work;
    if (!arena_reserve(&worker->arena, worker->arena_bytes, runner->name, error)) {
        return NULL;
    }
    struct backend *backend = runner->backend;
    struct bundle *bundle = create_outputs(runner, cached, order->output_row_counts, error);
    if (!bundle) {
        return NULL;
    }
    *execution = (struct execution){
        .arena = worker->arena.buffer,
        .arena_generation = worker->arena.generation,
        .inputs = order->inputs,
        .outputs = {bundle->outputs, order->output_row_counts},
        .step_ns = cached->step_ns,
        .between_steps = worker->between_steps,
        .probe = order->probe,
    };
    if (!backend->ops->run(backend, cached->executable, execution, error)) {
        bundle_release(bundle);
        return NULL;
    }
    if (cached->step_ns) {
        profile_run(runner, &runner->workers[worker->index], cached);
    }
    worker->is_single_threaded = execution->is_single_threaded;
    worker->compute_ns = execution->compute_ns;
    return bundle;
}

static struct bundle *try_to_run(struct runner *runner, struct worker *worker,
                                 const struct run_order *order, struct plan_options options,
                                 bool *has_extreme_input, struct error *error)
{
    struct plan_cache *cache = &runner->workers[worker->index].cache;
    struct cached_plan cached = {0};
    bool is_cached = plan_cache_take(cache, order->layouts, options, &cached);
    enum probe_change change = order->probe ? order->probe->change : PROBE_CHANGES_NOTHING;
    bool is_usable =
        (is_cached || build_plan(runner, worker, order->layouts, options, &cached, error)) &&
        (!change || runner->backend->ops->change_choices(runner->weights, &cached.plan->program,
                                                         change, error)) &&
        ((is_cached && !change) || compile_plan(runner, worker, &cached, error));
    struct execution execution = {0};
    struct bundle *bundle = NULL;
    /* The loop ends, because a step has only so many implementations to fall back on. */
    while (is_usable) {
        execution = (struct execution){0};
        bundle = run_plan(runner, worker, &cached, order, &execution, error);
        if (!execution.is_outdated) {
            break;
        }
        is_usable = compile_plan(runner, worker, &cached, error);
    }
    if (!is_usable) {
        cached_plan_release(runner->backend, &cached);
        return NULL;
    }
    *has_extreme_input = bundle && execution.has_extreme_input;
    cached.is_pinned |= order->pins_plan;
    plan_cache_put(cache, &cached);
    return bundle;
}

/* Frees idle plans and arenas after a GPU has run out of memory, if Brine itself may be what filled
 * it. The host's allocator does this by itself. */
static bool make_room_on_gpu(struct worker *worker, const struct error *error)
{
    struct memory *memory = worker->arena.memory;
    if (error->code != ERROR_ALLOCATION_FAILED || error->device.kind != DEVICE_CUDA ||
        (size_t)error->size_bytes > memory->limit_bytes ||
        memory->used_bytes + (size_t)error->size_bytes < memory->limit_bytes / 2) {
        return false;
    }
    arena_release(&worker->arena);
    while (spares_give_up_oldest(&memory->spares)) {
    }
    return true;
}

static struct bundle *plan_and_run(struct runner *runner, struct worker *worker,
                                   const struct run_order *order, struct plan_options options,
                                   bool *has_extreme_input, struct error *error)
{
    struct bundle *bundle = try_to_run(runner, worker, order, options, has_extreme_input, error);
    if (!bundle && make_room_on_gpu(worker, error)) {
        bundle = try_to_run(runner, worker, order, options, has_extreme_input, error);
    }
    return bundle;
}

static bool has_extreme_pixel(const struct pixel_table *table, enum precision precision)
{
    int is_extreme = 0;
    for (int channel = 0; channel < MAX_PIXEL_CHANNELS; channel++) {
        for (int value = 0; value < PIXEL_VALUE_COUNT; value++) {
            is_extreme |= value_is_extreme(table->values[channel][value], precision);
        }
    }
    return is_extreme;
}

struct bundle *runner_run_order(struct runner *runner, struct worker *worker,
                                const struct run_order *order, struct error *error)
{
    const struct backend *backend = runner->backend;
    if (!backend_check(backend, error) || !cancellation_allows(worker->between_steps, error)) {
        return NULL;
    }
    const struct pixel_table *table = order->inputs.pixel_table;
    struct plan_options options = {
        .max_sequence_length = order->max_sequence_length,
        .preserves_nan =
            runner->has_extreme_weights ||
            (backend->may_lose_nan && table && has_extreme_pixel(table, backend->precision)),
        .sums_in_place = backend->sums_in_place,
        .spells_out_masks = backend->spells_out_masks,
        .float_dtype = backend_device(backend).kind == DEVICE_CPU
                           ? DTYPE_FP32
                           : precision_dtype(backend->precision),
        .backend = backend,
    };
    bool has_extreme_input = false;
    struct bundle *bundle = plan_and_run(runner, worker, order, options, &has_extreme_input, error);
    if (has_extreme_input && !options.preserves_nan) {
        /* Such inputs are rare, so running them twice costs less than scanning every input first.
         */
        bundle_release(bundle);
        options.preserves_nan = true;
        bundle = plan_and_run(runner, worker, order, options, &has_extreme_input, error);
    }
    arena_trim(&worker->arena);
    return bundle;
}

bool runner_avoid_split_products(struct runner *runner, struct error *error)
{
    return runner->backend->ops->change_choices(runner->weights, NULL, PROBE_UNSPLITS_PRODUCTS,
                                                error);
}

uint64_t runner_recall_verdict(struct runner *runner, const char *model_key)
{
    return runner->backend->ops->recall_verdict(runner->weights, model_key);
}

void runner_record_verdict(struct runner *runner, const char *model_key, uint64_t checked_count)
{
    runner->backend->ops->record_verdict(runner->weights, model_key, checked_count);
}
