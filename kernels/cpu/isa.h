/* One instruction set's kernels. The build defines ISA (a suffix), ISA_NAME and LANES. */
#pragma once

#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/parallel.h"

#define JOIN_NAMES(name, isa) name##_##isa
#define EXPAND_AND_JOIN(name, isa) JOIN_NAMES(name, isa)
#define FOR_ISA(name) EXPAND_AND_JOIN(name, ISA)

#define CPU_KERNEL(result, name, ...) result FOR_ISA(name)(__VA_ARGS__);
#include "kernels/cpu/kernel_list.h"

/* Rows `stride` apart, in the input and the output alike. */
struct rows {
    int64_t count;
    int64_t width;
    int64_t stride;
};

/* The activation kernel, on the calling thread. */
#define activate_rows FOR_ISA(activate_rows)
void activate_rows(struct activation activation, const float *input, float *output,
                   struct rows rows);
