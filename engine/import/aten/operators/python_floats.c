#include "engine/import/aten/operators/python_floats.h"

#include <float.h>
#include <math.h>

enum {
    EXACT_DEPTH = 3
};

static bool is_usable_factor(double factor)
{
    return factor >= 0x1p-10 && factor <= 0x1p30;
}

static struct value *power_of_two_below(struct builder *ir, struct value *x)
{
    struct value *exponent =
        emit_divide(ir, emit_unary(ir, FUNCTION_LOG, x), emit_float(ir, M_LN2));
    return emit_binary(ir, FUNCTION_POWER, emit_float(ir, 2),
                       emit_unary(ir, FUNCTION_FLOOR, exponent));
}

/* fp32 finds the nearest integer. Wrapping integers then give the exact distance to it, in units of
 * the factor's last bit. A double loses a distance of up to half of its own last bit. */
struct value *python_scale_size(struct builder *ir, struct value *size, double factor,
                                bool rounds_up)
{
    if (!is_usable_factor(factor)) {
        UNSUPPORTED(ir, "a free size cannot be scaled by %g", factor);
        return NULL;
    }
    int exponent;
    struct value *digits =
        emit_scalar(ir, DTYPE_INT64, ldexp(frexp(factor, &exponent), DBL_MANT_DIG));
    struct value *unit = emit_scalar(ir, DTYPE_INT64, ldexp(1, DBL_MANT_DIG - exponent));
    struct value *rounded =
        emit_unary(ir, FUNCTION_ROUND, emit_multiply(ir, size, emit_float(ir, factor)));
    struct value *nearest = emit_cast(ir, rounded, DTYPE_INT64);
    struct value *distance =
        emit_subtract(ir, emit_multiply(ir, size, digits), emit_multiply(ir, nearest, unit));

    struct value *beside = emit_add(ir, rounded, emit_float(ir, rounds_up ? 0.25 : -0.25));
    struct value *magnitude = power_of_two_below(ir, emit_unary(ir, FUNCTION_ABS, beside));
    struct value *lost = emit_cast(
        ir, emit_multiply(ir, magnitude, emit_float(ir, ldexp(1, -exponent))), DTYPE_INT64);
    if (rounds_up) {
        return emit_subtract(ir, nearest,
                             emit_floor_divide(ir, emit_subtract(ir, lost, distance), unit));
    }
    return emit_add(ir, nearest, emit_floor_divide(ir, emit_add(ir, distance, lost), unit));
}

/* FUNCTION_INPUT if no elementwise node made `x`. */
static enum function function_of(struct builder *ir, const struct value *x)
{
    const struct node *node = value_origin(ir, x);
    return node && node->op == OP_ELEMENTWISE ? node->args.elementwise.function : FUNCTION_INPUT;
}

static struct value *operand_of(struct builder *ir, const struct value *x, int index)
{
    return value_origin(ir, x)->inputs[index];
}

static bool is_extreme(enum function function)
{
    return function == FUNCTION_MINIMUM || function == FUNCTION_MAXIMUM;
}

/* Whether fp32 holds it as a double would, looking through `depth` steps that lose nothing. */
static bool is_exact(struct builder *ir, const struct value *x, int depth)
{
    if (value_dtype(ir, x) != DTYPE_FP32) {
        return true;
    }
    enum function function = function_of(ir, x);
    if (function == FUNCTION_ABS) {
        return depth > 0 && is_exact(ir, operand_of(ir, x, 0), depth - 1);
    }
    if ((function >= FUNCTION_ADD && function <= FUNCTION_MULTIPLY) ||
        function == FUNCTION_MODULO || is_extreme(function)) {
        return depth > 0 && is_exact(ir, operand_of(ir, x, 0), depth - 1) &&
               is_exact(ir, operand_of(ir, x, 1), depth - 1);
    }
    if (function == FUNCTION_WHERE && depth > 0) {
        /* A floored quotient has its first branch only for a divisor of 0. */
        bool is_floored = function_of(ir, operand_of(ir, x, 1)) == FUNCTION_DIVIDE &&
                          function_of(ir, operand_of(ir, x, 2)) == FUNCTION_ROUND;
        return is_floored || (is_exact(ir, operand_of(ir, x, 1), depth - 1) &&
                              is_exact(ir, operand_of(ir, x, 2), depth - 1));
    }
    return function == FUNCTION_CAST || function == FUNCTION_FLOOR || function == FUNCTION_ROUND ||
           value_is_exactly(x, ir->tracer->traces[x->id].literal);
}

