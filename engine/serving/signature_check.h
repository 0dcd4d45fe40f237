#pragma once

#include "engine/model/model_definition.h"

/* Checks a shape that a client declared, before anything is allocated for it. One that is negative,
 * zero, overflowing or not the model's is ERROR_INVALID_DIMENSION, naming the input and both
 * shapes. */
bool signature_check_shape(const struct tensor_signature *input, const struct shape *shape,
                           struct error *error);

/* Checks a request's shapes together against an exported program's ranges, shared sizes and guards.
 * Each has passed signature_check_shape(). */
bool signature_check_sizes(const struct model_definition *definition, const struct tensor *inputs,
                           struct error *error);

/* True if signature_check_sizes() would pass with `row_count` on every input's axis 0. */
bool signature_allows_rows(const struct model_definition *definition, const struct tensor *inputs,
                           int64_t row_count);

/* Adds the sizes that work to the error of a run whose shapes did not fit the graph. */
void signature_advise_after_run(const struct model_definition *definition,
                                const struct tensor *inputs, struct error *error);
