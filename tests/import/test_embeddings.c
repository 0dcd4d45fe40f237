/* sentence-transformers folders. Their numbers are checked with the other models'. */
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <string.h>
#include <unistd.h>

TestSuite(embeddings, .fini = scratch_remove);

static const char *const copied_names[] = {
    "config.json",
    "model.safetensors",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "2_Dense/config.json",
    "2_Dense/model.safetensors",
};

static struct path copy_pipeline(void)
{
    for (size_t i = 0; i < sizeof copied_names / sizeof *copied_names; i++) {
        copy_file(path_in(fixture_path("embedding_dense"), copied_names[i]).text,
                  scratch_path("m/%s", copied_names[i]).text);
    }
    return scratch_path("m");
}

static void expect_encoder_alone(struct path folder, const char *words)
{
    struct model_definition *definition = must_import(folder);
    cr_expect_eq(definition->signature.output_count, 2, "%s", words);
    cr_expect(has_note(definition, words), "%s", definition->kind.refusal);
    model_definition_destroy(definition);
}

static void expect_declined(const char *file_name, const char *changes, const char *words)
{
    struct path folder = copy_pipeline();
    update_json(folder, file_name, changes);
    expect_encoder_alone(folder, words);
    unlink(path_in(folder, file_name).text);
}

Test(embeddings, a_pipeline_adds_an_output)
{
    struct model_definition *definition = must_import(copy_pipeline());
    const struct tensor_signature *output = &definition->signature.outputs[2];
    cr_expect_str_eq(output->name, "sentence_embedding");
    cr_expect_str_eq(shape_text(&output->shape).text, "[-1, 12]");
    model_definition_destroy(definition);
}

Test(embeddings, what_would_change_the_vector_is_never_passed_over)
{
    expect_declined("1_Pooling/config.json", "{'pooling_mode': 'median'}", "mode 'median'");
    expect_declined("1_Pooling/config.json", "{'pooling_mode': null}", "no pooling mode");
    expect_declined("1_Pooling/config.json", "{'pooling_mode': ['cls', 'mean']}", "pooled width");
    expect_declined("2_Dense/config.json", "{'activation_function': 'own.Swish'}", "own.Swish");
    expect_declined("2_Dense/config.json", "{'module_input_name': 'other'}", "reads 'other'");
    expect_declined("sentence_bert_config.json", "{'max_seq_length': 0}", "max_seq_length");
    expect_declined("config_sentence_transformers.json", "{'default_prompt_name': 'q'}",
                    "default_prompt_name");
}

Test(embeddings, a_missing_or_damaged_part_is_named)
{
    struct path folder = copy_pipeline();
    unlink(path_in(folder, "1_Pooling/config.json").text);
    expect_encoder_alone(folder, "lacks 1_Pooling/config.json");

    write_text(path_in(copy_pipeline(), "2_Dense/model.safetensors").text, "damaged");
    expect_encoder_alone(folder, "model.safetensors");

    write_text(path_in(folder, "modules.json").text,
               "[{\"type\": \"a.Transformer\", \"path\": \"../b\"}]");
    expect_encoder_alone(folder, "a folder beside it");
    write_text(path_in(folder, "modules.json").text, "{}");
    expect_encoder_alone(folder, "must hold a JSON list");
}
