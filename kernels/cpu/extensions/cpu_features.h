/* The instructions that both the processor and the operating system support. */
#pragma once

#include <stdbool.h>

enum cpu_feature {
    CPU_AVX2 = 1 << 0,   /* with FMA */
    CPU_AVX512 = 1 << 1, /* F, DQ, BW and VL */
    CPU_AVX_VNNI = 1 << 2,
    CPU_AVX512_VNNI = 1 << 3,
    CPU_AVX512_BF16 = 1 << 4,
    /* Each of these two comes with the three of AVX-512. */
    CPU_AMX_BF16 = 1 << 5,
    CPU_AMX_INT8 = 1 << 6,
    CPU_AMX = CPU_AMX_BF16 | CPU_AMX_INT8,
    CPU_NEON_DOT = 1 << 7, /* arm64's dot products of bytes */
};

/* A set of enum cpu_feature. AMX faults until cpu_request_amx() has succeeded. */
unsigned cpu_features(void);

/* Asks Linux to let every thread of the process use AMX. On failure it sets errno. */
bool cpu_request_amx(void);
