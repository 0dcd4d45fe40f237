#include "engine/import/aten/declarations.h"
#include "engine/import/aten/narrow_floats.h"

#include <float.h>
#include <math.h>

/* A number, or a tensor of rank 0, takes the type of a tensor that it meets, and wraps or rounds.
 * Only a float does not yield to an integer, and any integer yields to a float. */
static struct value *promoted_to_meet(struct aten *aten, const char *name, const char *other_name)
{
    struct value *x = operand(aten, name);
    struct value *other = operand(aten, other_name);
    enum dtype dtype = dtype_of(aten, other);
    bool is_number = !find_declaration(aten, referred_name(find_argument(aten, name)));
    bool yields = is_number || (rank_of(aten, x) == 0 && rank_of(aten, other) > 0);
    if (dtype == DTYPE_FP32 && (yields || dtype_of(aten, x) != DTYPE_FP32)) {
        x = round_to_dtype(aten, x,
                           exported_dtype(aten, referred_name(find_argument(aten, other_name))));
    }
    return yields && dtype != DTYPE_BOOL && dtype_of(aten, x) != DTYPE_FP32 ? cast(aten, x, dtype)
                                                                            : x;
}

static struct value *lower_comparison(struct aten *aten)
{
    return binary(aten, variant(aten), promoted_to_meet(aten, "#0", "#1"),
                  promoted_to_meet(aten, "#1", "#0"));
}

static struct value *lower_swapped_comparison(struct aten *aten)
{
    return binary(aten, variant(aten), promoted_to_meet(aten, "#1", "#0"),
                  promoted_to_meet(aten, "#0", "#1"));
}

static struct value *lower_ne(struct aten *aten)
{
    return logical_not(aten, lower_comparison(aten));
}

static struct value *lower_logical(struct aten *aten)
{
    return binary(aten, variant(aten), cast(aten, self(aten), DTYPE_BOOL),
                  cast(aten, operand(aten, "other"), DTYPE_BOOL));
}

static struct value *lower_logical_not(struct aten *aten)
{
    return logical_not(aten, self(aten));
}

static struct value *lower_bitwise_not(struct aten *aten)
{
    return binary(aten, FUNCTION_XOR, self(aten), number(aten, aten->call.dtype, -1));
}

static struct value *is_number(struct aten *aten, struct value *x)
{
    return binary(aten, FUNCTION_EQUAL, x, x);
}

static struct value *lower_isnan(struct aten *aten)
{
    return logical_not(aten, is_number(aten, self(aten)));
}

/* isinf and isfinite */
static struct value *lower_against_infinity(struct aten *aten)
{
    return binary(aten, variant(aten), unary(aten, FUNCTION_ABS, self(aten)), real(aten, INFINITY));
}

static double largest_finite(enum dtype dtype)
{
    if (dtype == DTYPE_FP16) {
        return 65504;
    }
    return dtype == DTYPE_BF16 ? 0x1.FEp127 : FLT_MAX;
}

static struct value *lower_nan_to_num(struct aten *aten)
{
    struct value *x = self(aten);
    struct value *result =
        where(aten, is_number(aten, x), x, real(aten, number_argument(aten, "nan", 0)));
    for (int sign = -1; sign <= 1; sign += 2) {
        double stand_in = number_argument(aten, sign < 0 ? "neginf" : "posinf",
                                          sign * largest_finite(aten->call.exported_dtype));
        result = where(aten, binary(aten, FUNCTION_EQUAL, x, real(aten, sign * (double)INFINITY)),
                       real(aten, stand_in), result);
    }
    return dtype_of(aten, x) == DTYPE_FP32 ? result : x;
}

static struct value *lower_where(struct aten *aten)
{
    struct value *condition = operand(aten, "#0");
    if (!find_argument(aten, "#1")) {
        UNSUPPORTED(aten, "the shape of its result depends on the data");
    }
    enum dtype dtype = aten->call.dtype;
    return where(aten, condition, cast(aten, operand(aten, "#1"), dtype),
                 cast(aten, operand(aten, "#2"), dtype));
}

static struct value *lower_masked_fill(struct aten *aten)
{
    return where(aten, operand(aten, "mask"), cast(aten, operand(aten, "value"), aten->call.dtype),
                 self(aten));
}

/* The variant is 1 for the lower triangle and -1 for the upper. */
static struct value *lower_triangle(struct aten *aten)
{
    struct value *x = self(aten);
    struct value *diagonal = optional_operand(aten, "diagonal");
    struct value *row = positions(aten, x, -2);
    struct value *edge = diagonal ? add(aten, row, diagonal) : row;
    struct value *column = positions(aten, x, -1);
    struct value *is_kept = variant(aten) > 0 ? binary(aten, FUNCTION_LESS_OR_EQUAL, column, edge)
                                              : binary(aten, FUNCTION_LESS_OR_EQUAL, edge, column);
    return where(aten, is_kept, x, number(aten, dtype_of(aten, x), 0));
}

static const struct aten_operator rows[] = {
    {"eq|_operator.eq", lower_comparison, .variant = FUNCTION_EQUAL},
    {"ne|not_equal|_operator.ne", lower_ne, .variant = FUNCTION_EQUAL},
    {"lt|less|_operator.lt", lower_comparison, .variant = FUNCTION_LESS},
    {"le|less_equal|_operator.le", lower_comparison, .variant = FUNCTION_LESS_OR_EQUAL},
    {"gt|greater|_operator.gt", lower_swapped_comparison, .variant = FUNCTION_LESS},
    {"ge|greater_equal|_operator.ge", lower_swapped_comparison, .variant = FUNCTION_LESS_OR_EQUAL},
    {"logical_and", lower_logical, .variant = FUNCTION_AND},
    {"logical_or", lower_logical, .variant = FUNCTION_OR},
    {"logical_xor", lower_logical, .variant = FUNCTION_XOR},
    {"logical_not|torch.sym_not", .lower = lower_logical_not},
    {"bitwise_not", .lower = lower_bitwise_not},
    {"isnan", .lower = lower_isnan},
    {"isinf", lower_against_infinity, .variant = FUNCTION_EQUAL},
    {"isfinite", lower_against_infinity, .variant = FUNCTION_LESS},
    {"nan_to_num", .lower = lower_nan_to_num},
    {"where|torch.sym_ite", .lower = lower_where},
    {"masked_fill", .lower = lower_masked_fill},
    {"tril", lower_triangle, .variant = 1},
    {"triu", lower_triangle, .variant = -1},
};

DEFINE_TABLE(comparison_table, "Comparisons and logic", rows);
