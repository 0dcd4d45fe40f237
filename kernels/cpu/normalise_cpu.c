/* Norms and softmax, over dense rows. */
#include "kernels/cpu/isa.h"
#include "kernels/cpu/vector_math.h"

/* Sums restart this often and are added up in double, so that very long rows stay accurate. */
enum {
    SUM_BLOCK_ELEMENTS = 2048
};

/* The mean of (row - centre), or of its square. */
VECTOR_INLINE float mean_about(const float *row, int64_t width, float centre, bool is_squared)
{
    double sum = 0;
    for (int64_t start = 0; start < width; start += SUM_BLOCK_ELEMENTS) {
        int64_t end = lesser(start + SUM_BLOCK_ELEMENTS, width);
        floats sums = {0};
        for (int64_t i = start; i < end; i += LANES) {
            floats difference = load_up_to(row + i, end - i, centre) - centre;
            sums += is_squared ? difference * difference : difference;
        }
        sum += sum_lanes(sums);
    }
    return (float)(sum / (double)width);
}

struct norm_call {
    const float *input;
    const float *residual;
    const float *weight;
    const float *bias;
    float *output;
    int64_t width;
    float epsilon;
};

static void normalise_rows(void *context, struct claim claim)
{
    const struct norm_call *call = context;
    const float *input = call->input;
    const float *residual = call->residual;
    const float *weight = call->weight;
    const float *bias = call->bias;
    float *output = call->output;
    int64_t width = call->width;
    for (int64_t r = claim.start; r < claim.end; r++) {
        const float *row = input + r * width;
        if (residual) {
            for (int64_t i = 0; i < width; i++) {
                output[r * width + i] = row[i] + residual[r * width + i];
            }
            row = output + r * width;
        }
        /* Measured from the first element, a constant row has exactly that mean. */
        float mean = bias ? row[0] + mean_about(row, width, row[0], false) : 0;
        float scale = 1 / sqrtf(mean_about(row, width, mean, true) + call->epsilon);
        for (int64_t i = 0; i < width; i += LANES) {
            int64_t left = width - i;
            floats standard = (load_up_to(row + i, left, 0) - mean) * scale;
            floats shift = bias ? load_up_to(bias + i, left, 0) : splat(-0.F);
            store_up_to(output + r * width + i, left,
                        standard * load_up_to(weight + i, left, 0) + shift);
        }
    }
}

void FOR_ISA(layer_norm)(const float *input, const float *residual, const float *weight,
                         const float *bias, float *output, int64_t row_count, int64_t width,
                         float epsilon, int thread_count)
{
    parallel_for(row_count, thread_count, normalise_rows,
                 &(struct norm_call){input, residual, weight, bias, output, width, epsilon});
}

struct softmax_call {
    const float *input;
    float *output;
    int64_t width;
    enum softmax_kind kind;
};

static void softmax_rows(void *context, struct claim claim)
{
    const struct softmax_call *call = context;
    int64_t width = call->width;
    enum softmax_kind kind = call->kind;
    for (int64_t r = claim.start; r < claim.end; r++) {
        const float *row = call->input + r * width;
        float *result = call->output + r * width;
        float largest = largest_element(row, width);
        largest = largest == -INFINITY ? 0 : largest;
        double sum = 0;
        for (int64_t start = 0; start < width; start += SUM_BLOCK_ELEMENTS) {
            sum += exponentiate_row(row + start, result + start,
                                    lesser(SUM_BLOCK_ELEMENTS, width - start), largest, 1);
        }
        float log_sum = (float)log(sum);
        float scale = kind == SOFTMAX_SAFE && sum == 0 ? 0 : (float)(1 / sum);
        for (int64_t i = 0; i < width; i += LANES) {
            floats x = kind == SOFTMAX_LOG ? load_up_to(row + i, width - i, 0) - largest - log_sum
                                           : load_up_to(result + i, width - i, 0) * scale;
            store_up_to(result + i, width - i, x);
        }
    }
}

void FOR_ISA(softmax)(const float *input, float *output, int64_t row_count, int64_t width,
                      enum softmax_kind kind, int thread_count)
{
    parallel_for(row_count, thread_count, softmax_rows,
                 &(struct softmax_call){input, output, width, kind});
}
