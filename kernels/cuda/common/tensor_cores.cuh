/* The instructions of sm_80 and later that feed and run the tensor cores. A warp runs each
 * together. The PTX manual says which lane holds which element; below, a lane's row is lane / 4
 * and its place is lane % 4. */
#pragma once

#include "kernels/cuda/common/pack.cuh"

#include <initializer_list>
#include <string.h>

template <int COUNT> using words = pack<uint32_t, COUNT>;

#ifdef __CUDACC__

#if __CUDA_ARCH__ >= 800
#define SM80_INSTRUCTION(...) asm volatile(__VA_ARGS__)
#else
#define SM80_INSTRUCTION(...) __trap()
#endif

/* A GPU runs the newest code that is not newer than itself. */
inline bool runs_sm80_code(int compute_capability)
{
    bool has_code = false;
    for (int architecture : {__CUDA_ARCH_LIST__}) {
        has_code |= architecture >= 800 && architecture <= 10 * compute_capability;
    }
    return has_code;
}

DEVICE_INLINE uint32_t shared_address(const void *pointer)
{
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/* Starts to copy 16 bytes to shared memory, or else to write zeros there. */
DEVICE_INLINE void start_copy([[maybe_unused]] void *target, [[maybe_unused]] const void *source,
                              [[maybe_unused]] bool exists)
{
    SM80_INSTRUCTION("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)),
                     "l"(source), "r"(exists ? 16 : 0)
                     : "memory");
}

DEVICE_INLINE void end_copy_group()
{
    SM80_INSTRUCTION("cp.async.commit_group;" ::: "memory");
}

/* Waits for this thread's groups of copies, but for the latest few. */
template <int LATEST_COUNT> DEVICE_INLINE void await_copy_groups()
{
    SM80_INSTRUCTION("cp.async.wait_group %0;" ::"n"(LATEST_COUNT) : "memory");
}

/* Reads four matrices of 8 rows of 16 bytes from shared memory. Each lane points to one row, and
 * gets from each matrix the word at its own row and place. Transposing is by 16-bit elements. */
template <bool TRANSPOSES> DEVICE_INLINE words<4> load_matrices([[maybe_unused]] const void *row)
{
    words<4> result{};
#define LOAD_MATRICES(form)                                                                     \
    SM80_INSTRUCTION("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                     : "=r"(result.lanes[0]), "=r"(result.lanes[1]), "=r"(result.lanes[2]),     \
                       "=r"(result.lanes[3])                                                    \
                     : "r"(shared_address(row))                                                 \
                     : "memory")
    if constexpr (TRANSPOSES) {
        LOAD_MATRICES(".trans");
    } else {
        LOAD_MATRICES("");
    }
#undef LOAD_MATRICES
    return result;
}

/* sums[16, 8] += left[16, 32 bytes] * right[8, 32 bytes] transposed. A float counts as its TF32
 * part. */
template <typename T>
DEVICE_INLINE void multiply_tiles([[maybe_unused]] floats<4> &sums,
                                  [[maybe_unused]] const words<4> &left,
                                  [[maybe_unused]] const words<2> &right)
{
#define MULTIPLY_TILES(shape, type)                                                    \
    SM80_INSTRUCTION("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "   \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                     : "+f"(sums.lanes[0]), "+f"(sums.lanes[1]), "+f"(sums.lanes[2]),  \
                       "+f"(sums.lanes[3])                                             \
                     : "r"(left.lanes[0]), "r"(left.lanes[1]), "r"(left.lanes[2]),     \
                       "r"(left.lanes[3]), "r"(right.lanes[0]), "r"(right.lanes[1]))
    if constexpr (std::is_same_v<T, float>) {
        MULTIPLY_TILES("m16n8k8", "tf32");
    } else if constexpr (std::is_same_v<T, __half>) {
        MULTIPLY_TILES("m16n8k16", "f16");
    } else {
        MULTIPLY_TILES("m16n8k16", "bf16");
    }
#undef MULTIPLY_TILES
}

/* Keeps the compiler from moving the work on a value out of a loop, into more registers. */
DEVICE_INLINE uint32_t pinned(uint32_t value)
{
    asm volatile("" : "+r"(value));
    return value;
}

DEVICE_INLINE int warp_minimum(int value)
{
    SM80_INSTRUCTION("redux.sync.min.s32 %0, %0, 0xffffffff;" : "+r"(value));
    return value;
}

#else
inline bool runs_sm80_code(int compute_capability)
{
    return compute_capability >= 80;
}

inline uint32_t pinned(uint32_t value)
{
    return value;
}

void start_copy(void *target, const void *source, bool exists);
void end_copy_group();
template <int LATEST_COUNT> void await_copy_groups();
template <bool TRANSPOSES> words<4> load_matrices(const void *row);
template <typename T>
void multiply_tiles(floats<4> &sums, const words<4> &left, const words<2> &right);
int warp_minimum(int value);
#endif

template <typename To, typename From> DEVICE_INLINE To cast_bits(const From &from)
{
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(static_cast<void *>(&to), static_cast<const void *>(&from), sizeof to);
    return to;
}

template <int COUNT> struct tf32_parts {
    words<COUNT> high;
    words<COUNT> low; /* NaN for an infinity */
};

template <int COUNT> DEVICE_INLINE tf32_parts<COUNT> split_into_tf32(const words<COUNT> &numbers)
{
    constexpr uint32_t TF32_BITS = 0xFFFFE000;
    auto high = make_pack<COUNT>([&](int i) { return numbers.lanes[i] & TF32_BITS; });
    return {high, make_pack<COUNT>([&](int i) {
                return cast_bits<uint32_t>(cast_bits<float>(numbers.lanes[i]) -
                                           cast_bits<float>(high.lanes[i]));
            })};
}

/* As multiply_tiles(), but floats keep about 20 of their bits, by three products of their parts. */
template <typename T>
DEVICE_INLINE void multiply_whole_tiles(floats<4> &sums, const words<4> &left,
                                        const words<2> &right)
{
    if constexpr (std::is_same_v<T, float>) {
        tf32_parts<4> left_parts = split_into_tf32(left);
        tf32_parts<2> right_parts = split_into_tf32(right);
        multiply_tiles<T>(sums, left_parts.low, right_parts.high);
        multiply_tiles<T>(sums, left_parts.high, right_parts.low);
        multiply_tiles<T>(sums, left_parts.high, right_parts.high);
    } else {
        multiply_tiles<T>(sums, left, right);
    }
}
