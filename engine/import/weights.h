/* A checkpoint's tensors sorted by name, with a record of which have been accounted for. */
#pragma once

#include "engine/checkpoint/checkpoint.h"

struct weight {
    const char *name;
    const struct tensor *tensor;
    enum dtype saved_dtype;
    const struct weight_update *update; /* an adapter's, or NULL */
    bool is_accounted_for;
};

/* A run of weights whose names share a prefix. Names given to and returned by the functions below
 * leave that prefix out. */
struct weights {
    struct weight *items;
    size_t count;
    size_t prefix_length;
};

/* Borrows the checkpoint. The list lives in `region`. */
bool weights_index(struct weights *weights, const struct checkpoint *checkpoint,
                   struct region *region, struct error *error);

/* Call this after adding weights to the list. */
void weights_sort(struct weights *weights);

/* Returns the weights whose names begin with the first `length` bytes of `prefix`. */
struct weights weights_under(const struct weights *weights, const char *prefix, size_t length);

/* Returns NULL if no weight has that name. */
struct weight *weights_find(const struct weights *weights, const char *name);

const char *weights_name_at(const struct weights *weights, size_t index);
