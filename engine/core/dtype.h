/* Element types. Elements are little-endian and are read and written at any alignment. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum dtype {
    DTYPE_FP32,
    DTYPE_FP16,
    DTYPE_BF16,
    DTYPE_FP64,
    DTYPE_INT64,
    DTYPE_INT32,
    DTYPE_INT16,
    DTYPE_INT8,
    DTYPE_UINT64,
    DTYPE_UINT32,
    DTYPE_UINT16,
    DTYPE_UINT8,
    DTYPE_BOOL,
    DTYPE_COUNT,
};

/* The Open Inference Protocol's name, such as "FP32". */
const char *dtype_name(enum dtype dtype);
bool dtype_from_name(const char *name, enum dtype *dtype);

size_t dtype_size_bytes(enum dtype dtype);
bool dtype_is_float(enum dtype dtype);

/* Any element as a double. */
double dtype_read_double(enum dtype dtype, const void *element);

/* Writes the nearest element of a floating-point dtype. A number beyond its range is infinite. */
void dtype_write_float(enum dtype dtype, void *element, float number);

/* The number that dtype_write_float() writes. */
double dtype_round_float(enum dtype dtype, float number);

/* An integer or BOOL element. A UINT64 above INT64_MAX wraps. */
int64_t dtype_read_integer(enum dtype dtype, const void *element);

/* Converts aligned elements of any type. */
void dtype_read_floats(enum dtype dtype, const void *elements, float *numbers, size_t count);
