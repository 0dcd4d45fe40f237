#include "tests/cuda/kernels/variants.h"

#include "tests/cuda/emulator/emulator.h"
#include "tests/cuda/kernels/immediate_launch.h"
#include "tests/support/compare.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPERATOR_TOLERANCE 1e-5
#define BLANK_VALUE (-7168.F)

enum {
    MAX_TENSORS = 24,
    ALIGNED_PASS_COUNT = 2,
    LEAD_BYTE = 0xFF /* before a misaligned tensor; it reads as NaN in every type */
};

static const struct {
    enum dtype dtype;
    int significant_bits;
    int least_exponent; /* of a normal number, as frexp gives it */
} formats[] = {
    [ELEMENT_FP32] = {DTYPE_FP32, 24, -125},
    [ELEMENT_FP16] = {DTYPE_FP16, 11, -13},
    [ELEMENT_BF16] = {DTYPE_BF16, 8, -125},
};

static struct {
    bool is_running;
    enum element_type type;
    int pass;
    unsigned short random_state[3];
    struct tensor tensors[MAX_TENSORS];
    int tensor_count;
    unsigned char *allocations[MAX_TENSORS];
    int allocation_count;
} variant;

static int misaligned_operand(void)
{
    return variant.pass - ALIGNED_PASS_COUNT;
}

static void release_variant(void)
{
    if (misaligned_operand() >= 0) {
        cr_assert_eq(variant.allocations[misaligned_operand()][1], LEAD_BYTE,
                     "%s: a write before the tensor", variant_name());
    }
    while (variant.tensor_count > 0) {
        tensor_release(&variant.tensors[--variant.tensor_count]);
    }
    while (variant.allocation_count > 0) {
        free(variant.allocations[--variant.allocation_count]);
    }
}

bool next_variant(void)
{
    int pass_count = ALIGNED_PASS_COUNT + variant.allocation_count;
    release_variant();
    if (!variant.is_running) {
        variant.is_running = true;
        variant.type = ELEMENT_FP32;
    } else if (++variant.pass == pass_count) {
        variant.pass = 0;
        variant.is_running = ++variant.type < COUNT_OF(formats);
    }
    set_emulated_warp_order(variant.pass % 2 ? WARPS_BACKWARD : WARPS_FORWARD);
    return variant.is_running;
}

bool variant_is_aligned(void)
{
    return misaligned_operand() < 0;
}

struct launch variant_launch(void)
{
    return (struct launch){.type = variant.type};
}

const char *variant_name(void)
{
    static char name[160];
    snprintf(name, sizeof name, "%s in %s, pass %d", last_launch().kernel_name,
             dtype_name(formats[variant.type].dtype), variant.pass);
    return name;
}

static struct tensor keep(struct tensor tensor)
{
    cr_assert_lt(variant.tensor_count, MAX_TENSORS);
    variant.tensors[variant.tensor_count++] = tensor;
    return tensor;
}

static struct tensor new_tensor(enum dtype dtype, struct shape shape)
{
    struct tensor tensor;
    struct error error;
    cr_assert(TENSOR_CREATE(&tensor, dtype, shape, "a test", &error), "%s", error.message);
    return keep(tensor);
}

static struct operand new_operand(enum element_type type, struct shape shape)
{
    size_t element_bytes = dtype_size_bytes(formats[type].dtype);
    size_t lead_bytes = variant.allocation_count == misaligned_operand() ? element_bytes : 0;
    struct tensor host = new_tensor(DTYPE_FP32, shape);
    unsigned char *allocation = malloc(lead_bytes + shape_element_count(&shape) * element_bytes);
    cr_assert_not_null(allocation);
    memset(allocation, LEAD_BYTE, lead_bytes);
    variant.allocations[variant.allocation_count++] = allocation;
    return (struct operand){host, type, (char *)allocation + lead_bytes};
}

/* The gap between the type's numbers near `value`. */
static double spacing_at(enum element_type type, double value)
{
    int exponent = 0;
    frexp(value, &exponent);
    if (value == 0 || exponent < formats[type].least_exponent) {
        exponent = formats[type].least_exponent;
    }
    return ldexp(1, exponent - formats[type].significant_bits);
}

/* Of a value that fp16 holds exactly. */
static uint16_t fp16_bits(float value)
{
    if (isnan(value)) {
        return 0x7E00;
    }
    float rebiased = fabsf(value) * 0x1p-112F; /* fp16's subnormal numbers become fp32's */
    uint32_t bits;
    memcpy(&bits, &rebiased, sizeof bits);
    return (uint16_t)((signbit(value) ? 0x8000 : 0) | (isinf(value) ? 0x7C00 : bits >> 13));
}

