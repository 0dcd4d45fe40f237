#include "engine/checkpoint/pickle/numpy_scalar.h"

#include "engine/checkpoint/named.h"
#include "engine/core/text/utf8.h"

#include <string.h>

static bool is_instance_of(const struct object *object, const char *class_name)
{
    return object_is(object, OBJECT_INSTANCE) && strcmp(object->text, class_name) == 0;
}

bool numpy_dtype_of_code(const char *code, enum dtype *dtype)
{
    static const char *const codes[DTYPE_COUNT] = {
        [DTYPE_FP16] = "f2",   [DTYPE_FP32] = "f4",   [DTYPE_FP64] = "f8",   [DTYPE_INT8] = "i1",
        [DTYPE_INT16] = "i2",  [DTYPE_INT32] = "i4",  [DTYPE_INT64] = "i8",  [DTYPE_UINT8] = "u1",
        [DTYPE_UINT16] = "u2", [DTYPE_UINT32] = "u4", [DTYPE_UINT64] = "u8", [DTYPE_BOOL] = "b1",
    };
    const char *const *found = FIND_NAMED(code, codes);
    *dtype = found ? (enum dtype)(found - codes) : DTYPE_COUNT;
    return found != NULL;
}

/* A dtype is pickled as numpy.dtype("f8", ...), with the byte order second in its state. */
static bool decode_dtype(const struct object *description, enum dtype *dtype)
{
    if (!is_instance_of(description, "numpy.dtype")) {
        return false;
    }
    const char *order = object_string(object_item(description->state, 1));
    const char *code = object_string(object_item(description->arguments, 0));
    return !(order && strcmp(order, ">") == 0) && code && numpy_dtype_of_code(code, dtype);
}

/* Takes UTF-8 text whose characters, all below 256, stand for bytes. */
static bool decode_latin1(const struct object *string, uint8_t *bytes, size_t size_bytes)
{
    struct span rest = {string->text, string->text_bytes};
    for (size_t i = 0; i < size_bytes; i++) {
        int32_t code = rest.size_bytes > 0 ? utf8_take(&rest) : UTF8_INVALID;
        if (code < 0 || code > UINT8_MAX) {
            return false;
        }
        bytes[i] = (uint8_t)code;
    }
    return rest.size_bytes == 0;
}

bool numpy_decode_bytes(const struct object *data, uint8_t *bytes, size_t size_bytes)
{
    /* Protocol 2 has no opcode for bytes, so Python 3 writes _codecs.encode(text, "latin1"). */
    if (is_instance_of(data, "_codecs.encode")) {
        const struct object *string = object_item(data->arguments, 0);
        return object_is(string, OBJECT_STRING) && decode_latin1(string, bytes, size_bytes);
    }
    bool is_raw = object_is(data, OBJECT_BYTES) || object_is(data, OBJECT_STRING);
    if (!is_raw || data->text_bytes != size_bytes) {
        return false;
    }
    memcpy(bytes, data->text, size_bytes);
    return true;
}

bool numpy_decode_scalar(const char *function, const struct object *arguments,
                         struct object *scalar)
{
    if (strcmp(function, "numpy.core.multiarray.scalar") != 0 &&
        strcmp(function, "numpy._core.multiarray.scalar") != 0) {
        return false;
    }
    enum dtype dtype;
    uint8_t bytes[sizeof(int64_t)];
    if (!decode_dtype(object_item(arguments, 0), &dtype) ||
        !numpy_decode_bytes(object_item(arguments, 1), bytes, dtype_size_bytes(dtype))) {
        return false;
    }
    if (dtype_is_float(dtype)) {
        *scalar = (struct object){.kind = OBJECT_FLOAT, .real = dtype_read_double(dtype, bytes)};
        return true;
    }
    *scalar = (struct object){
        .kind = dtype == DTYPE_BOOL ? OBJECT_BOOL : OBJECT_INTEGER,
        .integer = dtype_read_integer(dtype, bytes),
    };
    return dtype != DTYPE_UINT64 || scalar->integer >= 0;
}
