/* Intel's AMX: eight tile registers, and products of whole tiles. Only kernels of 16 lanes use it.
 * The tests define EMULATES_EXTENSIONS, and run the same kernels on tests/extensions/.
 *
 * The configuration belongs to a thread, so a kernel calls amx_configure() on each thread before
 * its first tile, and amx_release() after its last. A tile's number must be a constant expression.
 *
 * A product adds left[m][k] times right[k][n] to sums[m][n]. Every element has four bytes: in
 * `left` and `right` it is two bf16 numbers or four bytes, which lie together along the depth. */
#pragma once

#include <stdint.h>

enum {
    AMX_TILE_COUNT = 8,
    AMX_ROWS = 16,
    AMX_ROW_BYTES = 64,
    AMX_TILE_BYTES = AMX_ROWS * AMX_ROW_BYTES,
};

/* As LDTILECFG reads it. An unused tile has neither rows nor bytes. */
struct amx_configuration {
    _Alignas(64) uint8_t palette;
    uint8_t start_row;
    uint8_t reserved[14];
    uint16_t row_bytes[16];
    uint8_t row_counts[16];
};

enum amx_product {
    AMX_BF16,            /* TDPBF16PS */
    AMX_SIGNED_SIGNED,   /* TDPBSSD */
    AMX_UNSIGNED_SIGNED, /* TDPBUSD: `left` is unsigned */
};

#ifdef EMULATES_EXTENSIONS

void amx_configure(const struct amx_configuration *configuration);
void amx_release(void);
void amx_zero(int tile);
void amx_load(int tile, const void *source, int64_t stride_bytes);
void amx_store(int tile, void *target, int64_t stride_bytes);
void amx_multiply(enum amx_product product, int sums, int left, int right);

#define amx_load_once amx_load

#else

/* GCC 12's intrinsics do not tell the compiler what memory they read, and so let it drop the stores
 * that fill a configuration or a tile. */
static inline void amx_configure(const struct amx_configuration *configuration)
{
    __asm__ volatile("ldtilecfg %0" : : "m"(*configuration));
}

static inline void amx_release(void)
{
    __asm__ volatile("tilerelease");
}

#define amx_zero(tile) __asm__ volatile("tilezero %%tmm%c0" : : "i"(tile))

/* NOLINTBEGIN(bugprone-macro-parentheses): the instruction is a string literal */
#define AMX_MOVE(instruction, tile, address, stride_bytes)                                   \
    __asm__ volatile(instruction                                                             \
                     :                                                                       \
                     : "i"(tile), "r"((const void *)(address)), "r"((int64_t){stride_bytes}) \
                     : "memory")
/* NOLINTEND(bugprone-macro-parentheses) */

#define amx_load(tile, source, stride_bytes) \
    AMX_MOVE("tileloadd (%1,%2,1), %%tmm%c0", tile, source, stride_bytes)

/* For data that is not read again soon, and should not displace what is from the L1 cache. */
#define amx_load_once(tile, source, stride_bytes) \
    AMX_MOVE("tileloaddt1 (%1,%2,1), %%tmm%c0", tile, source, stride_bytes)

#define amx_store(tile, target, stride_bytes) \
    AMX_MOVE("tilestored %%tmm%c0, (%1,%2,1)", tile, target, stride_bytes)

#define INSTRUCTION_FOR_AMX_BF16 "tdpbf16ps"
#define INSTRUCTION_FOR_AMX_SIGNED_SIGNED "tdpbssd"
#define INSTRUCTION_FOR_AMX_UNSIGNED_SIGNED "tdpbusd"

#define amx_multiply(product, sums, left, right)                               \
    __asm__ volatile(INSTRUCTION_FOR_##product " %%tmm%c2, %%tmm%c1, %%tmm%c0" \
                     :                                                         \
                     : "i"(sums), "i"(left), "i"(right))

#endif

/* Gives all eight tiles their largest shape, and zeroes them. */
static inline void amx_configure_full_tiles(void)
{
    static const struct amx_configuration full = {
        .palette = 1,
        .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
        .row_counts = {16, 16, 16, 16, 16, 16, 16, 16},
    };
    amx_configure(&full);
}
