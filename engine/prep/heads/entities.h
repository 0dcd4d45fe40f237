/* Joins a token classifier's tokens into entities, as transformers' pipeline does with
 * aggregation_strategy="simple". */
#pragma once

#include "engine/prep/prediction.h"

struct entity {
    const char *group; /* the label without its "B-" or "I-" */
    float score;       /* the mean of its tokens' scores */
    int32_t start;     /* in code points */
    int32_t end;
    struct span word; /* that part of the text */
};

/* Set `prep` and `item`, and zero the rest. */
struct entity_reader {
    const struct prep *prep;
    const struct prediction_item *item; /* with probabilities for its output */
    size_t next_token;
    int32_t code_point; /* a place in the text, which offset_bytes gives in bytes */
    size_t offset_bytes;
    char index_text[INDEX_TEXT_BYTES];
};

/* Returns false when no entity is left. The entity lasts until the next call. */
bool entity_read_next(struct entity_reader *reader, struct entity *entity);
