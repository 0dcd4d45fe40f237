/* The head of a language model, which scores every word of the vocabulary. */
#pragma once

#include "engine/import/families/transformer/text_encoder.h"

/* Does nothing if the transform has no layers. */
struct value *build_head_transform(const struct transformer *transformer,
                                   const struct head_transform *transform, struct value *x);

/* All that the head's last layer needs. */
struct vocabulary_input {
    struct value *hidden; /* [rows, width] */
    struct value *weight;
    struct value *bias; /* or NULL */
    int64_t word_count; /* 0 after a failure */
    double soft_cap;    /* or 0 */
};

/* Builds importer->family's head on `x`, up to its last layer. */
struct vocabulary_input build_vocabulary_input(const struct transformer *transformer,
                                               struct value *x);

/* The logits of the words from `start` up to `end`, as [rows, end - start]. */
struct value *build_word_logits(struct builder *builder, const struct vocabulary_input *input,
                                int64_t start, int64_t end);
