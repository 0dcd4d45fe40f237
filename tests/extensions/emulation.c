/* AMX and AVX-512 BF16 in plain C, by the descriptions in Intel's Software Developer's Manual.
 * A fault raises the signal that Linux would send: SIGSEGV for #GP, and SIGILL for #UD. */
#include "kernels/cpu/extensions/amx.h"
#include "kernels/cpu/extensions/bf16_emulation.h"

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum {
    ROW_WORDS = AMX_ROW_BYTES / sizeof(uint32_t)
};

static _Thread_local struct amx_configuration current;
static _Thread_local uint32_t tiles[AMX_TILE_COUNT][AMX_ROWS][ROW_WORDS];

static void require(bool condition, int signal_number, const char *rule)
{
    if (!condition) {
        fprintf(stderr, "AMX faults unless %s\n", rule);
        signal(signal_number, SIG_DFL); /* a sanitizer would catch it, and exit */
        raise(signal_number);
    }
}

void amx_release(void)
{
    memset(&current, 0, sizeof current);
    memset(tiles, 0, sizeof tiles);
}

void amx_configure(const struct amx_configuration *configuration)
{
    require(configuration->palette <= 1, SIGSEGV, "the palette is 0 or 1");
    amx_release();
    if (configuration->palette == 0) {
        return;
    }
    for (size_t i = 0; i < sizeof configuration->reserved; i++) {
        require(configuration->reserved[i] == 0, SIGSEGV, "the reserved bytes are zero");
    }
    for (int tile = 0; tile < (int)sizeof configuration->row_counts; tile++) {
        int row_count = configuration->row_counts[tile];
        int row_bytes = configuration->row_bytes[tile];
        require(row_count <= AMX_ROWS && row_bytes <= AMX_ROW_BYTES, SIGSEGV, "each tile fits");
        require(!row_count == !row_bytes, SIGSEGV, "a tile has both rows and bytes, or neither");
        require(tile < AMX_TILE_COUNT || !row_count, SIGSEGV, "only eight tiles have a shape");
    }
    current = *configuration;
}

static void require_shape(int tile)
{
    require(tile >= 0 && tile < AMX_TILE_COUNT && current.row_counts[tile] > 0, SIGILL,
            "this thread has configured the tile");
}

static void require_words(int tile)
{
    require_shape(tile);
    require(current.row_bytes[tile] % 4 == 0, SIGILL, "a row's bytes are a multiple of four");
}

void amx_zero(int tile)
{
    require_shape(tile);
    memset(tiles[tile], 0, sizeof tiles[tile]);
    current.start_row = 0;
}

static int take_start_row(int tile)
{
    int row = current.start_row;
    require_words(tile);
    require(row < current.row_counts[tile], SIGILL, "the start row is in the tile");
    current.start_row = 0;
    return row;
}

void amx_load(int tile, const void *source, int64_t stride_bytes)
{
    for (int row = take_start_row(tile); row < current.row_counts[tile]; row++) {
        memcpy(tiles[tile][row], (const char *)source + row * stride_bytes,
               current.row_bytes[tile]);
    }
}

void amx_store(int tile, void *target, int64_t stride_bytes)
{
    for (int row = take_start_row(tile); row < current.row_counts[tile]; row++) {
        memcpy((char *)target + row * stride_bytes, tiles[tile][row], current.row_bytes[tile]);
    }
}

/* The arithmetic is on bits. It takes a denormal number as zero, and gives zero for one. */
static inline float flushed(uint32_t bits)
{
    bits &= bits & 0x7f800000 ? UINT32_MAX : 0x80000000;
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* A double holds the product exactly, and is long enough that rounding twice changes nothing. */
static inline uint32_t multiply_add(uint32_t left, uint32_t right, uint32_t addend)
{
    float sum = (float)((double)flushed(left) * flushed(right) + flushed(addend));
    uint32_t bits;
    memcpy(&bits, &sum, sizeof bits);
    return bits & 0x7f800000 ? bits : bits & 0x80000000;
}

static inline uint32_t add(uint32_t left, uint32_t right)
{
    const uint32_t one = 0x3f800000;
    return multiply_add(left, one, right);
}

/* The even and the odd elements are summed apart, each from zero. */
static void multiply_bf16_row(uint32_t *sums, const uint32_t *left, int right, int depth)
{
    uint32_t even[ROW_WORDS] = {0};
    uint32_t odd[ROW_WORDS] = {0};
    for (int k = 0; k < depth; k++) {
        const uint32_t *pairs = tiles[right][k];
        for (int n = 0; n < ROW_WORDS; n++) {
            even[n] = multiply_add(left[k] << 16, pairs[n] << 16, even[n]);
            odd[n] = multiply_add(left[k] & 0xffff0000, pairs[n] & 0xffff0000, odd[n]);
        }
    }
    for (int n = 0; n < ROW_WORDS; n++) {
        sums[n] = add(sums[n], add(even[n], odd[n]));
    }
}

/* The sums wrap. */
static void multiply_int8_row(uint32_t *sums, const uint32_t *left, int right, int depth,
                              bool is_left_signed)
{
    for (int k = 0; k < depth; k++) {
        const uint32_t *quads = tiles[right][k];
        for (int shift = 0; shift < 32; shift += 8) {
            uint32_t byte = left[k] >> shift & 0xff;
            uint32_t factor = is_left_signed ? (byte ^ 0x80) - 0x80 : byte;
            for (int n = 0; n < ROW_WORDS; n++) {
                sums[n] += factor * (((quads[n] >> shift & 0xff) ^ 0x80) - 0x80);
            }
        }
    }
}

void amx_multiply(enum amx_product product, int sums, int left, int right)
{
    require_words(sums);
    require_words(left);
    require_words(right);
    require(sums != left && sums != right && left != right, SIGILL, "a product has three tiles");
    int depth = current.row_counts[right];
    require(current.row_counts[sums] == current.row_counts[left] &&
                current.row_bytes[sums] == current.row_bytes[right] &&
                current.row_bytes[left] == 4 * depth,
            SIGILL, "the shapes of a product agree");
    for (int m = 0; m < current.row_counts[sums]; m++) {
        if (product == AMX_BF16) {
            multiply_bf16_row(tiles[sums][m], tiles[left][m], right, depth);
        } else {
            multiply_int8_row(tiles[sums][m], tiles[left][m], right, depth,
                              product == AMX_SIGNED_SIGNED);
        }
    }
    current.start_row = 0;
}

void emulate_bf16_rounding(const uint32_t numbers[BF16_LANES], uint16_t rounded[BF16_LANES])
{
    for (int n = 0; n < BF16_LANES; n++) {
        uint32_t bits = numbers[n];
        if ((bits & 0x7fffffff) > 0x7f800000) {
            bits |= 0x400000; /* a NaN becomes quiet */
        } else if (bits & 0x7f800000) {
            bits += 0x7fff + (bits >> 16 & 1);
        } else {
            bits &= 0x80000000;
        }
        rounded[n] = (uint16_t)(bits >> 16);
    }
}

/* Unlike AMX, it adds each product to the sum in turn, the odd one first. */
void emulate_bf16_products(uint32_t sums[restrict BF16_LANES], const uint32_t left[BF16_LANES],
                           const uint32_t right[BF16_LANES])
{
    for (int n = 0; n < BF16_LANES; n++) {
        uint32_t sum = multiply_add(left[n] & 0xffff0000, right[n] & 0xffff0000, sums[n]);
        sums[n] = multiply_add(left[n] << 16, right[n] << 16, sum);
    }
}
