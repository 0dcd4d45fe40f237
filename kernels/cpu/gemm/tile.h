/* The block of sums that a GEMM keeps in registers, and how it is finished and stored. */
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/cpu/vector.h"
#include "kernels/spatial_index.h"

#include <math.h>

/* A tile's sums, with its operands, fill the registers: 32 if this is defined, and otherwise 16. */
#if LANES == 16 || defined(HAS_NEON)
#define HAS_32_REGISTERS
#endif

enum {
    TILE_ROWS = 6,
#ifdef HAS_32_REGISTERS
    TILE_VECTORS = 4,
#else
    TILE_VECTORS = 2,
#endif
    PANEL_WIDTH = TILE_VECTORS * LANES,
    CACHE_LINE_BYTES = 64,
};

/* Sums stay in registers only if every loop over them is unrolled. */
#ifdef __SANITIZE_ADDRESS__ /* see VECTOR_INLINE */
#define UNROLLED
#elif defined(__clang__)
/* Given a count, it unrolls by that before inlining, and leaves the rest of the loop for good. */
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared, not evaluated */
#ifdef __SANITIZE_ADDRESS__ /* see VECTOR_INLINE */
#define FOR_EACH_UP_TO(i, count) for (int i = 0; i < (count); i++)
#else
#define FOR_EACH_UP_TO(i, count) _Pragma("GCC unroll 32") for (int i = 0; i < (count); i++)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

/* These two hide where a value came from. GCC would otherwise load a vector again for each use,
 * and spend a register on each offset from a pointer. */
VECTOR_INLINE floats in_register(floats x)
{
#if defined(HAS_AVX512) || defined(HAS_AVX2)
    __asm__("" : "+v"(x));
#endif
    return x;
}

VECTOR_INLINE float *opaque(const float *pointer)
{
    float *same;
    __asm__("" : "=r"(same) : "0"(pointer));
    return same;
}

/* Calls kernel(rows, vectors, ...) with the first two as constants, so that it can unroll. */
#define CALL_FOR_TILE(kernel, row_count, vector_count, ...)             \
    switch (row_count) {                                                \
    case 1:                                                             \
        CALL_FOR_VECTORS(kernel, 1, vector_count, __VA_ARGS__);         \
        break;                                                          \
    case 2:                                                             \
        CALL_FOR_VECTORS(kernel, 2, vector_count, __VA_ARGS__);         \
        break;                                                          \
    case 3:                                                             \
        CALL_FOR_VECTORS(kernel, 3, vector_count, __VA_ARGS__);         \
        break;                                                          \
    case 4:                                                             \
        CALL_FOR_VECTORS(kernel, 4, vector_count, __VA_ARGS__);         \
        break;                                                          \
    case 5:                                                             \
        CALL_FOR_VECTORS(kernel, 5, vector_count, __VA_ARGS__);         \
        break;                                                          \
    default:                                                            \
        CALL_FOR_VECTORS(kernel, TILE_ROWS, vector_count, __VA_ARGS__); \
    }

#ifdef HAS_32_REGISTERS
#define CALL_FOR_VECTORS(kernel, rows, vector_count, ...) \
    ((vector_count) == 4   ? kernel(rows, 4, __VA_ARGS__) \
     : (vector_count) == 3 ? kernel(rows, 3, __VA_ARGS__) \
     : (vector_count) == 2 ? kernel(rows, 2, __VA_ARGS__) \
                           : kernel(rows, 1, __VA_ARGS__))
#else
#define CALL_FOR_VECTORS(kernel, rows, vector_count, ...) \
    ((vector_count) == 2 ? kernel(rows, 2, __VA_ARGS__) : kernel(rows, 1, __VA_ARGS__))
#endif

/* Where activation(sums + bias + addend) goes. */
struct target {
    float *output;
    int64_t stride; /* between rows */
    int64_t width;
    const float *bias;   /* may be NULL */
    const float *addend; /* may be NULL, or the output; it has the output's stride */
    struct activation activation;
};

static inline struct target target_at(struct target target, int64_t row, int64_t column)
{
    target.output += row * target.stride + column;
    target.addend = target.addend ? target.addend + row * target.stride + column : NULL;
    target.bias = target.bias ? target.bias + column : NULL;
    target.width = lesser(PANEL_WIDTH, target.width - column);
    return target;
}

/* These activations are applied to the sums in their registers. */
static inline bool is_clamp(struct activation activation)
{
    return activation.kind == ACTIVATION_RELU || activation.kind == ACTIVATION_CLAMP;
}

VECTOR_INLINE floats clamp_as(struct activation activation, floats x)
{
    bool is_relu = activation.kind == ACTIVATION_RELU;
    return at_most(at_least(x, splat(is_relu ? 0 : activation.alpha)),
                   splat(is_relu ? INFINITY : activation.beta));
}

/* Stores one vector of sums, of which `count` lanes are wanted. Call finish_rows() afterwards. */
VECTOR_INLINE void store_sums(const struct target *target, int64_t row, int64_t column,
                              int64_t count, floats sums)
{
    int64_t place = row * target->stride + column;
    if (target->bias) {
        sums += load_up_to(target->bias + column, count, 0);
    }
    if (target->addend) {
        sums += load_up_to(target->addend + place, count, 0);
    }
    if (is_clamp(target->activation)) {
        sums = clamp_as(target->activation, sums);
    }
    store_up_to(target->output + place, count, sums);
}

