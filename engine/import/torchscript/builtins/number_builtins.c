/* Python's arithmetic. Numbers that vary with the inputs go to the operator of the same meaning. */
#include "engine/checkpoint/named.h"
#include "engine/import/aten/operators/python_floats.h"
#include "engine/import/torchscript/builtins/builtins.h"
#include "engine/import/torchscript/dispatch/graph_operands.h"
#include "engine/import/torchscript/dispatch/operator_calls.h"

#include <math.h>
#include <stdlib.h>

enum arithmetic {
    ADD,
    SUBTRACT,
    MULTIPLY,
    FLOOR_DIVIDE,
    REMAINDER,
    LEAST,
    MOST,
    AND,
    OR,
    XOR,
    /* These two give floats, even of integers. */
    DIVIDE,
    POWER,
};

static const char *const arithmetic_operators[] = {
    [ADD] = "add",
    [SUBTRACT] = "sub",
    [MULTIPLY] = "mul",
    [FLOOR_DIVIDE] = "floor_divide",
    [REMAINDER] = "remainder",
    [LEAST] = "minimum",
    [MOST] = "maximum",
    [AND] = "bitwise_and",
    [OR] = "bitwise_or",
    [XOR] = "bitwise_xor",
    [DIVIDE] = "div",
    [POWER] = "pow",
};

static double real_of(struct datum number)
{
    return number.kind == DATUM_FLOAT ? number.real : (double)number.integer;
}

static struct datum converted(struct evaluation *evaluation, struct datum value, enum dtype dtype)
{
    struct builder *ir = evaluation->ir;
    struct value *scalar = emit_reshape(ir, value_of_datum(evaluation, value), (struct sizes){0});
    return datum_of_value(evaluation, emit_cast(ir, scalar, dtype), ATEN_PYTHON_NUMBER, dtype);
}

/* A tensor of one element as a number. Keeping a scalar as it is keeps what is known of it. */
static struct datum item_of(struct evaluation *evaluation, struct datum tensor)
{
    bool is_scalar = value_rank(evaluation->ir, value_of_datum(evaluation, tensor)) == 0;
    enum dtype dtype = tensor.operand->variable.dtype;
    if (is_scalar && (dtype == DTYPE_INT64 || dtype == DTYPE_FP64)) {
        return datum_of_value(evaluation, value_of_datum(evaluation, tensor), ATEN_PYTHON_NUMBER,
                              dtype == DTYPE_FP64 ? DTYPE_FP32 : dtype);
    }
    return call_for_number(evaluation, "item", POSITIONAL(tensor));
}

static struct datum call_item(struct evaluation *evaluation, const struct builtin_call *call)
{
    return item_of(evaluation, call->first);
}

static struct datum to_float(struct evaluation *evaluation, struct datum value)
{
    value = value.kind == DATUM_TENSOR ? item_of(evaluation, value) : value;
    if (value.kind == DATUM_FLOAT || !value.operand) {
        return value.operand ? value : datum_of_float(real_of(fixed_number(evaluation, value)));
    }
    struct value *cast = emit_cast(evaluation->ir, value_of_datum(evaluation, value), DTYPE_FP32);
    return datum_of_value(evaluation, cast, ATEN_PYTHON_NUMBER, DTYPE_FP32);
}

static struct datum call_float(struct evaluation *evaluation, const struct builtin_call *call)
{
    if (call->first.kind == DATUM_STRING) {
        check_not_rough(evaluation, call->first);
        return datum_of_float(strtod(call->first.text, NULL));
    }
    return to_float(evaluation, call->first);
}

static struct datum whole_number(struct evaluation *evaluation, double whole)
{
    return fabs(whole) < 0x1p63 ? datum_of_integer((int64_t)whole)
                                : refuse_misuse(evaluation, "a float does not fit an integer");
}

