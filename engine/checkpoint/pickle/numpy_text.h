/* NumPy's strings, in which scikit-learn and pandas give the names of classes. */
#pragma once

#include "engine/checkpoint/pickle/object.h"
#include "engine/core/region.h"

/* Returns a numpy.str_ as a string, an array of strings or objects as a sequence, and anything else
 * as it is. What it makes lives in `region`. NULL if memory ran out. */
const struct object *numpy_text_as_python(const struct object *object, struct region *region,
                                          struct error *error);
