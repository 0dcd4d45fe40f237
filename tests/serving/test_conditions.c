/* A request that fails an assertion, or has no elements, leaves the others alone. */
#include "tests/serving/rig.h"

static void start(void)
{
    RIG_START(0);
}

TestSuite(conditions, .init = start, .fini = rig_stop, .timeout = HANG_SECONDS);

/* One of tests/data/models/cases_refused.py, which takes [rows, 3]. */
static struct model *load_program(const char *name)
{
    struct path program = source_path("tests/data/models/refused/exported_ops_%s.pt2", name);
    return rig_load_file(name, program);
}

static struct test_request *submit_filled(struct model *model, int64_t row_count, float value)
{
    struct test_request *request = request_of_shape(model, SHAPE(row_count, 3));
    float *values = tensor_data(request->inference.inputs);
    for (int64_t i = 0; i < 3 * row_count; i++) {
        values[i] = value;
    }
    return submit(request);
}

static void expect_rows(struct test_request *request, int64_t row_count, float value)
{
    const struct bundle *bundle = await(request)->inference.outputs;
    cr_assert_not_null(bundle, "%s", request->inference.error.message);
    cr_assert(shape_equal(&bundle->outputs->shape, &SHAPE(row_count, 3)));
    for (int64_t i = 0; i < 3 * row_count; i++) {
        cr_expect_eq(((const float *)tensor_data(bundle->outputs))[i], value);
    }
}

Test(conditions, an_assertion_on_each_element_is_batched_and_fails_only_its_request)
{
    struct model *model = load_program("bounds");
    rig_hold_worker();
    struct test_request *good[] = {submit_filled(model, 1, 4), submit_filled(model, 2, 9)};
    gate_open();
    expect_rows(good[0], 1, 2);
    expect_rows(good[1], 2, 3);
    cr_expect_eq(good[0]->run_number, good[1]->run_number);

    rig_hold_worker();
    struct test_request *mixed[] = {submit_filled(model, 1, 4), submit_filled(model, 1, -4),
                                    submit_filled(model, 2, 9)};
    gate_open();
    expect_rows(mixed[0], 1, 2);
    expect_failure(mixed[1], ERROR_INVALID_ARGUMENT, FAILURE_BACKEND);
    expect_rows(mixed[2], 2, 3);
}

Test(conditions, no_request_makes_up_for_another_in_an_assertion_on_a_total)
{
    struct model *model = load_program("total");
    rig_hold_worker();
    struct test_request *requests[] = {submit_filled(model, 1, 9), submit_filled(model, 1, -1)};
    gate_open();
    expect_rows(requests[0], 1, 10);
    expect_failure(requests[1], ERROR_INVALID_ARGUMENT, FAILURE_BACKEND);
}

Test(conditions, a_request_with_no_rows_waits_among_others)
{
    struct model *model = load_program("bounds");
    rig_hold_worker();
    struct test_request *requests[] = {submit_filled(model, 0, 0), submit_filled(model, 0, 0),
                                       submit_filled(model, 2, 4), submit_filled(model, 0, 0)};
    gate_open();
    for (int i = 0; i < 4; i++) {
        expect_rows(requests[i], i == 2 ? 2 : 0, 2);
    }
}
