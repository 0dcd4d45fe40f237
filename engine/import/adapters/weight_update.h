/* The arithmetic that merges an adapter into one weight. It is done when a family takes the weight,
 * so that unused ones cost nothing. */
#pragma once

#include "engine/import/importer.h"

/* A weight gains `scale` times the product of `up` and `down`, and a bias `scale` times `up`. */
struct weight_update {
    const struct tensor *down;       /* [rank, in], with a convolution's window last */
    const struct tensor *up;         /* [out, rank] */
    const struct tensor *magnitudes; /* DoRA's length for each output, or NULL */
    double scale;
    bool is_table; /* an embedding's weight is [in, out] */
    enum removed_part removed_part;
};

bool update_fits(const struct weight_update *update, const struct shape *base);

/* Returns the weight with its update merged in, as a constant. */
struct value *build_updated_weight(struct importer *importer, const struct weight *weight);

/* Returns the table with `rows` in the places that `ids` lists, which may follow its last row. NULL
 * after a refusal, which `name` is for. */
const struct tensor *replace_token_rows(struct importer *importer, const struct tensor *table,
                                        const struct tensor *rows, const json_t *ids,
                                        const char *name);
