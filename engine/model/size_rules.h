/* The input shapes that a program was exported for. At other shapes its graph may be wrong. */
#pragma once

#include "engine/model/expression.h"
#include "engine/model/model_definition.h"

enum {
    MAX_FREE_AXES = MAX_MODEL_INPUTS * MAX_RANK
};

struct free_axis {
    struct input_axis place;
    int64_t least;
    int64_t most;
    const char *reason;            /* for a range that is narrower than the archive's; or NULL */
    const struct expression *size; /* in symbols; NULL if that cannot be worked out */
    struct linear_form form;       /* `size` in linear form; its scale is 0 if it has none */
};

struct guard {
    const struct expression *condition;
    const char *text; /* for messages */
    size_t work;      /* of checking it, measured by its length in the archive */
};

struct size_rules {
    struct free_axis axes[MAX_FREE_AXES];
    size_t axis_count;
    size_t axis_work; /* of checking them all, as for a guard */
    /* For each symbol, the axis that gives its value, or NULL. */
    const struct free_axis *sources[MAX_FREE_AXES];
    size_t symbol_count;
    struct guard *guards;
    size_t guard_count;
    /* What config.pbtxt reshapes an input to. Only axis 0 can be free. */
    bool is_reshaped[MAX_MODEL_INPUTS];
    struct shape reshapes[MAX_MODEL_INPUTS];
};

/* `shapes` fit the signature. Fails with ERROR_INVALID_DIMENSION, naming the input, the axis and
 * the bound. A model that was not exported has no rules. */
bool size_rules_check(const struct model_definition *definition, const struct shape *shapes,
                      struct error *error);

/* The same test without a message. It adds what it cost to `work`, which may be NULL. */
bool size_rules_hold(const struct model_definition *definition, const struct shape *shapes,
                     size_t *work);

/* Gives each axis that follows from others its size. False if they allow it none. */
bool size_rules_derive(const struct model_definition *definition, struct shape *shapes,
                       size_t *work);

/* Returns the most rows that the ranges allow on every input's axis 0; INT64_MAX if there is no
 * limit. */
int64_t size_rules_most_rows(const struct model_definition *definition);

/* Raises the least size of an axis to 2. False unless it is a free axis of an input of the graph.
 */
bool size_rules_exclude_one(struct model_definition *definition, const struct value *input,
                            int axis, const char *reason);

/* After an input's sample shape has changed, changes the sizes that are tied to it. */
void size_rules_follow_sample(struct model_definition *definition, size_t input);
