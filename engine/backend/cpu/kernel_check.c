#include "engine/backend/cpu/kernel_check.h"

#include "engine/backend/cpu/cpu_backend.h"
#include "engine/core/allocate.h"
#include "kernels/cpu/chains/chain_geometry.h"
#include "kernels/spatial_index.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Not from host_memory(), so that --memory-limit has no say in the choice of kernels. */
static void *allocate_aligned(size_t size_bytes)
{
    return aligned_alloc(BUFFER_ALIGNMENT_BYTES,
                         (size_bytes / BUFFER_ALIGNMENT_BYTES + 1) * BUFFER_ALIGNMENT_BYTES);
}

/* From -1 to 1. */
static float *draw_numbers(int64_t count, enum precision precision)
{
    float *numbers = allocate_aligned((size_t)count * sizeof(float));
    int dropped_bit_count = precision == PRECISION_BF16 ? 56 : 40;
    uint64_t state = (uint64_t)count;
    for (int64_t i = 0; numbers && i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        numbers[i] = (float)(state >> dropped_bit_count << dropped_bit_count) * 0x1p-63F - 1;
    }
    return numbers;
}

static bool numbers_agree(const float *actual, const float *expected, int64_t count, double bound)
{
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        squares += (double)expected[i] * expected[i];
    }
    double most_difference = bound * sqrt(squares / (double)count);
    bool agrees = true;
    for (int64_t i = 0; i < count; i++) {
        agrees &= fabsf(actual[i] - expected[i]) <= most_difference;
    }
    return agrees;
}

/* The operands' weight is plain. */
static bool run_gemm(struct gemm_kernel kernel, struct gemm_geometry geometry,
                     struct gemm_operands operands)
{
    geometry.method = kernel.method;
    void *packed = allocate_aligned(kernel.kernels->packed_weight_bytes(&geometry));
    void *scratch = allocate_aligned(kernel.kernels->gemm_scratch_bytes(&geometry, 1));
    bool has_memory = packed && scratch && operands.output;
    if (has_memory) {
        kernel.kernels->pack_weight(&geometry, operands.weight, packed, 1);
        operands.weight = packed;
        kernel.kernels->gemm(&geometry, &operands, scratch, 1);
    }
    free(packed);
    free(scratch);
    return has_memory;
}

bool gemm_kernels_agree(struct gemm_kernel tried, struct gemm_kernel plain,
                        struct gemm_geometry geometry, enum precision precision, double bound)
{
    const struct spatial_geometry *space = &geometry.space;
    int64_t input_count = space->batch * space->channels;
    int64_t weight_count = geometry.filter_count * space->channels / geometry.group_count;
    for (int slot = 0; slot < SPATIAL_AXES; slot++) {
        input_count *= space->axes[slot].input_size;
        weight_count *= space->axes[slot].window_size;
    }
    int64_t output_count = output_pixel_count(space) * geometry.filter_count;
    float *input = draw_numbers(input_count, precision);
    float *weight = draw_numbers(weight_count, precision);
    float *addends = draw_numbers(output_count, precision);
    float *actual = draw_numbers(output_count, precision);
    float *expected = draw_numbers(output_count, precision);
    struct gemm_operands operands = {
        .input = input, .weight = weight, .bias = addends, .residual = addends, .output = actual};
    bool agrees = input && weight && addends && run_gemm(tried, geometry, operands);
    operands.output = expected;
    agrees = agrees && run_gemm(plain, geometry, operands) &&
             numbers_agree(actual, expected, output_count, bound);
    free(input);
    free(weight);
    free(addends);
    free(actual);
    free(expected);
    return agrees;
}

