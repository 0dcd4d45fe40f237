#include "engine/import/families/sentence/exported_pooling.h"

#include "engine/import/families/sentence/sentence_modules.h"
#include "engine/import/signature.h"

static const struct tensor_signature *find_input(const struct model_signature *signature,
                                                 const char *name)
{
    return find_named(name, signature->inputs, signature->input_count, sizeof *signature->inputs);
}

static const struct tensor_signature *find_output(const struct model_signature *signature,
                                                  const char *name)
{
    return find_named(name, signature->outputs, signature->output_count,
                      sizeof *signature->outputs);
}

/* An output with another name must be the first, and as wide as the Pooling module expects. So the
 * scores of a token classifier that was fine-tuned in the folder are not pooled. */
static const struct tensor_signature *find_tokens(const struct importer *importer)
{
    const struct model_signature *signature = &importer->definition->signature;
    const struct sentence_settings *settings = &importer->files->sentence;
    bool gives_words = settings->task == TASK_MASKED_WORDS || settings->task == TASK_NEXT_WORD;
    const struct tensor_signature *named =
        find_output(signature, gives_words ? "logits" : "last_hidden_state");
    named = named ? named : find_output(signature, "token_embeddings");
    const struct tensor_signature *tokens = named ? named : signature->outputs;
    if (tokens->shape.rank != 3 || tokens->shape.dims[2] <= 0 || !dtype_is_float(tokens->dtype)) {
        return NULL;
    }
    int64_t width = settings->token_width;
    if (gives_words) {
        json_read_integer(json_object_get(importer->config, "vocab_size"), &width);
    }
    return named || tokens->shape.dims[2] == width ? tokens : NULL;
}

/* Gives INT64 [batch, tokens]. */
static struct value *build_mask(struct importer *importer, const struct tensor_signature *ids)
{
    struct builder *builder = &importer->builder;
    const struct model_signature *signature = &importer->definition->signature;
    const struct tensor_signature *given = find_input(signature, "attention_mask");
    struct value *mask = builder->graph->inputs[(given ? given : ids) - signature->inputs];
    build_name_layer(builder, "the mask for pooling");
    mask = given ? mask : emit_binary(builder, FUNCTION_EQUAL, mask, mask); /* all true */
    return given && given->dtype == DTYPE_INT64 ? mask : emit_cast(builder, mask, DTYPE_INT64);
}

/* The encoder attends to a prompt that is not pooled, so another input must say where it is. */
static struct value *hide_prompt(struct importer *importer, const struct tensor_signature *ids,
                                 struct value *mask)
{
    struct model_definition *definition = importer->definition;
    struct model_signature *signature = &definition->signature;
    if (!importer->files->sentence.pools_without_prompt || signature->inputs[0].shape.rank != 2 ||
        signature->input_count == MAX_MODEL_INPUTS || find_input(signature, POOLING_MASK_NAME)) {
        return mask;
    }
    definition->sample_shapes[signature->input_count] = definition->sample_shapes[0];
    signature->inputs[signature->input_count++] =
        (struct tensor_signature){POOLING_MASK_NAME, DTYPE_INT64, ids->shape, .is_optional = true};
    return emit_multiply(&importer->builder, mask, build_input(&importer->builder));
}

static struct value *with_last_axis(struct builder *builder, struct value *mask)
{
    return emit_reshape(
        builder, mask,
        SIZES(emit_integer(builder, -1), emit_size(builder, mask, 1), emit_integer(builder, 1)));
}

static void check_shapes(struct importer *importer)
{
    struct shape_walk walk;
    struct error *error = importer->builder.error;
    if (has_failed(importer)) {
        return;
    }
    if (build_check(&importer->builder, walk_sample(&walk, importer->definition, error))) {
        shape_walk_release(&walk);
    } else if (error->code == ERROR_INVALID_DIMENSION) {
        error->code = ERROR_INVALID_CHECKPOINT;
        error_add_context(error, "the program's output does not fit the modules of modules.json");
    }
}

void pool_exported_tokens(struct importer *importer)
{
    struct model_definition *definition = importer->definition;
    struct model_signature *signature = &definition->signature;
    const struct sentence_settings *settings = &importer->files->sentence;
    const char *name = settings->is_cross_encoder ? "scores" : "sentence_embedding";
    const struct tensor_signature *ids = find_input(signature, "input_ids");
    if (has_failed(importer) || !definition->is_exported || !settings->has_modules_file ||
        settings->task == TASK_CLASS_SCORES || !ids || ids->shape.rank != 2 ||
        find_output(signature, name) || signature->output_count == MAX_MODEL_OUTPUTS) {
        return;
    }
    const struct tensor_signature *tokens = find_tokens(importer);
    if (!tokens) {
        return;
    }
    struct value *mask = build_mask(importer, ids);
    struct module_chain chain = {importer, &importer->builder,
                                 .mask = with_last_axis(&importer->builder, mask)};
    chain.pooled_mask = with_last_axis(chain.builder, hide_prompt(importer, ids, mask));
    struct feature first = {.value = definition->graph->outputs[tokens - signature->outputs],
                            .width = tokens->shape.dims[2]};
    const struct feature *result = build_modules(&chain, first);
    if (!result) {
        return;
    }
    add_note(importer, "the output %s comes from %s, by the modules of modules.json", name,
             tokens->name);
    definition->kind.gives = settings->is_cross_encoder ? GIVES_LABELS : GIVES_EMBEDDING;
    definition->kind.output_index = signature->output_count;
    definition->label_count = 0;
    declare_output(importer, name, result->value);
    signature->outputs[definition->kind.output_index].shape =
        SHAPE(ids->shape.dims[0], result->width);
    check_shapes(importer);
}
