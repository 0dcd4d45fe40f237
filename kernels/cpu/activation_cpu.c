#include "kernels/cpu/isa.h"
#include "kernels/cpu/vector_math.h"
#include "kernels/spatial_index.h"

#define TO_POWER (-(float)M_LOG2E) /* for times_sigmoid() */

enum {
    CHUNK_ELEMENTS = 4096
};

VECTOR_INLINE floats activate(struct activation activation, floats x)
{
    float alpha = activation.alpha;
    float beta = activation.beta;
    switch (activation.kind) {
    case ACTIVATION_RELU:
        return at_least(x, splat(0));
    case ACTIVATION_LEAKY_RELU:
        return choose(x > 0, x, alpha * x);
    case ACTIVATION_CLAMP:
        return at_most(at_least(x, splat(alpha)), splat(beta));
    case ACTIVATION_ELU:
        return choose(x > 0, x, alpha * exponential_minus_one(beta * x));
    case ACTIVATION_SELU:
        return 1.05070099F * choose(x > 0, x, 1.67326324F * exponential_minus_one(x));
    case ACTIVATION_GELU:
        return gelu(x);
    case ACTIVATION_GELU_TANH: /* (1 + tanh y) / 2 is sigmoid(2 y) */
        return times_sigmoid(x, x * (1.59576912F * TO_POWER + 0.0713548163F * TO_POWER * x * x));
    case ACTIVATION_SWISH:
        return swish(x, alpha);
    case ACTIVATION_MISH:
        return x * hyperbolic_tangent(softplus(x));
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_LOG_SIGMOID:
        return -softplus(-x);
    case ACTIVATION_TANH:
        return hyperbolic_tangent(x);
    case ACTIVATION_HARD_SIGMOID:
        return hard_sigmoid(x);
    case ACTIVATION_HARD_SWISH:
        return x * hard_sigmoid(x);
    case ACTIVATION_SOFTPLUS:
        return choose(alpha * x > beta, x, softplus(alpha * x) / alpha);
    case ACTIVATION_SOFTSIGN:
        return x / (1 + magnitude(x));
    case ACTIVATION_NONE:
    case ACTIVATION_KIND_COUNT:
        break;
    }
    return x;
}

VECTOR_INLINE void activate_as(enum activation_kind kind, struct activation activation,
                               const float *input, float *output, struct rows rows)
{
    activation.kind = kind;
    for (int64_t start = 0; start < rows.count * rows.stride; start += rows.stride) {
        for (int64_t i = 0; i < rows.width; i += LANES) {
            floats x = load_up_to(input + start + i, rows.width - i, 0);
            store_up_to(output + start + i, rows.width - i, activate(activation, x));
        }
    }
}

/* The usual kinds get loops of their own, which keep their constants in registers. */
void activate_rows(struct activation activation, const float *input, float *output,
                   struct rows rows)
{
    switch (activation.kind) {
    case ACTIVATION_RELU:
        activate_as(ACTIVATION_RELU, activation, input, output, rows);
        break;
    case ACTIVATION_GELU:
        activate_as(ACTIVATION_GELU, activation, input, output, rows);
        break;
    case ACTIVATION_GELU_TANH:
        activate_as(ACTIVATION_GELU_TANH, activation, input, output, rows);
        break;
    case ACTIVATION_SWISH:
        activate_as(ACTIVATION_SWISH, activation, input, output, rows);
        break;
    case ACTIVATION_HARD_SWISH:
        activate_as(ACTIVATION_HARD_SWISH, activation, input, output, rows);
        break;
    default:
        activate_as(activation.kind, activation, input, output, rows);
    }
}

struct activation_call {
    struct activation activation;
    const float *input;
    float *output;
    int64_t count;
};

static void activate_chunks(void *context, struct claim claim)
{
    const struct activation_call *call = context;
    for (int64_t chunk = claim.start; chunk < claim.end; chunk++) {
        int64_t start = chunk * CHUNK_ELEMENTS;
        int64_t width = lesser(CHUNK_ELEMENTS, call->count - start);
        activate_rows(call->activation, call->input + start, call->output + start,
                      (struct rows){1, width, width});
    }
}

void FOR_ISA(activation)(struct activation activation, const float *input, float *output,
                         int64_t count, int thread_count)
{
    parallel_for(divide_up(count, CHUNK_ELEMENTS), thread_count, activate_chunks,
                 &(struct activation_call){activation, input, output, count});
}
