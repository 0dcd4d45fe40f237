/* GEMMs' weights, packed when a plan first needs them. One packed weight serves every input shape,
 * so the plain one is then freed, unless something else reads it. */
#pragma once

#include "engine/backend/backend.h"
#include "kernels/cpu/cpu_kernels.h"

struct backend_weights *packed_weights_create(struct backend *backend, struct graph *graph,
                                              struct error *error);
void packed_weights_destroy(struct backend_weights *weights);

/* Keeps an fp32 model off split products. Call it before any weight is packed. */
void packed_weights_keep_whole(struct backend_weights *weights);
bool packed_weights_stay_whole(const struct backend_weights *weights);

/* `weight` packed for this GEMM. It lasts as long as `weights`. */
const void *packed_weights_get(struct backend_weights *weights, const struct cpu_kernels *kernels,
                               const struct gemm_geometry *geometry, struct value *weight,
                               int thread_count, struct error *error);
