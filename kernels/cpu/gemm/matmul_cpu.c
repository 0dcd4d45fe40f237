/* GEMMs of two computed matrices, so neither can be packed ahead of time. A task packs one panel
 * of the right matrix's columns and takes all the left one's rows through it. */
#include "kernels/cpu/gemm/panel.h"
#include "kernels/cpu/isa.h"

static int64_t scratch_element_count(const struct matmul_geometry *geometry)
{
    return geometry->depth * PANEL_WIDTH;
}

size_t FOR_ISA(matmul_scratch_bytes)(const struct matmul_geometry *geometry, int thread_count)
{
    return (size_t)(scratch_element_count(geometry) * thread_count) * sizeof(float);
}

static void multiply_block(const struct matmul_geometry *geometry, const float *left,
                           const float *right, int64_t first_column, float *output, float *panel)
{
    int64_t depth = geometry->depth;
    int64_t width = lesser(PANEL_WIDTH, geometry->column_count - first_column);
    if (geometry->transposes_right) {
        pack_panels(right + first_column * depth, depth, 1, width, depth, panel);
    } else {
        pack_panels(right + first_column, depth, geometry->column_count, width, 1, panel);
    }
    multiply_panel(&(struct panel_gemm){
        .left = {left, depth, geometry->row_count},
        .panel = panel,
        .depth = depth,
        .target = {.output = output + first_column,
                   .stride = geometry->column_count,
                   .width = width},
    });
}

struct matmul_call {
    const struct matmul_geometry *geometry;
    const float *left;
    const float *right;
    float *output;
    float *scratch;
};

static void multiply_blocks(void *context, struct claim claim)
{
    const struct matmul_call *call = context;
    const struct matmul_geometry *geometry = call->geometry;
    int64_t row_count = geometry->row_count;
    int64_t column_count = geometry->column_count;
    int64_t panel_count = divide_up(column_count, PANEL_WIDTH);
    for (int64_t index = claim.start; index < claim.end; index++) {
        int64_t item = index / panel_count;
        multiply_block(geometry, call->left + item * row_count * geometry->depth,
                       call->right + item * geometry->depth * column_count,
                       index % panel_count * PANEL_WIDTH,
                       call->output + item * row_count * column_count,
                       call->scratch + claim.thread * scratch_element_count(geometry));
    }
}

void FOR_ISA(matmul)(const struct matmul_geometry *geometry, const float *left, const float *right,
                     float *output, float *scratch, int thread_count)
{
    parallel_for(geometry->batch * divide_up(geometry->column_count, PANEL_WIDTH), thread_count,
                 multiply_blocks, &(struct matmul_call){geometry, left, right, output, scratch});
}
