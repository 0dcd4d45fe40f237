/* The ways in: requests, inline runs and calls. */
#include "engine/serving/scheduler/scheduler.h"

#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/serving/batching/batch.h"
#include "engine/serving/model.h"
#include "engine/serving/scheduler/expiry.h"
#include "engine/serving/scheduler/row_parts.h"
#include "engine/serving/scheduler/scheduler_state.h"
#include "engine/serving/scheduler/tower_runs.h"

void scheduler_wait(struct scheduler *scheduler, pthread_cond_t *condition, uint64_t until_ns)
{
    if (until_ns == NEVER_NS) {
        pthread_cond_wait(condition, &scheduler->lock);
    } else {
        host_wait_until(condition, &scheduler->lock, until_ns);
    }
}

static void count_finished(struct scheduler *scheduler, size_t count)
{
    scheduler->unfinished_count -= count;
    if (scheduler->is_draining && scheduler->unfinished_count == 0) {
        pthread_cond_broadcast(&scheduler->has_finished);
    }
}

void scheduler_finish(struct scheduler *scheduler, struct inference *list)
{
    if (!list) {
        return;
    }
    pthread_mutex_unlock(&scheduler->lock);
    size_t count = 0;
    for (; list; count++) {
        struct inference *inference = list;
        list = list->next;
        parts_release(inference);
        inference->on_done(inference);
    }
    pthread_mutex_lock(&scheduler->lock);
    count_finished(scheduler, count);
}

static bool check_open(const struct scheduler *scheduler, struct error *error)
{
    return !scheduler->is_draining ||
           FAIL(error, ERROR_INVALID_STATE, "the server is shutting down");
}

static bool check_room(const struct scheduler *scheduler, const struct model *model,
                       struct queue_limits ahead, size_t size_bytes, struct error *error)
{
    const struct queue_limits *limits = &scheduler->limits;
    size_t count = model->queue.count + ahead.request_count;
    size_t waiting_bytes = model->queue.size_bytes + ahead.size_bytes;
    if (count >= limits->request_count) {
        return FAIL(error, ERROR_OVERLOADED, "the queue of '%s' is full: %zu requests are waiting",
                    model->name, limits->request_count);
    }
    return count == 0 || waiting_bytes + size_bytes <= limits->size_bytes ||
           FAIL(error, ERROR_OVERLOADED, "the queue of '%s' is full: %s of inputs are waiting",
                model->name, size_text(waiting_bytes).text);
}

bool scheduler_check_room(struct scheduler *scheduler, const struct model *model,
                          struct queue_limits ahead, size_t body_bytes, struct error *error)
{
    pthread_mutex_lock(&scheduler->lock);
    size_t count = model->queue.count + ahead.request_count;
    size_t usual_bytes = count ? (model->queue.size_bytes + ahead.size_bytes) / count : 0;
    bool has_room =
        check_room(scheduler, model, ahead, body_bytes ? body_bytes : usual_bytes, error);
    pthread_mutex_unlock(&scheduler->lock);
    if (!has_room) {
        error_attribute(error, model_device(model));
    }
    return has_room;
}

static void clear_results(struct inference *inference)
{
    inference->next = NULL;
    inference->outputs = NULL;
    inference->times = (struct inference_times){0};
    inference->device_ns = 0;
    inference->must_run_whole = false;
    inference->failure_reason = FAILURE_OTHER;
}

static bool admit(struct inference *inference)
{
    clear_results(inference);
    return batch_admit(inference, &inference->error);
}

static bool enqueue(struct scheduler *scheduler, struct inference *inference)
{
    struct error *error = &inference->error;
    pthread_mutex_lock(&scheduler->lock);
    if (!check_open(scheduler, error) ||
        !check_room(scheduler, inference->model, (struct queue_limits){0}, inference->size_bytes,
                    error)) {
        pthread_mutex_unlock(&scheduler->lock);
        inference->failure_reason = FAILURE_REJECTED;
        return false;
    }
    scheduler->unfinished_count++;
    inference->submitted_ns = host_monotonic_ns();
    inference->checked_ns = inference->submitted_ns;
    waiting_add(&scheduler->waiting, inference);
    expiry_review_by(scheduler, expiry_review_ns(inference, inference->submitted_ns));
    struct lane *lane = lane_find_free(scheduler, 0);
    pthread_mutex_unlock(&scheduler->lock);
    lane_wake(lane); /* only now, or it would wake to find the lock taken */
    return true;
}

static bool enqueue_for_towers(struct scheduler *scheduler, struct inference *whole)
{
    clear_results(whole);
    struct tower_runs *runs = tower_runs_create(whole);
    if (!runs) {
        return false;
    }
    /* The runs are freed as soon as the last has finished. */
    struct inference *second = runs->count > 1 ? &runs->items[1] : NULL;
    if (!enqueue(scheduler, &runs->items[0])) {
        tower_runs_join(runs);
        return false;
    }
    if (second && !enqueue(scheduler, second)) {
        second->on_done(second);
    }
    return true;
}

bool scheduler_submit(struct scheduler *scheduler, struct inference *inference)
{
    if (model_has_towers(inference->model->definition)
            ? enqueue_for_towers(scheduler, inference)
            : admit(inference) && enqueue(scheduler, inference)) {
        return true;
    }
    error_attribute(&inference->error, model_device(inference->model));
    return false;
}

