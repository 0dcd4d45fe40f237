/* A program of ATen calls: what a front end fills in and the lowerings read. It owns nothing, and
 * may describe a wrong program, as long as its pointers, counts and indices are sound. */
#pragma once

#include "engine/core/dtype.h"

#include <stddef.h>

/* A declared size, stride or offset. */
struct aten_size {
    int64_t example;        /* its value for the example's inputs; negative if that is unknown */
    const char *expression; /* NULL unless it varies. Sizes with the same text are always equal */
};

enum aten_variable_type {
    ATEN_UNDECLARED,
    ATEN_TENSOR,
    ATEN_PYTHON_NUMBER, /* such as a size. Its dtype is INT64, FP32 or BOOL */
};

/* An input of a graph, or a result of one of its calls. */
struct aten_variable {
    const char *name; /* for messages */
    size_t index;     /* below its graph's variable_count */
    /* The result of a call must have these two, as Brine has no promotion rules of its own. */
    enum aten_variable_type type;
    enum dtype dtype; /* DTYPE_COUNT for one that Brine lacks */
    /* How PyTorch laid the tensor out. `sizes` and `strides` are both NULL if that is unknown. */
    size_t rank;
    const struct aten_size *sizes;
    const struct aten_size *strides;
    struct aten_size offset;
    /* For a result with no strides: it is known to share the memory of the first argument. */
    bool is_view;
};

enum aten_argument_type {
    ATEN_NONE,
    ATEN_VARIABLE,
    ATEN_INTEGER,
    ATEN_FLOAT,
    ATEN_BOOL,
    ATEN_STRING,
    ATEN_LIST,
    ATEN_GRAPH,
    ATEN_OTHER, /* such as a device, which no lowering reads */
};

struct aten_list {
    const struct aten_argument *items;
    size_t count;
};

/* An argument or a result of a call, an item of a list, or an input or an output of a graph. */
struct aten_argument {
    const char *name; /* in the operator's schema; NULL for anything but a named argument */
    enum aten_argument_type type;
    union {
        const struct aten_variable *variable;
        int64_t integer; /* for a bool too */
        double number;
        const char *string;
        struct aten_list list;
        const struct aten_graph *graph;
    };
};

struct aten_call {
    const char *name;           /* with its namespace: "aten.add_", "_operator.mul" */
    const char *overload;       /* "Tensor", or "". It serves only in messages */
    struct aten_list arguments; /* in the schema's order. Those with defaults may be left out */
    struct aten_list results;   /* a list that the operator returns is spread out */
};

/* A nested graph has variables of its own, and sees no others. */
struct aten_graph {
    struct aten_list inputs;
    struct aten_list outputs;
    const struct aten_call *calls; /* in the order in which they run */
    size_t call_count;
    size_t variable_count;
};

/* NULL for None, and past the end. */
static inline const struct aten_argument *aten_item(struct aten_list list, size_t index)
{
    return index < list.count && list.items[index].type != ATEN_NONE ? &list.items[index] : NULL;
}

/* These three accept NULL. */
static inline bool aten_is(const struct aten_argument *argument, enum aten_argument_type type)
{
    return argument && argument->type == type;
}

static inline struct aten_list aten_as_list(const struct aten_argument *argument)
{
    return aten_is(argument, ATEN_LIST) ? argument->list : (struct aten_list){0};
}

static inline const struct aten_variable *aten_as_variable(const struct aten_argument *argument)
{
    return aten_is(argument, ATEN_VARIABLE) ? argument->variable : NULL;
}
