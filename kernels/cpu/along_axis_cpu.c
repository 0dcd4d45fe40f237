/* Reductions, scans and sorts. Floats are added and multiplied in double precision. */
#include "kernels/cpu/isa.h"
#include "kernels/cpu/vector.h"
#include "kernels/spatial_index.h"

#include <math.h>

enum {
    STRIP_WIDTH = 64 /* neighbouring lines that are worked on together */
};

/* Lines of an axis_geometry, from element `first` of the input and `output_first` of a reduction.
 */
struct strip {
    int64_t first;
    int64_t output_first;
    int64_t width;
};

static double sum_row(const float *row, int64_t length)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < length; i++) {
        sum += row[i];
    }
    return sum;
}

/* With `running`, also writes each partial result there. */
static void fold_floats(const struct axis_geometry *geometry, enum reduction kind,
                        struct strip strip, const float *input, float *running, float *totals)
{
    double partial[STRIP_WIDTH];
    for (int64_t line = 0; line < strip.width; line++) {
        partial[line] = kind == REDUCTION_PRODUCT;
    }
    bool is_row_sum = geometry->inner_count == 1 && kind != REDUCTION_PRODUCT && !running;
    if (is_row_sum) {
        partial[0] = sum_row(input + strip.first, geometry->length);
    }
    for (int64_t step = 0; !is_row_sum && step < geometry->length; step++) {
        int64_t first = strip.first + step * geometry->inner_count;
        for (int64_t line = 0; line < strip.width; line++) {
            double x = input[first + line];
            partial[line] = kind == REDUCTION_PRODUCT ? partial[line] * x : partial[line] + x;
        }
        for (int64_t line = 0; running && line < strip.width; line++) {
            running[first + line] = (float)partial[line];
        }
    }
    double divisor = kind == REDUCTION_MEAN ? (double)geometry->length : 1;
    for (int64_t line = 0; totals && line < strip.width; line++) {
        totals[strip.output_first + line] = (float)(partial[line] / divisor);
    }
}

static void fold_integers(const struct axis_geometry *geometry, enum reduction kind,
                          struct strip strip, const uint64_t *input, uint64_t *running,
                          uint64_t *totals)
{
    for (int64_t line = 0; line < strip.width; line++) {
        uint64_t partial = kind == REDUCTION_PRODUCT;
        for (int64_t step = 0; step < geometry->length; step++) {
            int64_t place = strip.first + step * geometry->inner_count + line;
            partial = kind == REDUCTION_PRODUCT ? partial * input[place] : partial + input[place];
            if (running) {
                running[place] = partial;
            }
        }
        if (totals) {
            totals[strip.output_first + line] = partial;
        }
    }
}

/* A NaN is above every number. */
VECTOR_INLINE bool is_above(const void *input, bool is_float, int64_t left, int64_t right)
{
    if (!is_float) {
        return ((const int64_t *)input)[left] > ((const int64_t *)input)[right];
    }
    const float *values = input;
    return !(values[left] <= values[right]) && !isnan(values[right]);
}

/* The first NaN is both the largest and the smallest. */
VECTOR_INLINE bool is_more_extreme(const void *input, bool is_float, bool wants_largest,
                                   int64_t place, int64_t best)
{
    if (wants_largest) {
        return is_above(input, is_float, place, best);
    }
    const float *values = input;
    return is_float ? !(values[place] >= values[best]) && !isnan(values[best])
                    : is_above(input, false, best, place);
}

static void find_extremes(const struct axis_geometry *geometry, enum reduction kind,
                          struct strip strip, const void *input, void *output)
{
    bool wants_largest = kind == REDUCTION_MAX || kind == REDUCTION_ARGMAX;
    int64_t best[STRIP_WIDTH];
    for (int64_t line = 0; line < strip.width; line++) {
        best[line] = strip.first + line;
    }
    for (int64_t step = 1; step < geometry->length; step++) {
        for (int64_t line = 0; line < strip.width; line++) {
            int64_t place = strip.first + step * geometry->inner_count + line;
            if (is_more_extreme(input, geometry->is_float, wants_largest, place, best[line])) {
                best[line] = place;
            }
        }
    }
    for (int64_t line = 0; line < strip.width; line++) {
        int64_t target = strip.output_first + line;
        if (kind == REDUCTION_ARGMAX || kind == REDUCTION_ARGMIN) {
            ((int64_t *)output)[target] = (best[line] - strip.first) / geometry->inner_count;
        } else if (geometry->is_float) {
            ((float *)output)[target] = ((const float *)input)[best[line]];
        } else {
            ((int64_t *)output)[target] = ((const int64_t *)input)[best[line]];
        }
    }
}

