/* Which requests share a run. */
#include "engine/core/allocate.h"
#include "engine/serving/model.h"
#include "tests/serving/rig.h"

static struct model *echo;

static void start(void)
{
    RIG_START(0);
    echo = rig_load("echo", ECHO_FIXTURE);
}

TestSuite(batch_forming, .init = start, .fini = rig_stop, .timeout = HANG_SECONDS);

/* `batches` has a letter for each request: 'a' for those of the first run, 'b' for the next... */
static void expect_batches(struct test_request **requests, const char *batches)
{
    char actual[32] = "";
    for (size_t i = 0; batches[i]; i++) {
        cr_assert_not_null(await(requests[i])->inference.outputs);
        actual[i] = (char)('a' + requests[i]->run_number - requests[0]->run_number);
    }
    cr_expect_str_eq(actual, batches, "the batches are %s, not %s", actual, batches);
}

/* Queues requests while the worker is busy. `row_counts` has a digit for each. */
static void expect_rows_to_form(const char *row_counts, const char *batches)
{
    struct test_request *requests[32];
    rig_hold_worker();
    size_t count = 0;
    for (; row_counts[count]; count++) {
        requests[count] = submit_rows(echo, row_counts[count] - '0');
    }
    gate_open();
    expect_batches(requests, batches);
    for (size_t i = 0; i < count; i++) {
        expect_echo(requests[i]);
    }
}

Test(batch_forming, a_lone_request_runs_at_the_workers_next_turn)
{
    rig_await_turn();
    struct test_request *request = submit_rows(echo, 1);
    rig_await_turn();
    cr_assert_eq(request->answer_count, 1);
    expect_echo(request);
}

Test(batch_forming, what_queues_during_a_run_forms_the_next_batch)
{
    gate_close();
    struct test_request *requests[5] = {submit_rows(echo, 1)};
    gate_await_runs(1);
    for (size_t i = 1; i < COUNT_OF(requests); i++) {
        requests[i] = submit_rows(echo, 2);
    }
    cr_expect_eq(echo->queue.count, 4);
    gate_open();
    expect_batches(requests, "abbbb");
    cr_expect_eq(echo->queue.count, 0);
}

Test(batch_forming, a_batch_that_is_padded_gives_each_its_own_rows)
{
    expect_rows_to_form("99991", "aaaaa");
}

Test(batch_forming, the_maximum_is_kept_and_a_larger_request_runs_alone)
{
    rig_set_batching(echo, (struct batching){.max_batch_size = 4});
    expect_rows_to_form("1121329112", "aaabbcdeee");
}

Test(batch_forming, batching_can_be_turned_off)
{
    rig_set_batching(echo, (struct batching){.is_off = true});
    expect_rows_to_form("121", "abc");
}

Test(batch_forming, a_slow_model_gets_smaller_batches_unless_it_sets_a_maximum)
{
    gate_set_row_cost_ns(40 * 1000 * 1000);
    expect_rows_to_form("1", "a");
    expect_rows_to_form("11111", "aabbc");
    echo->cost.weight_uses = 0; /* a larger batch would share the reading of the weights */
    expect_rows_to_form("1111111111111", "aaaaaaaaaaaab");
    rig_set_batching(echo, (struct batching){.max_batch_size = 4});
    expect_rows_to_form("11111", "aaaab");
}

Test(batch_forming, only_equal_shapes_of_the_usual_rank_are_joined)
{
    const struct shape shapes[] = {SHAPE(1, 4), SHAPE(1, 5),    SHAPE(2, 4),    SHAPE(4),
                                   SHAPE(4),    SHAPE(1, 2, 2), SHAPE(1, 2, 2), SHAPE(3, 5)};
    struct test_request *requests[COUNT_OF(shapes)];
    rig_hold_worker();
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        requests[i] = submit(request_of_shape(echo, shapes[i]));
    }
    gate_open();
    expect_batches(requests, "abacdefb");
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        expect_echo(requests[i]);
    }
}

static struct test_request *submit_tokens(struct model *model, int64_t length,
                                          int64_t attended_count)
{
    struct test_request *request = request_of_shape(model, SHAPE(1));
    struct tensor *inputs = request->inference.inputs;
    tensor_release(&inputs[0]);
    for (int input = TEXT_INPUT_IDS; input <= TEXT_ATTENTION_MASK; input++) {
        struct error error;
        cr_assert(TENSOR_CREATE(&inputs[input], DTYPE_INT64, SHAPE(1, length), "a test", &error));
        int64_t *values = tensor_data(&inputs[input]);
        for (int64_t i = 0; i < length; i++) {
            values[i] = i < attended_count;
        }
    }
    return submit(request);
}