void *element_address(const struct operand *operand, int64_t index)
{
    return operand->data + index * dtype_size_bytes(formats[operand->type].dtype);
}

void set_element(const struct operand *operand, int64_t index, float value)
{
    if (operand->type != ELEMENT_FP32 && isfinite(value)) {
        double spacing = spacing_at(operand->type, value);
        value = (float)(rint(value / spacing) * spacing);
    }
    ((float *)tensor_data(&operand->host))[index] = value;
    void *element = element_address(operand, index);
    if (operand->type == ELEMENT_FP32) {
        *(float *)element = value;
        return;
    }
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    *(uint16_t *)element =
        operand->type == ELEMENT_FP16 ? fp16_bits(value) : (uint16_t)(bits >> 16);
}

float get_element(const struct operand *operand, int64_t index)
{
    return (float)dtype_read_double(formats[operand->type].dtype, element_address(operand, index));
}

struct operand random_operand_of(enum element_type type, struct shape shape, float magnitude)
{
    struct operand operand = new_operand(type, shape);
    for (int64_t i = shape_element_count(&shape) - 1; i >= 0; i--) {
        set_element(&operand, i, magnitude * (float)(2 * erand48(variant.random_state) - 1));
    }
    return operand;
}

struct operand random_operand(struct shape shape, float magnitude)
{
    return random_operand_of(variant.type, shape, magnitude);
}

struct operand blank_operand(struct shape shape)
{
    struct operand operand = new_operand(variant.type, shape);
    for (int64_t i = shape_element_count(&shape) - 1; i >= 0; i--) {
        set_element(&operand, i, BLANK_VALUE);
    }
    return operand;
}

struct tensor integer_vector(const int64_t *values, int64_t count)
{
    struct tensor vector = new_tensor(DTYPE_INT64, SHAPE(count));
    memcpy(tensor_data(&vector), values, count * sizeof *values);
    return vector;
}

struct tensor evaluate(enum op_kind op, union op_args args, size_t input_count,
                       const struct tensor *const *inputs)
{
    struct tensor output;
    struct op_call call = {&args, inputs, input_count, &output};
    struct error error;
    cr_assert(op_evaluate(op, &call, &error), "%s", error.message);
    return keep(output);
}

/* Blanks are left out, as they would make every error look small. */
static bool is_ordinary(float value)
{
    return isfinite(value) && value != BLANK_VALUE;
}

static void compare(const struct operand *actual, const struct tensor *expected,
                    double earlier_rounding)
{
    int64_t count = shape_element_count(&expected->shape);
    cr_assert_eq(count, shape_element_count(&actual->host.shape));
    const float *expected_values = tensor_data(expected);
    struct tensor scratch = new_tensor(DTYPE_FP32, SHAPE(2, count));
    float *found = tensor_data(&scratch);
    float *wanted = found + count;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        wanted[i] = is_ordinary(expected_values[i]) ? expected_values[i] : 0;
        squares += (double)wanted[i] * wanted[i];
    }
    double typical = sqrt(squares / (double)count);

    for (int64_t i = 0; i < count; i++) {
        float value = get_element(actual, i);
        found[i] = is_ordinary(expected_values[i]) ? value : 0;
        double allowed = spacing_at(actual->type, wanted[i]) / 2 + earlier_rounding +
                         OPERATOR_TOLERANCE * fmax(fabsf(wanted[i]), typical);
        bool is_same = value == expected_values[i] || (isnan(value) && isnan(expected_values[i]));
        if (!is_same && !(fabs((double)value - expected_values[i]) <= allowed)) {
            cr_assert_fail("%s: element %ld of %s is %.9g, not %.9g", variant_name(), i,
                           shape_text(&expected->shape).text, value, expected_values[i]);
        }
    }
    if (actual->type == ELEMENT_FP32) {
        cr_assert_leq(relative_l2_error(found, wanted, count), OPERATOR_TOLERANCE, "%s",
                      variant_name());
    }
}

void assert_close(const struct operand *actual, const struct tensor *expected)
{
    compare(actual, expected, 0);
}

void assert_close_mean(const struct operand *actual, const struct tensor *expected)
{
    compare(actual, expected, spacing_at(actual->type, 1) / 2);
}

void assert_kernel_was(const char *name)
{
    cr_assert_not_null(strstr(last_launch().kernel_name, name), "%s", variant_name());
}
