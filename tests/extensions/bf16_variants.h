/* The first of backend_variant_create()'s variants has an emulated AMX. */
#pragma once

#include "engine/backend/cpu/cpu_backend.h"

/* The 16-lane kernels, on the emulation. */
extern const struct cpu_kernels kernels_wide;

/* A test may set this to PRECISION_FP32, for split products. */
extern enum precision bf16_variant_precision;
