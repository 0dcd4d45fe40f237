/* One request's images or texts, on their way to a share of the model's outputs each. They run in
 * parts of like sizes, one after another, so padding stays small and other requests can run
 * between. */
#pragma once

#include "engine/core/bundle.h"
#include "engine/core/cancellation.h"
#include "engine/prep/prep.h"

/* One row of the model's inputs. */
struct prediction_item {
    struct encoding encoding; /* empty for an image */
    struct span text;         /* borrowed */

    struct tensor pixels;       /* until the item runs */
    struct extent picture_size; /* as its file is meant to be seen, before any resizing */

    /* Once it has run: its own copy of each output that the head reads, in the head's order, with
     * no batch axis and, for a head that reads each token, no padding. Floats are FP32. */
    struct bundle *outputs;
};

/* What a long text loses. */
enum text_cut {
    CUT_AS_SAVED, /* by the tokenizer's truncation_side */
    CUT_END,
    CUT_START,
};

/* Starts zeroed. Its owner sets `prep`. Release it after any failure too. */
struct prediction {
    const struct prep *prep;
    struct cancellation cancellation; /* its owner may set this, to stop decoding or tokenizing */
    struct prompt prompt;             /* its owner may set this, before it adds texts */
    enum text_cut cut;                /* and this */
    struct region region;             /* its owner may use this too */
    struct prediction_item *items;    /* adding one may move the others */
    size_t item_count;
    struct table *table; /* NULL unless its one item is a table's rows: see rows/table.h */
    size_t token_count;  /* of all the items */
    size_t truncated_count;

    struct prediction_item **order; /* the largest first */
    size_t done_count;              /* in that order */
    size_t running_count;
};

bool prediction_add_image(struct prediction *prediction, struct span file, struct error *error);

/* `second` is NULL, or makes a pair. The prompt goes before `first`. */
bool prediction_add_text(struct prediction *prediction, struct span first,
                         const struct span *second, struct error *error);

/* The same for a pair whose second text is never cut. */
bool prediction_add_premise(struct prediction *prediction, struct span premise,
                            struct span hypothesis, struct error *error);

struct windowing {
    size_t token_count;   /* of a window, with the question and the special tokens */
    size_t overlap_count; /* the context's tokens that neighbouring windows share */
    size_t max_window_count;
};

/* Adds an item for each window on the context, with the whole question before it. */
bool prediction_add_windows(struct prediction *prediction, struct span question,
                            struct span context, struct windowing windowing, struct error *error);

/* Adds a text that the client has tokenized. Returns its tokens, zeroed, for the caller to set. */
struct token *prediction_add_tokens(struct prediction *prediction, size_t token_count,
                                    struct error *error);

/* Makes the model's inputs for the next part. The caller releases them, after a failure too. */
bool prediction_next_part(struct prediction *prediction, struct batching batching,
                          struct tensor *inputs, struct error *error);

/* Gives each item of that part its share of the model's outputs. */
bool prediction_take_part(struct prediction *prediction, const struct bundle *outputs,
                          struct error *error);

static inline bool prediction_is_done(const struct prediction *prediction)
{
    return prediction->done_count == prediction->item_count;
}

/* The numbers of one of an item's outputs, which its reader may change. */
static inline float *item_floats(const struct prediction_item *item, size_t output)
{
    return tensor_data(&item->outputs->outputs[output]);
}

/* Leaves the prediction zeroed. */
void prediction_release(struct prediction *prediction);
