/* Reading and writing along an axis, at places that a tensor of indices names. */
#include "kernels/cpu/isa.h"
#include "kernels/cpu/loops.h"

enum {
    PIECE_ELEMENTS = 8192
};

/* The sizes are constants, so that each copy compiles to one move. */
VECTOR_INLINE void move_element(void *target, int64_t to, const void *source, int64_t from,
                                int element_bytes)
{
    if (element_bytes == sizeof(float)) {
        memcpy((float *)target + to, (const float *)source + from, sizeof(float));
    } else if (element_bytes == sizeof(int64_t)) {
        memcpy((int64_t *)target + to, (const int64_t *)source + from, sizeof(int64_t));
    } else {
        memcpy((char *)target + to * element_bytes, (const char *)source + from * element_bytes,
               (size_t)element_bytes);
    }
}

static bool take_piece(const struct indexed_geometry *geometry, struct loop inner,
                       struct loop_offsets at, const void *source, const int64_t *indices,
                       void *output, int64_t count)
{
    int bytes = geometry->element_bytes;
    bool is_one_run = inner.input_strides[INDEXED_INDICES] == 0 &&
                      inner.input_strides[INDEXED_SOURCE] == 1 && inner.output_stride == 1;
    for (int64_t i = 0; i < count; i++) {
        int64_t index =
            indices[at.inputs[INDEXED_INDICES] + i * inner.input_strides[INDEXED_INDICES]];
        if (index < 0 || index >= geometry->axis_size) {
            return false;
        }
        int64_t from = at.inputs[INDEXED_SOURCE] + i * inner.input_strides[INDEXED_SOURCE] +
                       index * geometry->axis_stride;
        if (is_one_run) {
            memcpy((char *)output + at.output * bytes, (const char *)source + from * bytes,
                   (size_t)(count * bytes));
            break;
        }
        move_element(output, at.output + i * inner.output_stride, source, from, bytes);
    }
    return true;
}

struct take_call {
    const struct indexed_geometry *geometry;
    struct elementwise_geometry nest;
    const void *source;
    const int64_t *indices;
    void *output;
    int64_t row_piece_count;
    _Atomic bool has_failed;
};

static void take_pieces(void *context, struct claim claim)
{
    struct take_call *call = context;
    const struct loop inner = call->nest.loops[call->nest.loop_count - 1];
    for (int64_t piece = claim.start; piece < claim.end; piece++) {
        int64_t start = piece % call->row_piece_count * PIECE_ELEMENTS;
        struct loop_offsets at = locate(&call->nest, piece / call->row_piece_count, start);
        if (!take_piece(call->geometry, inner, at, call->source, call->indices, call->output,
                        lesser(PIECE_ELEMENTS, inner.size - start))) {
            call->has_failed = true;
        }
    }
}

bool FOR_ISA(take)(const struct indexed_geometry *geometry, const void *source,
                   const int64_t *indices, void *output, int thread_count)
{
    struct take_call call = {geometry, with_long_inner_loop(&geometry->nest), source, indices,
                             .output = output};
    call.row_piece_count =
        divide_up(call.nest.loops[call.nest.loop_count - 1].size, PIECE_ELEMENTS);
    parallel_for(nest_row_count(&call.nest) * call.row_piece_count, thread_count, take_pieces,
                 &call);
    return !call.has_failed;
}

/* This runs on one thread, as indices may repeat. */
bool FOR_ISA(put)(const struct indexed_geometry *geometry, bool accumulates, const void *source,
                  const int64_t *indices, void *output)
{
    const struct elementwise_geometry *nest = &geometry->nest;
    const struct loop inner = nest->loops[nest->loop_count - 1];
    for (int64_t row = 0; row < nest_row_count(nest); row++) {
        struct loop_offsets at = locate(nest, row, 0);
        for (int64_t i = 0; i < inner.size; i++) {
            int64_t index =
                indices[at.inputs[INDEXED_INDICES] + i * inner.input_strides[INDEXED_INDICES]];
            if (index < 0 || index >= geometry->axis_size) {
                return false;
            }
            int64_t from = at.inputs[INDEXED_SOURCE] + i * inner.input_strides[INDEXED_SOURCE];
            int64_t to = at.output + i * inner.output_stride + index * geometry->axis_stride;
            if (!accumulates) {
                move_element(output, to, source, from, geometry->element_bytes);
            } else if (geometry->element_bytes == sizeof(float)) {
                ((float *)output)[to] += ((const float *)source)[from];
            } else {
                ((uint64_t *)output)[to] += ((const uint64_t *)source)[from];
            }
        }
    }
    return true;
}
