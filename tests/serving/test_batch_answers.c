/* A request's answer is PyTorch's, whatever it shares a run with. */
#include "engine/core/allocate.h"
#include "engine/serving/model.h"
#include "tests/serving/rig.h"

#include <math.h>
#include <string.h>

enum {
    MAX_RECORDED_REQUESTS = 16
};

static struct served_fixture fixture;

static void start(void)
{
    RIG_START(0);
}

static void stop(void)
{
    rig_stop();
    checkpoint_destroy(fixture.recorded);
}

TestSuite(batch_answers, .init = start, .fini = stop, .timeout = HANG_SECONDS);

static void load(const char *name)
{
    fixture.model = rig_load(name, name);
    fixture.recorded = fixture_read_recording(name);
}

/* A recorded request with other content: `filler` everywhere, or for text the extreme token ids. */
static struct test_request *make_mate(int number, float filler)
{
    struct test_request *mate = request_recorded(&fixture, number);
    const struct tensor *input = &mate->inference.inputs[0];
    int64_t vocabulary_size = fixture.model->definition->text.vocabulary_size;
    int64_t last_id = vocabulary_size > 0 ? vocabulary_size - 1 : 1;
    for (int64_t i = 0; i < shape_element_count(&input->shape); i++) {
        if (input->dtype == DTYPE_INT64) {
            ((int64_t *)tensor_data(input))[i] = i % 2 ? last_id : 0;
        } else {
            ((float *)tensor_data(input))[i] = i % 3 ? filler : -filler;
        }
    }
    return mate;
}

static bool has_usual_rank(const struct test_request *request)
{
    const struct model_signature *signature = &fixture.model->definition->signature;
    return request->inference.inputs[0].shape.rank == signature->inputs[0].shape.rank;
}

/* Queues every recorded request between two mates of its shape. */
static void check_among_mates(float filler, bool should_batch)
{
    int count = fixture_request_count(&fixture);
    cr_assert_leq(count, MAX_RECORDED_REQUESTS);
    struct test_request *requests[MAX_RECORDED_REQUESTS];
    struct test_request *mates[MAX_RECORDED_REQUESTS][2];
    rig_hold_worker();
    for (int i = 0; i < count; i++) {
        mates[i][0] = submit(make_mate(i, filler));
        requests[i] = submit(request_recorded(&fixture, i));
        mates[i][1] = submit(make_mate(i, filler));
    }
    int run_count = gate_run_count() + 1;
    gate_open();

    int last_run_number = 0;
    for (int i = 0; i < count; i++) {
        expect_recorded(requests[i], &fixture, i);
        for (size_t side = 0; side < 2; side++) {
            bool is_batched = await(mates[i][side])->run_number == requests[i]->run_number;
            cr_assert_eq(is_batched, should_batch && has_usual_rank(requests[i]),
                         "request %d of %s", i, fixture.model->name);
        }
        /* Each run gave answers, so none failed and was made again in parts. */
        const struct test_request *group[] = {mates[i][0], requests[i], mates[i][1]};
        for (size_t member = 0; member < COUNT_OF(group); member++) {
            run_count += group[member]->run_number > last_run_number;
            last_run_number = (int)fmax(last_run_number, group[member]->run_number);
        }
    }
    cr_assert_eq(gate_run_count(), run_count);
}

/* Which of an exported program's requests share a run depends on its size rules. */
static void check_answers_among_mates(void)
{
    for (int i = 0; i < fixture_request_count(&fixture); i++) {
        rig_hold_worker();
        struct test_request *earlier = submit(make_mate(i, NAN));
        struct test_request *request = submit(request_recorded(&fixture, i));
        struct test_request *later = submit(make_mate(i, INFINITY));
        gate_open();
        expect_recorded(request, &fixture, i);
        await(earlier);
        await(later);
    }
}

/* The model is made to seem so slow that a request's first part is as small as it allows. */
static void check_in_parts(void)
{
    for (int i = 0; i < fixture_request_count(&fixture); i++) {
        fixture.model->cost = (struct cost_estimate){
            .ns = 1e9, .multiplication_count = INFINITY, .weight_uses = INFINITY};
        int earlier_count = gate_run_count();
        struct test_request *request = submit(request_recorded(&fixture, i));
        expect_recorded(request, &fixture, i);
        if (request->inference.row_count > 1 && !fixture.model->definition->size_rules) {
            cr_expect_geq(request->run_number - earlier_count, 2, "request %d", i);
        }
    }
}

