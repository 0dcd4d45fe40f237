/* The CUDA language as the kernels use it, for a host compiler. Grids have one dimension, and
 * shared memory is dynamic, so that each block gets an allocation of the exact size. */
#pragma once

#include <cstdint>
#include <cuda_runtime_api.h>
#include <math.h>

#define KERNEL static
#define ROOMY_KERNEL static
#define KERNEL_WITH_BOUNDS(threads, blocks) static
#define DEVICE_OUT_OF_LINE static

/* So few that small tensors take kernels round their grid-stride loops. */
#define GRID_MAX_BLOCKS 3

struct grid_index {
    unsigned x;
};

extern grid_index threadIdx;
extern grid_index blockIdx;
extern grid_index blockDim;
extern grid_index gridDim;

/* The line tells one barrier or shuffle from another. */
void wait_for_block(int line);
float exchange_in_warp(unsigned mask, float value, int lane_mask, int line);

/* Filled with NaN at the start of each block. */
float *shared_floats();

void report_misalignment(const void *address, size_t bytes);

inline void require_alignment(const void *address, size_t bytes)
{
    if (reinterpret_cast<uintptr_t>(address) % bytes != 0) {
        report_misalignment(address, bytes);
    }
}

/* Threads take turns, so any addition is atomic. */
template <typename T> void atomicAdd(T *sum, T term)
{
    *sum += term;
}

/* NOLINTBEGIN(clang-diagnostic-reserved-*): these are CUDA's names. */
#define __syncthreads() wait_for_block(__LINE__)
#define __shfl_xor_sync(mask, value, lane_mask) exchange_in_warp(mask, value, lane_mask, __LINE__)
#define __umul64hi(a, b) static_cast<uint64_t>(static_cast<__uint128_t>(a) * (b) >> 64)
#define __expf(x) expf(x)
#define __fdividef(a, b) ((a) / (b))
#define rsqrtf(x) (1 / sqrtf(x))
/* NOLINTEND(clang-diagnostic-reserved-*) */