bool attention_kernels_agree(struct gemm_kernel tried, struct gemm_kernel plain, double bound)
{
    const int64_t length = 81;
    const int64_t width = 48;
    const int64_t count = length * width;
    struct head_strides strides = {.row = width, .column = 1};
    struct attention_geometry geometry = {
        .sequence_count = 1,
        .head_count = 1,
        .key_head_count = 1,
        .head_width = width,
        .value_width = width,
        .query_count = length,
        .key_count = length,
        .query = strides,
        .key = strides,
        .value = strides,
        .output = strides,
        .keys_before = UNLIMITED_KEYS,
        .keys_after = UNLIMITED_KEYS,
        .scale = 0.25F,
    };
    float *numbers = draw_numbers(5 * count, PRECISION_BF16); /* three inputs and two outputs */
    bool has_memory = numbers != NULL;
    for (int i = 0; i < 2 && has_memory; i++) {
        struct gemm_kernel kernel = i ? plain : tried;
        float *scratch =
            allocate_aligned(kernel.kernels->attention_scratch_bytes(&geometry, kernel.method, 1));
        has_memory = scratch != NULL;
        struct attention_operands operands = {numbers, numbers + count, numbers + 2 * count,
                                              .output = numbers + (3 + i) * count};
        if (has_memory) {
            kernel.kernels->attention(&geometry, kernel.method, &operands, scratch, 1);
        }
        free(scratch);
    }
    bool agrees =
        has_memory && numbers_agree(numbers + 3 * count, numbers + 4 * count, count, bound);
    free(numbers);
    return agrees;
}

/* The operands' weights are plain. */
static bool run_chain(const struct cpu_kernels *kernels, const struct gemm_geometry layers[3],
                      const struct gemm_operands operands[3])
{
    bool has_memory = true;
    struct chain_geometry chain = {
        .expansion = &layers[0],
        .window = &layers[1].space,
        .activation = layers[1].activation,
        .projection = &layers[2],
    };
    struct chain_operands packed = {operands[0], operands[1], operands[2], NULL};
    struct gemm_operands *parts[] = {&packed.expansion, &packed.window, &packed.projection};
    void *weights[3];
    for (int i = 0; i < 3; i++) {
        weights[i] = allocate_aligned(kernels->packed_weight_bytes(&layers[i]));
        has_memory &= weights[i] != NULL;
        if (weights[i]) {
            kernels->pack_weight(&layers[i], operands[i].weight, weights[i], 1);
        }
        parts[i]->weight = weights[i];
    }
    void *scratch = allocate_aligned(kernels->chain_scratch_bytes(&chain, 1));
    has_memory &= scratch != NULL;
    if (has_memory) {
        kernels->chain(&chain, &packed, scratch, 1);
    }
    for (int i = 0; i < 3; i++) {
        free(weights[i]);
    }
    free(scratch);
    return has_memory;
}

bool chain_kernels_agree(const struct cpu_kernels *tried, const struct cpu_kernels *plain,
                         double bound)
{
    const int64_t side = 29;
    const int64_t width = 48;
    const int64_t filter_count = 11;
    const int64_t count = side * side * width; /* enough for any of the tensors */
    struct gemm_geometry layers[] = {
        sample_convolution(side, 8, width, 1, 1),
        sample_convolution(side, width, width, 3, 1),
        sample_convolution(side, width, filter_count, 1, 1),
    };
    layers[0].activation = layers[1].activation = (struct activation){ACTIVATION_SWISH, .alpha = 1};
    layers[0].method = layers[2].method = GEMM_DIRECT;
    layers[1].method = GEMM_DEPTHWISE;
    layers[1].group_count = width;

    /* The input, the three layers' outputs, and room for the second answer. */
    float *numbers = draw_numbers(5 * count, PRECISION_FP32);
    if (!numbers) {
        return false;
    }
    struct gemm_operands operands[3];
    for (int i = 0; i < 3; i++) {
        operands[i] = (struct gemm_operands){.input = numbers + i * count,
                                             .weight = numbers + i,
                                             .bias = numbers + width + i,
                                             .output = numbers + (i + 1) * count};
    }
    bool has_run = run_chain(tried, layers, operands);
    operands[2].output = numbers + 4 * count;
    for (int i = 0; i < 3 && has_run; i++) {
        has_run = run_gemm((struct gemm_kernel){plain, layers[i].method}, layers[i], operands[i]);
    }
    bool agrees = has_run && numbers_agree(numbers + 3 * count, numbers + 4 * count,
                                           side * side * filter_count, bound);
    free(numbers);
    return agrees;
}

