/* The tensors that forward() takes, and what the model's files say of their shapes. */
#pragma once

#include "engine/import/torchscript/evaluation.h"

enum shape_origin {
    SHAPE_UNKNOWN,
    SHAPE_OF_EXAMPLE, /* the trace's, which says nothing of what else would do */
    SHAPE_STATED,
};

struct script_input {
    const char *name;
    enum shape_origin origin;
    const char *stated_by;        /* "config.pbtxt", for SHAPE_STATED */
    struct shape shape;           /* FREE_DIMENSION where it may vary, as far as is known */
    const struct tensor *example; /* or NULL */
    bool has_dtype;
    enum dtype dtype; /* as PyTorch would get it */
    struct shape sample;
};

/* How one of forward()'s arguments is made. */
struct argument_plan {
    enum datum_kind kind; /* a tensor, a list, a tuple or a dict; or None, for the default */
    const char *key;      /* in a dict */
    size_t input;         /* for a tensor */
    struct argument_plan *children;
    size_t child_count;
};

struct script_inputs {
    struct script_input items[MAX_MODEL_INPUTS];
    size_t count;
    struct argument_plan *arguments; /* one for each of forward()'s parameters after self */
};

/* Fills all but the samples. */
void plan_script_inputs(struct importer *importer, const struct definition *forward,
                        struct script_inputs *inputs);

/* The tensor that a name of config.pbtxt stands for, by Triton's rule for TorchScript: by name if
 * all are the model's own, else by number if all are NAME__N, else by place. brine.json's names
 * outrank that. The result may be `count` or more. */
size_t find_declared_tensor(const struct declared_tensors *declared, size_t place,
                            const char *const *names, size_t count, const json_t *stated_names);
