/* What an import reports besides the graph. tests/models checks the numbers. */
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

TestSuite(definitions, .fini = scratch_remove);

static void append_tensors(char *text, size_t size_bytes, const struct tensor_signature *tensors,
                           size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(text);
        snprintf(text + length, size_bytes - length, "%s%s%s%s", length ? " " : "", tensors[i].name,
                 tensors[i].is_optional ? "?" : "", shape_text(&tensors[i].shape).text);
    }
}

static void expect_shapes(const char *fixture, const char *inputs, const char *outputs)
{
    struct model_definition *definition = must_import(fixture_path(fixture));
    const struct model_signature *signature = &definition->signature;
    char text[256] = "";
    append_tensors(text, sizeof text, signature->inputs, signature->input_count);
    cr_expect_str_eq(text, inputs);
    text[0] = '\0';
    append_tensors(text, sizeof text, signature->outputs, signature->output_count);
    cr_expect_str_eq(text, outputs);
    model_definition_destroy(definition);
}

static void expect_note(struct path path, const char *words)
{
    struct model_definition *definition = must_import(path);
    cr_expect(has_note(definition, words), "%s has no note with \"%s\"", path.text, words);
    model_definition_destroy(definition);
}

Test(definitions, families_declare_their_tensors)
{
    expect_shapes("resnet_basic", "input[-1, 3, -1, -1]", "output[-1, 5]");
    expect_shapes("resnet_transformers_bare", "pixel_values[-1, 3, -1, -1]",
                  "last_hidden_state[-1, 16, -1, -1] pooler_output[-1, 16, 1, 1]");
    expect_shapes("vit_timm_average", "input[-1, 3, 8, 12]", "output[-1, 5]");
    expect_shapes("bert_token", "input_ids[-1, -1] attention_mask?[-1, -1] token_type_ids?[-1, -1]",
                  "logits[-1, -1, 3]");
    expect_shapes("distilbert_answers", "input_ids[-1, -1] attention_mask?[-1, -1]",
                  "start_logits[-1, -1] end_logits[-1, -1]");
}

Test(definitions, a_pickled_module_gets_a_shape_that_fits)
{
    expect_shapes("sequential_mlp", "input[-1, 6]", "output[-1, 3]");
    expect_shapes("sequential_norms", "input[-1, 3, 6]", "output[-1, 12]");
    expect_shapes("sequential_lenet", "input[-1, 1, 16, 16]", "output[-1, 5]");
    expect_shapes("sequential_conv2d", "input[-1, 2, -1, -1]", "output[-1, 3, -1, -1]");
    expect_shapes("sequential_stated_shape", "input[-1, 6, 9]", "output[-1, 3]");
}

Test(definitions, assumptions_are_noted)
{
    expect_note(fixture_path("resnet_basic"), "stride on each stage's first 3x3");
    expect_note(fixture_path("resnet_headless"), "no fc layer");
    expect_note(fixture_path("vit_torchvision"), "eps 1e-06");
    expect_note(fixture_path("vit_torchvision"), "images of 12x12");
    expect_note(fixture_path("roberta_state_dict"), "eps 1e-05");
    expect_note(fixture_path("roberta_state_dict"), "scores each token");
    expect_note(fixture_path("bert_state_dict"), "scores whole sequences");
    expect_note(fixture_path("sequential_mlp"), "does not record the input's shape");
}

Test(definitions, weights_passed_over_are_noted)
{
    expect_note(fixture_path("bert_pretraining"), "pre-training head: cls.predictions");
    expect_note(fixture_path("bert_old_names"), "the pooler");
    expect_note(fixture_path("checkpoint_training"), "3 of the tensors as outside the model");
    expect_note(fixture_path("checkpoint_training"), "\"state_dict.module._orig_mod\"");
}

Test(definitions, a_described_model_needs_no_notes)
{
    const char *fixtures[] = {"bert_sequence", "resnet_transformers", "vit_timm", "resnet_timm_d"};
    for (size_t i = 0; i < sizeof fixtures / sizeof fixtures[0]; i++) {
        struct model_definition *definition = must_import(fixture_path(fixtures[i]));
        cr_expect_eq(definition->note_count, 0, "%s", definition->notes[0]);
        model_definition_destroy(definition);
    }
}

Test(definitions, the_weights_outrank_a_pretraining_class_in_the_config)
{
    struct path folder = copy_fixture("bert_sequence");
    update_json(folder, "config.json", "{'architectures': ['BertForMaskedLM']}");
    expect_note(folder, "scores whole sequences");

    update_json(folder, "brine.json", "{'architecture': 'BertForTokenClassification'}");
    struct model_definition *definition = must_import(folder);
    cr_expect(definition->signature.outputs[0].is_per_token);
    model_definition_destroy(definition);
}

Test(definitions, a_refusal_has_a_way_out)
{
    struct path folder = scratch_path("m");
    struct path file = scratch_path("m/model.pt");
    copy_file(refused_path("separate_head").text, file.text);
    update_json(folder, "brine.json", "{'weights': 'backbone'}");
    expect_note(folder, "head.bias");

    copy_file(refused_path("wrapped_resnet").text, file.text);
    write_text(path_in(folder, "brine.json").text, "{\"architecture\": \"resnet\"}");
    expect_note(folder, "only the weights of the pickled");
}

Test(definitions, running_out_of_memory_is_an_error_at_every_size)
{
    size_t failure_count = 0;
    struct model_definition *definition = NULL;
    for (size_t limit_bytes = 1; !definition; limit_bytes += 512) {
        host_memory()->limit_bytes = limit_bytes;
        struct error error;
        definition = try_import(fixture_path("checkpoint_fp16"), &error);
        if (!definition) {
            cr_assert_eq(error.code, ERROR_ALLOCATION_FAILED, "%s", error.message);
            cr_assert_eq(atomic_load(&host_memory()->used_bytes), 0);
            failure_count++;
        }
    }
    cr_expect_gt(failure_count, 10);
    model_definition_destroy(definition);
}