/* Applies an activation that store_sums() leaves out, while the rows are still in the cache. */
static inline void finish_rows(const struct target *target, int64_t first_row, int64_t row_count)
{
    if (target->activation.kind != ACTIVATION_NONE && !is_clamp(target->activation)) {
        float *first = target->output + first_row * target->stride;
        activate_rows(target->activation, first, first,
                      (struct rows){row_count, target->width, target->stride});
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared, not evaluated */
#define FOR_EACH_SUM(r, v)         \
    UNROLLED                       \
    for (int r = 0; r < rows; r++) \
        UNROLLED                   \
    for (int v = 0; v < vectors; v++)
/* NOLINTEND(bugprone-macro-parentheses) */

#ifdef HAS_NEON
/* Runs an instruction that adds to `sum` the products of `x` and one lane of `factors`. It is in
 * assembly, because GCC reorders the intrinsics until the sums spill. */
#define ADD_BY_LANE(instruction, sum, x, factors, lane)                         \
    switch (lane) {                                                             \
    case 0:                                                                     \
        __asm__ volatile(instruction "[0]" : "+w"(sum) : "w"(x), "w"(factors)); \
        break;                                                                  \
    case 1:                                                                     \
        __asm__ volatile(instruction "[1]" : "+w"(sum) : "w"(x), "w"(factors)); \
        break;                                                                  \
    case 2:                                                                     \
        __asm__ volatile(instruction "[2]" : "+w"(sum) : "w"(x), "w"(factors)); \
        break;                                                                  \
    default:                                                                    \
        __asm__ volatile(instruction "[3]" : "+w"(sum) : "w"(x), "w"(factors)); \
    }
#endif

/* Does store_sums() for a whole tile, with its branches outside the loops. */
VECTOR_INLINE void store_tile(int rows, int vectors, const struct target *target, int64_t first_row,
                              floats sums[TILE_ROWS][TILE_VECTORS])
{
    int64_t stride = target->stride;
    int64_t last_count = target->width - (vectors - 1) * LANES;
    if (target->bias) {
        FOR_EACH_SUM (r, v) {
            sums[r][v] +=
                load_up_to(target->bias + v * LANES, v == vectors - 1 ? last_count : LANES, 0);
        }
    }
    if (target->addend) {
        const float *addend = target->addend + first_row * stride;
        FOR_EACH_SUM (r, v) {
            sums[r][v] += load_up_to(addend + r * stride + v * LANES,
                                     v == vectors - 1 ? last_count : LANES, 0);
        }
    }
    if (is_clamp(target->activation)) {
        FOR_EACH_SUM (r, v) {
            sums[r][v] = clamp_as(target->activation, sums[r][v]);
        }
    }
    float *output = target->output + first_row * stride;
    FOR_EACH_SUM (r, v) {
        store_up_to(output + r * stride + v * LANES, v == vectors - 1 ? last_count : LANES,
                    sums[r][v]);
    }
}

/* Takes a cache line from the core that used it last. Older x86 cores ignore the instruction. */
VECTOR_INLINE void prefetch_to_write(const float *place)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*place));
#else
    __builtin_prefetch(place, 1);
#endif
}

/* Asks for the memory that store_tile() will touch, so that it arrives during the sums. */
VECTOR_INLINE void prefetch_tile(int rows, int vectors, const struct target *target,
                                 int64_t first_row)
{
    bool has_other_addend = target->addend && target->addend != target->output;
    FOR_EACH_SUM (r, v) {
        int64_t place = (first_row + r) * target->stride + v * LANES;
        if (v * sizeof(floats) % CACHE_LINE_BYTES == 0) {
            prefetch_to_write(target->output + place);
            if (has_other_addend) {
                __builtin_prefetch(target->addend + place);
            }
        }
    }
}

/* Memory to bring into the second-level cache, a little at each step of a loop. Weights come from
 * main memory, and would otherwise be waited for. */
struct prefetch {
    uintptr_t address;
    uintptr_t step_bytes;
};

static inline struct prefetch spread_prefetch(const void *start, int64_t size_bytes,
                                              int64_t step_count)
{
    int64_t step_bytes = step_count ? divide_up(size_bytes, step_count) : 0;
    return (struct prefetch){(uintptr_t)start, (uintptr_t)lesser(step_bytes, CACHE_LINE_BYTES)};
}

VECTOR_INLINE void prefetch_step(struct prefetch *prefetch)
{
    __builtin_prefetch((const void *)prefetch->address, 0, 2); // NOLINT(performance-no-int-to-ptr)
    prefetch->address += prefetch->step_bytes;
}

/* Returns the row count of the next tile. The last two tiles split the rest evenly, as a tile of
 * one or two rows is slow. */
static inline int64_t next_tile_rows(int64_t remaining_count)
{
    if (remaining_count <= TILE_ROWS) {
        return remaining_count;
    }
    return remaining_count < 2 * TILE_ROWS ? (remaining_count + 1) / 2 : TILE_ROWS;
}
