#include "engine/checkpoint/pickle/numpy_text.h"

#include "engine/checkpoint/bounds.h"
#include "engine/checkpoint/pickle/numpy_scalar.h"
#include "engine/checkpoint/pickle/object_build.h"
#include "engine/core/text/patterns.h"
#include "engine/core/text/utf8.h"

#include <stdlib.h>

enum {
    MAX_CHARACTERS = 512
};

/* The places in an array's state. */
enum {
    ARRAY_SHAPE = 1,
    ARRAY_DTYPE = 2,
    ARRAY_DATA = 4,
};

/* The characters in each string of a little-endian dtype such as "U5". 0 for any other. */
static size_t count_characters(const struct object *dtype)
{
    const char *code = dtype ? object_string(object_item(dtype->arguments, 0)) : NULL;
    const char *order = dtype ? object_string(object_item(dtype->state, 1)) : NULL;
    size_t count = code && *code == 'U' && order && *order == '<' ? strtoul(code + 1, NULL, 10) : 0;
    return count <= MAX_CHARACTERS ? count : 0;
}

/* Zeros pad a string to its dtype's length. */
static struct object *decode_string(const int32_t *codes, size_t count, struct region *region,
                                    struct error *error)
{
    char *text = REGION_NEW(region, char, count *UTF8_MAX_BYTES + 1, error);
    size_t size_bytes = 0;
    for (size_t i = 0; text && i < count && codes[i]; i++) {
        size_bytes += utf8_encode(codes[i], text + size_bytes);
    }
    struct object string = {OBJECT_STRING, .text = text, .text_bytes = size_bytes};
    return text ? object_create(region, string, error) : NULL;
}

/* The sequence is empty if `data` is not that many strings of the dtype. */
static struct object *decode_strings(const struct object *dtype, const struct object *data,
                                     size_t count, struct region *region, struct error *error)
{
    size_t length = count_characters(dtype);
    struct object *list = object_create(region, (struct object){.kind = OBJECT_SEQUENCE}, error);
    if (!list || length == 0 || count == 0 || count > MAX_KEPT_STRING_BYTES / length) {
        return list;
    }
    int32_t *codes = REGION_NEW(region, int32_t, count * length, error);
    if (!codes || !numpy_decode_bytes(data, (uint8_t *)codes, count * length * sizeof *codes)) {
        return codes ? list : NULL;
    }
    for (size_t i = 0; i < count; i++) {
        struct object *string = decode_string(codes + i * length, length, region, error);
        if (!string || !object_add_items(region, list, &string, 1, error)) {
            return NULL;
        }
    }
    return list;
}

const struct object *numpy_text_as_python(const struct object *object, struct region *region,
                                          struct error *error)
{
    const char *name = object_class_name(object);
    if (name && matches_any(name, STRINGS("numpy.*core.multiarray.scalar"))) {
        const struct object *list = decode_strings(
            object_item(object->arguments, 0), object_item(object->arguments, 1), 1, region, error);
        return !list ? NULL : list->item_count ? list->items[0] : object;
    }
    if (!name || !matches_any(name, STRINGS("numpy.*core.multiarray._reconstruct"))) {
        return object;
    }
    const struct object *shape = object_item(object->state, ARRAY_SHAPE);
    const struct object *data = object_item(object->state, ARRAY_DATA);
    int64_t count = 0;
    if (!object_to_integer(object_item(shape, 0), &count) || object_item(shape, 1) || !data) {
        return object;
    }
    return object_is(data, OBJECT_SEQUENCE)
               ? data
               : decode_strings(object_item(object->state, ARRAY_DTYPE), data, (size_t)count,
                                region, error);
}