struct gemm_geometry sample_convolution(int64_t side, int64_t channels, int64_t filter_count,
                                        int64_t window_size, int64_t stride)
{
    int64_t padding = window_size / 2;
    struct spatial_axis point = {
        .input_size = 1, .output_size = 1, .window_size = 1, .stride = 1, .dilation = 1};
    struct spatial_axis axis = {
        .input_size = side,
        .output_size = (side + 2 * padding - window_size) / stride + 1,
        .window_size = window_size,
        .stride = stride,
        .dilation = 1,
        .pad_before = padding,
        .pad_after = padding,
    };
    return (struct gemm_geometry){
        .space = {1, channels, {point, axis, axis}},
        .filter_count = filter_count,
        .group_count = 1,
    };
}

void cpu_note_fallback(struct backend *backend, const char *kernels_name, const char *reason)
{
    struct cpu_backend *cpu = (struct cpu_backend *)backend;
    snprintf(cpu->fallback_note, sizeof cpu->fallback_note, "going on without %s: %s", kernels_name,
             reason);
}

const char *cpu_fallback_note(const struct backend *backend)
{
    const char *note = ((const struct cpu_backend *)backend)->fallback_note;
    return *note ? note : NULL;
}

/* Both methods have the same exact sums. The sizes take in whole and partial tiles. Attention is in
 * bf16. */
bool amx_agrees_in_int8(const struct cpu_kernels *kernels)
{
    return gemm_kernels_agree((struct gemm_kernel){kernels, GEMM_INT8_AMX},
                              (struct gemm_kernel){kernels, GEMM_INT8},
                              sample_convolution(9, 19, 101, 3, 1), PRECISION_INT8, 1e-5) &&
           amx_bf16_agrees(kernels);
}

/* What each precision uses of AMX, and the check that it must pass. */
static const struct {
    unsigned feature;
    bool (*agrees)(const struct cpu_kernels *kernels);
} amx_uses[PRECISION_COUNT] = {
    [PRECISION_FP32] = {CPU_AMX_BF16, amx_split_agrees},
    [PRECISION_BF16] = {CPU_AMX_BF16, amx_bf16_agrees},
    [PRECISION_INT8] = {CPU_AMX, amx_agrees_in_int8},
};

void cpu_check_amx(struct backend *backend)
{
    struct cpu_backend *cpu = (struct cpu_backend *)backend;
    if (!amx_uses[backend->precision].agrees(cpu->kernels)) {
        cpu_note_fallback(backend, "AMX", "its answers differ from the plain kernels'");
        return;
    }
    cpu->features |= amx_uses[backend->precision].feature;
    backend->may_split_products = backend->precision == PRECISION_FP32;
    snprintf(backend->description, sizeof backend->description, "%s kernels with AMX",
             cpu->kernels->name);
}

void cpu_admit_amx(struct backend *backend)
{
    if (amx_uses[backend->precision].feature & ~cpu_features()) {
        return;
    }
    if (!cpu_request_amx()) {
        char reason[96];
        snprintf(reason, sizeof reason, "Linux does not permit it (%s)", strerror(errno));
        cpu_note_fallback(backend, "AMX", reason);
        return;
    }
    cpu_check_amx(backend);
}

void cpu_take_kernels_of(struct backend *backend, const struct backend *original)
{
    struct cpu_backend *cpu = (struct cpu_backend *)backend;
    const struct cpu_backend *source = (const struct cpu_backend *)original;
    cpu->kernels = source->kernels;
    cpu->features = source->features;
    cpu->rounds_narrow_layers = source->rounds_narrow_layers;
}
