/* Bounds, order, time limits and fairness. */
#include "engine/core/allocate.h"
#include "engine/serving/model.h"
#include "engine/serving/scheduler/waiting_models.h"
#include "tests/serving/rig.h"

#include <pthread.h>

TestSuite(queues, .fini = rig_stop, .timeout = HANG_SECONDS);

/* One request to a run, so that their order shows. */
static struct model *load_unbatched(const char *name)
{
    struct model *model = rig_load(name, ECHO_FIXTURE);
    rig_set_batching(model, (struct batching){.is_off = true});
    return model;
}

static void expect_overloaded(struct model *model, struct shape shape)
{
    struct test_request *request = request_of_shape(model, shape);
    cr_assert(!scheduler_submit(rig.scheduler, &request->inference));
    cr_expect_eq(request->inference.error.code, ERROR_OVERLOADED);
    cr_expect_eq(request->inference.error.device.kind, DEVICE_CPU);
    cr_expect_eq(request->inference.failure_reason, FAILURE_REJECTED);
    cr_expect_eq(request->answer_count, 0);
}

Test(queues, are_bounded_in_requests_for_each_model)
{
    RIG_START(.limits.request_count = 2);
    struct model *full = rig_load("full", ECHO_FIXTURE);
    struct model *other = rig_load("other", ECHO_FIXTURE);
    struct error error;
    rig_hold_worker();
    struct test_request *first = submit_rows(full, 1);
    cr_expect(scheduler_check_room(rig.scheduler, full, (struct queue_limits){0}, 0, &error));
    cr_expect_not(
        scheduler_check_room(rig.scheduler, full, (struct queue_limits){1, 0}, 0, &error));
    struct test_request *second = submit_rows(full, 1);
    cr_assert(!scheduler_check_room(rig.scheduler, full, (struct queue_limits){0}, 0, &error));
    cr_expect_eq(error.code, ERROR_OVERLOADED);
    expect_overloaded(full, SHAPE(1, 4));
    struct test_request *elsewhere = submit_rows(other, 1);
    gate_open();
    expect_echo(first);
    expect_echo(second);
    expect_echo(elsewhere);
    expect_echo(submit_rows(full, 1));
}

Test(queues, are_bounded_in_bytes_but_take_any_one_request)
{
    RIG_START(.limits.size_bytes = 100 * sizeof(float));
    struct model *echo = rig_load("echo", ECHO_FIXTURE);
    rig_hold_worker();
    submit(request_of_shape(echo, SHAPE(1, 60)));
    expect_overloaded(echo, SHAPE(1, 41));
    struct test_request *last = submit(request_of_shape(echo, SHAPE(1, 40)));
    expect_overloaded(echo, SHAPE(1, 1));
    gate_open();
    expect_echo(last);
    expect_echo(submit(request_of_shape(echo, SHAPE(1, 1000))));
}

Test(queues, serve_by_priority_then_by_arrival)
{
    RIG_START(0);
    struct model *echo = load_unbatched("echo");
    const uint64_t priorities[] = {UINT64_MAX, 3, 0, 1, DEFAULT_PRIORITY, 1, 0};
    const int places[] = {6, 5, 2, 0, 3, 1, 4};
    struct test_request *requests[COUNT_OF(priorities)];
    rig_hold_worker();
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        requests[i] = request_of_shape(echo, SHAPE(1, 4));
        requests[i]->inference.priority = priorities[i];
        submit(requests[i]);
    }
    gate_open();
    int first_rank = await(requests[3])->answer_rank;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        cr_expect_eq(await(requests[i])->answer_rank - first_rank, places[i], "request %zu", i);
    }
}

static struct test_request *submit_with_timeout(struct model *model, uint64_t timeout_us)
{
    struct test_request *request = request_of_shape(model, SHAPE(1, 4));
    request->inference.timeout_us = timeout_us;
    request->inference.is_abandoned = NULL; /* so that only the deadline brings a review */
    return submit(request);
}

