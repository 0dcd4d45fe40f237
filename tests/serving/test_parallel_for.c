/* These are here because ThreadSanitizer runs this folder's tests. */
#include "kernels/cpu/parallel.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    MOST_ITEMS = 700,
    MOST_THREADS = 20,
};

/* None of it is atomic, so ThreadSanitizer sees whether the loop orders it. */
struct tally {
    int thread_count;
    int visits[MOST_ITEMS];
    int64_t ends[MOST_THREADS]; /* of each thread's latest claim */
};

static void visit(void *context, struct claim claim)
{
    struct tally *tally = context;
    bool is_sound = claim.thread < tally->thread_count && claim.start < claim.end &&
                    claim.previous + 1 == tally->ends[claim.thread];
    tally->ends[claim.thread] = claim.end;
    for (int64_t item = claim.start; item < claim.end; item++) {
        tally->visits[item] += is_sound ? 1 : 2;
    }
    sched_yield(); /* so that many threads take part, however few the CPUs */
}

static void *count_wrong_visits(void *wrong_count)
{
    for (int round = 0; round < 60; round++) {
        struct tally tally = {.thread_count = 1 + round * 7 % MOST_THREADS};
        int item_count = round * round * 13 % MOST_ITEMS;
        parallel_for(item_count, tally.thread_count, visit, &tally);
        for (int item = 0; item < MOST_ITEMS; item++) {
            *(int *)wrong_count += tally.visits[item] != (item < item_count);
        }
    }
    return NULL;
}

Test(parallel_for, does_each_item_once_for_two_callers_at_a_time, .timeout = 120)
{
    int wrong_counts[2] = {0};
    pthread_t other;
    cr_assert_eq(pthread_create(&other, NULL, count_wrong_visits, &wrong_counts[1]), 0);
    count_wrong_visits(&wrong_counts[0]);
    pthread_join(other, NULL);
    count_wrong_visits(&wrong_counts[0]);
    cr_expect_eq(wrong_counts[0] + wrong_counts[1], 0);
}

struct race {
    int slow_thread;
    atomic_int counts[2];
};

/* The slow thread stays in its first claim until nothing is left, and the other waits for it to
 * begin. */
static void run_race(void *context, struct claim claim)
{
    struct race *race = context;
    race->counts[claim.thread] += (int)(claim.end - claim.start);
    while (claim.thread == race->slow_thread ? race->counts[0] + race->counts[1] < 64
                                             : race->counts[race->slow_thread] == 0) {
        usleep(1000);
    }
}

Test(parallel_for, takes_over_the_items_of_a_slow_thread, .timeout = 120)
{
    for (int slow_thread = 0; slow_thread < 2; slow_thread++) {
        struct race race = {.slow_thread = slow_thread};
        parallel_for(64, 2, run_race, &race);
        cr_expect_eq(race.counts[slow_thread], 16);
        cr_expect_eq(race.counts[!slow_thread], 48);
        usleep(2000); /* the helper falls asleep */
    }
}
