/* Checks a whole ISA's kernels, for one that the tests run only on an emulation. */
#include "engine/backend/cpu/cpu_backend.h"
#include "engine/backend/cpu/kernel_check.h"

/* A 3x3 convolution. Its filters take whole vectors, and a part of one. */
struct sample {
    enum gemm_method method;
    enum activation_kind activation;
    int64_t channels;
    int64_t filter_count;
    int64_t group_count;
};

static const struct sample fp32_samples[] = {
    {GEMM_DIRECT, ACTIVATION_GELU, .channels = 7, .filter_count = 27, .group_count = 1},
    {GEMM_WINOGRAD, ACTIVATION_RELU, .channels = 9, .filter_count = 18, .group_count = 1},
    {GEMM_GROUPED, ACTIVATION_TANH, .channels = 6, .filter_count = 34, .group_count = 2},
    {GEMM_GROUPED, ACTIVATION_NONE, .channels = 6, .filter_count = 6, .group_count = 3},
    {GEMM_DEPTHWISE, ACTIVATION_SWISH, .channels = 21, .filter_count = 21, .group_count = 21},
};

static const struct sample int8_sample = {GEMM_INT8, ACTIVATION_NONE, .channels = 10,
                                          .filter_count = 27, .group_count = 1};

static bool agree_on(const struct cpu_kernels *tried, const struct cpu_kernels *plain,
                     struct sample sample)
{
    struct gemm_geometry geometry =
        sample_convolution(7, sample.channels, sample.filter_count, 3, 1);
    geometry.group_count = sample.group_count;
    geometry.activation = (struct activation){sample.activation, .alpha = 1};
    return gemm_kernels_agree((struct gemm_kernel){tried, sample.method},
                              (struct gemm_kernel){plain, sample.method}, geometry, PRECISION_FP32,
                              1e-4);
}

void cpu_admit_kernels(struct backend *backend, const struct cpu_kernels *plain)
{
    struct cpu_backend *cpu = (struct cpu_backend *)backend;
    bool agrees = !(cpu->features & CPU_NEON_DOT) || agree_on(cpu->kernels, plain, int8_sample);
    for (size_t i = 0; agrees && i < sizeof fp32_samples / sizeof *fp32_samples; i++) {
        agrees = agree_on(cpu->kernels, plain, fp32_samples[i]);
    }
    agrees = agrees && attention_kernels_agree((struct gemm_kernel){cpu->kernels, GEMM_DIRECT},
                                               (struct gemm_kernel){plain, GEMM_DIRECT}, 1e-4);
    if (!agrees || !chain_kernels_agree(cpu->kernels, plain, 1e-4)) {
        cpu_note_fallback(backend, cpu->kernels->name,
                          "its answers differ from the plain kernels'");
        cpu->kernels = plain;
        cpu->features = 0;
    }
}
