/* How many of the back end's threads share a step. OpenMP's threads spin at each barrier, so once
 * one of them has to wait for a CPU, every step can cost a whole time slice. The team therefore
 * shrinks by the CPUs that it is seen to lack, and grows when they fall idle.
 * For the thread that leads the team. */
#pragma once

#include <stdint.h>

struct team {
    int least_size;
    int full_size;
    int size;
    uint64_t run_ns; /* of the steps since its threads' delays were read */

    /* While it is not full: from when the CPUs' idle time was read. */
    uint64_t read_at_ns;
    uint64_t idle_ns;
    uint64_t thread_ns; /* that the team has run since, over all its threads */
    uint64_t shrunk_at_ns;
};

/* After each step of a program that uses the team. */
void team_review(struct team *team, uint64_t step_ns, uint64_t now_ns);

/* Its next size, if its threads have together been waiting for this many CPUs. */
int team_size_when_lacking(const struct team *team, double cpu_count);

/* Its next size, if this many CPUs have been idle or its own. */
int team_size_when_free(const struct team *team, double cpu_count);
