/* GEMMs in bf16 and by split products, at sizes that cross their blocks, pieces, strips and tiles.
 */
#include "engine/backend/cpu/kernel_check.h"
#include "engine/core/allocate.h"
#include "tests/engine/trial.h"
#include "tests/extensions/bf16_variants.h"
#include "tests/import/model_folder.h"
#include "tests/models/fixture.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

static const struct activation activations[] = {
    {.kind = ACTIVATION_RELU}, {.kind = ACTIVATION_NONE}, {ACTIVATION_CLAMP, -9, 9},
    {ACTIVATION_SWISH, 1, 0},  {.kind = ACTIVATION_GELU},
};

/* Side, channels, filters, window and stride. */
static const int64_t layers[][5] = {
    {1, 32, 32, 1, 1}, {4, 33, 80, 1, 1}, {3, 1100, 49, 1, 1}, {17, 40, 17, 1, 1},
    {7, 64, 64, 1, 1}, {33, 3, 20, 7, 2}, {9, 70, 112, 3, 2},  {5, 129, 33, 3, 1},
};

/* On numbers that bf16 holds, only the order of the sums differs from fp32's. */
Test(bf16_gemms, agree_closely_with_fp32)
{
    struct backend *backend;
    for (size_t variant = 0; (backend = backend_variant_create(variant)); variant++) {
        const struct cpu_backend *cpu = (struct cpu_backend *)backend;
        bool has_amx = cpu->features & CPU_AMX_BF16;
        struct gemm_kernel plain = {cpu_kernels_supported(0), GEMM_DIRECT};
        for (size_t i = 0; i < COUNT_OF(layers); i++) {
            const int64_t *size = layers[i];
            struct gemm_geometry layer =
                sample_convolution(size[0], size[1], size[2], size[3], size[4]);
            layer.activation = activations[i % COUNT_OF(activations)];
            struct gemm_kernel tried = {cpu->kernels, has_amx ? GEMM_AMX_BF16 : GEMM_BF16};
            cr_expect(gemm_kernels_agree(tried, plain, layer, PRECISION_BF16, 2e-5),
                      "layer %zu on %s", i, backend->description);
            tried.method = GEMM_AMX_SPLIT;
            cr_expect(!has_amx || gemm_kernels_agree(tried, plain, layer, PRECISION_FP32, 5e-5),
                      "layer %zu, split, on %s", i, backend->description);
        }
        backend_destroy(backend);
    }
}

static struct value *convolve(struct trial *trial, struct value *x, struct value *weight,
                              int64_t filter_count, int64_t stride, int64_t padding)
{
    return emit_convolution(&trial->builder, x, weight, trial_weight(trial, SHAPE(filter_count), 1),
                            uniform_window(2, 3, stride, padding), 1);
}

Test(bf16_gemms, convolutions_of_3x3_match_the_reference)
{
    /* Images, channels, height, width, filters and padding. */
    const int64_t sizes[][6] = {
        {1, 32, 1, 1, 32, 1}, {2, 35, 13, 10, 33, 1}, {1, 81, 7, 6, 136, 0}, {1, 64, 2, 3, 48, 3}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const int64_t *size = sizes[i];
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x = trial_input(&trial, SHAPE(size[0], size[1], size[2], size[3]), 1);
        struct value *weight = trial_weight(&trial, SHAPE(size[4], size[1], 3, 3), 0.2F);
        x = convolve(&trial, x, weight, size[4], 1, size[5]);
        if (i % 2) {
            struct shape shape =
                SHAPE(size[0], size[4], size[2] + 2 * size[5] - 2, size[3] + 2 * size[5] - 2);
            x = emit_add(builder, x, trial_input(&trial, shape, 1));
        }
        trial_check(&trial, emit_activation(builder, x, activations[i]), "3x3");
    }
}

