/* A request to a model with two towers becomes a request to each tower whose inputs it has. */
#pragma once

#include "engine/serving/inference.h"

struct tower_runs {
    struct inference *whole;
    struct inference items[TOWER_COUNT]; /* they borrow the whole request's inputs */
    size_t count;
    atomic_size_t unfinished_count;
};

/* Returns the admitted runs, or NULL with whole->error. If they are submitted, the last of them to
 * finish calls tower_runs_join() and then whole->on_done. */
struct tower_runs *tower_runs_create(struct inference *whole);

/* Gives the whole request its outputs, or else the first run's error. This frees `runs`. */
void tower_runs_join(struct tower_runs *runs);
