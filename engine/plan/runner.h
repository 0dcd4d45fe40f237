/* Runs one graph on one back end, planning each new set of input shapes and keeping the plans that
 * were used most recently. A warm run plans nothing. Each worker has plans of its own. */
#pragma once

#include "engine/backend/backend.h"
#include "engine/core/bundle.h"
#include "engine/plan/arena.h"
#include "engine/plan/plan_cache.h"

struct runner;

/* One of a back end's workers. Only one thread at a time may use it. */
struct worker {
    size_t index; /* below the back end's worker_count + single_core_worker_count */
    struct arena arena;
    struct cancellation between_steps; /* passed to each run: see struct execution */

    /* What its latest run took. */
    uint64_t compute_ns; /* without the copies */
    size_t arena_bytes;
    struct gemm_work work;
    bool is_single_threaded; /* see struct execution */
};

/* Borrows all its arguments. `name` is the model's, for messages. */
struct runner *runner_create(struct backend *backend, struct graph *graph, const char *name,
                             struct error *error);

/* Accepts NULL. */
void runner_destroy(struct runner *runner);

struct run_order {
    const struct tensor *layouts; /* the graph's inputs, with the parts joined */
    struct run_inputs inputs;
    int64_t max_sequence_length; /* no packed sequence is longer; 0 if there are none */
    /* As in struct run_outputs. An output of which 0 rows are wanted is left with no buffer. */
    const int64_t *output_row_counts;
    bool pins_plan;      /* other shapes will not push it out of the cache */
    struct probe *probe; /* for the self-check */
};

/* Returns NULL on failure, after which the runner is still usable. */
struct bundle *runner_run_order(struct runner *runner, struct worker *worker,
                                const struct run_order *order, struct error *error);

/* For a CPU that may_split_products, before the runner's first run. */
bool runner_avoid_split_products(struct runner *runner, struct error *error);

/* As in struct backend_ops, for a back end that has them. */
uint64_t runner_recall_verdict(struct runner *runner, const char *model_key);
void runner_record_verdict(struct runner *runner, const char *model_key, uint64_t checked_count);
