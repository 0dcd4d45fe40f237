/* Each int8 method, on each set of kernels that this processor or the emulation runs it on. */
#include "engine/backend/cpu/cpu_backend.h"
#include "engine/backend/cpu/kernel_check.h"
#include "engine/core/allocate.h"
#include "kernels/spatial_index.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

extern const struct cpu_kernels kernels_wide;

static size_t list_kernels(struct gemm_kernel *list)
{
    size_t count = 0;
    list[count++] = (struct gemm_kernel){&kernels_wide, GEMM_INT8_AMX};
    const struct cpu_kernels *kernels;
    for (size_t rank = 0; (kernels = cpu_kernels_supported(rank)); rank++) {
        unsigned vnni = strcmp(kernels->name, "AVX-512") == 0 ? CPU_AVX512_VNNI
                        : strcmp(kernels->name, "AVX2") == 0  ? CPU_AVX_VNNI
                                                              : 0;
        if (vnni) {
            list[count++] = (struct gemm_kernel){kernels, GEMM_INT8_NO_VNNI};
        }
        unsigned needed = strcmp(kernels->name, "NEON") == 0 ? CPU_NEON_DOT : vnni;
        if ((cpu_features() & needed) == needed) {
            list[count++] = (struct gemm_kernel){kernels, GEMM_INT8};
        }
    }
    if (cpu_features() & CPU_AMX_INT8 && cpu_request_amx()) {
        list[count++] = (struct gemm_kernel){cpu_kernels_supported(0), GEMM_INT8_AMX};
    }
    return count;
}

#define FOR_EACH_KERNEL(kernel)                                                           \
    for (struct gemm_kernel list[12], *end = list + list_kernels(list), *(kernel) = list; \
         (kernel) < end; (kernel)++)

/* True if the kernel has a form for Winograd's method, which it then takes. */
static bool take_winograd(struct gemm_kernel *kernel)
{
    bool has_it = kernel->method != GEMM_INT8_AMX;
    kernel->method = kernel->method == GEMM_INT8 ? GEMM_INT8_WINOGRAD : GEMM_INT8_WINOGRAD_NO_VNNI;
    return has_it;
}

static struct spatial_axis axis(int64_t size, int64_t window_size, int64_t stride, int64_t dilation,
                                int64_t pad_before, int64_t pad_after)
{
    int64_t slack = size + pad_before + pad_after - (window_size - 1) * dilation - 1;
    return (struct spatial_axis){size,     slack / stride + 1, window_size, stride,
                                 dilation, pad_before,         pad_after};
}

#define POINT axis(1, 1, 1, 1, 0, 0)
#define SAME(size) axis(size, 3, 1, 1, 1, 1)

static struct spatial_geometry rows_of(int64_t row_count, int64_t depth)
{
    return (struct spatial_geometry){row_count, depth, {POINT, POINT, POINT}};
}

static float draw(int least, int most)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (float)(least + (int)((state >> 33) % (uint64_t)(most - least + 1)));
}

struct layer {
    struct gemm_geometry geometry;
    int64_t tap_count;
    int64_t image_length;
    int64_t output_count;
    float *input;
    float *weight;
    bool is_by_winograd;
    float *addends; /* the bias, and the residual; may be NULL */
};

/* Every pixel spans 255 whole numbers and every filter reaches 127, so rounding changes nothing. */
static struct layer make_layer(struct spatial_geometry space, int64_t filter_count)
{
    struct layer layer = {{.space = space, .filter_count = filter_count, .group_count = 1},
                          .tap_count = 1,
                          .image_length = space.channels,
                          .output_count = output_pixel_count(&space) * filter_count};
    for (int slot = 0; slot < SPATIAL_AXES; slot++) {
        layer.tap_count *= space.axes[slot].window_size;
        layer.image_length *= space.axes[slot].input_size;
    }
    layer.input = malloc((size_t)(space.batch * layer.image_length) * sizeof(float));
    for (int64_t i = 0; i < space.batch * layer.image_length; i++) {
        float least = -20 - 90 * (float)(i / layer.image_length % 3);
        int64_t channel = i % space.channels;
        layer.input[i] = least + (channel == 0 ? 0 : channel == 1 ? 255 : draw(0, 255));
    }
    int64_t depth = layer.tap_count * space.channels;
    layer.weight = malloc((size_t)(filter_count * depth) * sizeof(float));
    for (int64_t i = 0; i < filter_count * depth; i++) {
        float level = i % depth == 0 ? 127 : i % depth == layer.tap_count ? -1 : draw(-63, 63);
        layer.weight[i] = level * (float)(1 + i / depth % 3) / 128;
    }
    return layer;
}

