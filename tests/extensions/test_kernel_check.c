#include "engine/backend/cpu/cpu_backend.h"
#include "engine/backend/cpu/kernel_check.h"
#include "kernels/cpu/chains/chain_geometry.h"

#include <criterion/criterion.h>

static float fault; /* added to one output */
static enum gemm_method faulty_method = GEMM_WINOGRAD;

static void faulty_gemm(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                        void *scratch, int thread_count)
{
    cpu_kernels_supported(0)->gemm(geometry, operands, scratch, thread_count);
    operands->output[77] += geometry->method == faulty_method ? fault : 0;
}

Test(kernel_check, finds_one_wrong_output)
{
    struct cpu_kernels faulty = *cpu_kernels_supported(0);
    faulty.gemm = faulty_gemm;
    const float faults[] = {0, 0.01F, NAN};
    for (int i = 0; i < 3; i++) {
        fault = faults[i];
        bool agrees =
            gemm_kernels_agree((struct gemm_kernel){&faulty, GEMM_WINOGRAD},
                               (struct gemm_kernel){cpu_kernels_supported(0), GEMM_DIRECT},
                               sample_convolution(9, 33, 40, 3, 1), PRECISION_FP32, 1e-4);
        cr_expect_eq(agrees, i == 0, "with a fault of %g", fault);
    }
}

static void faulty_chain(const struct chain_geometry *chain, const struct chain_operands *operands,
                         void *scratch, int thread_count)
{
    cpu_kernels_supported(0)->chain(chain, operands, scratch, thread_count);
    operands->projection.output[77] += fault;
}

Test(kernel_check, finds_a_wrong_chain)
{
    for (size_t rank = 0; cpu_kernels_supported(rank); rank++) {
        cr_expect(chain_kernels_agree(cpu_kernels_supported(rank), cpu_kernels_supported(0), 1e-4));
    }
    struct cpu_kernels faulty = *cpu_kernels_supported(0);
    faulty.chain = faulty_chain;
    fault = 0.01F;
    cr_expect_not(chain_kernels_agree(&faulty, cpu_kernels_supported(0), 1e-4));
}

Test(kernel_check, a_set_with_a_wrong_method_gives_way_to_the_plain_one)
{
    struct cpu_kernels faulty = *cpu_kernels_supported(0);
    faulty.gemm = faulty_gemm;
    const struct cpu_kernels *plain = NULL;
    for (size_t rank = 0; cpu_kernels_supported(rank); rank++) {
        plain = cpu_kernels_supported(rank);
    }
    const enum gemm_method methods[] = {GEMM_DIRECT, GEMM_WINOGRAD, GEMM_GROUPED, GEMM_DEPTHWISE};
    for (int i = 0; i < 8; i++) {
        bool is_wrong = i % 2;
        fault = is_wrong ? 0.01F : 0;
        faulty_method = methods[i / 2];
        struct cpu_backend cpu = {.kernels = &faulty, .features = cpu_features()};
        cpu_admit_kernels(&cpu.base, plain);
        cr_expect_eq(cpu.kernels, is_wrong ? plain : &faulty, "in round %d", i);
        cr_expect_eq(cpu_fallback_note(&cpu.base) != NULL, is_wrong);
    }
}