static struct datum call_int(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct datum value = call->first;
    enum dtype dtype = value.operand ? value.operand->variable.dtype : DTYPE_INT64;
    if (dtype == DTYPE_FP64 || (value.operand && value.kind == DATUM_FLOAT)) {
        struct datum whole = call_operator(evaluation, "math.trunc", POSITIONAL(value));
        return whole.operand ? item_of(evaluation, whole) : whole;
    }
    if (value.operand) {
        bool is_whole = dtype == DTYPE_INT64;
        return !is_whole                    ? converted(evaluation, value, DTYPE_INT64)
               : value.kind == DATUM_TENSOR ? item_of(evaluation, value)
                                            : value;
    }
    return value.kind == DATUM_FLOAT ? whole_number(evaluation, trunc(value.real))
                                     : datum_of_integer(fixed_integer(evaluation, value));
}

static struct datum call_bool(struct evaluation *evaluation, const struct builtin_call *call)
{
    return call->first.operand ? converted(evaluation, call->first, DTYPE_BOOL)
                               : datum_of_bool(real_of(fixed_number(evaluation, call->first)) != 0);
}

static double compute_floats(enum arithmetic operation, double left, double right)
{
    switch (operation) {
    case ADD:
        return left + right;
    case SUBTRACT:
        return left - right;
    case MULTIPLY:
        return left * right;
    case FLOOR_DIVIDE:
        return floor(left / right);
    case REMAINDER:
        return fmod(right + fmod(left, right), right);
    case LEAST:
        return left < right ? left : right;
    case MOST:
        return left > right ? left : right;
    case POWER:
        return pow(left, right);
    default:
        return left / right;
    }
}

/* They wrap. The divisor is not 0. */
static int64_t compute_integers(enum arithmetic operation, int64_t left, int64_t right)
{
    bool divides = operation == FLOOR_DIVIDE || operation == REMAINDER;
    int64_t remainder = divides && right != -1 ? left % right : 0;
    bool steps_down = remainder != 0 && (remainder < 0) != (right < 0);
    switch (operation) {
    case ADD:
        return (int64_t)((uint64_t)left + (uint64_t)right);
    case SUBTRACT:
        return (int64_t)((uint64_t)left - (uint64_t)right);
    case MULTIPLY:
        return (int64_t)((uint64_t)left * (uint64_t)right);
    case FLOOR_DIVIDE:
        return right == -1 ? (int64_t) - (uint64_t)left : left / right - steps_down;
    case REMAINDER:
        return steps_down ? remainder + right : remainder;
    case LEAST:
        return left < right ? left : right;
    case MOST:
        return left > right ? left : right;
    case AND:
        return left & right;
    case OR:
        return left | right;
    default:
        return left ^ right;
    }
}

static struct datum compute(struct evaluation *evaluation, enum arithmetic operation,
                            struct datum left, struct datum right)
{
    if (!datum_is_number(left) || !datum_is_number(right)) {
        return refuse_misuse(evaluation, "arithmetic lacks a number");
    }
    if (operation >= DIVIDE && (left.operand || right.operand)) {
        left = to_float(evaluation, left);
    }
    if (left.operand || right.operand) {
        return call_for_number(evaluation, arithmetic_operators[operation],
                               POSITIONAL(left, right));
    }
    if (operation >= DIVIDE || left.kind == DATUM_FLOAT || right.kind == DATUM_FLOAT) {
        return datum_of_float(compute_floats(operation, real_of(left), real_of(right)));
    }
    if ((operation == FLOOR_DIVIDE || operation == REMAINDER) && right.integer == 0) {
        BUILD_FAIL(evaluation->ir, ERROR_INVALID_DIMENSION, "an integer is divided by zero");
        return (struct datum){0};
    }
    int64_t result = compute_integers(operation, left.integer, right.integer);
    return operation >= AND && left.kind == DATUM_BOOL ? datum_of_bool(result)
                                                       : datum_of_integer(result);
}

static struct datum call_arithmetic(struct evaluation *evaluation, const struct builtin_call *call)
{
    return compute(evaluation, call->variant, call->first, call->second);
}