static void free_layer(struct layer *layer)
{
    free(layer->input);
    free(layer->weight);
    free(layer->addends);
}

static double plain_output(const struct layer *layer, int64_t place)
{
    const struct spatial_geometry *space = &layer->geometry.space;
    int64_t filter = place % layer->geometry.filter_count;
    int64_t at[SPATIAL_AXES];
    int64_t image = locate_output_pixel(space, place / layer->geometry.filter_count, at);
    double sum = layer->addends ? layer->addends[filter] + layer->addends[place] : 0;
    for (int64_t tap = 0; tap < layer->tap_count; tap++) {
        int64_t from[SPATIAL_AXES];
        bool is_inside = true;
        int64_t rest = tap;
        for (int slot = SPATIAL_AXES - 1; slot >= 0; slot--) {
            const struct spatial_axis *along = &space->axes[slot];
            from[slot] = at[slot] * along->stride - along->pad_before +
                         rest % along->window_size * along->dilation;
            rest /= along->window_size;
            is_inside &= from[slot] >= 0 && from[slot] < along->input_size;
        }
        int64_t pixel = input_pixel_offset(space, image, from[0], from[1], from[2]);
        for (int64_t c = 0; is_inside && c < space->channels; c++) {
            sum += (double)layer->input[pixel + c] *
                   layer->weight[(filter * space->channels + c) * layer->tap_count + tap];
        }
    }
    return sum;
}

static float *run_layer(const struct layer *layer, struct gemm_kernel kernel, int thread_count)
{
    struct gemm_geometry geometry = layer->geometry;
    geometry.method = kernel.method;
    void *packed = NULL;
    void *scratch = NULL;
    size_t scratch_bytes = kernel.kernels->gemm_scratch_bytes(&geometry, thread_count);
    cr_assert_eq(posix_memalign(&packed, 64, kernel.kernels->packed_weight_bytes(&geometry)), 0);
    cr_assert_eq(posix_memalign(&scratch, 64, scratch_bytes), 0);
    memset(scratch, 0xa5, scratch_bytes);
    float *output = malloc((size_t)layer->output_count * sizeof(float));
    kernel.kernels->pack_weight(&geometry, layer->weight, packed, thread_count);
    struct gemm_operands operands = {layer->input, packed, layer->addends, layer->addends, output};
    kernel.kernels->gemm(&geometry, &operands, scratch, thread_count);
    free(packed);
    free(scratch);
    return output;
}

/* No output may be further from the plain one than `bound` times the largest. */
static void check_layer(struct layer *layer, double bound, const char *label, size_t index)
{
    double *expected = malloc((size_t)layer->output_count * sizeof(double));
    double largest = 0;
    for (int64_t i = 0; i < layer->output_count; i++) {
        expected[i] = plain_output(layer, i);
        largest = fmax(largest, fabs(expected[i]));
    }
    int thread_count = index % 2 ? 3 : 1;
    FOR_EACH_KERNEL (kernel) {
        if (layer->is_by_winograd && !take_winograd(kernel)) {
            continue;
        }
        float *output = run_layer(layer, *kernel, thread_count);
        int64_t wrong_count = 0;
        for (int64_t i = 0; i < layer->output_count; i++) {
            wrong_count += !(fabs(output[i] - expected[i]) <= bound * largest);
        }
        cr_expect_eq(wrong_count, 0, "%s %zu, method %d on %s", label, index, kernel->method,
                     kernel->kernels->name);
        free(output);
        thread_count = 4 - thread_count;
    }
    free(expected);
    free_layer(layer);
}

/* The bound is for the margins that the scales keep: 0.01 in 127, and in 255. */
Test(int8, whole_numbers_lose_nothing)
{
    const struct {
        struct spatial_geometry space;
        int64_t filter_count;
    } cases[] = {
        {rows_of(1, 3), 1},
        {rows_of(17, 131), 150},
        {rows_of(33, 64), 48},
        {rows_of(2, 4100), 81},
        {rows_of(101, 9), 17},
        {{2, 5, {POINT, axis(7, 1, 2, 1, 1, 0), axis(9, 1, 3, 1, 0, 2)}}, 20},
        {{2, 3, {POINT, axis(45, 7, 2, 1, 3, 3), axis(37, 7, 2, 1, 3, 3)}}, 9},
        {{3, 70, {POINT, SAME(4), SAME(5)}}, 33},
        {{2, 6, {POINT, SAME(3), SAME(270)}}, 5},
        {{2, 7, {POINT, POINT, axis(600, 2, 2, 5, 5, 0)}}, 16},
        {{1, 17, {POINT, axis(9, 3, 2, 3, 3, 1), axis(11, 2, 1, 2, 0, 4)}}, 7},
        {{2, 4, {axis(4, 2, 1, 2, 1, 1), axis(8, 2, 3, 1, 0, 1), SAME(5)}}, 6},
        {{1, 2, {POINT, axis(2, 2, 1, 1, 5, 4), axis(2, 3, 1, 1, 300, 300)}}, 3},
        {{1, 3, {POINT, axis(27, 9, 9, 1, 0, 0), axis(20, 9, 9, 1, 0, 0)}}, 65},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct layer layer = make_layer(cases[i].space, cases[i].filter_count);
        layer.addends = i % 3 ? malloc((size_t)layer.output_count * sizeof(float)) : NULL;
        for (int64_t k = 0; layer.addends && k < layer.output_count; k++) {
            layer.addends[k] = draw(-999, 999);
        }
        check_layer(&layer, 1.5e-4, "case", i);
    }
}

