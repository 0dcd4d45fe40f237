/* TorchScript's shapes, refusals and limits. tests/models compares its answers with PyTorch's. */
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/graph/passes/passes.h"
#include "engine/import/files/model_files.h"
#include "engine/import/signature.h"
#include "tests/import/model_folder.h"
#include "tests/support/zip_edit.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#define INVALID ERROR_INVALID_CHECKPOINT
#define NOT_RUN ERROR_UNSUPPORTED_OPERATION

TestSuite(torchscript, .fini = scratch_remove);

/* The fixture's module, which has a [4, 4] `weight`, a list `counts` and an integer `total`, with
 * this signature and body in forward(). The body starts on line 3. */
static struct path with_forward(const char *parameters, const char *body)
{
    static char source[4096];
    snprintf(source, sizeof source, "class Doubled(Module):\n  def forward(self, %s):\n%s\n",
             parameters, body);
    return EDIT_ZIP(path_in(fixture_path("torchscript_doubled"), "model.pt"), "code/__torch__.py",
                    NULL, source);
}

static struct path with_body(const char *body)
{
    return with_forward("x: Tensor", body);
}

Test(torchscript, a_trace_takes_the_sizes_that_its_graph_does)
{
    expect_signature(fixture_path("torchscript_traced_resnet"), "x FP32 [-1, 3, -1, -1]",
                     "output FP32 [-1, 5]", "traced as [1, 3, 224, 224]");
    expect_signature(fixture_path("torchscript_flat"), "input FP32 [-1, 1, 5, 6]",
                     "output FP32 [-1, 2]", NULL);
}

Test(torchscript, the_first_layer_hints_at_a_shape_that_nothing_gives)
{
    expect_signature(fixture_path("torchscript_scripted_resnet"), "x FP32 [-1, 3, -1, -1]",
                     "output FP32 [-1, 5]", "does not record the shape of input 'x'");
    expect_signature(fixture_path("torchscript_doubled"), "x FP32 [-1, 4]", "output FP32 [-1, 4]",
                     NULL);
    expect_signature(with_body("    return torch.embedding(self.weight, x)"), "x INT64 [-1, -1]",
                     "output FP32 [-1, -1, 4]", NULL);
    expect_refusal(with_body("    return torch.view(x, [7, 11, 13])"), INVALID, "input_shape");
}

Test(torchscript, side_files_give_shapes)
{
    struct path folder = copy_fixture("torchscript_doubled");
    update_json(folder, "brine.json", "{'input_shape': [1, -1, 3, 4]}");
    expect_signature(folder, "x FP32 [-1, -1, 3, 4]", "output FP32 [-1, -1, 3, 4]", NULL);
    update_json(folder, "brine.json", "{'input_shape': [1, 5]}");
    expect_refusal(folder, ERROR_INVALID_ARGUMENT, "brine.json gives the input the shape [-1, 5]");
    expect_signature(
        configure_fixture("torchscript_doubled",
                          "input { name: 'INPUT__0' data_type: TYPE_FP32 dims: [2, -1, 4] }"
                          "output { name: 'OUTPUT__0' data_type: TYPE_FP32 dims: [2, -1, 4] }"),
        "INPUT__0 FP32 [2, -1, 4]", "OUTPUT__0 FP32 [2, -1, 4]", NULL);
}

Test(torchscript, tritons_numbers_count_the_arguments)
{
    expect_signature(fixture_path("torchscript_triton"),
                     "INPUT__0 INT64 [-1, -1]; INPUT__1 INT32 [-1, -1]",
                     "OUTPUT__1 INT64 [-1]; OUTPUT__0 FP32 [-1, 3]", NULL);
}

Test(torchscript, names_count_only_if_all_are_the_arguments)
{
    static const char *const cases[][2] = {
        {"ids", "ids INT64 [-1, -1]; kept INT32 [-1, -1]"},
        {"other", "kept INT32 [-1, -1]; other INT64 [-1, -1]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct name config = name_of("input { name: 'kept' data_type: TYPE_INT32 dims: [-1, -1] }"
                                     "input { name: '%s' data_type: TYPE_INT64 dims: [-1, -1] }",
                                     cases[i][0]);
        expect_signature(configure_fixture("torchscript_triton", config.text), cases[i][1],
                         "output_0 FP32 [-1, 3]; output_1 INT64 [-1]", NULL);
    }
}