/* sum, min, max, any and all of a list of numbers. */
static struct datum call_fold(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct call_arguments items = items_of(call->first);
    struct datum zero =
        call->first.collection->item_kind == DATUM_FLOAT ? datum_of_float(0) : datum_of_integer(0);
    struct datum result = call->variant == ADD   ? zero
                          : call->variant >= AND ? datum_of_bool(call->variant == AND)
                                                 : argument_at(items, 0);
    if (call->arguments.count > 1) {
        UNSUPPORTED(evaluation->ir, "Brine does not compare two lists with %s()", call->name);
    }
    for (size_t i = 0; i < items.count && spend_steps(evaluation, 1); i++) {
        struct datum item = argument_at(items, i);
        item = call->variant >= AND ? call_builtin(evaluation, "bool", POSITIONAL(item)) : item;
        result = compute(evaluation, call->variant, result, item);
    }
    return result;
}

enum {
    IF_LESS = 1,
    IF_EQUAL = 2,
    IF_GREATER = 4,
    IF_UNORDERED = 8
};

static struct datum call_comparison(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct datum left = call->first;
    struct datum right = call->second;
    if (!datum_is_number(right)) { /* an optional that is None */
        return datum_of_bool(call->variant & IF_UNORDERED);
    }
    if (left.operand || right.operand) {
        bool are_same = left.operand && right.operand && left.kind != DATUM_FLOAT &&
                        value_of_datum(evaluation, left) == value_of_datum(evaluation, right);
        return are_same ? datum_of_bool(call->variant & IF_EQUAL)
                        : call_for_number(evaluation, call->name, POSITIONAL(left, right));
    }
    bool are_whole = left.kind != DATUM_FLOAT && right.kind != DATUM_FLOAT;
    bool is_less = are_whole ? left.integer < right.integer : real_of(left) < real_of(right);
    bool is_greater = are_whole ? left.integer > right.integer : real_of(left) > real_of(right);
    int order = is_less ? IF_LESS : is_greater ? IF_GREATER : IF_EQUAL;
    return datum_of_bool(call->variant &
                         (isunordered(real_of(left), real_of(right)) ? IF_UNORDERED : order));
}

static struct datum call_not(struct evaluation *evaluation, const struct builtin_call *call)
{
    return call->first.operand ? call_for_number(evaluation, "logical_not", call->arguments)
                               : datum_of_bool(real_of(call->first) == 0);
}

static struct datum call_negative(struct evaluation *evaluation, const struct builtin_call *call)
{
    return compute(evaluation, MULTIPLY, call->first, datum_of_integer(-1));
}

static struct datum call_absolute(struct evaluation *evaluation, const struct builtin_call *call)
{
    return call->first.kind == DATUM_TENSOR
               ? call_operator(evaluation, "abs", call->arguments)
               : compute(evaluation, MOST, call->first, call_negative(evaluation, call));
}

/* The variant is true for ceil. */
static struct datum call_rounding(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct datum value = call->first;
    if (value.kind != DATUM_FLOAT) {
        return value;
    }
    if (!value.operand) {
        return whole_number(evaluation, call->variant ? ceil(value.real) : floor(value.real));
    }
    struct value *whole =
        python_round_float(evaluation->ir, value_of_datum(evaluation, value), call->variant);
    return datum_of_value(evaluation, whole, ATEN_PYTHON_NUMBER, DTYPE_INT64);
}

struct real_function {
    const char *name;
    double (*compute)(double x);
};

static const struct real_function real_functions[] = {
    {"sqrt", sqrt}, {"exp", exp}, {"log", log},   {"log10", log10}, {"log1p", log1p}, {"sin", sin},
    {"cos", cos},   {"tan", tan}, {"tanh", tanh}, {"erf", erf},     {"round", rint},
};