/* Components are no whole numbers, so the bound is that of rounding them. */
Test(int8, winograd)
{
    const struct {
        struct spatial_geometry space;
        int64_t filter_count;
    } cases[] = {
        {{3, 70, {POINT, SAME(5), SAME(7)}}, 81},
        {{1, 64, {POINT, axis(12, 3, 1, 1, 0, 0), axis(6, 3, 1, 1, 3, 1)}}, 16},
        {{2, 19, {POINT, SAME(1), SAME(2)}}, 33},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct layer layer = make_layer(cases[i].space, cases[i].filter_count);
        layer.is_by_winograd = true;
        layer.addends = i % 2 ? NULL : malloc((size_t)layer.output_count * sizeof(float));
        for (int64_t k = 0; layer.addends && k < layer.output_count; k++) {
            layer.addends[k] = draw(-9999, 9999);
        }
        check_layer(&layer, 2e-2, "Winograd's case", i);
    }
}

Test(int8, the_largest_sums_neither_saturate_nor_overflow)
{
    const struct spatial_geometry spaces[] = {rows_of(2, MAX_INT8_DEPTH),
                                              {1, 5, {POINT, SAME(3), SAME(3)}}};
    for (size_t i = 0; i < COUNT_OF(spaces); i++) {
        struct layer layer = make_layer(spaces[i], 3);
        int64_t depth = layer.tap_count * spaces[i].channels;
        for (int64_t k = 0; k < spaces[i].batch * layer.image_length; k++) {
            layer.input[k] = k < layer.image_length ? 1 : -1;
        }
        for (int64_t k = 0; k < depth; k++) {
            layer.weight[k] = 1;
            layer.weight[depth + k] = -1;
            /* With five channels, the last of one tap is paired with the first of the next. */
            layer.weight[2 * depth + k] = k / layer.tap_count % 4 == 0 ? 1 : 0;
        }
        check_layer(&layer, 1 / 63.0, "space", i); /* one of the coarsest levels */
    }
}

/* Rounded to the nearest level, these weights would all be zero but the first two. */
Test(int8, rounding_keeps_the_sum_of_a_filter)
{
    struct layer layer = make_layer(rows_of(1, 1000), 2);
    for (int64_t k = 0; k < 2000; k++) {
        layer.input[k / 2] = 1;
        layer.weight[k] = k % 1000 == 0 ? 127 : k % 1000 == 1 ? -127 : k < 1000 ? 0.4F : -0.3F;
    }
    check_layer(&layer, 0.6 / 400, "small weights", 0);
}

static size_t image_output_bytes(const struct layer *layer)
{
    return (size_t)(layer->output_count / layer->geometry.space.batch) * sizeof(float);
}

static void check_neighbours(struct spatial_geometry space, struct gemm_kernel kernel)
{
    const float strays[] = {NAN, -NAN, INFINITY, -INFINITY, 1e30F};
    struct layer batch = make_layer(space, 17);
    batch.geometry.activation.kind = ACTIVATION_RELU;
    for (int64_t k = 0; k < space.batch * batch.image_length; k++) {
        batch.input[k] *= draw(1, 1000) / 1000;
    }
    for (size_t i = 0; i < COUNT_OF(strays); i++) {
        batch.input[(int64_t)(i + 1) * batch.image_length - 1 - (int64_t)i] = strays[i];
    }
    float *together = run_layer(&batch, kernel, 3);
    int64_t wrong_count = 0;
    for (int64_t i = 0; i < batch.output_count; i++) {
        bool has_finite_input = i >= batch.output_count / space.batch * 4;
        wrong_count += has_finite_input ? !isfinite(together[i])
                                        : !isfinite(plain_output(&batch, i)) && !isnan(together[i]);
    }
    cr_expect_eq(wrong_count, 0, "strays, method %d on %s", kernel.method, kernel.kernels->name);

    struct layer last = batch;
    last.geometry.space.batch = 1;
    last.input += (space.batch - 1) * batch.image_length;
    last.output_count /= space.batch;
    float *alone = run_layer(&last, kernel, 1);
    cr_expect_arr_eq(alone, together + batch.output_count - last.output_count,
                     image_output_bytes(&batch), "alone, method %d on %s", kernel.method,
                     kernel.kernels->name);
    free(alone);
    free(together);
    free_layer(&batch);
}

