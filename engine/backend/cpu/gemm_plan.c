/* Chooses the kernel for a linear layer or a convolution, and packs its weight. */
#include "engine/backend/cpu/cpu_backend.h"

#include "engine/backend/step_geometry.h"

enum {
    /* In a smaller layer, scaling the inputs and the sums costs what pairing saves. */
    LEAST_PAIRED_FILTERS = 256,
    LEAST_PAIRED_DEPTH = 256,
    LEAST_PAIRED_AVX512_DEPTH = 128,
};

static struct gemm_geometry linear_geometry(const struct step *step)
{
    const struct shape *x = &step->inputs[GEMM_X].tensor.shape;
    int64_t depth = x->dims[x->rank - 1];
    int64_t filter_count = step->inputs[GEMM_WEIGHT].tensor.shape.dims[0];
    struct spatial_axis point = {
        .input_size = 1, .output_size = 1, .window_size = 1, .stride = 1, .dilation = 1};
    return (struct gemm_geometry){
        .method = GEMM_DIRECT,
        .space = {shape_product(x, 0, x->rank - 1), depth, {point, point, point}},
        .filter_count = filter_count,
        .group_count = 1,
        .activation = step->args.gemm.activation,
    };
}

static struct gemm_geometry convolution_geometry(const struct step *step)
{
    struct gemm_geometry geometry = {
        .space = step_spatial_geometry(step),
        .filter_count = step->inputs[GEMM_WEIGHT].tensor.shape.dims[0],
        .group_count = step->args.gemm.groups,
        .activation = step->args.gemm.activation,
    };
    geometry.method = gemm_choose_method(&geometry);
    return geometry;
}

/* With AVX2 it saves less, and only linear layers have been seen to gain. */
static bool pairing_pays(const struct cpu_backend *cpu, const struct step *step)
{
    const struct shape *weight = &step->inputs[GEMM_WEIGHT].tensor.shape;
    bool has_avx512 = cpu->features & CPU_AVX512;
    bool is_matrix = step->op == OP_LINEAR || (has_avx512 && step->args.gemm.groups == 1 &&
                                               shape_product(weight, 2, weight->rank) == 1);
    return is_matrix && weight->dims[0] >= LEAST_PAIRED_FILTERS &&
           weight->dims[1] >= (has_avx512 ? LEAST_PAIRED_AVX512_DEPTH : LEAST_PAIRED_DEPTH) &&
           cpu->kernels->has_spare_adders();
}

static struct gemm_geometry plain_geometry(const struct cpu_backend *cpu, const struct step *step)
{
    struct gemm_geometry geometry =
        step->op == OP_LINEAR ? linear_geometry(step) : convolution_geometry(step);
    if (pairing_pays(cpu, step)) {
        geometry.method = GEMM_PAIRED;
    }
    return geometry;
}

struct gemm_geometry cpu_gemm_geometry(const struct cpu_backend *cpu, const struct step *step)
{
    bool is_linear = step->op == OP_LINEAR;
    struct gemm_geometry geometry = plain_geometry(cpu, step);
    geometry.method = cpu_bf16_method(cpu, step, &geometry);
    if (cpu->base.precision == PRECISION_INT8) {
        geometry.method =
            cpu_int8_method(cpu->features, is_linear ? NULL : &step->args.gemm.window, &geometry);
    }
    return geometry;
}

bool cpu_gemm_prepare(const struct cpu_preparation *with, struct cpu_step *prepared)
{
    const struct cpu_backend *cpu = with->cpu;
    const struct step *step = prepared->step;
    prepared->gemm = packed_weights_stay_whole(with->weights) ? plain_geometry(cpu, step)
                                                              : cpu_gemm_geometry(cpu, step);
    prepared->scratch_bytes =
        cpu->kernels->gemm_scratch_bytes(&prepared->gemm, prepared->thread_count);
    prepared->packed_weight =
        packed_weights_get(with->weights, cpu->kernels, &prepared->gemm,
                           step->inputs[GEMM_WEIGHT].weight, prepared->thread_count, with->error);
    return prepared->packed_weight != NULL;
}
