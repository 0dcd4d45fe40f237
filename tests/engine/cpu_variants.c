/* The CPU back end on each ISA, with differing thread counts. */
#include "tests/engine/cpu_variants.h"

#include "engine/backend/cpu/cpu_backend.h"
#include "tests/engine/trial.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

extern const struct cpu_kernels kernels_wide;

enum precision cpu_variant_precision = PRECISION_FP32;
bool cpu_variant_has_amx;

struct backend *backend_variant_create(size_t index)
{
    const struct cpu_kernels *kernels =
        index == 0 ? &kernels_wide : cpu_kernels_supported(index - 1);
    if (!kernels) {
        return NULL;
    }
    struct error error;
    struct backend *backend = cpu_backend_create(index % 2 ? 3 : 1, &error);
    cr_assert_not_null(backend, "%s", error.message);
    struct cpu_backend *cpu = (struct cpu_backend *)backend;
    cpu->kernels = kernels;
    bool is_portable = strstr(kernels->name, "portable") != NULL;
    if (index == 0) { /* on the emulation */
        cpu->features = CPU_AVX512_VNNI | CPU_AVX512_BF16 | (cpu_variant_has_amx ? CPU_AMX : 0);
    } else if (is_portable) {
        cpu->features = 0;
    } else if (index > 1) {
        cpu->features &= CPU_AVX2 | CPU_AVX_VNNI;
    }
    cpu->team.least_size = cpu->team.full_size; /* however busy the machine is */
    bool has_coarse_int8 =
        cpu->features & CPU_AVX2 && !(cpu->features & (CPU_AVX512_VNNI | CPU_AVX_VNNI));
    bool lacks_int8 = !is_portable && !(cpu->features & (CPU_AVX2 | CPU_NEON_DOT));
    backend->precision = cpu_variant_precision == PRECISION_INT8 && (has_coarse_int8 || lacks_int8)
                             ? PRECISION_FP32
                             : cpu_variant_precision;
    snprintf(backend->description, sizeof backend->description, "%s kernels", kernels->name);
    return backend;
}

enum precision backend_variant_precision(void)
{
    return cpu_variant_precision;
}
