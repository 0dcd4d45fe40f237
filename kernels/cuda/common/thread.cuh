/* The macros and the grid-stride loop that every kernel uses. NVRTC compiles this too, so it holds
 * only device code. */
#pragma once

#include <stdint.h>

#define DEVICE_INLINE __device__ __forceinline__

constexpr int WARP_THREADS = 32;
constexpr int BLOCK_MAX_THREADS = 256;

#ifdef __CUDACC__

#define KERNEL static __global__ __launch_bounds__(BLOCK_MAX_THREADS)
/* For a kernel whose registers ptxas would otherwise spill, to fit more blocks on a multiprocessor.
 */
#define ROOMY_KERNEL KERNEL_WITH_BOUNDS(BLOCK_MAX_THREADS, 2)
#define KERNEL_WITH_BOUNDS(threads, blocks) static __global__ __launch_bounds__(threads, blocks)
#define GENERATED_KERNEL extern "C" __global__ __launch_bounds__(BLOCK_MAX_THREADS)

/* A generated kernel inlines these, as it has few calls and knows which branch each takes. */
#ifdef __CUDACC_RTC__
#define DEVICE_OUT_OF_LINE DEVICE_INLINE
#else
#define DEVICE_OUT_OF_LINE static __device__ __noinline__
#endif

/* A GPU checks alignment itself. The emulator supplies its own version. */
DEVICE_INLINE void require_alignment(const void * /* address */, size_t /* bytes */)
{
}

#endif

template <typename T> __host__ __device__ constexpr T lesser(T a, T b)
{
    return a < b ? a : b;
}

template <typename T> __host__ __device__ constexpr T greater(T a, T b)
{
    return a > b ? a : b;
}

/* Neighbouring threads get neighbouring items. */
template <typename Body> DEVICE_INLINE void for_each_item(int64_t item_count, Body body)
{
    int64_t step = int64_t{gridDim.x} * blockDim.x;
#pragma unroll 1
    for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < item_count;
         item += step) {
        body(item);
    }
}
