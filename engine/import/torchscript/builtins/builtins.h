/* What TorchScript's code can call, besides its own functions and ATen's operators on tensors. */
#pragma once

#include "engine/core/allocate.h"
#include "engine/import/torchscript/evaluation.h"

/* `name` lacks "torch." or "ops.": "add", "prim.dtype", "int". Any that is no builtin, or does not
 * take such arguments, is an operator. */
struct datum call_builtin(struct evaluation *evaluation, const char *name,
                          struct call_arguments arguments);

/* What a builtin's first two arguments must be for its row to count. */
enum builtin_domain {
    ON_ANYTHING,
    ON_NUMBERS, /* the first is a number, and the second is no tensor or list */
    ON_TENSOR,
    ON_COLLECTION,
    ON_NO_TENSOR,
};

struct builtin_call {
    const char *name;
    int variant;
    struct call_arguments arguments;
    struct datum first; /* these two repeat the arguments */
    struct datum second;
};

struct builtin {
    const char *names; /* "a|b" */
    enum builtin_domain domain;
    int variant;
    struct datum (*call)(struct evaluation *evaluation, const struct builtin_call *call);
};

/* Each ends with a zeroed row. */
extern const struct builtin number_builtins[], collection_builtins[], tensor_builtins[];

/* Operators that are written in TorchScript, in terms of others. Their module is "composites". */
extern const struct script_source composite_source;

struct datum read_attribute(struct evaluation *evaluation, struct datum object, const char *name);
void write_attribute(struct evaluation *evaluation, struct datum object, const char *name,
                     struct datum value);
void set_item(struct evaluation *evaluation, struct datum collection, struct datum key,
              struct datum value);