Test(torchscript, an_optional_tensor_is_an_input_only_if_it_is_listed)
{
    struct path folder = configure_fixture(
        "torchscript_language", "input { name: 'x' data_type: TYPE_FP32 dims: [-1, 5, 4] }"
                                "input { name: 'shift' data_type: TYPE_FP32 dims: [4] }"
                                "output { name: 'OUTPUT__1' data_type: TYPE_FP32 dims: [-1, 2] }");
    expect_signature(folder, "x FP32 [-1, 5, 4]; shift FP32 [4]", "OUTPUT__1 FP32 [-1, 2]",
                     "scale keeps its default");
    expect_refusal(with_forward("x: Tensor, k: int", "    return x"), NOT_RUN, "k is not a tensor");
    expect_refusal(with_forward("x: Dict[str, Tensor]", "    return x"), ERROR_INVALID_ARGUMENT,
                   "input_names");
}

Test(torchscript, a_scale_factor_that_is_made_from_a_size_fixes_that_size)
{
    expect_refusal(with_body("    factor = torch.div(torch.size(x, 0), 1)\n"
                             "    y = torch.unsqueeze(torch.linear(x, self.weight), 1)\n"
                             "    return torch.upsample_nearest1d(y, None, [factor])"),
                   ERROR_INVALID_ARGUMENT, "a fixed length for axis 0");
}

/* As PyTorch's upgraders have them. */
Test(torchscript, old_files_keep_their_meaning)
{
    static const char *const cases[][2] = {
        {"3", "output_0 INT64 [-1, -1]; output_1 FP32 [2]"},
        {"4", "output_0 FP32 [-1, -1]; output_1 FP32 [2]"},
        {"5", "output_0 FP32 [-1, -1]; output_1 INT64 [2]"},
    };
    struct path source = scratch_path("source.pt");
    copy_file(with_body("    return torch.div(torch.to(x, 4), 2), torch.full([2], 7)").text,
              source.text);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_signature(EDIT_ZIP(source, "/version", NULL, cases[i][0]), "x FP32 [-1, -1]",
                         cases[i][1], NULL);
    }
}

Test(torchscript, a_recurrent_layer_needs_a_fixed_length)
{
    struct path folder = copy_fixture("torchscript_layers");
    update_json(folder, "brine.json", "{'input_shape': [1, -1, 4]}");
    expect_refusal(folder, ERROR_INVALID_ARGUMENT, "a fixed length for axis 1");
}

Test(torchscript, requests_that_would_take_another_branch_or_raise_are_refused)
{
    struct model_definition *definition =
        must_import(with_body("    if torch.gt(torch.size(x, 0), 5):\n      x = torch.neg(x)\n"
                              "    if torch.eq(torch.size(x, 0), 3):\n"
                              "      ops.prim.RaiseException('no')\n"
                              "    return torch.linear(x, self.weight)"));
    cr_expect(definition->batching.is_off);
    const char *const refusals[] = {[3] = "line 5 of Doubled.forward raises no exception",
                                    [6] = "line 3 of Doubled.forward takes the branch"};
    for (size_t rows = 1; rows < COUNT_OF(refusals); rows++) {
        struct error error;
        struct shape_walk walk;
        definition->sample_shapes[0].dims[0] = (int64_t)rows;
        bool runs = walk_sample(&walk, definition, &error);
        cr_expect(runs ? !refusals[rows] : refusals[rows] && strstr(error.message, refusals[rows]),
                  "with %zu rows: %s", rows, runs ? "it runs" : error.message);
        if (runs) {
            shape_walk_release(&walk);
        }
    }
    model_definition_destroy(definition);
}

