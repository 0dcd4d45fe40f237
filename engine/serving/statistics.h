/* What one version of a model has done. It carries over a reload. Thread-safe. */
#pragma once

#include "engine/core/error.h"

#include <stddef.h>

struct duration_total {
    uint64_t count;
    uint64_t ns;
};

/* The parts of one run. */
enum run_stage {
    STAGE_INPUT, /* joining or packing the requests */
    STAGE_INFER, /* planning, copies and kernels */
    STAGE_OUTPUT,
    STAGE_COUNT,
};

/* The parts of one request's time. Decoding and encoding include any wait for a thread. */
enum request_phase {
    PHASE_UPLOAD, /* from its headers to the end of its body */
    PHASE_DECODE, /* from that body to the model's inputs */
    PHASE_QUEUE,
    PHASE_INFER,  /* all the stages of its batches */
    PHASE_ENCODE, /* from the outputs to the reply */
    PHASE_COUNT,
};

/* As the log, Server-Timing and the metrics have them. */
extern const char *const phase_names[PHASE_COUNT];

enum failure_reason {
    FAILURE_REJECTED, /* the queue was full, or the time ran out */
    FAILURE_CANCELED, /* the client had gone */
    FAILURE_BACKEND,  /* the run failed */
    FAILURE_OTHER,    /* such as a malformed request */
    FAILURE_REASON_COUNT,
};

enum {
    HISTOGRAM_BOUND_COUNT = 16,
    MAX_TRACKED_BATCH_SIZES = 128,
};

/* counts[i] is of the values up to bounds[i] that no earlier bound covers; the last is the rest. */
struct histogram {
    uint64_t counts[HISTOGRAM_BOUND_COUNT + 1];
};

extern const uint64_t latency_bounds_ns[HISTOGRAM_BOUND_COUNT];
extern const uint64_t batch_size_bounds[HISTOGRAM_BOUND_COUNT];

struct batch_size_totals {
    int64_t batch_size;
    struct duration_total stages[STAGE_COUNT]; /* counting runs */
};

struct statistics_snapshot {
    uint64_t last_inference_epoch_ms; /* 0 before the first */
    uint64_t row_count;               /* over all runs */
    uint64_t run_count;
    struct duration_total successes; /* each request's time from arrival to reply */
    struct duration_total failures;
    uint64_t failure_counts[FAILURE_REASON_COUNT];
    uint64_t phase_ns[PHASE_COUNT]; /* these four count the requests that succeeded */
    struct duration_total stages[STAGE_COUNT];
    uint64_t token_count;
    uint64_t truncated_count;
    struct histogram latencies;   /* each success's; their sum is successes.ns */
    struct histogram batch_sizes; /* each run's; their sum is row_count */
    struct batch_size_totals by_batch_size[MAX_TRACKED_BATCH_SIZES]; /* the first sizes seen */
    size_t batch_size_count;
};

/* What the scheduler measures of one request. */
struct inference_times {
    uint64_t queue_ns;
    uint64_t stage_ns[STAGE_COUNT]; /* the times of its whole batch */
    uint64_t compute_ns;            /* on the device, without the copies */
};

/* What one request has taken, over all its runs. */
struct request_account {
    uint64_t phase_ns[PHASE_COUNT];
    uint64_t stage_ns[STAGE_COUNT];
    uint64_t row_count;
    uint64_t token_count;     /* without padding */
    uint64_t truncated_count; /* of its texts */
};

struct statistics;

/* The result has one reference. */
struct statistics *statistics_create(struct error *error);
struct statistics *statistics_share(struct statistics *statistics);

/* Accepts NULL. */
void statistics_release(struct statistics *statistics);

void statistics_add_run(struct statistics *statistics, int64_t row_count, const uint64_t *stage_ns);

/* Whoever answers a request calls one of these two, once. */
void statistics_add_success(struct statistics *statistics, const struct request_account *account,
                            uint64_t duration_ns);
void statistics_add_failure(struct statistics *statistics, enum failure_reason reason,
                            uint64_t duration_ns);

void statistics_read(struct statistics *statistics, struct statistics_snapshot *snapshot);
