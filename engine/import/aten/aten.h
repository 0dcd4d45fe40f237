/* The state of lowering one exported program. As with the importer inside it, the first failure
 * stands, and later calls do nothing and return NULL or zero: an operator's lowering need not check
 * each step. */
#pragma once

#include "engine/import/importer.h"

enum {
    MAX_ARGUMENTS = 64
};

/* What is known of a value of the IR while it is being built. */
struct trace {
    const struct node *node;       /* that made it, even if that has been folded away */
    const json_t *declared_sizes;  /* the archive's, if it names this value */
    struct value *sizes[MAX_RANK]; /* those that size_of() has given */
    double literal;                /* what number() was given, before it was rounded */
    unsigned exact_dtypes;         /* a bit for each 16-bit dtype that holds all its values */
};

/* The ATen node that is being lowered. */
struct call {
    const char *target;
    const struct aten_operator *entry;
    bool copies; /* it is the _copy form of a view */
    const json_t *arguments;
    const json_t *outputs;
    bool is_read[MAX_ARGUMENTS];
    /* Of the first result, as the archive declares it, and so after PyTorch's type promotion. */
    enum dtype dtype;          /* FP32 for any float */
    enum dtype exported_dtype; /* which tells floats apart */
    /* NULL for one that Brine cannot compute, which is then refused if read. */
    struct value **results;
    size_t result_count;
    struct symbol **result_symbols; /* where the lowering knows best what they are views of */
    bool arguments_are_unnamed;     /* for an operator that holds a graph */
    /* The declared shapes of its results cannot be trusted: see lower_recurrent(). */
    bool is_misdeclared;
    /* See squeezed_axes.h. The first is of its operands, and then of its results. */
    const struct kept_axes *kept_axes;
    const struct kept_axes *newly_kept_axes;
    int kept_rank;  /* of the operand that has them */
    int other_rank; /* the highest among the operands that have none */
};

struct aten {
    struct importer *importer;
    struct region scratch;
    /* By value id. A sample is the value's dtype and shape when the inputs have their shapes at
     * export; it has elements if those shapes decide them. */
    struct tensor *samples;
    struct trace *traces;
    size_t traced_count;
    json_t *input_symbols; /* from a symbolic size of an input to [its value's id, its axis] */
    bool has_doubles;      /* a tensor is declared as FP64 */
    /* In a branch of a cond, a BOOL scalar: whether the request takes it. Otherwise NULL. */
    struct value *is_taken;
    struct scope *scope;
    struct call call;
};

static inline bool aten_has_failed(const struct aten *aten)
{
    return aten->importer->builder.failed;
}

/* For what Brine cannot do, and for what PyTorch would not have written. */
#define UNSUPPORTED(aten, ...) REFUSE((aten)->importer, ERROR_UNSUPPORTED_OPERATION, __VA_ARGS__)
#define MALFORMED(aten, ...) REFUSE((aten)->importer, ERROR_INVALID_CHECKPOINT, __VA_ARGS__)

/* Records the outcome of a step that fills the importer's error when it fails. */
static inline bool aten_check(struct aten *aten, bool outcome)
{
    aten->importer->builder.failed |= !outcome;
    return outcome;
}

static inline struct error *aten_error(const struct aten *aten)
{
    return aten->importer->builder.error;
}

/* Zeroed items that last until the lowering ends. */
#define SCRATCH(aten, type, count) ((type *)aten_allocate((aten), (count), sizeof(type)))
void *aten_allocate(struct aten *aten, size_t count, size_t item_bytes);
