#include "engine/core/dtype.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files and the wire are little-endian");

static const struct {
    const char *name;
    size_t size_bytes;
    bool is_float;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_FP32] = {"FP32", 4, true},      [DTYPE_FP16] = {"FP16", 2, true},
    [DTYPE_BF16] = {"BF16", 2, true},      [DTYPE_FP64] = {"FP64", 8, true},
    [DTYPE_INT64] = {"INT64", 8, false},   [DTYPE_INT32] = {"INT32", 4, false},
    [DTYPE_INT16] = {"INT16", 2, false},   [DTYPE_INT8] = {"INT8", 1, false},
    [DTYPE_UINT64] = {"UINT64", 8, false}, [DTYPE_UINT32] = {"UINT32", 4, false},
    [DTYPE_UINT16] = {"UINT16", 2, false}, [DTYPE_UINT8] = {"UINT8", 1, false},
    [DTYPE_BOOL] = {"BOOL", 1, false},
};

union element {
    float fp32;
    double fp64;
    int64_t int64;
    int32_t int32;
    int16_t int16;
    uint64_t uint64;
    uint32_t uint32;
    uint16_t uint16;
    uint8_t uint8;
};

const char *dtype_name(enum dtype dtype)
{
    return dtypes[dtype].name;
}

bool dtype_from_name(const char *name, enum dtype *dtype)
{
    for (enum dtype candidate = 0; candidate < DTYPE_COUNT; candidate++) {
        if (strcmp(name, dtypes[candidate].name) == 0) {
            *dtype = candidate;
            return true;
        }
    }
    return false;
}

size_t dtype_size_bytes(enum dtype dtype)
{
    return dtypes[dtype].size_bytes;
}

bool dtype_is_float(enum dtype dtype)
{
    return dtypes[dtype].is_float;
}

static float fp16_to_float(uint16_t bits)
{
    /* Move the exponent and fraction to fp32's positions, then correct the exponent's bias by
     * multiplying, which handles subnormals too. */
    union element value = {.uint32 = (uint32_t)(bits & 0x7fff) << 13};
    if ((bits & 0x7c00) == 0x7c00) {
        value.uint32 |= 0x7f800000; /* infinity or NaN */
    } else {
        value.fp32 *= 0x1p112F;
    }
    return bits & 0x8000 ? -value.fp32 : value.fp32;
}

/* Drops the low bits. Halves go to the even side. */
static uint32_t shift_to_nearest(uint32_t bits, int dropped_count)
{
    return (bits + (1U << (dropped_count - 1)) - 1 + (bits >> dropped_count & 1)) >> dropped_count;
}

static uint16_t float_to_fp16(float number)
{
    union element value = {.fp32 = fabsf(number)};
    uint32_t bits = isnan(number) ? 0x7e00 : 0x7c00;
    if (value.fp32 < 0x1p-14F) {
        value.fp32 += 0.5F; /* the last bit of 0.5 is worth fp16's least subnormal */
        bits = value.uint32 & 0x7ff;
    } else if (value.fp32 < 0x1p16F) {
        bits = shift_to_nearest(value.uint32 - ((127U - 15) << 23), 13);
    }
    return (uint16_t)(signbit(number) ? bits | 0x8000 : bits);
}

void dtype_write_float(enum dtype dtype, void *element, float number)
{
    union element value = {.fp32 = number};
    if (dtype == DTYPE_FP64) {
        value.fp64 = number;
    } else if (dtype == DTYPE_FP16) {
        value.uint16 = float_to_fp16(number);
    } else if (dtype == DTYPE_BF16) {
        value.uint16 = isnan(number) ? 0x7fc0 : (uint16_t)shift_to_nearest(value.uint32, 16);
    }
    memcpy(element, &value, dtype_size_bytes(dtype));
}

double dtype_round_float(enum dtype dtype, float number)
{
    union element value;
    dtype_write_float(dtype, &value, number);
    return dtype_read_double(dtype, &value);
}

void dtype_read_floats(enum dtype dtype, const void *elements, float *numbers, size_t count)
{
    const uint16_t *halves = elements;
    if (dtype == DTYPE_BF16) {
        for (size_t i = 0; i < count; i++) {
            numbers[i] = (union element){.uint32 = (uint32_t)halves[i] << 16}.fp32;
        }
        return;
    }
    if (dtype == DTYPE_FP16) {
        for (size_t i = 0; i < count; i++) {
            numbers[i] = fp16_to_float(halves[i]);
        }
        return;
    }
    for (size_t i = 0; i < count; i++) {
        numbers[i] =
            (float)dtype_read_double(dtype, (const char *)elements + i * dtype_size_bytes(dtype));
    }
}

double dtype_read_double(enum dtype dtype, const void *element)
{
    union element value;
    switch (dtype) {
    case DTYPE_FP32:
        memcpy(&value, element, sizeof value.fp32);
        return value.fp32;
    case DTYPE_FP64:
        memcpy(&value, element, sizeof value.fp64);
        return value.fp64;
    case DTYPE_FP16:
        memcpy(&value, element, sizeof value.uint16);
        return fp16_to_float(value.uint16);
    case DTYPE_BF16:
        memcpy(&value, element, sizeof value.uint16);
        value.uint32 = (uint32_t)value.uint16 << 16;
        return value.fp32;
    case DTYPE_UINT64:
        memcpy(&value, element, sizeof value.uint64);
        return (double)value.uint64;
    default:
        return (double)dtype_read_integer(dtype, element);
    }
}

int64_t dtype_read_integer(enum dtype dtype, const void *element)
{
    union element value = {.uint64 = 0};
    memcpy(&value, element, dtype_size_bytes(dtype));
    switch (dtype) {
    case DTYPE_INT32:
        return value.int32;
    case DTYPE_INT16:
        return value.int16;
    case DTYPE_INT8:
        return value.uint8 < 128 ? value.uint8 : value.uint8 - 256;
    case DTYPE_BOOL:
        return value.uint8 != 0;
    default:
        return value.int64;
    }
}
