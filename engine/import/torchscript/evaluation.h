/* One evaluation of a TorchScript module's forward(), at sample shapes. Python's values are worked
 * out here, and each operator on tensors is lowered at once, so a graph is all that is left.
 *
 * As with the builder inside it, the first failure stands, and later calls return None. */
#pragma once

#include "engine/import/aten/aten.h"
#include "engine/import/importer.h"
#include "engine/import/torchscript/dispatch/size_terms.h"
#include "engine/import/torchscript/syntax/syntax.h"

enum {
    MAX_EVALUATION_STEPS = 20 * 1000 * 1000
};

enum datum_kind {
    DATUM_NONE,
    DATUM_BOOL,
    DATUM_INTEGER, /* a dtype is one too */
    DATUM_FLOAT,
    DATUM_STRING,
    DATUM_DEVICE,
    DATUM_TENSOR,
    DATUM_LIST,
    DATUM_TUPLE,
    DATUM_DICT,
    DATUM_OBJECT,
    DATUM_DEFINITION, /* a function or a class */
};

/* A value of Python's. A zeroed one is None. */
struct datum {
    enum datum_kind kind;
    bool is_rough; /* a string that tells of a value in other words than PyTorch's */
    union {
        int64_t integer; /* for a bool too */
        double real;
        const char *text;              /* for a device too */
        struct collection *collection; /* for a list, tuple, dict or object */
        const struct definition *definition;
    };
    struct graph_operand *operand; /* for a tensor, and for a number that varies with the inputs */
};

struct collection_item {
    struct datum key; /* in a dict; a string in an object or a named tuple; otherwise None */
    struct datum value;
    /* For an attribute: whether the evaluation has read it, and whether it wrote it before that. */
    bool was_read;
    bool was_written;
};

struct collection {
    struct collection_item *items;
    size_t count;
    const struct definition *class; /* of an object or a named tuple */
    enum datum_kind item_kind;      /* of a list of numbers that was made empty; otherwise None */
    const char *stored_name;        /* set if it came from the file, and so outlives a request */
};

/* Whether reshape() copies depends on strides, which are known only for row-major tensors. After
 * one whose outcome is unknown, the two tensors may or may not share memory. That matters only if
 * one is written in place and the other is read afterwards, which is refused. */
struct tensor_memory {
    size_t *write_count; /* to this memory, and to all that may be the same */
    size_t own_write_count;
};

/* A tensor or a number in the graph. */
struct graph_operand {
    struct aten_variable variable; /* with no sizes or strides */
    bool is_row_major;             /* in PyTorch, for certain */
    struct tensor_memory *memory;

    const struct tensor *stored; /* a tensor of the file joins the graph when it is first used */
};

/* The first layer with weights that a request's values reach, which hints at the input's shape. */
struct first_layer {
    enum {
        FIRST_LAYER_UNKNOWN,
        FIRST_LAYER_EMBEDDING,
        FIRST_LAYER_LINEAR,
        FIRST_LAYER_RECURRENT,
        FIRST_LAYER_CONVOLUTION,
    } kind;
    int spatial_rank;
    int64_t width; /* its input's channels or features */
    enum dtype dtype;
};

struct evaluation {
    struct importer *importer;
    struct builder *ir;
    const struct script_library *library;
    const struct archived_script *script;
    struct aten aten; /* its scratch region holds all the data */
    size_t variable_count;
    struct size_terms terms;
    struct datum constants;

    const struct definition *function; /* the innermost that is in the file, or NULL */
    int line;
    int depth;
    size_t *step_count; /* shared by all the evaluations of one import */

    bool is_past_limit; /* so other shapes are not worth trying */
    bool branches_on_batch;
    bool has_doubles;
    bool has_read_training; /* of a module that is in training mode */
    unsigned
        axes_to_fix; /* after a failure: the inputs' axes whose being free may have caused it */
    struct first_layer first_layer;
};

#define EVALUATION_NEW(evaluation, type, count) SCRATCH(&(evaluation)->aten, type, count)

/* The arguments of a call: a keyword's key is its name, and the others have None. */
struct call_arguments {
    const struct collection_item *items;
    size_t count;
};

#define POSITIONAL(...)                                     \
    positional((evaluation), (struct datum[]){__VA_ARGS__}, \
               sizeof((struct datum[]){__VA_ARGS__}) / sizeof(struct datum))

struct call_arguments positional(struct evaluation *evaluation, const struct datum *values,
                                 size_t count);

/* None past the end. */
static inline struct datum argument_at(struct call_arguments arguments, size_t index)
{
    return index < arguments.count ? arguments.items[index].value : (struct datum){0};
}

/* None if there is no such keyword. */
struct datum argument_named(struct call_arguments arguments, const char *name);

static inline struct datum datum_of_bool(bool value)
{
    return (struct datum){DATUM_BOOL, .integer = value};
}

static inline struct datum datum_of_integer(int64_t value)
{
    return (struct datum){DATUM_INTEGER, .integer = value};
}

static inline struct datum datum_of_float(double value)
{
    return (struct datum){DATUM_FLOAT, .real = value};
}

static inline struct datum datum_of_text(const char *text)
{
    return (struct datum){DATUM_STRING, .text = text};
}

static inline struct datum datum_of_cpu(void)
{
    return (struct datum){DATUM_DEVICE, .text = "cpu"};
}

static inline bool datum_is_number(struct datum datum)
{
    return datum.kind >= DATUM_BOOL && datum.kind <= DATUM_FLOAT;
}

static inline bool datum_is_collection(struct datum datum)
{
    return datum.kind >= DATUM_LIST && datum.kind <= DATUM_OBJECT;
}

static inline bool datum_is_text(struct datum datum, const char *text)
{
    return datum.kind == DATUM_STRING && __builtin_strcmp(datum.text, text) == 0;
}

/* Refuses the model for passing a limit. */
#define PAST_LIMIT(evaluation, ...) \
    ((evaluation)->is_past_limit = true, UNSUPPORTED((evaluation)->ir, __VA_ARGS__))

/* Counts work against the import's limits. False after any failure. */
bool spend_steps(struct evaluation *evaluation, size_t count);

/* Counts a level of recursion, which the caller undoes by decrementing `depth` if this succeeds. */
bool go_deeper(struct evaluation *evaluation);

/* Refuses the model, as PyTorch would not have saved it, and returns None. */
struct datum refuse_misuse(struct evaluation *evaluation, const char *what);

/* These accept any datum, which has no items unless it is a collection. */
struct call_arguments items_of(struct datum datum);
struct datum new_collection(struct evaluation *evaluation, enum datum_kind kind);
void add_item(struct evaluation *evaluation, struct datum collection, struct datum key,
              struct datum value);

/* NULL if there is none. */
struct collection_item *find_item(struct evaluation *evaluation, struct datum collection,
                                  struct datum key);

/* Whether two values are the same without a look inside them, or at a request. */
bool are_identical(struct datum left, struct datum right);

/* Refuses a rough string, which may go into a message but must decide nothing. */
void check_not_rough(struct evaluation *evaluation, struct datum value);

/* Refuses a change that would carry over from one request to the next. */
void refuse_state_change(struct evaluation *evaluation, const char *name);
