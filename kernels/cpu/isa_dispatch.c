#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/extensions/cpu_features.h"

extern const struct cpu_kernels kernels_avx512;
extern const struct cpu_kernels kernels_avx2;
extern const struct cpu_kernels kernels_neon;
extern const struct cpu_kernels kernels_portable;

const struct cpu_kernels *cpu_kernels_supported(size_t rank)
{
    const struct cpu_kernels *supported[3];
    size_t count = 0;
#ifdef __x86_64__
    if (cpu_features() & CPU_AVX512) {
        supported[count++] = &kernels_avx512;
    }
    if (cpu_features() & CPU_AVX2) {
        supported[count++] = &kernels_avx2;
    }
#elif defined(__aarch64__)
    supported[count++] = &kernels_neon;
#endif
    supported[count++] = &kernels_portable;
    return rank < count ? supported[rank] : NULL;
}
