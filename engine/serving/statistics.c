#include "engine/serving/statistics.h"

#include "engine/core/allocate.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#define MICROSECONDS(count) (UINT64_C(1000) * (count))
#define MILLISECONDS(count) (1000 * MICROSECONDS(count))

const uint64_t latency_bounds_ns[HISTOGRAM_BOUND_COUNT] = {
    MICROSECONDS(250),  MICROSECONDS(500),  MILLISECONDS(1),     MICROSECONDS(2500),
    MILLISECONDS(5),    MILLISECONDS(10),   MILLISECONDS(25),    MILLISECONDS(50),
    MILLISECONDS(100),  MILLISECONDS(250),  MILLISECONDS(500),   MILLISECONDS(1000),
    MILLISECONDS(2500), MILLISECONDS(5000), MILLISECONDS(10000), MILLISECONDS(30000),
};

const uint64_t batch_size_bounds[HISTOGRAM_BOUND_COUNT] = {1,  2,  3,  4,  6,  8,   12,  16,
                                                           24, 32, 48, 64, 96, 128, 256, 1024};

const char *const phase_names[PHASE_COUNT] = {
    [PHASE_UPLOAD] = "upload", [PHASE_DECODE] = "decode", [PHASE_QUEUE] = "queue",
    [PHASE_INFER] = "infer",   [PHASE_ENCODE] = "encode",
};

struct statistics {
    atomic_int references;
    pthread_mutex_t lock;
    struct statistics_snapshot totals;
};

struct statistics *statistics_create(struct error *error)
{
    struct statistics *statistics = ALLOCATE(struct statistics, 1, error);
    if (statistics) {
        atomic_init(&statistics->references, 1);
        pthread_mutex_init(&statistics->lock, NULL);
    }
    return statistics;
}

struct statistics *statistics_share(struct statistics *statistics)
{
    atomic_fetch_add(&statistics->references, 1);
    return statistics;
}

void statistics_release(struct statistics *statistics)
{
    if (statistics && atomic_fetch_sub(&statistics->references, 1) == 1) {
        pthread_mutex_destroy(&statistics->lock);
        free(statistics);
    }
}

static void add_duration(struct duration_total *total, uint64_t duration_ns)
{
    total->count++;
    total->ns += duration_ns;
}

static void add_stages(struct duration_total *totals, const uint64_t *stage_ns)
{
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        add_duration(&totals[stage], stage_ns[stage]);
    }
}

static void observe(struct histogram *histogram, const uint64_t *bounds, uint64_t value)
{
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUND_COUNT && value > bounds[bucket]) {
        bucket++;
    }
    histogram->counts[bucket]++;
}

void statistics_add_run(struct statistics *statistics, int64_t row_count, const uint64_t *stage_ns)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct statistics_snapshot *totals = &statistics->totals;
    pthread_mutex_lock(&statistics->lock);
    totals->last_inference_epoch_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
    totals->run_count++;
    totals->row_count += (uint64_t)row_count;
    observe(&totals->batch_sizes, batch_size_bounds, (uint64_t)row_count);

    size_t slot = 0;
    while (slot < totals->batch_size_count && totals->by_batch_size[slot].batch_size != row_count) {
        slot++;
    }
    if (slot < MAX_TRACKED_BATCH_SIZES) {
        totals->batch_size_count += slot == totals->batch_size_count;
        totals->by_batch_size[slot].batch_size = row_count;
        add_stages(totals->by_batch_size[slot].stages, stage_ns);
    }
    pthread_mutex_unlock(&statistics->lock);
}

void statistics_add_success(struct statistics *statistics, const struct request_account *account,
                            uint64_t duration_ns)
{
    struct statistics_snapshot *totals = &statistics->totals;
    pthread_mutex_lock(&statistics->lock);
    add_duration(&totals->successes, duration_ns);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        totals->phase_ns[phase] += account->phase_ns[phase];
    }
    add_stages(totals->stages, account->stage_ns);
    totals->token_count += account->token_count;
    totals->truncated_count += account->truncated_count;
    observe(&totals->latencies, latency_bounds_ns, duration_ns);
    pthread_mutex_unlock(&statistics->lock);
}

void statistics_add_failure(struct statistics *statistics, enum failure_reason reason,
                            uint64_t duration_ns)
{
    pthread_mutex_lock(&statistics->lock);
    add_duration(&statistics->totals.failures, duration_ns);
    statistics->totals.failure_counts[reason]++;
    pthread_mutex_unlock(&statistics->lock);
}

void statistics_read(struct statistics *statistics, struct statistics_snapshot *snapshot)
{
    pthread_mutex_lock(&statistics->lock);
    *snapshot = statistics->totals;
    pthread_mutex_unlock(&statistics->lock);
}