Test(bf16_gemms, one_weight_serves_two_strides_and_a_nan_stays_in_its_windows)
{
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *x = trial_input(&trial, SHAPE(1, 32, 9, 9), 1);
    trial_last_input(&trial)[20] = NAN;
    struct value *weight = trial_weight(&trial, SHAPE(32, 32, 3, 3), 0.2F);
    build_output(builder, convolve(&trial, x, weight, 32, 1, 1));
    trial_check(&trial, convolve(&trial, x, weight, 32, 2, 1), "a shared weight");
}

enum {
    ROW_COUNT = 20,
    DEPTH = 301,
    FILTER_COUNT = 40,
};

struct product {
    float x[ROW_COUNT][DEPTH];
    float weight[FILTER_COUNT][DEPTH];
    float y[ROW_COUNT][FILTER_COUNT];
};

static struct product product;

static void draw_product(void)
{
    bf16_variant_precision = PRECISION_FP32;
    for (int k = 0; k < DEPTH; k++) {
        for (int i = 0; i < FILTER_COUNT; i++) {
            product.x[i % ROW_COUNT][k] = (float)random_between(-1000000, 1000000) / 1e6F;
            product.weight[i][k] = (float)random_between(-1000000, 1000000) / 1e7F;
        }
    }
}

TestSuite(split_products, .init = draw_product);

static void multiply_split(const struct cpu_kernels *kernels)
{
    struct gemm_geometry geometry = sample_convolution(1, DEPTH, FILTER_COUNT, 1, 1);
    geometry.method = GEMM_AMX_SPLIT;
    geometry.space.batch = ROW_COUNT;
    void *packed = aligned_alloc(64, kernels->packed_weight_bytes(&geometry));
    void *scratch = aligned_alloc(64, kernels->gemm_scratch_bytes(&geometry, 2));
    kernels->pack_weight(&geometry, (float *)product.weight, packed, 2);
    kernels->gemm(&geometry,
                  &(struct gemm_operands){(float *)product.x, packed, .output = (float *)product.y},
                  scratch, 2);
    free(packed);
    free(scratch);
}

/* Each output must be close by the measure of its own terms, however large the others are. */
static bool is_right(int row, int filter)
{
    double sum = 0;
    double squares = 0;
    for (int k = 0; k < DEPTH; k++) {
        double term = (double)product.x[row][k] * product.weight[filter][k];
        sum += term;
        squares += term * term;
    }
    float actual = product.y[row][filter];
    if (!isfinite(sum)) {
        return isnan(sum) ? isnan(actual) : actual == sum;
    }
    return fabs(actual - sum) <= 3e-5 * sqrt(squares) + 2 * FLT_TRUE_MIN;
}

static void check_product(void)
{
    struct backend *backend;
    for (size_t variant = 0; (backend = backend_variant_create(variant)); variant++) {
        multiply_split(((struct cpu_backend *)backend)->kernels);
        for (int i = 0; i < ROW_COUNT * FILTER_COUNT; i++) {
            cr_assert(is_right(i / FILTER_COUNT, i % FILTER_COUNT), "row %d, filter %d, on %s",
                      i / FILTER_COUNT, i % FILTER_COUNT, backend->description);
        }
        backend_destroy(backend);
    }
}

static void scale(float *numbers, float factor)
{
    for (int k = 0; k < DEPTH; k++) {
        numbers[k] *= factor;
    }
}

Test(split_products, keep_huge_tiny_and_non_finite_inputs)
{
    const float factors[] = {1e12F, 1e13F, 1e30F, 0, 1e-30F, 1e-37F, 1e-40F};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        scale(product.x[i], factors[i]);
    }
    product.x[8][0] = INFINITY;
    product.x[9][DEPTH - 1] = -INFINITY;
    product.x[10][77] = NAN;
    product.x[17][200] = FLT_MAX;
    product.x[18][3] = product.x[18][290] = INFINITY;
    product.weight[1][0] = 0;
    scale(product.weight[2], 1e-30F);
    scale(product.weight[35], 1e-39F);
    check_product();
}

Test(split_products, keep_the_largest_sums_that_they_take_finite)
{
    for (int k = 0; k < DEPTH; k++) {
        product.x[0][k] = 0x1p40F;
        product.weight[0][k] = 0x1p24F;
    }
    check_product();
}

