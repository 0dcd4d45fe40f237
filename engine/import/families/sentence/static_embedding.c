#include "engine/import/families/sentence/static_embedding.h"

#include "engine/import/families/sentence/sentence_modules.h"
#include "engine/import/families/sentence/sentence_pooling.h"
#include "engine/import/signature.h"

#include <inttypes.h>

/* model2vec may keep a weight for each token apart from its row. */
static struct value *weigh_tokens(struct importer *importer, struct value *rows, struct value *ids)
{
    struct builder *builder = &importer->builder;
    if (weight_shape(importer, "weights", 1).dims[0] !=
        importer->definition->text.vocabulary_size) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "weights does not have a number for each row of embeddings");
    }
    struct value *column = emit_reshape(builder, take_weight(importer, "weights", 1),
                                        SIZES(emit_integer(builder, -1), emit_integer(builder, 1)));
    return emit_multiply(builder, rows, emit_lookup(builder, column, ids));
}

void build_static_embedding(struct importer *importer)
{
    struct builder *builder = &importer->builder;
    struct model_definition *definition = importer->definition;
    bool is_model2vec = has_weight(importer, "embeddings");
    const char *table = is_model2vec ? "embeddings" : "embedding.weight";
    struct shape shape = weight_shape(importer, table, 2);
    definition->architecture =
        keep_text(importer, "static embedding of width %" PRId64, shape.dims[1]);
    definition->follows_sentence_files = true;
    definition->text.vocabulary_size = shape.dims[0];
    definition->text.position_count = MAX_UNLEARNED_POSITIONS;

    struct transformer inputs = {.importer = importer};
    build_text_inputs(importer, inputs.packed);
    build_name_layer(builder, "%s", table);
    struct value *ids = inputs.packed[PACKED_TOKEN_IDS];
    struct value *rows = emit_lookup(builder, take_weight(importer, table, 2), ids);
    if (is_model2vec && has_weight(importer, "weights")) {
        rows = weigh_tokens(importer, rows, ids);
    }
    struct feature means = {.value = pool_packed_tokens(&inputs, rows, ROWS_MEAN),
                            .width = shape.dims[1]};
    struct module_chain chain = {importer, .builder = builder};
    const struct feature *result = build_modules(&chain, means);
    if (result) {
        declare_output(importer, "sentence_embedding", result->value);
    } else {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION, "%s", definition->kind.refusal);
    }
}
