#include "kernels/cpu/isa.h"
#include "kernels/cpu/loops.h"

/* Threads share the work in pieces of about this length: part of a row, or several rows. */
enum {
    PIECE_ELEMENTS = 8192
};

VECTOR_INLINE void copy_row(struct loop inner, const float *input, float *output, int64_t count)
{
    int64_t stride = inner.input_strides[0];
    for (int64_t i = 0; i < count; i += LANES) {
        floats x = stride ? load_spaced(input + i * stride, stride, count - i, 0) : splat(*input);
        store_spaced(output + i * inner.output_stride, inner.output_stride, count - i, x);
    }
}

struct copy_call {
    struct elementwise_geometry nest;
    const float *input;
    float *output;
    int64_t piece_rows;
    int64_t plane_piece_count;  /* down one plane */
    int64_t column_piece_count; /* down all the planes */
};

static void copy_pieces(void *context, struct claim claim)
{
    const struct copy_call *call = context;
    const struct loop inner = call->nest.loops[call->nest.loop_count - 1];
    const struct loop outer = row_loop(&call->nest);
    for (int64_t piece = claim.start; piece < claim.end; piece++) {
        int64_t start = piece / call->column_piece_count * PIECE_ELEMENTS;
        int64_t plane = piece % call->column_piece_count / call->plane_piece_count;
        int64_t first = piece % call->plane_piece_count * call->piece_rows;
        int64_t row_count = lesser(call->piece_rows, outer.size - first);
        struct loop_offsets at = locate(&call->nest, plane * outer.size + first, start);
        const float *input = call->input + at.inputs[0];
        float *output = call->output + at.output;
        for (int64_t r = 0; r < row_count; r++) {
            copy_row(inner, input + r * outer.input_strides[0], output + r * outer.output_stride,
                     lesser(PIECE_ELEMENTS, inner.size - start));
        }
    }
}

void FOR_ISA(copy)(const struct elementwise_geometry *geometry, const float *input, float *output,
                   int thread_count)
{
    struct copy_call call = {with_long_inner_loop(geometry), input, .output = output};
    int64_t width = call.nest.loops[call.nest.loop_count - 1].size;
    int64_t height = row_loop(&call.nest).size;
    call.piece_rows = divide_up(PIECE_ELEMENTS, width + LANES);
    call.plane_piece_count = divide_up(height, call.piece_rows);
    call.column_piece_count = nest_row_count(&call.nest) / height * call.plane_piece_count;
    parallel_for(divide_up(width, PIECE_ELEMENTS) * call.column_piece_count, thread_count,
                 copy_pieces, &call);
}
