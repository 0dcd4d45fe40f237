/* The parts of a base weight that PiSSA and OLoRA move into their adapter before training. Both are
 * the weight's projection on a few orthonormal vectors. */
#pragma once

#include "engine/core/error.h"

#include <stddef.h>

/* Row-major. */
struct plain_matrix {
    float *values;
    size_t row_count;
    size_t column_count;
};

/* Subtracts the matrix's best approximation of this rank, which its singular vectors give. */
bool remove_principal_part(struct plain_matrix matrix, size_t rank, struct error *error);

/* Subtracts `scale` times Q[:, :rank] R[:rank] of the matrix's QR decomposition. */
bool remove_first_columns(struct plain_matrix matrix, size_t rank, double scale,
                          struct error *error);
