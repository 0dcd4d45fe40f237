/* How much work one model has taken on. When a request's headers arrive only its size is known, so
 * it is taken to cost what recent ones of about that size did. Not thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    SIZE_CLASS_COUNT = 34 /* powers of two */
};

/* Starts zeroed. */
struct backlog {
    uint32_t counts[SIZE_CLASS_COUNT];
    uint32_t sample_counts[SIZE_CLASS_COUNT];
    double costs_ns[SIZE_CLASS_COUNT]; /* 0 until one has been answered */
    double short_ns;                   /* the sum over the requests that run in one turn */
    double long_ns;                    /* and over the rest */
};

void backlog_add(struct backlog *backlog, size_t body_bytes);
void backlog_remove(struct backlog *backlog, size_t body_bytes);
void backlog_learn(struct backlog *backlog, size_t body_bytes, double cost_ns);
void backlog_forget_costs(struct backlog *backlog);

/* Errs low for a size that has not been seen, so that no burst is refused on a guess. */
double backlog_cost_ns(const struct backlog *backlog, size_t body_bytes);

/* How long one more request would wait, if the model had the server to itself. */
double backlog_wait_ns(const struct backlog *backlog, size_t body_bytes);