Test(split_products, leave_a_huge_or_non_finite_weight_to_fp32)
{
    const float strays[] = {1e35F, -INFINITY, NAN};
    for (size_t i = 0; i < COUNT_OF(strays); i++) {
        product.weight[FILTER_COUNT - 1][DEPTH - 1] = strays[i];
        check_product();
    }
}

Test(split_products, give_a_row_the_same_bits_beside_an_extreme_one)
{
    multiply_split(&kernels_wide);
    float alone[FILTER_COUNT];
    memcpy(alone, product.y[1], sizeof alone);
    product.x[0][0] = product.x[2][DEPTH - 1] = NAN;
    multiply_split(&kernels_wide);
    cr_expect_arr_eq(product.y[1], alone, sizeof alone);
}

static int split_count;
static float fault;       /* added to one output of AMX */
static float split_drift; /* the same, for split products alone */

static void watched_gemm(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                         void *scratch, int thread_count)
{
    kernels_wide.gemm(geometry, operands, scratch, thread_count);
    split_count += geometry->method == GEMM_AMX_SPLIT;
    operands->output[0] += geometry->method == GEMM_DIRECT ? 0 : fault;
    operands->output[0] += geometry->method == GEMM_AMX_SPLIT ? split_drift : 0;
}

/* A back end that has been through the load check, on the emulation. */
static struct backend *create_checked(enum precision precision)
{
    static struct cpu_kernels watched;
    watched = kernels_wide;
    watched.gemm = watched_gemm;
    struct error error;
    struct backend *backend = cpu_backend_create(1, &error);
    ((struct cpu_backend *)backend)->kernels = &watched;
    backend->precision = precision;
    cpu_check_amx(backend);
    return backend;
}

Test(amx_check, admits_right_kernels_and_names_wrong_ones)
{
    for (int i = 0; i < 4; i++) {
        fault = i < 2 ? 0 : 0.01F;
        struct backend *backend = create_checked(i % 2 ? PRECISION_BF16 : PRECISION_FP32);
        cr_expect_eq(((struct cpu_backend *)backend)->features & CPU_AMX, i < 2 ? CPU_AMX_BF16 : 0);
        const char *note = cpu_fallback_note(backend);
        cr_expect(i < 2 ? !note : note && strstr(note, "without AMX"), "case %d", i);
        backend_destroy(backend);
    }
}

static const char *const tiny_models[] = {"bert_sequence", "modernbert_masked",
                                          "llama_causal",  "deberta_masked",
                                          "vit_timm",      "resnet_bottleneck"};

/* Expects PyTorch's answers. A note with these words must say so if no split product gave them. */
static bool serves_with_split_products(struct backend *backend, const char *name, const char *words)
{
    struct error error;
    struct served_fixture fixture;
    struct backend_set backends = {{backend}, 1};
    fixture_open(&fixture, &backends, name, NULL);
    cr_assert(fixture_load(&fixture, &error), "%s", error.message);
    split_count = 0;
    for (int i = 0; i < fixture_request_count(&fixture); i++) {
        cr_expect_leq(fixture_replay(&fixture, i, 0), precision_error_bound(PRECISION_FP32), "%s",
                      name);
    }
    cr_expect_eq(has_note(fixture.model->definition, words), split_count == 0, "%s", name);
    fixture_close(&fixture);
    return split_count > 0;
}

static struct backend *create_splitting(void)
{
    struct backend *backend = create_checked(PRECISION_FP32);
    ((struct cpu_backend *)backend)->rounds_narrow_layers = true;
    return backend;
}

/* The tiny ModernBERT amplifies rounding: split products move its samples by 2.8e-5. */
Test(split_products, serve_tiny_models_within_the_bound_of_fp32)
{
    struct backend *backend = create_splitting();
    for (size_t i = 0; i < COUNT_OF(tiny_models); i++) {
        cr_expect_eq(serves_with_split_products(backend, tiny_models[i], "over the bound"),
                     strcmp(tiny_models[i], "modernbert_masked") != 0, "%s", tiny_models[i]);
    }
    backend_destroy(backend);
}

