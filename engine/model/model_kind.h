/* What a model is: how it batches, what it takes and what its output means. Its importer says so,
 * and the layers above look its behaviour up in a table by each of these. */
#pragma once

#include <stddef.h>

/* The table is in engine/serving/batching/batch.c. */
enum batch_kind {
    BATCHES_ALONE,         /* each request has a run of its own */
    BATCHES_BY_ROWS,       /* requests are joined along axis 0 */
    BATCHES_PACKED_TOKENS, /* the graph takes all requests' tokens as one list, with no padding */
};

/* What a client may send in place of tensors. The table is in engine/prep/prep.c. */
enum input_kind {
    TAKES_TENSORS_ONLY,
    TAKES_IMAGE, /* the one input is FP32 [batch, 1 or 3 channels, height, width] */
    TAKES_TEXT,
    TAKES_IMAGE_OR_TEXT, /* the model has a tower for each */
    TAKES_ROWS,          /* of a table, by the columns in brine.json */
};

/* What a client gets back for an image, a text or a row. The table is in engine/prep/prep.c. */
enum output_kind {
    GIVES_TENSORS_ONLY, /* outputs of no known task */
    GIVES_LABELS,       /* a score for each class */
    GIVES_ENTITIES,     /* a score for each class, for each token */
    GIVES_EMBEDDING,
    GIVES_SPARSE_EMBEDDING, /* a vector that is mostly zeros */
    GIVES_ANSWERS,          /* where in a context the answer to a question starts and ends */
    GIVES_BOXES,            /* logits and pred_boxes, for each of a detector's queries */
    GIVES_SEGMENTS,         /* logits and pred_masks, likewise */
    GIVES_CLASS_MAP,        /* a score for each class, for each place in the image */
};

struct model_kind {
    enum batch_kind batches;
    enum input_kind takes;
    enum output_kind gives;
    size_t output_index; /* the output in the signature that `gives` describes */
    const char *refusal; /* why a model's own files bar it from taking text, or NULL */
};
