#include "engine/serving/admission/backlog.h"

#include "engine/serving/row_parts.h"

#include <math.h>

/* An estimate moves by this share of its error, and one outlier at most doubles it. */
static const double learning_rate = 0.125;
static const double most_error_factor = 8;

static int size_class_of(size_t body_bytes)
{
    int size_class = 0;
    for (; body_bytes > 1 && size_class < SIZE_CLASS_COUNT - 1; body_bytes /= 2) {
        size_class++;
    }
    return size_class;
}

static void add_up(struct backlog *backlog)
{
    backlog->short_ns = 0;
    backlog->long_ns = 0;
    double cost_ns = 0;
    for (int i = 0; i < SIZE_CLASS_COUNT; i++) {
        cost_ns = backlog->costs_ns[i] > 0 ? backlog->costs_ns[i] : cost_ns;
        *(cost_ns > LONG_RUN_NS ? &backlog->long_ns : &backlog->short_ns) +=
            cost_ns * backlog->counts[i];
    }
}

void backlog_add(struct backlog *backlog, size_t body_bytes)
{
    backlog->counts[size_class_of(body_bytes)]++;
    add_up(backlog);
}

void backlog_remove(struct backlog *backlog, size_t body_bytes)
{
    backlog->counts[size_class_of(body_bytes)]--;
    add_up(backlog);
}

void backlog_learn(struct backlog *backlog, size_t body_bytes, double cost_ns)
{
    double *known_ns = &backlog->costs_ns[size_class_of(body_bytes)];
    double error_ns = fmin(cost_ns - *known_ns, most_error_factor * *known_ns);
    *known_ns = *known_ns > 0 ? *known_ns + learning_rate * error_ns : cost_ns;
    add_up(backlog);
}

double backlog_cost_ns(const struct backlog *backlog, size_t body_bytes)
{
    int size_class = size_class_of(body_bytes);
    while (size_class > 0 && backlog->costs_ns[size_class] == 0) {
        size_class--;
    }
    return backlog->costs_ns[size_class];
}

double backlog_wait_ns(const struct backlog *backlog, size_t body_bytes)
{
    /* Short requests take turns with the parts of long ones. */
    bool is_long = backlog_cost_ns(backlog, body_bytes) > LONG_RUN_NS;
    return backlog->short_ns +
           (is_long ? backlog->long_ns : fmin(backlog->long_ns, backlog->short_ns));
}