Test(queues, expired_work_is_answered_while_the_worker_is_busy_and_never_run)
{
    RIG_START(0);
    struct model *echo = rig_load("echo", ECHO_FIXTURE);
    rig_hold_worker();
    struct test_request *patient = submit_with_timeout(echo, ENDLESS_DELAY_US);
    struct test_request *unlimited = submit_with_timeout(echo, UINT64_MAX);
    struct test_request *later = submit_with_timeout(echo, 5000);
    struct test_request *sooner = submit_with_timeout(echo, 1);
    expect_failure(sooner, ERROR_DEADLINE_EXCEEDED, FAILURE_REJECTED);
    expect_failure(later, ERROR_DEADLINE_EXCEEDED, FAILURE_REJECTED);
    cr_expect_geq(later->inference.times.queue_ns, 5000 * 1000);
    cr_expect_eq(echo->queue.count, 2);
    gate_open();
    expect_echo(patient);
    expect_echo(unlimited);
    cr_expect_eq(count_rows_run(echo), 2);
}

Test(queues, abandoned_requests_are_dropped)
{
    RIG_START(0);
    struct model *echo = rig_load("echo", ECHO_FIXTURE);
    rig_hold_worker();
    struct test_request *kept = submit_rows(echo, 1);
    struct test_request *abandoned = submit_rows(echo, 2);
    abandoned->is_abandoned = true;
    expect_failure(abandoned, ERROR_DEADLINE_EXCEEDED, FAILURE_CANCELED);
    gate_open();
    expect_echo(kept);
    cr_expect_eq(count_rows_run(echo), 1);
}

Test(queues, a_displaced_request_is_refused_unrun)
{
    RIG_START(0);
    struct model *echo = rig_load("echo", ECHO_FIXTURE);
    rig_hold_worker();
    atomic_bool is_displaced = false;
    struct test_request *old = request_of_shape(echo, SHAPE(2, 4));
    old->inference.is_displaced = &is_displaced;
    submit(old);
    struct test_request *fresh = submit_rows(echo, 1);
    is_displaced = true;
    scheduler_review(rig.scheduler);
    gate_open();
    expect_failure(old, ERROR_OVERLOADED, FAILURE_REJECTED);
    expect_echo(fresh);
    cr_expect_eq(count_rows_run(echo), 1);
}

Test(queues, a_busy_model_cannot_starve_another)
{
    RIG_START(0);
    struct model *busy = load_unbatched("busy");
    struct model *quiet = load_unbatched("quiet");
    rig_hold_worker();
    for (int i = 0; i < 50; i++) {
        struct test_request *urgent = request_of_shape(busy, SHAPE(1, 4));
        urgent->inference.priority = 1;
        submit(urgent);
    }
    struct test_request *request = submit_rows(quiet, 1);
    int held_run_number = gate_run_count() + 1;
    gate_open();
    expect_echo(request);
    cr_expect_leq(request->run_number, held_run_number + 2);
}

Test(queues, an_idle_model_saves_up_no_turns)
{
    RIG_START(0);
    struct model *models[] = {load_unbatched("steady"), load_unbatched("idle")};
    struct waiting_models waiting = {0};
    struct inference inferences[8];
    char order[COUNT_OF(inferences) + 1] = "";
    for (size_t i = 0; i < COUNT_OF(inferences); i++) {
        inferences[i] = (struct inference){.model = models[i >= 5], .row_count = 1};
    }
    for (size_t turn = 0, added = 0; turn < COUNT_OF(inferences); turn++) {
        while (added < (turn < 3 ? 5 : COUNT_OF(inferences))) {
            waiting_add(&waiting, &inferences[added++]);
        }
        uint64_t due_ns;
        struct model *chosen = waiting_choose(&waiting, 0, false, &due_ns);
        struct inference *batch =
            waiting_take_batch(&waiting, chosen->queue.first, cost_batch_limits(chosen), 0);
        chosen->queue.used_ns += 1000;
        order[turn] = batch->model->name[0];
    }
    cr_expect_str_eq(order, "sssisisi", "%s", order);
}

static atomic_bool should_stop_warming;

static void *keep_warming(void *inference)
{
    while (!should_stop_warming && scheduler_run(rig.scheduler, 0, inference)) {
        bundle_release(((struct inference *)inference)->outputs);
        ((struct inference *)inference)->outputs = NULL;
    }
    return NULL;
}

