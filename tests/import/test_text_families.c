/* What the text families with rotary or relative positions refuse, and the lengths they take. */
#include "engine/core/allocate.h"
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <stdio.h>

TestSuite(text_families, .fini = scratch_remove);

static struct path reconfigured(const char *fixture, const char *changes)
{
    struct path folder = copy_fixture(fixture);
    update_json(folder, "config.json", changes);
    return folder;
}

Test(text_families, settings_that_are_not_followed)
{
    const char *const cases[][3] = {
        {"qwen3_bare", "{'rope_scaling': {'rope_type': 'longrope'}}", "rope_type"},
        {"qwen3_bare", "{'rope_scaling': {'type': 'ntk', 'factor': 2}}", "ntk"},
        {"qwen3_bare", "{'partial_rotary_factor': 0.5}", "partial_rotary_factor"},
        {"qwen3_bare", "{'layer_types': ['full_attention', 'chunked_attention']}", "chunked"},
        {"qwen3_bare", "{'model_type': 'olmo2'}", "olmo2"},
        {"qwen2_answers", "{'auto_map': {'AutoModel': 'modeling_qwen.Qwen2Model'}}", "auto_map"},
        {"gemma3_both_ways", "{'model_type': 'gemma2'}", "gemma2"},
        {"gemma3_sequence", "{'rope_scaling': {'type': 'linear', 'factor': 2}}", "rope_type"},
        {"modernbert_masked", "{'is_causal': true}", "decoder"},
        {"modernbert_token", "{'rope_parameters': {'rope_theta': 5}}", "rope_theta"},
        {"modernbert_sequence", "{'classifier_pooling': 'max'}", "classifier_pooling"},
        {"nomic_bare", "{'prenorm': true}", "prenorm"},
        {"nomic_bare", "{'rotary_emb_fraction': 0.5}", "rotary_emb_fraction"},
        {"nomic_bare", "{'auto_map': {'AutoModel': 'mine.NomicBertModel'}}", "auto_map"},
        {"gte_sequence", "{'position_embedding_type': 'absolute'}", "position_embedding_type"},
        {"gte_sequence", "{'rope_scaling': {'type': 'ntk', 'factor': 2, 'mixed_b': 1}}", "mixed_b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refusal(reconfigured(cases[i][0], cases[i][1]), ERROR_UNSUPPORTED_OPERATION,
                       cases[i][2]);
    }
}

Test(text_families, configs_that_do_not_fit_the_weights)
{
    const char *const cases[][3] = {
        {"qwen3_bare", "{'num_key_value_heads': 1}", "num_key_value_heads"},
        {"llama_causal", "{'mlp_bias': true}", "up_proj.bias is missing"},
        {"deberta_masked", "{'position_buckets': 8}", "rel_embeddings"},
        {"deberta_masked", "{'max_relative_positions': 3}", "position_buckets"},
        {"deberta_answers", "{'conv_kernel_size': 3}", "conv_kernel_size"},
        {"modernbert_token", "{'architectures': null}", "ModernBertForSequenceClassification"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refusal(reconfigured(cases[i][0], cases[i][1]), ERROR_INVALID_CHECKPOINT,
                       cases[i][2]);
    }
}

Test(text_families, weights_without_their_config)
{
    const char *const fixtures[] = {"modernbert_masked", "qwen3_bare", "deberta_masked",
                                    "nomic_bare", "gte_sequence"};
    for (size_t i = 0; i < COUNT_OF(fixtures); i++) {
        struct path folder = copy_fixture(fixtures[i]);
        cr_assert_eq(remove(path_in(folder, "config.json").text), 0);
        expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "with its config.json");
    }
}

Test(text_families, dynamic_scaling_stops_at_the_trained_length)
{
    struct model_definition *llama = must_import(
        reconfigured("llama_both_ways", "{'rope_scaling': {'type': 'dynamic', 'factor': 2}}"));
    struct model_definition *nomic = must_import(
        reconfigured("nomic_bare", "{'rotary_scaling_factor': 2, 'max_trained_positions': 9}"));
    cr_expect_eq(text_longest_sequence(&llama->text), 12);
    cr_expect_eq(text_longest_sequence(&nomic->text), 9);
    cr_expect(has_note(nomic, "at most 9 tokens"));
    model_definition_destroy(llama);
    model_definition_destroy(nomic);
}

Test(text_families, a_decoder_may_say_that_it_is_one)
{
    model_definition_destroy(must_import(reconfigured("llama_causal", "{'is_decoder': true}")));
}

Test(text_families, gte_is_known_by_snowflakes_names)
{
    struct model_definition *gte = must_import(reconfigured(
        "gte_sequence", "{'model_type': 'gte', 'architectures': ['GteForSequenceClassification'], "
                        "'auto_map': {'AutoModel': 'modeling_hf_alibaba_nlp_gte.GteModel'}}"));
    cr_expect_eq(gte->kind.gives, GIVES_LABELS);
    model_definition_destroy(gte);
}

Test(text_families, a_spare_classifier_does_not_hide_an_embedders_settings)
{
    struct path folder = reconfigured("gte_sequence", "{'architectures': ['NewModel']}");
    write_text(path_in(folder, "modules.json").text, "[]");
    update_json(folder, "sentence_bert_config.json",
                "{'config_args': {'max_position_embeddings': 7}}");
    struct model_definition *gte = must_import(folder);
    cr_expect(gte->follows_sentence_files);
    cr_expect_eq(gte->text.trained_length, 7);
    model_definition_destroy(gte);
}

Test(text_families, weights_in_16_bits_are_never_held_twice)
{
    struct error error;
    struct checkpoint *checkpoint =
        checkpoint_open(path_in(fixture_path("qwen3_bare"), "model.safetensors").text, &error);
    cr_assert(checkpoint, "%s", error.message);
    size_t saved_bytes = checkpoint->storage_bytes;
    checkpoint_destroy(checkpoint);

    /* FP32 takes twice the saved size, and both forms together would take three times. */
    host_memory()->limit_bytes = saved_bytes * 9 / 4;
    model_definition_destroy(must_import(fixture_path("qwen3_bare")));
}