Test(split_products, are_dropped_for_just_the_models_that_they_move_too_far)
{
    struct backend *backend = create_splitting();
    split_drift = 0.1F;
    cr_expect_not(serves_with_split_products(backend, "resnet_bottleneck", "over the bound"));
    split_drift = NAN;
    cr_expect_not(serves_with_split_products(backend, "bert_sequence", "over the bound"));
    split_drift = 0;
    cr_expect(serves_with_split_products(backend, "resnet_bottleneck", "split products"));
    backend_destroy(backend);
}

Test(split_products, are_dropped_under_the_least_memory_limit_that_loads_the_model)
{
    struct backend_set backends = {{create_splitting()}, 1};
    bool is_loaded = false;
    for (size_t room_bytes = 0; !is_loaded; room_bytes += 4096) {
        cr_assert_lt(room_bytes, 4 << 20);
        struct error error;
        struct served_fixture fixture;
        fixture_open(&fixture, &backends, "bert_sequence", NULL);
        size_t limit_bytes = host_memory()->limit_bytes;
        host_memory()->limit_bytes = host_memory()->used_bytes + room_bytes;
        is_loaded = fixture_load(&fixture, &error);
        host_memory()->limit_bytes = limit_bytes;
        if (is_loaded) {
            cr_expect(has_note(fixture.model->definition, "could not be checked"));
            split_count = 0;
            cr_expect_leq(fixture_replay(&fixture, 0, 0), precision_error_bound(PRECISION_FP32));
            cr_expect_eq(split_count, 0);
        }
        fixture_close(&fixture);
    }
    backend_destroy(backends.items[0]);
}

Test(split_products, are_chosen_only_with_amx)
{
    for (int has_amx = 0; has_amx < 2; has_amx++) {
        struct cpu_backend cpu = {.features = CPU_AVX512_BF16 | (has_amx ? CPU_AMX : 0)};
        struct step step = {.op = OP_LINEAR};
        step.inputs[GEMM_WEIGHT].tensor.shape = SHAPE(768, 768);
        struct gemm_geometry layer = sample_convolution(1, 768, 768, 1, 1);
        cr_expect_eq(cpu_bf16_method(&cpu, &step, &layer), has_amx ? GEMM_AMX_SPLIT : GEMM_DIRECT);
    }
}

Test(split_products, match_the_reference_with_a_residual_and_gelu)
{
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *x = trial_input(&trial, SHAPE(35, 300), 1);
    struct value *y = emit_linear(builder, x, trial_weight(&trial, SHAPE(130, 300), 0.1F),
                                  trial_weight(&trial, SHAPE(130), 1));
    y = emit_add(builder, y, trial_input(&trial, SHAPE(35, 130), 1));
    trial_check(&trial, emit_activation(builder, y, activations[4]), "a linear layer");
}

Test(bf16_models, are_within_the_bound_and_do_round)
{
    struct backend *backend;
    for (size_t variant = 0; (backend = backend_variant_create(variant)); variant++) {
        for (size_t i = 0; i < COUNT_OF(tiny_models); i++) {
            double error = fixture_error(backend, tiny_models[i], NULL);
            cr_expect(error > 1e-4 && error < precision_error_bound(PRECISION_BF16), "%s on %s: %g",
                      tiny_models[i], backend->description, error);
        }
        backend_destroy(backend);
    }
}

Test(bf16_precision, is_refused_without_its_instructions)
{
    struct error error;
    struct backend *backend = cpu_backend_create(1, &error);
    ((struct cpu_backend *)backend)->features &= ~CPU_AVX512_BF16;
    cr_assert_not(cpu_backend_set_precision(backend, PRECISION_BF16, &error));
    cr_expect_eq(error.code, ERROR_UNSUPPORTED_OPERATION);
    cr_expect(strstr(error.message, "AMX or AVX-512 BF16"), "%s", error.message);
    backend_destroy(backend);
}
