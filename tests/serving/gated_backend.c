#include "tests/serving/gated_backend.h"

#include <criterion/criterion.h>
#include <pthread.h>

static struct backend *cpu;

/* Guards what follows, and the CPU back end, which has only one worker. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_changed = PTHREAD_COND_INITIALIZER;
static bool is_closed;
static bool has_pass;
static bool is_aged;
static size_t standing_count;

static atomic_int run_count;
static atomic_uint_fast64_t row_cost_ns = 1;

static void gated_destroy(struct backend *backend)
{
    (void)backend;
    backend_destroy(cpu);
}

static struct backend_weights *gated_create_weights(struct backend *backend, struct graph *graph,
                                                    struct error *error)
{
    (void)backend;
    return cpu->ops->create_weights(cpu, graph, error);
}

static struct executable *gated_compile(struct backend *backend, size_t worker_index,
                                        struct backend_weights *weights,
                                        const struct program *program, size_t *workspace_bytes,
                                        struct error *error)
{
    (void)backend;
    (void)worker_index;
    pthread_mutex_lock(&lock);
    struct executable *executable =
        cpu->ops->compile(cpu, 0, weights, program, workspace_bytes, error);
    pthread_mutex_unlock(&lock);
    return executable;
}

static size_t gated_count_chained(const struct backend *backend, struct step *const *steps,
                                  size_t step_count)
{
    (void)backend;
    return cpu->ops->count_chained(cpu, steps, step_count);
}

static bool check_not_fatal(const struct tensor *input, struct error *error)
{
    const float *values = tensor_data(input);
    int64_t count = input->dtype == DTYPE_FP32 ? shape_element_count(&input->shape) : 0;
    for (int64_t i = 0; i < count; i++) {
        if (values[i] == FATAL_VALUE) {
            return FAIL(error, ERROR_LAUNCH_FAILED, "the input holds the fatal value");
        }
    }
    return true;
}

static bool gated_run(struct backend *backend, struct executable *executable,
                      struct execution *execution, struct error *error)
{
    (void)backend;
    pthread_mutex_lock(&lock);
    standing_count++;
    pthread_cond_broadcast(&has_changed);
    while (is_closed && !has_pass) {
        pthread_cond_wait(&has_changed, &lock);
    }
    has_pass = false;
    standing_count--;
    pthread_cond_broadcast(&has_changed);
    run_count++;
    bool ok = true;
    int64_t row_count = 0;
    for (size_t i = 0; i < execution->inputs.part_count; i++) {
        ok = ok && check_not_fatal(execution->inputs.parts[i], error);
        row_count += execution->inputs.parts[i]->shape.dims[0];
    }
    if (is_aged) {
        /* Without the lock, since other runs may come between this one's steps. */
        is_aged = false;
        pthread_mutex_unlock(&lock);
        ok = ok && cancellation_allows(execution->between_steps, error);
        pthread_mutex_lock(&lock);
    }
    execution->between_steps = (struct cancellation){0};
    ok = ok && cpu->ops->run(cpu, executable, execution, error);
    pthread_mutex_unlock(&lock);
    execution->compute_ns = row_cost_ns * (uint64_t)row_count;
    return ok;
}

struct backend *gated_backend_create(size_t worker_count, size_t single_core_worker_count)
{
    static struct backend_ops ops;
    static struct backend gated;
    struct error error;
    cpu = cpu_backend_create(1, &error);
    cr_assert_not_null(cpu, "%s", error.message);
    ops = *cpu->ops;
    ops.destroy = gated_destroy;
    ops.create_weights = gated_create_weights;
    ops.compile = gated_compile;
    ops.run = gated_run;
    ops.count_chained = gated_count_chained;
    gated = *cpu;
    gated.ops = &ops;
    gated.worker_count = worker_count;
    gated.single_core_worker_count = single_core_worker_count;
    return &gated;
}

static void set_closed(bool should_close)
{
    pthread_mutex_lock(&lock);
    is_closed = should_close;
    pthread_cond_broadcast(&has_changed);
    pthread_mutex_unlock(&lock);
}

void gate_close(void)
{
    set_closed(true);
}

void gate_open(void)
{
    set_closed(false);
}

void gate_pass_one(void)
{
    pthread_mutex_lock(&lock);
    has_pass = true;
    pthread_cond_broadcast(&has_changed);
    while (has_pass) {
        pthread_cond_wait(&has_changed, &lock);
    }
    pthread_mutex_unlock(&lock);
}

void gate_await_runs(size_t count)
{
    pthread_mutex_lock(&lock);
    while (standing_count < count) {
        pthread_cond_wait(&has_changed, &lock);
    }
    pthread_mutex_unlock(&lock);
}

void gate_age_run(void)
{
    gate_await_runs(1);
    nanosleep(&(struct timespec){.tv_nsec = 110L * 1000 * 1000}, NULL);
    pthread_mutex_lock(&lock);
    is_aged = true;
    pthread_mutex_unlock(&lock);
}

int gate_run_count(void)
{
    return run_count;
}

void gate_set_row_cost_ns(uint64_t cost_ns)
{
    row_cost_ns = cost_ns;
}
