/* How config.pbtxt's inputs and outputs are laid over a model's own. */
#include "engine/core/allocate.h"
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(triton_tensors, .fini = scratch_remove);

static void print_tensors(FILE *text, const struct tensor_signature *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fprintf(text, "%s%s%s%s", i ? " " : "", tensors[i].name, tensors[i].is_optional ? "?" : "",
                shape_text(&tensors[i].shape).text);
    }
}

/* `expected` is as "ids[-1, -1] mask?[-1, -1] -> logits[-1, 3]". `note` may be NULL. */
static void expect_declared(struct path folder, const char *expected, const char *note)
{
    struct model_definition *definition = must_import(folder);
    const struct model_signature *signature = &definition->signature;
    char actual[512];
    FILE *text = fmemopen(actual, sizeof actual, "w");
    print_tensors(text, signature->inputs, signature->input_count);
    fputs(" -> ", text);
    print_tensors(text, signature->outputs, signature->output_count);
    fclose(text);
    cr_expect_str_eq(actual, expected, "got %s, expected %s", actual, expected);
    cr_expect(!note || has_note(definition, note), "%s lacks the note: %s", expected, note);
    model_definition_destroy(definition);
}

static struct path with_sample_config(const char *fixture, const char *sample)
{
    char *config = read_file(source_path("tests/data/configs/%s.pbtxt", sample).text, NULL);
    struct path folder = configure_fixture(fixture, config);
    free(config);
    return folder;
}

Test(triton_tensors, numbers_are_places)
{
    expect_declared(with_sample_config("bert_bare", "text"),
                    "INPUT__0[-1, -1] INPUT__1?[-1, -1] token_type_ids?[-1, -1] -> "
                    "OUTPUT__1[-1, 16]",
                    "the input 'INPUT__1' of config.pbtxt is taken for attention_mask");
    expect_declared(
        configure_fixture("bert_answers", "output [{name: 'end__1'}, {name: 'start__0'}]"),
        "input_ids[-1, -1] attention_mask?[-1, -1] token_type_ids?[-1, -1] -> "
        "end__1[-1, -1] start__0[-1, -1]",
        "'end__1' of config.pbtxt is taken for end_logits");
}

Test(triton_tensors, own_names_outrank_places_and_numbers)
{
    expect_declared(configure_fixture(
                        "bert_bare", "input [{name: 'token_type_ids__1'}, {name: 'input_ids'}, "
                                     "{name: 'attention_mask__2'}] output {name: 'pooler_output'}"),
                    "input_ids[-1, -1] attention_mask__2[-1, -1] token_type_ids__1[-1, -1] -> "
                    "pooler_output[-1, 16]",
                    "'last_hidden_state' is not served");
}

Test(triton_tensors, other_names_go_by_place)
{
    expect_declared(configure_fixture("distilbert_sequence",
                                      "input [{name: 'ids'}, {name: 'mask'}] output {name: 'y'}"),
                    "ids[-1, -1] mask[-1, -1] -> y[-1, 3]", "by its place, the input 'mask'");
}

