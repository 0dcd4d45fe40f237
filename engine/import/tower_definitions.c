#include "engine/import/tower_definitions.h"

#include "engine/import/describe.h"
#include "engine/import/signature.h"

#include <inttypes.h>

static void turn_to(struct importer *importer, struct model_definition *definition)
{
    importer->definition = definition;
    importer->builder.graph = definition->graph;
    importer->builder.layer_name = NULL;
}

void tower_begin(struct importer *importer, enum tower tower)
{
    struct model_definition *whole = importer->definition;
    if (has_failed(importer)) {
        return;
    }
    whole->towers[tower] = model_definition_create(importer->builder.error);
    if (build_check(&importer->builder, whole->towers[tower] != NULL)) {
        whole->towers[tower]->whole = whole;
        whole->towers[tower]->architecture = whole->architecture;
        whole->towers[tower]->follows_sentence_files = whole->follows_sentence_files;
        turn_to(importer, whole->towers[tower]);
    }
}

void tower_end(struct importer *importer)
{
    complete_signature(importer);
    if (importer->definition->whole) {
        turn_to(importer, importer->definition->whole);
    }
}

static void declare_tower(struct model_definition *whole, enum tower tower)
{
    const struct model_definition *own = whole->towers[tower];
    struct model_signature *signature = &whole->signature;
    for (size_t i = 0; i < own->signature.input_count; i++) {
        whole->sample_shapes[signature->input_count] = own->sample_shapes[i];
        signature->inputs[signature->input_count] = own->signature.inputs[i];
        signature->inputs[signature->input_count++].is_optional = true;
    }
    unsigned input = 1U << tower_first_input(tower);
    signature->outputs[TOWER_EMBEDDINGS + tower] = own->signature.outputs[0];
    signature->outputs[TOWER_EMBEDDINGS + tower].needed_inputs = input;
    signature->outputs[LOGITS_PER_IMAGE].needed_inputs |= input;
    signature->outputs[LOGITS_PER_TEXT].needed_inputs |= input;
}

void towers_declare(struct importer *importer, struct match_rule rule)
{
    if (has_failed(importer)) {
        return;
    }
    struct model_definition *whole = importer->definition;
    whole->match_rule = rule;
    whole->kind = (struct model_kind){.takes = TAKES_IMAGE_OR_TEXT, .gives = GIVES_EMBEDDING};
    struct tensor_signature *outputs = whole->signature.outputs;
    outputs[LOGITS_PER_IMAGE] = (struct tensor_signature){
        .name = "logits_per_image", .dtype = DTYPE_FP32, SHAPE(FREE_DIMENSION, FREE_DIMENSION)};
    outputs[LOGITS_PER_TEXT] = outputs[LOGITS_PER_IMAGE];
    outputs[LOGITS_PER_TEXT].name = "logits_per_text";
    whole->signature.output_count = TWO_TOWER_OUTPUT_COUNT;
    declare_tower(whole, TEXT_TOWER);
    declare_tower(whole, IMAGE_TOWER);

    int64_t text_width = outputs[TOWER_EMBEDDINGS + TEXT_TOWER].shape.dims[1];
    int64_t image_width = outputs[TOWER_EMBEDDINGS + IMAGE_TOWER].shape.dims[1];
    if (text_width != image_width) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the towers of this %s do not fit together: a text's embedding has %" PRId64
               " numbers, and an image's %" PRId64,
               whole->architecture, text_width, image_width);
    }
    const struct triton_config *triton = importer->files->triton;
    if (triton && triton->inputs.count + triton->outputs.count > 0) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "config.pbtxt declares tensors, which Brine does not follow for a model with two "
               "towers: remove its input and output lists. input_names and output_names in "
               "brine.json rename the tensors");
    }
}

void towers_describe(struct importer *importer)
{
    struct model_definition *whole = importer->definition;
    for (enum tower tower = 0; model_has_towers(whole) && tower < TOWER_COUNT; tower++) {
        whole->towers[tower]->batching = whole->batching;
        whole->towers[tower]->handler_refusal = whole->handler_refusal;
        turn_to(importer, whole->towers[tower]);
        describe_model_kind(importer);
    }
    turn_to(importer, whole);
}