Test(int8, a_stray_value_makes_nans_and_reaches_no_neighbour)
{
    FOR_EACH_KERNEL (kernel) {
        check_neighbours(rows_of(6, 37), *kernel);
        struct spatial_geometry images = {6, 5, {POINT, SAME(17), SAME(19)}};
        check_neighbours(images, *kernel);
        if (take_winograd(kernel)) {
            check_neighbours(images, *kernel);
        }
    }
}

/* A weight too large for the cache is shared out by panels, which reuse the quantized rows. */
Test(int8, threads_change_no_bit)
{
    struct gemm_kernel list[12] = {{&kernels_wide, GEMM_INT8}, {&kernels_wide, GEMM_INT8}};
    list_kernels(list); /* the second is the processor's own */
    struct layer layers[] = {
        make_layer(rows_of(400, 700), 500),
        make_layer((struct spatial_geometry){1, 64, {POINT, SAME(23), SAME(23)}}, 330)};
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        float *alone = run_layer(&layers[i], list[1], 1);
        for (int thread_count = 2; thread_count < 8; thread_count += 5) {
            float *shared = run_layer(&layers[i], list[1], thread_count);
            cr_expect_arr_eq(shared, alone, (size_t)layers[i].output_count * sizeof(float));
            free(shared);
        }
        free(alone);
        free_layer(&layers[i]);
        take_winograd(&list[1]);
    }
}

Test(int8, a_stray_weight_makes_nans_and_zeros_stay_zeros)
{
    struct layer layer = make_layer(rows_of(2, 40), 4);
    memset(layer.input + 40, 0, 40 * sizeof(float));
    memset(layer.weight, 0, 40 * sizeof(float));
    layer.weight[40 + 7] = NAN;
    layer.weight[80 + 39] = -INFINITY;
    FOR_EACH_KERNEL (kernel) {
        float *y = run_layer(&layer, *kernel, 1);
        cr_expect(y[0] == 0 && isnan(y[1]) && isnan(y[2]) && isfinite(y[3]) && y[7] == 0,
                  "method %d on %s", kernel->method, kernel->kernels->name);
        free(y);
    }
    free_layer(&layer);
}

Test(int8, the_emulated_amx_passes_its_check)
{
    cr_expect(amx_agrees_in_int8(&kernels_wide));
}

/* A side of 0 is a linear layer. */
static enum gemm_method method_for(unsigned features, int64_t channels, int64_t filter_count,
                                   int64_t side, int64_t stride)
{
    struct window window = {2, {side, side}, {stride, stride}, .dilation = {1, 1}};
    struct gemm_geometry geometry =
        sample_convolution(8, channels, filter_count, side ? side : 1, stride);
    return cpu_int8_method(features, side ? &window : NULL, &geometry);
}

Test(int8, each_processor_and_layer_gets_its_method)
{
    const unsigned avx512 = CPU_AVX2 | CPU_AVX512;
    const unsigned vnni = avx512 | CPU_AVX512_VNNI;
    cr_expect_eq(method_for(CPU_AVX2, 128, 128, 0, 1), GEMM_INT8_NO_VNNI);
    cr_expect_eq(method_for(avx512, 64, 64, 3, 1), GEMM_INT8_WINOGRAD_NO_VNNI);
    cr_expect_eq(method_for(CPU_AVX2 | CPU_AVX_VNNI, 128, 128, 0, 1), GEMM_INT8);
    cr_expect_eq(method_for(vnni | CPU_AMX, 64, 64, 3, 1), GEMM_INT8_AMX);
    cr_expect_eq(method_for(vnni, 64, 64, 3, 1), GEMM_INT8_WINOGRAD);
    cr_expect_eq(method_for(vnni, 64, 64, 3, 2), GEMM_INT8);
    cr_expect_eq(method_for(vnni, MAX_INT8_WINOGRAD_CHANNELS + 1, 64, 3, 1), GEMM_INT8);
    cr_expect_eq(method_for(vnni, 768, 2, 0, 1), GEMM_DIRECT);
    cr_expect_eq(method_for(vnni, MAX_INT8_DEPTH + 1, 128, 0, 1), GEMM_DIRECT);
}