Test(triton_tensors, doubtful_names_are_refused)
{
    static const char *const cases[][2] = {
        {"input [{name: 'input_ids'}, {name: 'segment_ids'}]", "could be any of several"},
        {"input [{name: 'ids__0'}, {name: 'types__1'}, {name: 'mask__2'}]",
         "no mask in that place"},
        {"input [{name: 'INPUT__0'}, {name: 'input_ids'}]", "stands for the same tensor"},
        {"input {name: 'INPUT__3'}", "in this order: input_ids, attention_mask, token_type_ids"},
        {"output {name: 'y__99999999999999999999999'}", "does not have so many"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refusal(configure_fixture("bert_sequence", cases[i][0]), ERROR_INVALID_ARGUMENT,
                       cases[i][1]);
    }
}

Test(triton_tensors, brine_json_settles_names_and_shapes)
{
    struct path text = configure_fixture(
        "bert_sequence", "input [{name: 'ids'}, {name: 'segments'}] output {name: 'OUTPUT__0'}");
    update_json(text, "brine.json",
                "{'input_names': ['ids', 'mask', 'segments'], 'output_names': ['y']}");
    expect_declared(text, "ids[-1, -1] mask?[-1, -1] segments[-1, -1] -> y[-1, 3]",
                    "output_names in brine.json outranks the name 'OUTPUT__0'");

    struct path image =
        configure_fixture("resnet_basic", "max_batch_size: 2 input {name: 'x' dims: [3, 32, 32]}");
    update_json(image, "brine.json", "{'input_shape': [-1, 3, 48, 48]}");
    expect_declared(image, "x[-1, 3, 48, 48] -> output[-1, 5]", "outranks the dims of 'x'");
}

Test(triton_tensors, dims_fix_free_sizes)
{
    static const char *const cases[][4] = {
        {"resnet_basic", "max_batch_size: 2 input {name: 'x' dims: [3, 40, -1]}",
         "x[-1, 3, 40, -1] -> output[-1, 5]"},
        {"resnet_basic", "input {name: 'x' dims: [1, 3, 32, 32]} output {name: 'y' dims: [1, -1]}",
         "x[1, 3, 32, 32] -> y[1, 5]"},
        {"resnet_basic", "output {name: 'y' dims: [1, 5]}", "input[-1, 3, -1, -1] -> y[-1, 5]",
         "varies with the input"},
        {"sequential_mlp", "max_batch_size: 2 input {name: 'x' dims: [7, 6]}",
         "x[-1, 7, 6] -> output[-1, 7, 3]"},
        {"distilbert_bare", "max_batch_size: 2 input {name: 'x' dims: 8 data_type: TYPE_INT32}",
         "x[-1, 8] attention_mask?[-1, -1] -> last_hidden_state[-1, 8, 16]", "converted to INT64"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_declared(configure_fixture(cases[i][0], cases[i][1]), cases[i][2], cases[i][3]);
    }
    expect_declared(with_sample_config("sequential_lenet", "image"),
                    "input__0[1, 16, 16] -> output__0[5, 1, 1]", NULL);
}

Test(triton_tensors, contradictions_are_refused)
{
    static const char *const cases[][3] = {
        {"resnet_basic", "input {name: 'x' dims: [3, 32, 32]}", "include the batch axis"},
        {"resnet_basic", "max_batch_size: 2 input {name: 'x' dims: [1, 3, 32, 32]}",
         "leave out the batch axis"},
        {"resnet_basic", "max_batch_size: 2 output {name: 'y' dims: 1000}",
         "[-1, 1000], but the model's is [-1, 5]"},
        {"resnet_basic", "input {name: 'x' dims: [2000000000, 3, 2000000000, 2000000000]}",
         "overflows"},
        {"resnet_basic", "input {name: 'x' data_type: TYPE_UINT8}", "normalised values"},
        {"resnet_basic", "output {name: 'y' data_type: TYPE_INT32}", "the model gives FP32"},
        {"resnet_basic", "input {name: 'x' optional: true}", "cannot run without it"},
        {"resnet_basic", "output {name: 'y' dims: 5 reshape {shape: [1, 5]}}", "shape varies"},
        {"sequential_mlp", "input {name: 'x' dims: [1, 7]}", "config.pbtxt gives the input"},
        {"bert_bare", "input [{name: 'a__0' dims: [1, 8]}, {name: 'b__1' dims: [1, 9]}]",
         "must be that of 'a__0'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refusal(configure_fixture(cases[i][0], cases[i][1]), ERROR_INVALID_ARGUMENT,
                       cases[i][2]);
    }
    expect_refusal(
        configure_fixture("bert_bare", "input {name: 'x' dims: 8 reshape {shape: [1, 8]}}"),
        ERROR_UNSUPPORTED_OPERATION, "for a text model");
}