/* A quotient or root of exact numbers is whole in fp32 only if it truly is. */
static bool is_exact_but_for_last_step(struct builder *ir, const struct value *x)
{
    enum function function = function_of(ir, x);
    if (function != FUNCTION_DIVIDE && function != FUNCTION_SQRT) {
        return is_exact(ir, x, EXACT_DEPTH);
    }
    return is_exact(ir, operand_of(ir, x, 0), EXACT_DEPTH) &&
           (function == FUNCTION_SQRT || is_exact(ir, operand_of(ir, x, 1), EXACT_DEPTH));
}

static bool rounds_alike(struct builder *ir, const struct value *x)
{
    return is_extreme(function_of(ir, x)) ? is_exact_but_for_last_step(ir, operand_of(ir, x, 0)) &&
                                                is_exact_but_for_last_step(ir, operand_of(ir, x, 1))
                                          : is_exact_but_for_last_step(ir, x);
}

static void require_apart(struct builder *ir, struct value *x, struct value *edge, const char *what)
{
    struct value *gap = emit_subtract(ir, x, edge);
    struct value *doubt = emit_multiply(ir, x, emit_float(ir, 8 * FLT_EPSILON));
    emit_require(ir,
                 emit_binary(ir, FUNCTION_LESS_OR_EQUAL, emit_unary(ir, FUNCTION_ABS, doubt),
                             emit_unary(ir, FUNCTION_ABS, gap)),
                 what);
}

static void require_clear_of_integers(struct builder *ir, struct value *x)
{
    require_apart(ir, x, emit_unary(ir, FUNCTION_ROUND, x),
                  "a size that is computed in floats is far enough from a whole number to round");
}

void python_require_rounding(struct builder *ir, struct value *x, bool is_to_nearest)
{
    if (!ir->failed && !rounds_alike(ir, x)) {
        require_clear_of_integers(ir, is_to_nearest ? emit_add(ir, x, emit_float(ir, 0.5)) : x);
    }
}

void python_require_quotient(struct builder *ir, struct value *left, struct value *right)
{
    if (!ir->failed && !(rounds_alike(ir, left) && is_exact(ir, right, EXACT_DEPTH))) {
        require_clear_of_integers(
            ir, emit_divide(ir, emit_cast(ir, left, DTYPE_FP32), emit_cast(ir, right, DTYPE_FP32)));
    }
}

/* Numbers that were rounded only once, as a literal is, keep their order and their ties. */
static bool is_rounded_once(struct builder *ir, const struct value *x)
{
    return !value_origin(ir, x) || rounds_alike(ir, x);
}

void python_require_order(struct builder *ir, struct value *left, struct value *right)
{
    if (!ir->failed && !(is_rounded_once(ir, left) && is_rounded_once(ir, right))) {
        require_apart(ir, emit_cast(ir, left, DTYPE_FP32), emit_cast(ir, right, DTYPE_FP32),
                      "floats that are computed from sizes are far enough apart to compare");
    }
}

struct value *python_round_float(struct builder *ir, struct value *x, bool rounds_up)
{
    if (ir->failed) {
        return NULL;
    }
    for (int side = 0; side < 2 && function_of(ir, x) == FUNCTION_MULTIPLY; side++) {
        const struct value *size = operand_of(ir, x, side);
        double factor = ir->tracer->traces[operand_of(ir, x, 1 - side)->id].literal;
        if (function_of(ir, size) == FUNCTION_CAST && is_usable_factor(factor)) {
            return python_scale_size(ir, operand_of(ir, size, 0), factor, rounds_up);
        }
    }
    if (value_follows_from_shapes(ir, x) && !rounds_alike(ir, x)) {
        require_clear_of_integers(ir, x);
    }
    return emit_cast(ir, rounds_up ? emit_ceil(ir, x) : emit_unary(ir, FUNCTION_FLOOR, x),
                     DTYPE_INT64);
}
