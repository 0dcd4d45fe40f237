/* Shares a loop out among the process's helper threads. Each thread starts on a run of neighbouring
 * items, the same at every call, and then takes from the far ends of the others' runs. A call ends
 * when its items are done, so a helper that is asleep or has no CPU delays nobody. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The items from `start` up to `end`. No result may depend on how they are grouped. */
struct claim {
    int64_t start;
    int64_t end;
    int thread;       /* below the call's thread count; the caller is 0 */
    int64_t previous; /* the last item that this thread did in this call, or -1 */
};

typedef void parallel_work(void *context, struct claim claim);

/* Calls `work` until each item has been claimed once. Helpers start when they are first wanted.
 * The caller works alone if they cannot start, or serve another call. */
void parallel_for(int64_t item_count, int thread_count, parallel_work *work, void *context);

/* The kernel's id for a helper, which are numbered from 1; or 0 if it has not started. */
pid_t parallel_helper_id(int thread);