Test(queues, continuous_warm_ups_cannot_starve_requests)
{
    RIG_START(0);
    struct model *echo = rig_load("echo", ECHO_FIXTURE);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        struct inference *sample = &request_of_shape(echo, SHAPE(1, 4))->inference;
        cr_assert_eq(pthread_create(&threads[i], NULL, keep_warming, sample), 0);
    }
    for (int round = 0; round < 20; round++) {
        gate_close();
        gate_await_runs(1);
        struct test_request *request = submit_rows(echo, 1);
        int held_run_number = gate_run_count() + 1;
        gate_open();
        cr_expect_eq(await(request)->run_number, held_run_number + 1);
    }
    should_stop_warming = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
    }
}

Test(queues, two_workers_run_one_model_at_once)
{
    RIG_START(.worker_count = 2);
    struct model *echo = load_unbatched("echo");
    gate_close();
    struct test_request *first = submit_rows(echo, 1);
    struct test_request *second = submit_rows(echo, 1);
    gate_await_runs(2);
    gate_open();
    expect_echo(first);
    expect_echo(second);
}

static bool runs_here(struct test_request *request)
{
    bool has_run = scheduler_run_inline(rig.scheduler, &request->inference);
    if (has_run) {
        request->inference.on_done(&request->inference);
        expect_echo(request);
    }
    return has_run;
}

/* Returns when the worker is idle. */
static void run_here(struct model *model, struct shape shape)
{
    struct test_request *request = request_of_shape(model, shape);
    while (!runs_here(request)) {
        sched_yield();
    }
}

Test(queues, only_shapes_that_have_run_in_no_time_run_on_the_callers_thread)
{
    RIG_START();
    struct model *model = rig_load("tiny", ECHO_FIXTURE);
    struct model *slow = rig_load("slow", ECHO_FIXTURE);
    gate_set_row_cost_ns(1000 * 1000);
    expect_echo(submit_rows(slow, 1));
    gate_set_row_cost_ns(1);
    expect_echo(submit_rows(model, 1));
    run_here(model, SHAPE(1, 4));
    cr_expect_not(runs_here(request_of_shape(model, SHAPE(2, 4))));
    cr_expect_not(runs_here(request_of_shape(slow, SHAPE(1, 4))));

    rig_set_batching(model, (struct batching){.max_queue_delay_us = 1});
    cr_expect_not(runs_here(request_of_shape(model, SHAPE(1, 4))), "it must wait for batch mates");
    rig_set_batching(model, (struct batching){0});
    rig_hold_worker();
    cr_expect_not(runs_here(request_of_shape(model, SHAPE(1, 4))), "the worker is busy");
    gate_open();
}

static void *submit_at_the_gate(void *request)
{
    gate_await_runs(1);
    scheduler_submit(rig.scheduler, &((struct test_request *)request)->inference);
    gate_open();
    return NULL;
}

Test(queues, a_request_that_comes_during_a_run_on_another_thread_is_answered)
{
    RIG_START();
    struct model *model = rig_load("tiny", ECHO_FIXTURE);
    expect_echo(submit_rows(model, 1));
    struct test_request *late = request_of_shape(model, SHAPE(3, 4));
    gate_close();
    pthread_t other;
    cr_assert_eq(pthread_create(&other, NULL, submit_at_the_gate, late), 0);
    run_here(model, SHAPE(1, 4));
    pthread_join(other, NULL);
    expect_echo(late);
}

static void *run_on_this_thread(void *request)
{
    while (!scheduler_run_inline(rig.scheduler, &((struct test_request *)request)->inference)) {
        sched_yield();
    }
    return NULL;
}

Test(queues, two_threads_run_tiny_requests_at_once)
{
    RIG_START(.single_core_worker_count = 2);
    struct model *model = rig_load("tiny", ECHO_FIXTURE);
    expect_echo(submit_rows(model, 1));
    gate_close();
    struct test_request *requests[2];
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++) {
        requests[i] = request_of_shape(model, SHAPE(1, 4));
        cr_assert_eq(pthread_create(&threads[i], NULL, run_on_this_thread, requests[i]), 0);
    }
    gate_await_runs(2);
    gate_open();
    for (size_t i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
        requests[i]->inference.on_done(&requests[i]->inference);
        expect_echo(requests[i]);
    }
}
