/* Launches an executable's steps one by one on its worker's stream, without allocating. */
#pragma once

#include "engine/backend/cuda/executable.h"

/* One pass over the steps. */
struct launching {
    struct executable *executable;
    void *arena;
    bool may_fuse;     /* as in struct step_call */
    bool is_captured;  /* into a CUDA graph, so the stream must not be waited for */
    uint64_t *step_ns; /* if set, each step is waited for, and its time recorded */
    size_t flag_count; /* of the steps so far that check values */
};

/* Returns a step's call, and moves on to the next flag if the step has one. */
struct step_call launching_next_call(struct launching *launching, const struct cuda_step *step);

/* A library kernel that fails at its first launch is demoted, which outdates the executable. */
bool launch_step(struct launching *launching, struct cuda_step *step, struct error *error);

bool launch_steps(struct launching launching, struct error *error);

/* False if the step runs a kernel of ours. */
bool step_uses_library(const struct cuda_step *step, bool may_fuse);
