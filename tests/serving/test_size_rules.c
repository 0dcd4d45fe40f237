/* Requests and batches keep to the shapes that a program was exported for. */
#include "engine/core/allocate.h"
#include "engine/serving/signature_check.h"
#include "tests/serving/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void start(void)
{
    RIG_START(0);
}

TestSuite(size_rules, .init = start, .fini = rig_stop, .timeout = HANG_SECONDS);

static struct model *load(const char *name)
{
    return rig_load(name, name);
}

/* The fixtures' inputs are x and y. */
static struct test_request *request_of_shapes(struct model *model, struct shape x, struct shape y)
{
    struct test_request *request = request_of_shape(model, x);
    struct inference *inference = &request->inference;
    cr_assert(TENSOR_CREATE(&inference->inputs[1], DTYPE_FP32, y, "a test", &inference->error));
    memset(tensor_data(&inference->inputs[1]), 0, tensor_size_bytes(&inference->inputs[1]));
    return request;
}

static bool is_admitted(struct test_request *request)
{
    struct inference *inference = &request->inference;
    const struct model_signature *signature = &inference->model->definition->signature;
    for (size_t i = 0; i < signature->input_count; i++) {
        if (!signature_check_shape(&signature->inputs[i], &inference->inputs[i].shape,
                                   &inference->error)) {
            return false;
        }
    }
    return scheduler_submit(rig.scheduler, inference) && await(request)->inference.outputs;
}

static void expect_offered_shapes_run(struct model *model, struct shape *shapes,
                                      const char *message)
{
    const char *offer = strstr(message, "It would take ");
    cr_assert(offer, "%s", message);
    for (size_t i = 0; i < model->definition->signature.input_count; i++) {
        char words[64];
        snprintf(words, sizeof words, "'%s' as ", model->definition->signature.inputs[i].name);
        char *at = strstr(offer, words);
        at = at ? at + strlen(words) : NULL;
        for (int axis = 0; at && axis < shapes[i].rank; axis++) {
            shapes[i].dims[axis] = strtol(at + 1, &at, 10);
        }
    }
    cr_expect(is_admitted(request_of_shapes(model, shapes[0], shapes[1])), "%s", message);
}

/* Each line has 1 if PyTorch ran the program, and then the inputs' sizes. */
static void expect_pytorchs_verdicts(const char *name)
{
    struct model *model = load(name);
    char *text = read_file(source_path("tests/data/models/expected/%s.verdicts", name).text, NULL);
    for (char *line = text, *at = text; *line; line = ++at) {
        bool runs = strtol(at, &at, 10);
        struct shape shapes[2];
        for (size_t i = 0; i < COUNT_OF(shapes); i++) {
            shapes[i] = model->definition->sample_shapes[i];
            for (int axis = 0; axis < shapes[i].rank; axis++) {
                shapes[i].dims[axis] = strtol(at, &at, 10);
            }
        }
        struct test_request *request = request_of_shapes(model, shapes[0], shapes[1]);
        cr_expect_eq(is_admitted(request), runs, "%s: %.*s", name, (int)(at - line), line);
        if (!runs) {
            expect_offered_shapes_run(model, shapes, request->inference.error.message);
        }
    }
    free(text);
}

Test(size_rules, shapes_are_taken_when_pytorch_takes_them)
{
    expect_pytorchs_verdicts("exported_derived");
    expect_pytorchs_verdicts("exported_guards");
    expect_pytorchs_verdicts("exported_guards_strict");
    expect_pytorchs_verdicts("exported_variadic");
    expect_pytorchs_verdicts("exported_skip_connection");
}

static void expect_words(struct model *model, struct shape x, struct shape y, const char *words)
{
    struct test_request *request = request_of_shapes(model, x, y);
    const struct error *error = &request->inference.error;
    cr_assert(!is_admitted(request));
    cr_expect_eq(error->code, ERROR_INVALID_DIMENSION);
    cr_expect(strstr(error->message, words), "%s", error->message);
}

Test(size_rules, a_refusal_names_the_input_the_axis_and_the_bound)
{
    struct model *model = load("exported_derived");
    expect_words(model, SHAPE(14, 2), SHAPE(7, 2),
                 "axis 0 of input 'x' is 14, but the model was exported for at most 12");
    expect_words(model, SHAPE(6, 2), SHAPE(3, 2),
                 "axis 0 of input 'y' is 3, but the model was exported for at least 4");
    expect_words(model, SHAPE(7, 2), SHAPE(4, 2),
                 "is 7, but the model was exported for a multiple of 2");
    expect_words(model, SHAPE(8, 2), SHAPE(6, 2),
                 "'y' is 6, but the model was exported for 5 there when axis 0 of input 'x' is 8");
    expect_words(load("exported_not_four"), SHAPE(4, 3), SHAPE(4, 3),
                 "'x' is 4, but the model was exported for shapes with x.size()[0] != 4");
}

Test(size_rules, a_refusal_says_which_sizes_work)
{
    struct model *model = load("exported_skip_connection");
    expect_words(model, SHAPE(1, 1, 21, 12), SHAPE(2),
                 "for axis 2 of 'x' include every multiple of 4 from 8 to at least 532. It would "
                 "take 'x' as [1, 1, 20, 12]. If the model itself takes other sizes, export it "
                 "again from an example that has them: brine.export(");
    expect_words(model, SHAPE(1, 1, 10, 10), SHAPE(2), "; for axis 3 of 'x', every multiple of 4");
    expect_words(load("exported_derived"), SHAPE(100, 2), SHAPE(7, 2),
                 "axis 0 of 'x' include 6, 8, 10 and 12. It would take 'x' as [12, 2]. If");
    expect_words(load("exported_not_four"), SHAPE(4, 3), SHAPE(4, 3),
                 "include 1 to 3 and 5 to at least 516");
}

