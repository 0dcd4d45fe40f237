/* NumPy's scalars, which stand in for Python's numbers wherever a setting was computed with NumPy.
 */
#pragma once

#include "engine/checkpoint/pickle/object.h"

/* If the call makes a boolean, integer or real scalar, fills `scalar` and returns true. */
bool numpy_decode_scalar(const char *function, const struct object *arguments,
                         struct object *scalar);

/* `code` is a kind and a size in bytes, such as "f4". False for a dtype that Brine lacks. */
bool numpy_dtype_of_code(const char *code, enum dtype *dtype);

/* Copies an array's or a scalar's data. False unless it has that size. */
bool numpy_decode_bytes(const struct object *data, uint8_t *bytes, size_t size_bytes);
