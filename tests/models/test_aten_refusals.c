/* Graphs that Brine must refuse, and shapes at which it must refuse to run one. */
#include "engine/graph/shape_walk.h"
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <string.h>

static struct path refused(const char *reason)
{
    return source_path("tests/data/models/refused/exported_ops_%s.pt2", reason);
}

static void expect_unsupported(const char *reason, const char *words)
{
    expect_refusal(refused(reason), ERROR_UNSUPPORTED_OPERATION, words);
}

Test(aten_refusals, missing_operators_are_listed_together)
{
    expect_unsupported("missing", "3 operators that Brine does not run: aten.lgamma.default, "
                                  "aten.erfinv.default, aten.digamma.default");
}

Test(aten_refusals, training_mode)
{
    expect_unsupported("dropout", "model.eval()");
    expect_unsupported("dropout_decomposed", "model.eval()");
    expect_unsupported("batch_norm", "model.eval()");
    expect_unsupported("batch_norm_decomposed", "model.eval()");
}

Test(aten_refusals, state_that_changes)
{
    expect_unsupported("buffer", "updates its own state, 'total'");
    expect_unsupported("buffer_view", "updates its own state, 'total'");
}

Test(aten_refusals, autocast)
{
    expect_unsupported("autocast", "autocast is on");
}

Test(aten_refusals, shapes_that_depend_on_the_data)
{
    expect_unsupported("mask", "depends on the data");
    expect_unsupported("where", "depends on the data");
    expect_unsupported("item_size", "not their data");
}

Test(aten_refusals, forms_of_known_operators)
{
    expect_unsupported("dynamic_filter", "must not depend on the inputs");
    expect_unsupported("unread_argument", "the argument 'reduce'");
    expect_unsupported("integer_linspace", "only floats");
    expect_unsupported("unknown_memory", "how its source lies in memory");
}

static void expect_only_first_length(const char *reason, int64_t taken_length,
                                     int64_t refused_length, const char *words)
{
    struct model_definition *definition = must_import(refused(reason));
    struct shape_walk walk;
    struct error error;
    struct tensor input = tensor_layout(DTYPE_FP32, SHAPE(taken_length));
    cr_assert(shape_walk_run(&walk, definition->graph, &input, &error), "%s", error.message);
    shape_walk_release(&walk);
    input = tensor_layout(DTYPE_FP32, SHAPE(refused_length));
    cr_assert_not(shape_walk_run(&walk, definition->graph, &input, &error));
    cr_expect_eq(error.code, ERROR_INVALID_DIMENSION);
    cr_expect(strstr(error.message, words), "%s", error.message);
    model_definition_destroy(definition);
}

Test(aten_refusals, shapes_that_would_give_a_wrong_answer)
{
    expect_only_first_length("short_slice", 2, 1, "as long as at export");
    expect_only_first_length("doubtful_size", 10, 21, "far enough from a whole number");
    expect_only_first_length("shape_assertion", 4, 5, "too long");
}