Test(size_rules, so_does_a_condition_that_only_the_graph_holds)
{
    struct model *model = load("exported_deferred_guards");
    expect_words(model, SHAPE(2, 23), SHAPE(3), "axis 1 of 'x' include every multiple of 5");
    expect_words(model, SHAPE(2, 23), SHAPE(3), "It would take 'x' as [2, 25]");
}

Test(size_rules, a_size_that_the_code_fixed_gets_no_line_to_free_it)
{
    expect_words(load("exported_skip_connection"), SHAPE(1, 1, 8, 8), SHAPE(4),
                 "It takes only 2 on axis 0. PyTorch could not free that size");
}

Test(size_rules, a_size_fixed_at_export_comes_with_the_line_that_frees_it)
{
    struct model *model = load("exported_fixed");
    expect_words(model, SHAPE(2, 3), SHAPE(2, 3), "The batch size (axis 0) was fixed at export");
    expect_words(model, SHAPE(2, 3), SHAPE(2, 3),
                 "dynamic_shapes={'x': {0: Dim.AUTO}, 'y': {0: Dim.AUTO}}");
    expect_words(model, SHAPE(1, 4), SHAPE(1, 4),
                 "dynamic_shapes={'x': [Dim.AUTO] * 2, 'y': [Dim.AUTO] * 2}");
    const struct model_signature *nested = &load("exported_torch_2_10")->definition->signature;
    cr_expect_str_eq(nested->inputs[0].export_advice.to_free_all_axes,
                     "dynamic_shapes={'ids': [Dim.AUTO] * 2, 'extra': {'offsets': [[Dim.AUTO] * "
                     "3]}, 'scale': None, 'mask': [Dim.AUTO] * 2}, with each keyword named by "
                     "forward() and not left to **kwargs");
}

/* exported.py passes the same dynamic_shapes to PyTorch. */
Test(size_rules, the_line_puts_starred_arguments_in_a_tuple)
{
    const struct model_signature *starred = &load("exported_variadic")->definition->signature;
    cr_expect_str_eq(
        starred->inputs[0].export_advice.to_free_batch,
        "dynamic_shapes={'rest': ({0: Dim.AUTO}, {0: Dim.AUTO})} if forward() takes *rest");
}

Test(size_rules, the_rules_apply_after_a_reshape_in_config_pbtxt)
{
    rig_put("exported_bounded", "exported_bounded");
    write_text(scratch_path("models/exported_bounded/config.pbtxt").text,
               "max_batch_size: 32 input [{name: 'x' dims: [1, 3] reshape: {shape: [3]}}]");
    struct model *model = load("exported_bounded");
    cr_expect(is_admitted(request_of_shapes(model, SHAPE(17, 1, 3), SHAPE(17, 3))));
    expect_words(model, SHAPE(18, 1, 3), SHAPE(18, 3), "'x' is 18, but the model was exported for");
}

static struct model *load_with_settings(const char *name, const char *settings)
{
    rig_put(name, name);
    update_json(scratch_path("models/%s", name), "brine.json", settings);
    return load(name);
}

/* `row_counts` has a digit for each request, and `batches` a letter for the run that it joins.
 * Returns how many rows the first run had. */
static uint64_t expect_batches(struct model *model, const char *row_counts, const char *batches)
{
    struct test_request *requests[8];
    rig_hold_worker();
    for (size_t i = 0; row_counts[i]; i++) {
        struct shape shape = SHAPE(row_counts[i] - '0', 3);
        requests[i] = submit(request_of_shapes(model, shape, shape));
    }
    gate_open();
    char actual[COUNT_OF(requests) + 1] = "";
    for (size_t i = 0; row_counts[i]; i++) {
        cr_assert_not_null(await(requests[i])->inference.outputs);
        actual[i] = (char)('a' + requests[i]->run_number - requests[0]->run_number);
    }
    cr_expect_str_eq(actual, batches, "the batches are %s, not %s", actual, batches);
    return requests[0]->inference.times.compute_ns; /* the gate reports 1 for each row */
}

Test(size_rules, a_batch_and_its_padding_stay_in_range)
{
    struct model *model = load("exported_bounded");
    cr_expect_eq(model->batching.max_batch_size, 17);
    expect_batches(model, "9988", "abbc");
    cr_expect_eq(expect_batches(model, "98", "aa"), 17);
}

Test(size_rules, a_batch_keeps_to_the_guards)
{
    struct model *model = load("exported_not_four");
    expect_batches(model, "223", "abb");
}

Test(size_rules, brine_json_outranks_the_graph_on_whether_rows_are_independent)
{
    const char *settings = "{'batching': {'rows_are_independent': true}}";
    expect_batches(load_with_settings("exported_centred", settings), "22", "aa");
    settings = "{'batching': {'rows_are_independent': false}}";
    expect_batches(load_with_settings("exported_bounded", settings), "22", "ab");
}

Test(size_rules, rows_that_the_graph_mixes_are_not_batched)
{
    expect_batches(load("exported_centred"), "22", "ab");
}
