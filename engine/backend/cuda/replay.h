/* Replays an executable's steps as a CUDA graph. They first run one by one, which lets the
 * libraries load their kernels and spares a shape that never comes again; the second run captures
 * them. A graph freezes its pointers, so it is captured anew when the arena is replaced. */
#pragma once

#include "engine/backend/cuda/device/device_weights.h"

struct executable;

/* Starts zeroed. */
struct replay {
    cudaGraphExec_t graph;
    uint64_t arena_generation;
    bool is_allowed;
    bool has_run_plainly;
    int failed_capture_count;
};

struct captured_work {
    bool (*enqueue)(const void *context, struct error *error);
    const void *context;
};

/* The graph of what `work` puts on the worker's stream, or NULL. Nothing runs. */
cudaGraphExec_t capture_graph(const struct cuda_worker *worker, struct captured_work work,
                              struct error *error);

/* Captures the executable's CUDA graph on its second run, and drops one that is stale. A failure is
 * reported, and costs only speed. */
void replay_update(struct executable *executable, const struct execution *execution);

/* Launches the graph, or the steps if there is none. */
bool replay_enqueue(struct executable *executable, void *arena, struct error *error);

void replay_reset(struct replay *replay);

/* Returns false if CUDA graphs are turned off, or one has given this model a wrong answer. */
bool replay_is_allowed(struct backend_weights *weights);

/* Records and reports that a CUDA graph has given this model a wrong answer. */
bool replay_forbid(struct backend_weights *weights, struct error *error);