Test(batch_forming, text_of_any_lengths_is_joined_under_the_token_budget)
{
    struct model *bert = rig_load("bert", "bert_sequence");
    rig_set_batching(bert, (struct batching){.max_batch_tokens = 10});
    rig_hold_worker();
    struct test_request *requests[6];
    requests[0] = submit_tokens(bert, 3, 3);
    requests[1] = submit_tokens(bert, 5, 5);
    requests[2] = submit_tokens(bert, 12, 2); /* padding is free */
    requests[3] = submit_tokens(bert, 1, 1);
    requests[4] = submit_tokens(bert, 12, 12);
    requests[5] = submit_tokens(bert, 2, 2);
    gate_open();
    expect_batches(requests, "aaabcd");
}

Test(batch_forming, a_delay_holds_requests_until_the_batch_is_full)
{
    rig_set_batching(
        echo, (struct batching){.max_batch_size = 3, .max_queue_delay_us = ENDLESS_DELAY_US});
    struct test_request *requests[3];
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        rig_await_turn();
        cr_assert_eq(echo->queue.count, i);
        requests[i] = submit_rows(echo, 1);
    }
    expect_batches(requests, "aaa");
}

Test(batch_forming, a_delay_ends)
{
    rig_set_batching(echo, (struct batching){.max_queue_delay_us = 2000});
    struct test_request *request = submit_rows(echo, 1);
    expect_echo(request);
    cr_expect_geq(request->inference.times.queue_ns, 2000 * 1000);
}

Test(batch_forming, a_delay_counts_from_the_oldest_request_not_the_most_urgent)
{
    rig_set_batching(echo, (struct batching){.max_queue_delay_us = 1});
    struct inference older = {.model = echo, .submitted_ns = 5000};
    struct inference urgent = {.model = echo, .submitted_ns = 5900, .priority = 1};
    struct model_queue queue = {0};
    queue_insert(&queue, &older);
    queue_insert(&queue, &urgent);
    cr_expect_eq(queue_due_ns(&queue), 6000);
}

Test(batch_forming, draining_ends_a_delay_and_refuses_new_work)
{
    rig_set_batching(echo, (struct batching){.max_queue_delay_us = ENDLESS_DELAY_US});
    struct test_request *accepted = submit_rows(echo, 1);
    scheduler_drain(rig.scheduler);
    cr_assert_eq(accepted->answer_count, 1);
    expect_echo(accepted);

    struct inference *late = &request_of_shape(echo, SHAPE(1, 4))->inference;
    cr_assert(!scheduler_submit(rig.scheduler, late));
    cr_expect_eq(late->error.code, ERROR_INVALID_STATE);
}

Test(batch_forming, statistics_count_runs_and_rows)
{
    rig_set_batching(echo, (struct batching){.max_batch_size = 4});
    expect_rows_to_form("13221", "aabbc");
    expect_echo(submit(request_of_shape(echo, SHAPE(100)))); /* one item, with no batch axis */

    struct statistics_snapshot totals;
    statistics_read(echo->statistics, &totals);
    cr_expect_eq(totals.run_count, 4, "the warm-up is not counted");
    cr_expect_eq(totals.row_count, 10);
    cr_expect_gt(totals.last_inference_epoch_ms, 0);
    struct histogram sizes = {{[0] = 2, [3] = 2}};
    cr_expect_arr_eq(&totals.batch_sizes, &sizes, sizeof sizes);
    cr_assert_eq(totals.batch_size_count, 2);
    cr_expect_eq(totals.by_batch_size[0].batch_size, 4);
    cr_expect_eq(totals.by_batch_size[0].stages[STAGE_INFER].count, 2);
    cr_expect_eq(totals.by_batch_size[1].batch_size, 1);
}

Test(batch_forming, statistics_add_up_requests)
{
    struct statistics *statistics = echo->statistics;
    struct request_account account = {.phase_ns[PHASE_QUEUE] = 7, .stage_ns = {1, 2, 3}};
    statistics_add_success(statistics, &account, latency_bounds_ns[0]);
    statistics_add_success(statistics, &account, latency_bounds_ns[0] + 1);
    statistics_add_success(statistics, &account, INT64_MAX);
    statistics_add_failure(statistics, FAILURE_CANCELED, 11);

    struct statistics_snapshot totals;
    statistics_read(statistics, &totals);
    cr_expect(totals.successes.count == 3 && totals.phase_ns[PHASE_QUEUE] == 21);
    cr_expect_eq(totals.successes.ns, 2 * latency_bounds_ns[0] + 1 + INT64_MAX);
    cr_expect_eq(totals.stages[STAGE_OUTPUT].ns, 9);
    struct histogram latencies = {{1, 1, [HISTOGRAM_BOUND_COUNT] = 1}};
    cr_expect_arr_eq(&totals.latencies, &latencies, sizeof latencies);
    cr_expect(totals.failures.count == 1 && totals.failures.ns == 11);
    cr_expect_eq(totals.failure_counts[FAILURE_CANCELED], 1);
}
