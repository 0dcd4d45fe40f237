/* The CPU back end on each way of multiplying in bf16. */
#include "tests/extensions/bf16_variants.h"

#include "tests/engine/trial.h"

#include <criterion/criterion.h>
#include <stdio.h>

enum precision bf16_variant_precision = PRECISION_BF16;

struct backend *backend_variant_create(size_t index)
{
    bool is_bf16 = bf16_variant_precision == PRECISION_BF16;
    const struct {
        const char *name;
        unsigned features;
        bool is_emulated;
        bool exists;
    } variants[] = {
        {"emulated AMX", CPU_AMX_BF16, true, true},
        {"emulated AVX-512 BF16", CPU_AVX512_BF16, true, is_bf16},
        {"AVX-512 BF16", CPU_AVX512_BF16, false, is_bf16 && cpu_features() & CPU_AVX512_BF16},
        {"AMX", CPU_AMX_BF16, false, cpu_features() & CPU_AMX_BF16 && cpu_request_amx()},
    };
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++) {
        if (!variants[i].exists || index-- > 0) {
            continue;
        }
        struct error error;
        struct backend *backend = cpu_backend_create(i == 1 ? 1 : 3, &error);
        cr_assert_not_null(backend, "%s", error.message);
        struct cpu_backend *cpu = (struct cpu_backend *)backend;
        cpu->kernels = variants[i].is_emulated ? &kernels_wide : cpu->kernels;
        cpu->features = variants[i].features;
        cpu->rounds_narrow_layers = true;
        cpu->team.least_size = cpu->team.full_size; /* however busy the machine is */
        backend->precision = bf16_variant_precision;
        snprintf(backend->description, sizeof backend->description, "%s", variants[i].name);
        return backend;
    }
    return NULL;
}

enum precision backend_variant_precision(void)
{
    return bf16_variant_precision;
}