static struct datum call_real_function(struct evaluation *evaluation,
                                       const struct builtin_call *call)
{
    struct datum x = to_float(evaluation, call->first);
    const struct real_function *function = FIND_NAMED(call->name, real_functions);
    struct datum result = x.operand ? call_for_number(evaluation, call->name, POSITIONAL(x))
                                    : datum_of_float(function->compute(x.real));
    if (call->arguments.count == 1) {
        return result;
    }
    if (function->compute != log) {
        UNSUPPORTED(evaluation->ir, "Brine does not run %s() with two numbers", call->name);
    }
    return compute(evaluation, DIVIDE, result,
                   call_builtin(evaluation, "log", POSITIONAL(call->second)));
}

/* len(range(start, end, step)) */
static struct datum call_range_length(struct evaluation *evaluation,
                                      const struct builtin_call *call)
{
    struct datum backwards = compute(evaluation, SUBTRACT, call->first, call->second);
    struct datum steps =
        compute(evaluation, FLOOR_DIVIDE, backwards, argument_at(call->arguments, 2));
    return compute(evaluation, MOST, compute(evaluation, MULTIPLY, steps, datum_of_integer(-1)),
                   datum_of_integer(0));
}

/* index, start, step: that item of a range. */
static struct datum call_range_item(struct evaluation *evaluation, const struct builtin_call *call)
{
    return compute(evaluation, ADD, call->second,
                   compute(evaluation, MULTIPLY, call->first, argument_at(call->arguments, 2)));
}

const struct builtin number_builtins[] = {
    {"add", ON_NUMBERS, ADD, call_arithmetic},
    {"sub", ON_NUMBERS, SUBTRACT, call_arithmetic},
    {"mul", ON_NUMBERS, MULTIPLY, call_arithmetic},
    {"div", ON_NUMBERS, DIVIDE, call_arithmetic},
    {"floordiv", ON_NUMBERS, FLOOR_DIVIDE, call_arithmetic},
    {"remainder", ON_NUMBERS, REMAINDER, call_arithmetic},
    {"pow", ON_NUMBERS, POWER, call_arithmetic},
    {"prim.min", ON_NUMBERS, LEAST, call_arithmetic},
    {"prim.max", ON_NUMBERS, MOST, call_arithmetic},
    {"__and__", ON_NUMBERS, AND, call_arithmetic},
    {"__or__", ON_NUMBERS, OR, call_arithmetic},
    {"__xor__", ON_NUMBERS, XOR, call_arithmetic},
    {"sum", ON_COLLECTION, ADD, call_fold},
    {"prim.min", ON_COLLECTION, LEAST, call_fold},
    {"prim.max", ON_COLLECTION, MOST, call_fold},
    {"all", ON_COLLECTION, AND, call_fold},
    {"any", ON_COLLECTION, OR, call_fold},
    {"eq", ON_NUMBERS, IF_EQUAL, call_comparison},
    {"ne", ON_NUMBERS, IF_LESS | IF_GREATER | IF_UNORDERED, call_comparison},
    {"lt", ON_NUMBERS, IF_LESS, call_comparison},
    {"le", ON_NUMBERS, IF_LESS | IF_EQUAL, call_comparison},
    {"gt", ON_NUMBERS, IF_GREATER, call_comparison},
    {"ge", ON_NUMBERS, IF_GREATER | IF_EQUAL, call_comparison},
    {"__not__", ON_NUMBERS, .call = call_not},
    {"neg", ON_NUMBERS, .call = call_negative},
    {"prim.abs", ON_ANYTHING, .call = call_absolute},
    {"floor", ON_NUMBERS, false, call_rounding},
    {"ceil", ON_NUMBERS, true, call_rounding},
    {"sqrt|exp|log|log10|log1p|sin|cos|tan|tanh|erf|round", ON_NUMBERS, .call = call_real_function},
    {"__range_length", ON_NUMBERS, .call = call_range_length},
    {"__derive_index", ON_NUMBERS, .call = call_range_item},
    {"int|Int|IntImplicit", ON_ANYTHING, .call = call_int},
    {"float|Float|FloatImplicit", ON_ANYTHING, .call = call_float},
    {"bool|Bool|is_nonzero", ON_ANYTHING, .call = call_bool},
    {"item|ScalarImplicit", ON_TENSOR, .call = call_item},
    {0},
};
