/* The emulation against the manual's rules, and against this processor where it has the same
 * instructions. */
#include "kernels/cpu/extensions/amx.h"
#include "kernels/cpu/extensions/bf16_emulation.h"
#include "kernels/cpu/extensions/cpu_features.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

/* Sums of 2 by 3, from a depth of two words. */
static struct amx_configuration small = {
    .palette = 1, .row_bytes = {12, 8, 12}, .row_counts = {2, 2, 2}};

static void multiply_small(enum amx_product product, void *sums, const void *left,
                           const void *right)
{
    amx_configure(&small);
    amx_load(0, sums, 12);
    amx_load(1, left, 8);
    amx_load(2, right, 12);
    amx_multiply(product, 0, 1, 2);
    amx_store(0, sums, 12);
    amx_release();
}

Test(amx_emulation, multiplies_bytes_with_their_signs_and_wraps)
{
    const uint8_t left[2][8] = {{1, 2, 3, 4, 5, 6, 7, 8}, {255}};
    const int8_t right[2][3][4] = {{{1}, {0, 0, 0, -1}, {-128}}, {{0, 10}, {0}, {0, 0, 1}}};
    int32_t sums[2][3] = {{INT32_MAX}};
    multiply_small(AMX_UNSIGNED_SIGNED, sums, left, right);
    cr_expect_arr_eq(sums, ((int32_t[]){INT32_MIN + 60, -4, -121, 255, 0, -32640}), sizeof sums);
    memset(sums, 0, sizeof sums);
    multiply_small(AMX_SIGNED_SIGNED, sums, left, right);
    cr_expect_arr_eq(sums, ((int32_t[]){61, -4, -121, -1, 0, 128}), sizeof sums);
}

Test(amx_emulation, sums_even_and_odd_bf16_apart_and_flushes_denormals)
{
    enum {
        ONE = 0x3f80,
        HALF = 0x3f00,
        LARGE = 0x4c00, /* 2^25 */
        LEAST = 0x0080, /* 2^-126 */
        DENORMAL = 0x0040,
        MINUS = 0x8000,
    };
    const uint16_t left[2][4] = {{LARGE, ONE, MINUS | LARGE, ONE}, {DENORMAL, LEAST}};
    const uint16_t right[2][3][2] = {{{ONE, ONE}, {LARGE, 0}, {0, HALF}}, {{ONE, ONE}}};
    float sums[2][3] = {{0}, {0, 0, 0x1p-130F}};
    multiply_small(AMX_BF16, sums, left, right);
    cr_expect_arr_eq(sums, ((float[]){2, 0x1p50F, 0.5F, 0x1p-126F, 0, 0}), sizeof sums);
}

Test(amx_emulation, faults_on_a_tile_too_large, .signal = SIGSEGV)
{
    small.row_counts[1] = AMX_ROWS + 1;
    amx_configure(&small);
}

Test(amx_emulation, faults_on_a_reserved_byte, .signal = SIGSEGV)
{
    small.reserved[13] = 1;
    amx_configure(&small);
}

Test(amx_emulation, faults_on_shapes_that_disagree, .signal = SIGILL)
{
    amx_configure(&small);
    amx_multiply(AMX_BF16, 0, 2, 1);
}

Test(amx_emulation, faults_after_release, .signal = SIGILL)
{
    amx_configure_full_tiles();
    amx_release();
    amx_zero(0);
}

static void *configure(void *unused)
{
    amx_configure_full_tiles();
    return unused;
}

Test(amx_emulation, faults_if_only_another_thread_has_configured, .signal = SIGILL)
{
    pthread_t thread;
    pthread_create(&thread, NULL, configure, NULL);
    pthread_join(thread, NULL);
    amx_zero(0);
}

#ifdef __x86_64__
#include <immintrin.h>

/* Near 1, near the least normal number, near its square root, or anything. */
static uint32_t draw_word(uint64_t *state)
{
    const uint32_t kept[] = {0x81ff81ff, 0x81ff81ff, 0x81ff81ff, UINT32_MAX};
    const uint32_t set[] = {0x3e003e00, 0, 0x20002000, 0};
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return ((uint32_t)(*state >> 24) & kept[*state >> 62]) | set[*state >> 62];
}

static bool is_nan(uint32_t bits)
{
    return (bits & INT32_MAX) > 0x7f800000;
}

__attribute__((target("avx512f,avx512bw,avx512bf16"))) static int count_differences(uint64_t *state)
{
    uint32_t words[3][BF16_LANES];
    for (int i = 0; i < 3 * BF16_LANES; i++) {
        words[i % 3][i / 3] = draw_word(state);
    }
    __m512 sums = _mm512_loadu_ps(words[0]);
    uint16_t real_rounded[BF16_LANES];
    _mm256_storeu_si256((void *)real_rounded, (__m256i)_mm512_cvtneps_pbh(sums));
    uint32_t real_sums[BF16_LANES];
    _mm512_storeu_ps(real_sums, _mm512_dpbf16_ps(sums, (__m512bh)_mm512_loadu_ps(words[1]),
                                                 (__m512bh)_mm512_loadu_ps(words[2])));
    uint16_t rounded[BF16_LANES];
    emulate_bf16_rounding(words[0], rounded);
    emulate_bf16_products(words[0], words[1], words[2]);
    int count = memcmp(rounded, real_rounded, sizeof rounded) != 0;
    for (int n = 0; n < BF16_LANES; n++) {
        count += is_nan(real_sums[n]) ? !is_nan(words[0][n]) : real_sums[n] != words[0][n];
    }
    return count;
}

Test(bf16_emulation, gives_the_bits_that_the_processor_does)
{
    if (!(cpu_features() & CPU_AVX512_BF16)) {
        cr_skip_test("this processor lacks AVX-512 BF16");
    }
    uint64_t state = 1;
    int difference_count = 0;
    for (int i = 0; i < 20000; i++) {
        difference_count += count_differences(&state);
    }
    cr_expect_eq(difference_count, 0, "%d differ", difference_count);
}

Test(cpu_features, agree_with_the_compilers_own_detection)
{
    unsigned features = cpu_features();
    cr_expect_eq(!(features & CPU_AVX2), !__builtin_cpu_supports("avx2"));
    cr_expect_eq(!(features & CPU_AVX512), !__builtin_cpu_supports("avx512vl"));
    cr_expect_eq(!(features & CPU_AVX512_VNNI), !__builtin_cpu_supports("avx512vnni"));
    cr_expect_eq(!(features & CPU_AVX512_BF16), !__builtin_cpu_supports("avx512bf16"));
}
#endif
