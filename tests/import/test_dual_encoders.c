/* Which part of a CLIP or a SigLIP is served, and what is refused. */
#include "engine/core/text/text_buffer.h"
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <stdio.h>

TestSuite(dual_encoders, .fini = scratch_remove);

static struct path changed(const char *fixture, const char *file_name, const char *changes)
{
    struct path folder = copy_fixture(fixture);
    update_json(folder, file_name, changes);
    return folder;
}

static struct path without(const char *fixture, const char *file_name)
{
    struct path folder = copy_fixture(fixture);
    cr_assert_eq(remove(path_in(folder, file_name).text), 0);
    return folder;
}

static void expect_outputs(struct path folder, const char *expected)
{
    struct model_definition *definition = must_import(folder);
    char names[256] = "";
    for (size_t i = 0; i < definition->signature.output_count; i++) {
        APPEND(names, "%s%s", i ? " " : "", definition->signature.outputs[i].name);
    }
    cr_expect_str_eq(names, expected);
    model_definition_destroy(definition);
}

Test(dual_encoders, a_class_chooses_one_tower_of_the_whole_model)
{
    expect_outputs(changed("siglip", "brine.json", "{'architecture': 'SiglipVisionModel'}"),
                   "last_hidden_state pooler_output");
    expect_outputs(changed("clip", "brine.json", "{'architecture': 'CLIPTextModel'}"),
                   "last_hidden_state pooler_output");
    expect_outputs(
        changed("clip", "brine.json", "{'architecture': 'CLIPVisionModelWithProjection'}"),
        "image_embeds last_hidden_state");
    /* SigLIP 2's files name no class. */
    expect_outputs(changed("siglip", "config.json", "{'architectures': null}"),
                   "logits_per_image logits_per_text text_embeds image_embeds");
}

Test(dual_encoders, settings_reach_both_towers)
{
    struct model_definition *definition = must_import(changed(
        "siglip", "brine.json", "{'batching': {'max_batch_size': 3, 'max_batch_tokens': 40}}"));
    cr_expect_eq(definition->towers[TEXT_TOWER]->batching.max_batch_tokens, 40);
    cr_expect_eq(definition->towers[IMAGE_TOWER]->batching.max_batch_size, 3);
    cr_expect_eq(definition->towers[IMAGE_TOWER]->kind.batches, BATCHES_BY_ROWS);
    model_definition_destroy(definition);
}

Test(dual_encoders, what_weights_cannot_tell_is_refused)
{
    expect_refusal(without("clip_vision", "config.json"), ERROR_INVALID_CHECKPOINT,
                   "set hidden_act in brine.json");
    struct path folder = without("clip_text_projected", "config.json");
    update_json(folder, "brine.json", "{'hidden_act': 'gelu', 'num_attention_heads': 2}");
    expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "eos_token_id");
    expect_refusal(without("vit_timm_giant", "config.json"), ERROR_INVALID_CHECKPOINT,
                   "vit_giant_patch14_dinov2");
}

Test(dual_encoders, settings_that_brine_lacks_are_refused_by_name)
{
    const enum error_code unsupported = ERROR_UNSUPPORTED_OPERATION;
    expect_refusal(changed("siglip", "config.json", "{'model_type': 'siglip2'}"), unsupported,
                   "siglip2");
    expect_refusal(changed("siglip", "config.json", "{'text_config': {'is_causal': true}}"),
                   unsupported, "text_config.is_causal");
    expect_refusal(changed("clip_text_projected", "config.json", "{'is_causal': false}"),
                   unsupported, "is_causal");
    expect_refusal(changed("siglip", "config.json",
                           "{'transformers_version': '9.0', 'text_config': {'novelty': 1}}"),
                   unsupported, "novelty");
    expect_refusal(changed("siglip", "config.json",
                           "{'vision_config': {'vision_use_head': false, 'image_size': 13}}"),
                   unsupported, "{\"architecture\": \"SiglipVisionModel\"}");
    expect_refusal(changed("dinov2", "config.json", "{'use_swiglu_ffn': true}"),
                   ERROR_INVALID_CHECKPOINT, "mlp.weights_in.weight is missing");
}
