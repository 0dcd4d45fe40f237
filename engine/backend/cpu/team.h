/* How many of the back end's threads may run a step together. A thread that loses its CPU in the
 * middle of a piece of work holds the step up for a whole time slice. The team therefore shrinks by
 * the CPUs that it is seen to lack, and grows when they fall idle. Only the thread that leads the
 * team calls these functions. */
#pragma once

#include <stdint.h>

enum {
    TEAM_MOST_WATCHED = 64 /* these threads stand for the rest */
};

/* Since the thread started. */
struct thread_times {
    uint64_t running_ns;
    uint64_t waiting_ns; /* for a CPU */
};

struct team {
    int least_size;
    int full_size;
    int size;
    uint64_t run_ns; /* the steps' time since the threads' waits were last read */
    struct thread_times times[TEAM_MOST_WATCHED];
    double lacking_count; /* of CPUs, by that reading */

    /* While the team is not full, these record when the CPUs' idle time was last read. */
    uint64_t read_at_ns;
    uint64_t idle_ns;
    uint64_t thread_ns; /* the team's running time since then, over all its threads */
    uint64_t shrunk_at_ns;
};

/* Call it after each step of a program that uses the team. */
void team_review(struct team *team, uint64_t step_ns, uint64_t now_ns);

/* The team's next size, if its threads have together been waiting for this many CPUs. */
int team_size_when_lacking(const struct team *team, double cpu_count);

/* The team's next size, if this many CPUs have been idle or running the team. */
int team_size_when_free(const struct team *team, double cpu_count);
