/* The signatures of exported programs, and their side files. */
#include "engine/core/allocate.h"
#include "engine/import/files/model_files.h"
#include "engine/model/size_rules.h"
#include "tests/import/model_folder.h"
#include "tests/support/zip_edit.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#define INVALID ERROR_INVALID_CHECKPOINT
#define UNSUPPORTED ERROR_UNSUPPORTED_OPERATION
#define TAGGER "exported_torch_2_10"

TestSuite(exported, .fini = scratch_remove);

static struct path edit_graph(const char *name, const char *old_text, const char *new_text)
{
    return EDIT_ZIP(path_in(fixture_path(name), "model.pt2"), "model.json", old_text, new_text);
}

Test(exported, names_come_from_forward_in_every_release)
{
    static const char *const names[] = {"exported_torch_2_7", "exported_torch_2_8", TAGGER,
                                        "exported_torch_2_16"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        expect_signature(fixture_path(names[i]),
                         "ids INT64 [-1, -1]; extra.offsets.0 FP32 [-1, -1, 4]; mask BOOL [-1, -1]",
                         "logits FP32 [-1, -1, 6]; details.halves.low FP32 [-1, -1, 2]; "
                         "details.halves.high FP32 [-1, -1, 2]; details.steps.0 FP32 [-1, -1, 6]; "
                         "details.steps.2 INT64 [-1, -1]",
                         "scale was fixed at export to 1.5");
    }
}

Test(exported, floats_become_fp32_and_other_types_stay)
{
    expect_signature(fixture_path("exported_types"),
                     "x FP32 [-1]; y.0 FP32 [-1]; y.1 FP32 [-1]; y.2 INT32 [-1]; y.3 INT16 [-1]; "
                     "y.4 INT8 [-1]; y.5 UINT8 [-1]",
                     "output_0.0 FP32 [-1]; output_0.1 FP32 [-1]; output_0.2 INT32 [-1]; "
                     "output_0.3 INT16 [-1]; output_0.4 INT8 [-1]; output_0.5 UINT8 [-1]; "
                     "output_1 BOOL [-1]; output_2 INT64 []; output_3 FP32 []",
                     "input 'y.0' was exported as FP16");
    expect_refusal(edit_graph("exported_types", "'dtype': 3", "'dtype': 28"), UNSUPPORTED,
                   "input 'y.3' is UINT16");
    expect_refusal(edit_graph("exported_types", "'dtype': 3", "'dtype': 10"), UNSUPPORTED,
                   "input 'y.3': complex");
}

Test(exported, names_that_collide_are_numbered)
{
    expect_signature(edit_graph("exported_fixed", "['x', 'y']", "['x', 'x']"),
                     "x FP32 [1, 3]; x_2 FP32 [1, 3]", "output FP32 [1, 3]", NULL);
}

