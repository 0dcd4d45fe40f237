/* The modules and constants of the file, as data that its code can read. */
#pragma once

#include "engine/import/torchscript/evaluation.h"

/* `name` is its place in the model, for messages, and "" for the model itself. */
struct datum stored_value(struct evaluation *evaluation, const struct object *object,
                          const char *name);

/* An object with no attributes yet. */
struct datum new_object(struct evaluation *evaluation, const struct definition *class);

/* A named tuple of the class. */
struct datum new_named_tuple(struct evaluation *evaluation, const struct definition *class,
                             struct call_arguments fields);

/* A member of an enum, which is held as the named tuple (name, value). */
struct datum new_enum_member(struct evaluation *evaluation, const struct member *member);