/* The recorded requests have texts, images and both. Each tower joins its share of them. */
static void check_towers(void)
{
    int count = 2 * fixture_request_count(&fixture);
    struct test_request *requests[2 * MAX_RECORDED_REQUESTS];
    rig_hold_worker();
    for (int i = 0; i < count; i++) {
        requests[i] = submit(request_recorded(&fixture, i / 2));
    }
    int earlier_count = gate_run_count() + 1;
    gate_open();
    for (int i = 0; i < count; i++) {
        expect_recorded(requests[i], &fixture, i / 2);
    }
    cr_expect_eq(gate_run_count() - earlier_count, TOWER_COUNT);
}

ParameterizedTestParameters(batch_answers, match_pytorch)
{
    return fixture_parameters();
}

ParameterizedTest(struct fixture *parameter, batch_answers, match_pytorch)
{
    load(parameter->name);
    if (model_has_towers(fixture.model->definition)) {
        check_towers();
        return;
    }
    check_in_parts();
    if (fixture.model->definition->size_rules) {
        check_answers_among_mates();
        return;
    }
    /* The last is the largest that still takes the fused plan. It overflows on the way. */
    const float fillers[] = {NAN, INFINITY, 3e38F, 9e18F};
    bool is_text = fixture.model->definition->text.vocabulary_size > 0;
    bool mixes_rows = strcmp(parameter->name, "sequential_softmax") == 0 ||
                      strcmp(parameter->name, "torchscript_creation") == 0;
    for (size_t i = 0; i < (is_text ? 1 : COUNT_OF(fillers)); i++) {
        check_among_mates(fillers[i], !mixes_rows);
    }
}

Test(batch_answers, a_bad_token_is_refused_before_it_joins_a_batch)
{
    load("bert_sequence");
    rig_hold_worker();
    struct test_request *good = submit(request_recorded(&fixture, 0));
    struct inference *bad = &request_recorded(&fixture, 1)->inference;
    *(int64_t *)tensor_data(&bad->inputs[TEXT_INPUT_IDS]) = -1;
    cr_assert(!scheduler_submit(rig.scheduler, bad));
    cr_expect_eq(bad->error.code, ERROR_INVALID_ARGUMENT);
    cr_expect_eq(bad->failure_reason, FAILURE_OTHER);
    gate_open();
    expect_recorded(good, &fixture, 0);
}

Test(batch_answers, a_shape_that_the_layers_refuse_fails_alone)
{
    load("sequential_mlp");
    rig_hold_worker();
    struct test_request *first_bad = submit(request_of_shape(fixture.model, SHAPE(1, 7)));
    struct test_request *good = submit(request_recorded(&fixture, 0));
    struct test_request *second_bad = submit(request_of_shape(fixture.model, SHAPE(2, 7)));
    gate_open();
    expect_recorded(good, &fixture, 0);
    expect_failure(first_bad, ERROR_INVALID_DIMENSION, FAILURE_BACKEND);
    expect_failure(second_bad, ERROR_INVALID_DIMENSION, FAILURE_BACKEND);
    cr_expect(strstr(first_bad->inference.error.message, "[1, 7]"));
    cr_expect(!strstr(first_bad->inference.error.message, "[3, 7]"), "it names the batch's shape");
}

Test(batch_answers, a_request_whose_run_fails_fails_alone)
{
    load("sequential_mlp");
    enum {
        BATCH_SIZE = 3
    };
    for (int bad_place = 0; bad_place < BATCH_SIZE; bad_place++) {
        struct test_request *requests[BATCH_SIZE];
        rig_hold_worker();
        for (int i = 0; i < BATCH_SIZE; i++) {
            requests[i] = submit(i == bad_place ? make_mate(0, FATAL_VALUE)
                                                : request_recorded(&fixture, i % 2));
        }
        gate_open();
        for (int i = 0; i < BATCH_SIZE; i++) {
            if (i == bad_place) {
                expect_failure(requests[i], ERROR_LAUNCH_FAILED, FAILURE_BACKEND);
            } else {
                expect_recorded(requests[i], &fixture, i % 2);
            }
        }
    }
}