Test(exported, what_cannot_be_served_is_refused)
{
    static const char *const cases[][2] = {
        {"state", "updates its own state (total)"},
        {"gradients", "computes gradients"},
        {"varying_int", "the argument y is a Python value that varies"},
        {"many_inputs", "takes more tensors than the limit of 16"},
        {"many_outputs", "returns more tensors than the limit of 64"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refusal(source_path("tests/data/models/refused/exported_%s.pt2", cases[i][0]),
                       UNSUPPORTED, cases[i][1]);
    }
    expect_refusal(edit_graph(TAGGER, "'major': 8", "'major': 7"), UNSUPPORTED, "2.7 or later");
    expect_refusal(edit_graph(TAGGER, "'major': 8", "'major': 9"), UNSUPPORTED, "an earlier");
}

Test(exported, a_graph_must_agree_with_its_archive)
{
    expect_refusal(edit_graph(TAGGER, "'head.bias'", "'other'"), INVALID, "needs the tensor other");
    expect_refusal(edit_graph(TAGGER, "'head.bias'", "'gain'"), INVALID, "stored with shape [4]");
    expect_refusal(edit_graph(TAGGER, "'max_val': 9", "'max_val': 4"), INVALID,
                   "breaks its own constraints");
    expect_refusal(edit_graph("exported_fixed",
                              "'outputs': [{'as_tensor': {'name': 'add'}}], 'nodes'",
                              "'outputs': [{'as_tensor': {'name': 'sum'}}], 'nodes'"),
                   INVALID, "the shape of output 'output'");
    expect_refusal(edit_graph("exported_fixed", "'add': {'dtype': 7, 'sizes': [{'as_int': 1}",
                              "'add': {'dtype': 7, 'sizes': [{'as_int': 2}"),
                   UNSUPPORTED, "not what the archive declares");
}

Test(exported, a_guard_that_cannot_be_read_leaves_only_the_examples_shapes)
{
    struct model_definition *definition =
        must_import(edit_graph("exported_not_four", ".size()[0] != 4", ".stride()[0] != 4"));
    cr_expect(has_note(definition, "cannot read 1 of the program's conditions"));
    struct shape shapes[] = {definition->sample_shapes[0], definition->sample_shapes[1]};
    struct error error;
    cr_expect(size_rules_check(definition, shapes, &error));
    shapes[0].dims[0] = 4;
    cr_assert_not(size_rules_check(definition, shapes, &error));
    cr_expect(strstr(error.message, "only the example's shapes are served"), "%s", error.message);
    model_definition_destroy(definition);
}

static size_t refusal_count;

static void import_or_refuse(const struct model_files *files)
{
    struct error error;
    struct model_definition *definition = import_model(files, &error);
    if (!definition) {
        cr_assert(error.code == INVALID || error.code == UNSUPPORTED, "%s: %s",
                  error_code_name(error.code), error.message);
        refusal_count++;
    }
    model_definition_destroy(definition);
}

static void set_child(json_t *parent, const char *key, size_t index, json_t *child)
{
    key ? json_object_set_new(parent, key, child) : json_array_set_new(parent, index, child);
}

static void spoil_each_value(const struct model_files *files, json_t *parent)
{
    static const char *const wrong_values[] = {"null", "-1", "\"?\"", "[]", "{}"};
    void *item = json_object_iter(parent);
    for (size_t i = 0; item || i < json_array_size(parent); i++) {
        const char *key = json_object_iter_key(item);
        json_t *child =
            json_incref(item ? json_object_iter_value(item) : json_array_get(parent, i));
        for (size_t wrong = 0; wrong < COUNT_OF(wrong_values); wrong++) {
            set_child(parent, key, i, json_loads(wrong_values[wrong], JSON_DECODE_ANY, NULL));
            import_or_refuse(files);
        }
        set_child(parent, key, i, child);
        spoil_each_value(files, child);
        item = json_object_iter_next(parent, item);
    }
}

Test(exported, any_value_of_the_wrong_type_is_refused_or_harmless)
{
    struct error error;
    struct path path = fixture_path(TAGGER);
    struct model_files *files =
        model_files_open(&(struct model_location){"model", "1", .path = path.text}, &error);
    cr_assert_not_null(files, "%s", error.message);
    spoil_each_value(files, model_files_checkpoint(files)->program);
    cr_expect_gt(refusal_count, 1000);
    model_files_destroy(files);
}

Test(exported, brine_json_renames_and_takes_only_what_applies)
{
    struct path folder = copy_fixture("exported_bounded");
    update_json(folder, "brine.json", "{'input_names': ['a', 'b'], 'output_names': ['sum']}");
    update_json(folder, "brine.json", "{'batching': {'max_batch_size': 20}}");
    expect_signature(folder, "a FP32 [-1, 3]; b FP32 [-1, 3]", "sum FP32 [-1, 3]", "lowered to 17");
    update_json(folder, "brine.json", "{'weights': 'model.pt2', 'hidden_act': 'relu'}");
    expect_refusal(folder, ERROR_INVALID_ARGUMENT, "hidden_act, which does not apply");
    update_json(folder, "brine.json", "{'weights': 'model.pt2:ema'}");
    expect_refusal(folder, ERROR_INVALID_ARGUMENT, "is one model");

    folder = copy_fixture("exported_fixed");
    update_json(folder, "brine.json", "{'batching': {'rows_are_independent': true}}");
    expect_refusal(folder, ERROR_INVALID_ARGUMENT, "input 'x' has shape [1, 3]");
}

static void expect_first_label(struct path folder, const char *label)
{
    struct model_definition *definition = must_import(folder);
    cr_assert_eq(definition->label_count, 3);
    cr_expect_str_eq(definition->labels[0], label);
    model_definition_destroy(definition);
}

Test(exported, config_json_gives_labels_and_nothing_else)
{
    struct path folder = copy_fixture("exported_bounded");
    update_json(folder, "config.json",
                "{'model_type': 'llama', 'is_decoder': true, 'auto_map': {}, 'hidden_act': 3, "
                "'id2label': {'0': 'a', '1': 'b', '2': 'c'}}");
    expect_first_label(folder, "a");
    write_text(path_in(folder, "labels.txt").text, "red\ngreen\nblue\n");
    expect_first_label(folder, "red");
}

Test(exported, config_pbtxt_names_and_fixes_sizes_within_the_rules)
{
    expect_signature(configure_fixture("exported_derived",
                                       "input [{name: 'INPUT__0' dims: [10, 7]}]\n"
                                       "output [{name: 'OUTPUT__1' dims: [-1, -1]}]"),
                     "INPUT__0 FP32 [10, 7]; y FP32 [-1, -1]", "OUTPUT__1 FP32 [-1, -1]", NULL);
    expect_refusal(configure_fixture("exported_derived", "input [{name: 'x' dims: [9, 7]}]"),
                   ERROR_INVALID_ARGUMENT, "a multiple of 2");
}
