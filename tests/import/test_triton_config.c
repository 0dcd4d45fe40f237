/* The fields of config.pbtxt other than its tensors' names, types and shapes. */
#include "engine/core/allocate.h"
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <stdio.h>

TestSuite(triton_config, .fini = scratch_remove);

static void expect_refusals(enum error_code code, const char *const (*cases)[2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        expect_refusal(configure_fixture("sequential_mlp", cases[i][0]), code, cases[i][1]);
    }
}

Test(triton_config, a_harmless_field_is_reported_once)
{
    struct model_definition *definition = must_import(configure_fixture(
        "bert_sequence", "\xef\xbb\xbfname: 'bert_sequence'\r\n"
                         "platform: 'pytorch_libtorch' backend: 'pytorch' max_batch_size: 4\r\n"
                         "instance_group [{ count: 2 }, { kind: KIND_GPU }]\r\n"
                         "dynamic_batching { preferred_batch_size: [2, 4] }\r\n"
                         "input { name: 'input_ids' allow_ragged_batch: true }\r\n"
                         "response_cache { enable: true } runtime: ''\r\n"));
    static const char *const notes[] = {
        "passed over instance_group in config.pbtxt (line 3)",
        "passed over dynamic_batching.preferred_batch_size in config.pbtxt (line 4)",
        "passed over input.allow_ragged_batch in config.pbtxt (line 5)",
        "passed over response_cache in config.pbtxt (line 6)",
    };
    for (size_t i = 0; i < COUNT_OF(notes); i++) {
        cr_expect(has_note(definition, notes[i]), "%s", notes[i]);
    }
    cr_expect_eq(definition->note_count, COUNT_OF(notes));
    model_definition_destroy(definition);
}

Test(triton_config, what_would_change_the_contract_is_refused)
{
    static const char *const cases[][2] = {
        {"platform: 'ensemble'", "chain them in the client"},
        {"ensemble_scheduling { step [] }", "chain them in the client"},
        {"sequence_batching {}", "keeps no state"},
        {"batch_input [{ kind: BATCH_ELEMENT_COUNT }]", "ragged"},
        {"model_transaction_policy { decoupled: True }", "one reply"},
        {"platform: 'onnxruntime_onnx'", "runs only PyTorch weights"},
        {"runtime: 'model.py'", "other code than Triton's PyTorch back end"},
        {"cc_model_filenames { key: '9.0' value: 'other.pt' }", "one file on every device"},
        {"model_repository_agents { agents { name: 'a' } }", "runs no agents"},
        {"backend: 'python'", "runs only PyTorch weights"},
        {"input { name: 'x' format: FORMAT_NHWC }", "channels first"},
        {"input { name: 'x' data_type: TYPE_STRING }", "tokenize"},
        {"input { name: 'x' dims: [-1, 2] reshape { shape: [-1] } }", "only between fixed sizes"},
        {"max_batch_size: 1 input { name: 'x' dims: [1, 1, 1, 1, 1, 1, 1, 6] }", "at most 8"},
    };
    expect_refusals(ERROR_UNSUPPORTED_OPERATION, cases, COUNT_OF(cases));
}

Test(triton_config, wrong_values_are_refused)
{
    static const char *const cases[][2] = {
        {"name: 'other'", "rename the folder"},
        {"max_batchsize: 8", "max_batchsize is no field"},
        {"version_policy { all { typo: 1 } }", "version_policy.all.typo is no field"},
        {"output { name: 'y' label_file: 'a.txt' }", "output.label_file is no field"},
        {"name: other", "name takes a string in quotes"},
        {"max_batch_size: 1\nmax_batch_size: 2",
         "line 2, column 17: max_batch_size is given twice"},
        {"max_batch_size: -1", "whole number from 0"},
        {"max_batch_size: 1.5", "not 1.5"},
        {"max_batch_size: 99999999999999999999", "whole number from 0"},
        {"dynamic_batching: true", "takes fields in braces"},
        {"dynamic_batching { max_queue_delay_microseconds: 3600000000 }", "to 3599999999"},
        {"version_policy { all {} latest {} }", "only one of"},
        {"version_policy { all: false }", "all {}"},
        {"version_policy { specific {} }", "lists no version"},
        {"version_policy { latest { num_versions: 0 } }", "from 1"},
        {"input { dims: 6 }", "needs a name"},
        {"input [{ name: 'x' }, { name: 'x' }]", "two inputs are named"},
        {"input { name: 'x' data_type: FP32 }", "such as TYPE_FP32"},
        {"input { name: 'x' dims: 0 }", "cannot be 0"},
        {"input { name: 'x' optional: yes }", "true or false"},
        {"input { name: 'x' dims: [5] reshape { shape: [1, 6] } }", "number of elements"},
        {"default_model_filename: '../model.pt'", "inside the model's folder"},
        {"output { name: 'y' label_filename: '/tmp/labels.txt' }", "inside the model's folder"},
        {"output { name: 'y' label_filename: 'a/../../b' }", "inside the model's folder"},
        {"output { name: 'y' label_filename: 'absent.txt' }", "not in the model's folder"},
    };
    expect_refusals(ERROR_INVALID_ARGUMENT, cases, COUNT_OF(cases));
}

Test(triton_config, label_filename_outranks_other_labels)
{
    struct path folder = configure_fixture(
        "bert_sequence", "output { name: 'OUTPUT__0' label_filename: 'moods.txt' }");
    write_text(path_in(folder, "labels.txt").text, "a\nb\nc\n");
    write_text(path_in(folder, "moods.txt").text, "sad\ncalm\nglad\n");
    struct model_definition *definition = must_import(folder);
    cr_assert_eq(definition->label_count, 3);
    cr_expect_str_eq(definition->labels[2], "glad");
    model_definition_destroy(definition);

    write_text(path_in(folder, "moods.txt").text, "sad\nglad\n");
    expect_refusal(folder, ERROR_INVALID_ARGUMENT, "moods.txt has 2 lines");
}

Test(triton_config, default_model_filename_chooses_the_weights)
{
    write_text(scratch_path("m/config.pbtxt").text, "default_model_filename: 'net.weights'");
    copy_file(fixture_path("sequential_mlp/model.pt").text, scratch_path("m/1/net.weights").text);
    copy_file(fixture_path("sequential_lenet/model.pt").text, scratch_path("m/1/model.pt").text);
    struct model_definition *definition = must_import(scratch_path("m"));
    cr_expect_eq(definition->signature.inputs[0].shape.rank, 2);
    model_definition_destroy(definition);

    update_json(scratch_path("m"), "brine.json", "{'weights': 'model.pt'}");
    definition = must_import(scratch_path("m"));
    cr_expect_eq(definition->signature.inputs[0].shape.rank, 4);
    cr_expect(has_note(definition, "outranks default_model_filename"));
    model_definition_destroy(definition);
}
