#include "engine/import/families/transformer/sequence_means.h"

/* A query of zeros attends evenly to the rows of its own sequence. */
struct value *sequence_means(const struct transformer *transformer, struct value *rows)
{
    struct builder *builder = &transformer->importer->builder;
    struct value *const *packed = transformer->packed;
    struct value *zeros = emit_multiply(builder, rows, build_filled(builder, SHAPE(1), 0));
    union op_args args = {.attention.head_count = transformer->head_count};
    struct value *means = BUILD(builder, OP_ATTENTION, args, zeros, rows, rows,
                                packed[PACKED_OFFSETS], packed[PACKED_KEY_COUNTS]);
    return emit_lookup(builder, means, packed[PACKED_FIRST_ROWS]);
}
