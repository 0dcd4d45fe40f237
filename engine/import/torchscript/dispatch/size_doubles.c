#include "engine/import/torchscript/dispatch/size_doubles.h"

#include "engine/import/aten/lowering_table.h"
#include "engine/import/aten/operators/python_floats.h"
#include "engine/import/torchscript/dispatch/graph_operands.h"
#include "engine/import/torchscript/dispatch/operator_calls.h"

#include <string.h>

static bool is_among(const char *name, const char *names)
{
    return aten_names_include(names, name, strlen(name));
}

static bool is_shape_scalar(struct evaluation *evaluation, struct datum datum)
{
    if (!datum.operand) {
        return datum_is_number(datum);
    }
    const struct value *value = value_of_datum(evaluation, datum);
    return value && value_rank(evaluation->ir, value) == 0 &&
           value_follows_from_shapes(evaluation->ir, value);
}

/* A script has it as a float, and a trace as a tensor of rank 0. */
static bool is_size_double(struct evaluation *evaluation, struct datum datum)
{
    return datum.operand &&
           (datum.kind == DATUM_FLOAT || datum.operand->variable.dtype == DTYPE_FP64) &&
           is_shape_scalar(evaluation, datum);
}

static bool meet_as_doubles(struct evaluation *evaluation, struct datum left, struct datum right)
{
    bool are_floats = datum_is_number(left) && datum_is_number(right) &&
                      (left.kind == DATUM_FLOAT || right.kind == DATUM_FLOAT);
    return (are_floats || is_size_double(evaluation, left) || is_size_double(evaluation, right)) &&
           is_shape_scalar(evaluation, left) && is_shape_scalar(evaluation, right);
}

static struct call_arguments truncate_doubles(struct evaluation *evaluation,
                                              struct call_arguments arguments)
{
    struct collection_item *items =
        EVALUATION_NEW(evaluation, struct collection_item, arguments.count);
    for (size_t i = 0; items && i < arguments.count; i++) {
        struct datum value = argument_at(arguments, i);
        items[i] = arguments.items[i];
        if (is_size_double(evaluation, value)) {
            items[i].value = (value.kind == DATUM_TENSOR ? call_operator : call_for_number)(
                evaluation, "math.trunc", POSITIONAL(value));
        }
    }
    return (struct call_arguments){items, items ? arguments.count : 0};
}

struct call_arguments settle_size_doubles(struct evaluation *evaluation, const char *name,
                                          struct call_arguments arguments, enum dtype dtype)
{
    struct builder *ir = evaluation->ir;
    struct datum left = argument_at(arguments, 0);
    struct datum right = argument_at(arguments, 1);
    if (!dtype_is_float(dtype) && dtype != DTYPE_BOOL &&
        is_among(name, "to|type_as|copy|fill|full|full_like|new_full")) {
        return truncate_doubles(evaluation, arguments);
    }
    bool compares = is_among(name, "eq|ne|lt|le|gt|ge");
    bool divides = is_among(name, "floor_divide|remainder|fmod") ||
                   argument_named(arguments, "rounding_mode").kind == DATUM_STRING;
    if (is_among(name, "round|trunc") && is_size_double(evaluation, left)) {
        python_require_rounding(ir, value_of_datum(evaluation, left), name[0] == 'r');
    } else if ((compares || divides) && meet_as_doubles(evaluation, left, right)) {
        (compares ? python_require_order : python_require_quotient)(
            ir, value_of_datum(evaluation, left), value_of_datum(evaluation, right));
    }
    return arguments;
}