/* `count` is an expression in `n`, the input's rows. Returns its value, or -1 for a refusal. */
static int64_t count_for_rows(const char *count, int64_t rows)
{
    char body[512];
    snprintf(body, sizeof body,
             "    n = torch.size(x, 0)\n    traced = torch.to(ops.prim.NumToTensor(n), 7)\n"
             "    return torch.zeros([int(%s)]), torch.linear(x, self.weight)",
             count);
    struct model_definition *definition = must_import(with_body(body));
    struct error error;
    struct shape_walk walk;
    int64_t length = -1;
    definition->sample_shapes[0].dims[0] = rows;
    if (walk_sample(&walk, definition, &error)) {
        length = walk.values[definition->graph->outputs[0]->id].shape.dims[0];
        shape_walk_release(&walk);
    }
    model_definition_destroy(definition);
    return length;
}

/* The values are PyTorch's. Each refusal is of a size for which fp32 would give another. */
Test(torchscript, floats_of_sizes_give_the_outcome_of_doubles_or_a_refusal)
{
    static const struct {
        const char *count;
        int64_t rows, expected;
    } cases[] = {
        {"torch.to(torch.mul(traced, 0.7), 4)", 90, 62},
        {"torch.full([], torch.mul(n, 0.7), dtype=4)", 90, 62},
        {"torch.trunc(torch.mul(traced, 0.7))", 90, -1},
        {"torch.trunc(torch.mul(traced, 0.7))", 91, 63},
        {"torch.gt(torch.mul(n, 0.1), 0.6)", 6, -1},
        {"torch.gt(torch.mul(n, 0.1), 0.6)", 7, 1},
        {"torch.ge(torch.div(n, 10), 0.6)", 6, 1},
        {"torch.floordiv(n, 0.3)", 6, -1},
        {"torch.floordiv(n, 0.3)", 7, 23},
        {"torch.floordiv(torch.div(n, 3), 2)", 6, 1},
        {"torch.round(torch.mul(torch.mul(n, 1.1), 5))", 7, -1},
        {"torch.round(torch.mul(torch.mul(n, 1.1), 5))", 8, 44},
        {"torch.round(torch.div(n, 2))", 5, 2},
        {"ops.prim.max(torch.div(n, 2), 1.)", 6, 3},
        {"ops.prim.abs(torch.sub(n, 9.))", 6, 3},
        {"torch.remainder(n, 4.)", 6, 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_expect_eq(count_for_rows(cases[i].count, cases[i].rows), cases[i].expected, "%zu", i);
    }
}

Test(torchscript, devices_and_text_compare_as_in_pytorch)
{
    for (const char *const *truth = STRINGS(
             "torch.ne(ops.prim.device(x), torch.device('cuda'))",
             "torch.eq(ops.prim.device(x), torch.device('cpu'))",
             "torch.eq(ops.prim.type(torch.device('cuda:1')), 'cuda')",
             "torch.eq(torch.format('{} {} {}', ops.prim.device(x), None, 3), 'cpu None 3')");
         *truth; truth++) {
        cr_expect_eq(count_for_rows(*truth, 2), 1, "%s", *truth);
    }
    for (const char *const *body = STRINGS(
             "    return torch.eq(torch.add('n', str(torch.size(x, 0))), 'n2')",
             "    return torch.get({'2': x}, str(torch.size(x, 0)), 0)",
             "    return torch.__contains__(['1.'], str(1.))", "    return torch.len(str([1, 2]))");
         *body; body++) {
        expect_refusal(with_body(*body), NOT_RUN, "only for messages");
    }
}

Test(torchscript, an_empty_list_keeps_its_type)
{
    expect_signature(with_body("    return torch.tensor(annotate(List[int], [])), "
                               "torch.sum(annotate(List[float], []))"),
                     "x FP32 [-1, -1]", "output_0 INT64 [0]; output_1 FP32 []", NULL);
}

Test(torchscript, dropout_that_ignores_eval_is_explained)
{
    expect_refusal(with_body("    return torch.dropout(x, 0.5, True)"), NOT_RUN,
                   "training=self.training");
}

Test(torchscript, a_branch_on_elements_is_refused_by_file_and_line)
{
    expect_refusal(with_body("    y = x\n    if bool(torch.gt(torch.sum(x), 0)):\n"
                             "      y = torch.neg(x)\n    return y"),
                   NOT_RUN,
                   "code/__torch__.py, line 4 (if bool(torch.gt(torch.sum(x), 0)):): a branch "
                   "depends on a tensor's elements");
    expect_refusal(with_body("    for i in range(int(torch.sum(x))):\n      pass\n    return x"),
                   NOT_RUN, "line 3");
}

Test(torchscript, training_mode_is_refused_unless_a_handler_calls_eval)
{
    struct path path = refused_path("torchscript_training");
    expect_refusal(path, NOT_RUN, "saved in training mode");

    struct error error;
    struct model_files files = {.checkpoint = checkpoint_open(path.text, &error),
                                .script_usage = {SHAPE(1, 7, 4), .calls_eval = true}};
    cr_assert_not_null(files.checkpoint, "%s", error.message);
    struct model_definition *definition = import_model(&files, &error);
    cr_assert_not_null(definition, "%s", error.message);
    expect_tensors(definition->signature.inputs, 1, "input FP32 [-1, 7, 4]");
    model_definition_destroy(definition);
    checkpoint_destroy(files.checkpoint);
}

Test(torchscript, what_cannot_be_run_is_named)
{
    static const char *const cases[][2] = {
        {"    self.total = torch.add(self.total, 1)\n    return x", "its own state, 'total'"},
        {"    _0 = torch.append(self.counts, 1)\n    return x", "its own state, 'counts'"},
        {"    return torch.add_(self.weight, 1)", "its own state, 'weight'"},
        {"    return torch.rand_like(x)", "the operator aten.rand_like"},
        {"    return ops.torchvision.nms(x, x, 0.5)", "the operator torchvision.nms"},
        {"    return torch.view(x, 3)", "run view with these arguments"},
        {"    return torch.add(x, x, out=x)", "the argument 'out'"},
        {"    return torch.to(x, 9)", "complex"},
        {"    return 'text'", "returns a string"},
        {"    return None", "returns no tensors"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refusal(with_body(cases[i][0]), NOT_RUN, cases[i][1]);
    }
    expect_refusal(with_body("    return x\n  __forward_hooks__ = ['negate', ]"), NOT_RUN,
                   "forward hooks");
}

Test(torchscript, damaged_source_is_refused_by_line)
{
    static const char *const bodies[] = {
        "    return torch.add(x,, 1)",
        "    return 1j",
        "    return 'open",
        "    return x x",
        "    f(x) = 1",
        "    return 99999999999999999999",
        "    return CONSTANTS.c0",
        "    return self.absent",
        "    return (self).absent()",
        "    return (self).forward()",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        expect_refusal(with_body(bodies[i]), INVALID, "code/__torch__.py, line 3");
    }
    char nested[600] = "    return ";
    memset(nested + strlen(nested), '(', 300);
    expect_refusal(with_body(nested), INVALID, "nested too deeply");
}

Test(torchscript, evaluation_is_bounded)
{
    static const char *const cases[][2] = {
        {"    while True:\n      pass", "steps"},
        {"    return (self).forward(x)", "deeper than the limit"},
        {"    a = [1]\n    while True:\n      a = torch.add(a, a)", "MiB"},
        {"    a = 'a'\n    while True:\n      a = torch.add(a, a)", "a string passes the limit"},
        {"    a = []\n    _0 = torch.append(a, a)\n    return a", "deeper than the limit"},
        {"    return torch.split(torch.arange(1000000), 1)", "more parts than the limit"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refusal(with_body(cases[i][0]), NOT_RUN, cases[i][1]);
    }
}

Test(torchscript, a_resnet_fuses_as_an_export_does)
{
    for (const char *const *name =
             STRINGS("torchscript_traced_resnet", "torchscript_scripted_resnet");
         *name; name++) {
        struct model_definition *definition = must_import(fixture_path(*name));
        struct error error;
        cr_assert(graph_optimise(definition->graph, &error), "%s", error.message);
        for (size_t n = 0; n < definition->graph->node_count; n++) {
            const struct node *node = definition->graph->nodes[n];
            cr_expect(node->op != OP_ELEMENTWISE && node->op != OP_ACTIVATION, "%s", node->name);
        }
        cr_expect(definition->has_imagenet_statistics && !definition->batching.is_off);
        model_definition_destroy(definition);
    }
}
