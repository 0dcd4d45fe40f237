/* From the elements that a client sent to a tensor in the model's dtype. Floats are rounded to the
 * model's precision. Any other change of value is refused. */
#pragma once

#include "engine/core/tensor.h"

#include <float.h>

/* Holds every element of every dtype exactly. */
typedef long double any_element;
_Static_assert(LDBL_MANT_DIG >= 64, "long double must hold 64-bit integers");

any_element any_element_read(enum dtype dtype, const void *element);

struct input_layout {
    enum dtype sent_dtype;
    enum dtype model_dtype;
    struct shape shape; /* already checked */
};

/* Sets the sent dtype from its name. */
bool input_read_datatype(struct input_layout *layout, const char *name, struct error *error);

/* Checks that `value` suits both dtypes, and stores it at `element` in the model's. `index` is for
 * the message. */
bool input_store_element(const struct input_layout *layout, int64_t index, any_element value,
                         void *element, struct error *error);

/* Checks that `size_bytes` of the sent dtype are exactly what the shape needs. */
bool input_check_size(const struct input_layout *layout, size_t size_bytes, struct error *error);

/* Reads little-endian, row-major elements at any alignment. If they need no change and lie in
 * `holder`, which may be NULL, the tensor shares that. The caller releases `tensor`, after a
 * failure too. */
bool input_from_binary(const struct input_layout *layout, const char *bytes, size_t size_bytes,
                       struct buffer *holder, struct tensor *tensor, struct error *error);
