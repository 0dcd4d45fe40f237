#include "engine/backend/cuda/replay.h"

#include "engine/backend/cuda/launching.h"

enum {
    MAX_FAILED_CAPTURES = 3
};

/* The key of the choice that allows CUDA graphs for the whole model. Every other key is a hash. */
static const uint64_t replay_key = 0;

bool replay_is_allowed(struct backend_weights *weights)
{
    return weights->device->options.captures_graphs &&
           choices_get(&weights->choices, replay_key).fallback_count == 0;
}

bool replay_forbid(struct backend_weights *weights, struct error *error)
{
    if (!replay_is_allowed(weights)) {
        return true;
    }
    RAISE(error, ERROR_SELF_CHECK_FAILED, "CUDA graph: its answer differs from that of its steps");
    device_report_fallback(weights->device, error);
    return choices_set(&weights->choices, &(struct choice){replay_key, .fallback_count = 1}, error);
}

void replay_reset(struct replay *replay)
{
    if (replay->graph) {
        cudaGraphExecDestroy(replay->graph);
    }
    replay->graph = NULL;
}

static bool record(cudaStream_t stream, struct captured_work work, cudaGraph_t *graph,
                   struct error *error)
{
    /* The default capture mode would forbid other threads to allocate, and so to load a model. */
    if (!CUDA_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal),
                 "begin a capture", error)) {
        return false;
    }
    bool is_enqueued = work.enqueue(work.context, error);
    cudaError_t status = cudaStreamEndCapture(stream, graph);
    return is_enqueued && CUDA_OK(status, "end a capture", error);
}

cudaGraphExec_t capture_graph(const struct cuda_worker *worker, struct captured_work work,
                              struct error *error)
{
    cudaGraph_t graph = NULL;
    pthread_mutex_lock(&worker->device->capture_lock);
    bool ok = record(worker->stream, work, &graph, error);
    pthread_mutex_unlock(&worker->device->capture_lock);

    cudaGraphExec_t instance = NULL;
    ok = ok && CUDA_OK(cudaGraphInstantiateWithFlags(&instance, graph, 0), "build a graph", error);
    if (graph) {
        cudaGraphDestroy(graph);
    }
    if (!ok) {
        cudaGetLastError();
    }
    return ok ? instance : NULL;
}

static bool enqueue_steps(const void *launching, struct error *error)
{
    return launch_steps(*(const struct launching *)launching, error);
}

void replay_update(struct executable *executable, const struct execution *execution)
{
    struct replay *replay = &executable->replay;
    const struct cuda_device *device = executable->worker->device;
    bool has_new_kernels = executable_adopt_kernels(executable);
    if (has_new_kernels || replay->arena_generation != execution->arena_generation) {
        replay_reset(replay);
        replay->has_run_plainly &= !has_new_kernels;
        replay->arena_generation = execution->arena_generation;
    }
    bool is_due = replay->is_allowed && replay->has_run_plainly && !replay->graph &&
                  replay->failed_capture_count < MAX_FAILED_CAPTURES &&
                  executable->program->step_count > 0;
    if (!is_due) {
        return;
    }
    struct error error;
    struct launching launching = {executable, execution->arena->data, .may_fuse = true,
                                  .is_captured = true};
    replay->graph = capture_graph(executable->worker,
                                  (struct captured_work){enqueue_steps, &launching}, &error);
    if (!replay->graph) {
        replay->failed_capture_count++;
        error_add_context(&error, "CUDA graph");
        device_report_slow_path(device, &error);
    }
}

bool replay_enqueue(struct executable *executable, void *arena, struct error *error)
{
    struct replay *replay = &executable->replay;
    if (replay->graph) {
        return CUDA_OK(cudaGraphLaunch(replay->graph, executable->worker->stream), "launch a graph",
                       error);
    }
    replay->has_run_plainly =
        launch_steps((struct launching){executable, arena, .may_fuse = true}, error);
    return replay->has_run_plainly;
}
