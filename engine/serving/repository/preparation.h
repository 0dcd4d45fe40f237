/* What a model goes through between being read and being ready. */
#pragma once

#include "engine/serving/scheduler/scheduler.h"

/* If this is all zeros, a model runs one small request on each worker, which is all that the CPU
 * needs. A CPU's split products are checked regardless. */
struct preparation {
    bool warms_buckets; /* on a GPU: plan, tune and capture every bucket */
    bool checks_itself; /* and compare each with the CPU, unless a verdict has been kept */
    int thread_count;   /* for the CPU's side of that comparison */
};

/* `fingerprint` identifies the model's files. The self-check's findings join the model's notes. */
bool model_prepare(struct scheduler *scheduler, struct model *model, struct preparation preparation,
                   uint64_t fingerprint, struct error *error);

/* Runs each bucket of a ready model once on each worker, the largest first. The first call after
 * the arenas have been freed sizes them, and the next captures the graphs that point into them.
 * A failure only leaves that to requests. */
void model_warm_again(struct scheduler *scheduler, struct model *model);
