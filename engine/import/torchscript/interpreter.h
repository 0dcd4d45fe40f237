/* Walks the syntax of functions. */
#pragma once

#include "engine/import/torchscript/evaluation.h"

struct datum call_function(struct evaluation *evaluation, const struct definition *function,
                           struct call_arguments arguments);

/* NULL unless `object` is one, and its class has the method. */
const struct definition *find_method(struct evaluation *evaluation, struct datum object,
                                     const char *name);

/* The first argument is the object. */
struct datum call_method(struct evaluation *evaluation, const char *name,
                         struct call_arguments arguments);

/* An expression outside any function, such as a default. Accepts NULL. */
struct datum evaluate_literal(struct evaluation *evaluation, const struct syntax *expression);
