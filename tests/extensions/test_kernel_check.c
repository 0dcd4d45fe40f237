#include "engine/backend/cpu/kernel_check.h"

#include <criterion/criterion.h>

static float fault; /* added to one output */

static void faulty_gemm(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                        void *scratch, int thread_count)
{
    cpu_kernels_supported(0)->gemm(geometry, operands, scratch, thread_count);
    operands->output[77] += fault;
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