struct strips_call {
    const struct axis_geometry *geometry;
    enum reduction kind;
    const void *input;
    void *running;
    void *totals;
};

static void fold_strips(void *context, struct claim claim)
{
    const struct strips_call *call = context;
    const struct axis_geometry *geometry = call->geometry;
    int64_t inner_count = geometry->inner_count;
    int64_t strip_count = divide_up(inner_count, STRIP_WIDTH);
    for (int64_t index = claim.start; index < claim.end; index++) {
        int64_t outer = index / strip_count;
        int64_t start = index % strip_count * STRIP_WIDTH;
        struct strip strip = {outer * geometry->length * inner_count + start,
                              outer * inner_count + start,
                              lesser(STRIP_WIDTH, inner_count - start)};
        if (call->kind >= REDUCTION_MAX) {
            find_extremes(geometry, call->kind, strip, call->input, call->totals);
        } else if (geometry->is_float) {
            fold_floats(geometry, call->kind, strip, call->input, call->running, call->totals);
        } else {
            fold_integers(geometry, call->kind, strip, call->input, call->running, call->totals);
        }
    }
}

static void run_strips(const struct axis_geometry *geometry, enum reduction kind, const void *input,
                       void *running, void *totals, int thread_count)
{
    parallel_for(geometry->outer_count * divide_up(geometry->inner_count, STRIP_WIDTH),
                 thread_count, fold_strips,
                 &(struct strips_call){geometry, kind, input, running, totals});
}

void FOR_ISA(reduce)(const struct axis_geometry *geometry, enum reduction kind, const void *input,
                     void *output, int thread_count)
{
    run_strips(geometry, kind, input, NULL, output, thread_count);
}

void FOR_ISA(scan)(const struct axis_geometry *geometry, enum reduction kind, const void *input,
                   void *output, int thread_count)
{
    if (kind == REDUCTION_SUM || kind == REDUCTION_PRODUCT) {
        run_strips(geometry, kind, input, output, NULL, thread_count);
    }
}

struct ordering {
    const void *row;
    bool is_float;
    bool is_descending;
};

static bool comes_before(const struct ordering *ordering, int64_t left, int64_t right)
{
    if (is_above(ordering->row, ordering->is_float, left, right)) {
        return ordering->is_descending;
    }
    return is_above(ordering->row, ordering->is_float, right, left) ? !ordering->is_descending
                                                                    : left < right;
}

/* Puts `index` into the hole at `place` of a heap whose root comes last in the order. */
static void sift_down(const struct ordering *ordering, int64_t *heap, int64_t count, int64_t place,
                      int64_t index)
{
    for (int64_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && comes_before(ordering, heap[child], heap[child + 1]);
        if (comes_before(ordering, heap[child], index)) {
            break;
        }
        heap[place] = heap[child];
    }
    heap[place] = index;
}

static void sort_row(const struct ordering *ordering, int64_t length, int64_t *heap, int64_t count)
{
    for (int64_t index = count - 1; index >= 0; index--) {
        sift_down(ordering, heap, count, index, index);
    }
    for (int64_t index = count; index < length; index++) {
        if (comes_before(ordering, index, heap[0])) {
            sift_down(ordering, heap, count, 0, index);
        }
    }
    for (int64_t last = count - 1; last > 0; last--) {
        int64_t displaced = heap[last];
        heap[last] = heap[0];
        sift_down(ordering, heap, last, 0, displaced);
    }
}

struct sort_call {
    const struct axis_geometry *geometry;
    bool is_descending;
    const char *input;
    int64_t *indices;
    int64_t kept_count;
};

static void sort_rows(void *context, struct claim claim)
{
    const struct sort_call *call = context;
    const struct axis_geometry *geometry = call->geometry;
    int64_t row_bytes =
        geometry->length * (int64_t)(geometry->is_float ? sizeof(float) : sizeof(int64_t));
    for (int64_t row = claim.start; row < claim.end; row++) {
        struct ordering ordering = {call->input + row * row_bytes, geometry->is_float,
                                    call->is_descending};
        sort_row(&ordering, geometry->length, call->indices + row * call->kept_count,
                 call->kept_count);
    }
}

void FOR_ISA(sort)(const struct axis_geometry *geometry, bool is_descending, const void *input,
                   int64_t *indices, int64_t kept_count, int thread_count)
{
    parallel_for(geometry->outer_count, thread_count, sort_rows,
                 &(struct sort_call){geometry, is_descending, input, indices, kept_count});
}
