/* The core of every fp32 GEMM: rows times a packed panel of columns.
 * A [depth, width] matrix is packed as panels of PANEL_WIDTH columns, each row-major. The last is
 * filled out with zeros to whole vectors. So column c's panel starts at element c * depth. */
#pragma once

#include "kernels/cpu/gemm/tile.h"

struct left_rows {
    const float *first;
    int64_t stride;
    int64_t count;
};

struct panel_gemm {
    struct left_rows left;
    const float *panel;
    int64_t depth;
    struct target target;
    const void *upcoming; /* to prefetch meanwhile; may be NULL */
    int64_t upcoming_bytes;
};

/* The distance between the rows of column `column`'s panel. */
static inline int64_t panel_stride(int64_t width, int64_t column)
{
    return lesser(PANEL_WIDTH, whole_vectors(width - column));
}

/* Packs up to LANES columns of a matrix whose columns are dense. */
#define pack_columns FOR_ISA(pack_columns)
void pack_columns(const float *first, int64_t depth, int64_t column_stride, int64_t column_count,
                  float *target, int64_t target_stride);

/* One of the two strides is 1. */
#define pack_panels FOR_ISA(pack_panels)
void pack_panels(const float *matrix, int64_t depth, int64_t depth_stride, int64_t width,
                 int64_t width_stride, float *panels);

/* The target is at most one panel wide. */
#define multiply_panel FOR_ISA(multiply_panel)
void multiply_panel(const struct panel_gemm *gemm);