static bool has_work(const struct lane *lane)
{
    return lane->scheduler->waiting.first || lane->calls || lane->should_release_arenas;
}

/* The first lane; or a single-core one, while another thread is running inline on the first. */
static struct lane *find_inline_lane(struct scheduler *scheduler)
{
    struct lane *lane = &scheduler->lanes[0];
    if (has_work(lane)) {
        return NULL;
    }
    if (lane->state == LANE_INLINE) {
        lane = lane_find_free(scheduler, scheduler->worker_count);
    }
    return lane && lane->state == LANE_IDLE && !has_work(lane) ? lane : NULL;
}

bool scheduler_run_inline(struct scheduler *scheduler, struct inference *inference)
{
    pthread_mutex_lock(&scheduler->lock);
    struct lane *lane = find_inline_lane(scheduler);
    if (!lane || scheduler->is_draining || !cost_allows_inline(inference) || !admit(inference)) {
        pthread_mutex_unlock(&scheduler->lock);
        return false;
    }
    lane->state = LANE_INLINE;
    scheduler->unfinished_count++;
    pthread_mutex_unlock(&scheduler->lock);
    batch_run(inference, lane->backend_index, lane->workers, true);
    pthread_mutex_lock(&scheduler->lock);
    lane->state = LANE_IDLE;
    if (has_work(lane)) {
        lane_wake(lane);
    }
    count_finished(scheduler, 1);
    pthread_mutex_unlock(&scheduler->lock);
    return true;
}

bool scheduler_call(struct scheduler *scheduler, size_t worker_number, worker_function *run,
                    void *context, struct error *error)
{
    struct lane *lane = &scheduler->lanes[worker_number];
    struct lane_call call = {.run = run, .context = context};
    pthread_mutex_lock(&scheduler->lock);
    if (check_open(scheduler, error)) {
        struct lane_call **link = &lane->calls;
        while (*link) {
            link = &(*link)->next;
        }
        *link = &call;
        scheduler->unfinished_count++;
        lane_wake(lane);
        while (!call.is_done) {
            pthread_cond_wait(&scheduler->has_finished, &scheduler->lock);
        }
        count_finished(scheduler, 1);
    }
    pthread_mutex_unlock(&scheduler->lock);
    return call.is_done;
}

struct uncounted_run {
    struct scheduler *scheduler;
    struct inference *inference;
};

/* A warm-up gives the first estimate of a model's cost, so that even its first request is split. */
static void run_uncounted(void *context, size_t backend_index, struct worker *worker)
{
    const struct uncounted_run *run = context;
    batch_run(run->inference, backend_index, worker, false);
    pthread_mutex_lock(&run->scheduler->lock);
    cost_learn(run->inference, worker, 1);
    pthread_mutex_unlock(&run->scheduler->lock);
}

static bool run_towers(struct scheduler *scheduler, size_t worker_number, struct inference *whole)
{
    clear_results(whole);
    struct tower_runs *runs = tower_runs_create(whole);
    if (!runs) {
        return false;
    }
    for (size_t i = 0; i < runs->count; i++) {
        scheduler_run(scheduler, worker_number, &runs->items[i]);
    }
    tower_runs_join(runs);
    return whole->outputs != NULL;
}

bool scheduler_run(struct scheduler *scheduler, size_t worker_number, struct inference *inference)
{
    if (model_has_towers(inference->model->definition)) {
        return run_towers(scheduler, worker_number, inference);
    }
    struct uncounted_run run = {scheduler, inference};
    return admit(inference) &&
           scheduler_call(scheduler, worker_number, run_uncounted, &run, &inference->error) &&
           inference->outputs != NULL;
}

void scheduler_review(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    expiry_review_by(scheduler, 0);
    pthread_mutex_unlock(&scheduler->lock);
}

void scheduler_hurry(struct scheduler *scheduler, struct model *model)
{
    pthread_mutex_lock(&scheduler->lock);
    for (size_t i = 0; i < model->tower_count; i++) {
        model->towers[i]->queue.is_hurried = true;
    }
    lane_wake(lane_find_free(scheduler, 0));
    pthread_mutex_unlock(&scheduler->lock);
}

void scheduler_release_arenas(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    for (size_t i = 0; i < scheduler->lane_count; i++) {
        scheduler->lanes[i].should_release_arenas = true;
        lane_wake(&scheduler->lanes[i]);
    }
    for (size_t i = 0; i < scheduler->lane_count; i++) {
        while (scheduler->lanes[i].should_release_arenas) {
            pthread_cond_wait(&scheduler->has_finished, &scheduler->lock);
        }
    }
    pthread_mutex_unlock(&scheduler->lock);
}

const struct backend_set *scheduler_backends(const struct scheduler *scheduler)
{
    return &scheduler->backends;
}

size_t scheduler_worker_count(const struct scheduler *scheduler)
{
    return scheduler->worker_count;
}

bool scheduler_check_devices(const struct scheduler *scheduler, struct error *error)
{
    for (size_t i = 0; i < scheduler->backends.count; i++) {
        if (!backend_check(scheduler->backends.items[i], error)) {
            return false;
        }
    }
    return true;
}
