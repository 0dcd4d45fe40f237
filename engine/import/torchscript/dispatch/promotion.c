#include "engine/import/torchscript/dispatch/promotion.h"

#include "engine/import/aten/lowering_table.h"
#include "engine/import/torchscript/dispatch/graph_operands.h"

#include <string.h>

/* By c10::ScalarType. DTYPE_COUNT stands for the complex and quantized ones. */
static const enum dtype dtypes_by_code[] = {
    DTYPE_UINT8, DTYPE_INT8,  DTYPE_INT16, DTYPE_INT32, DTYPE_INT64, DTYPE_FP16,
    DTYPE_FP32,  DTYPE_FP64,  DTYPE_COUNT, DTYPE_COUNT, DTYPE_COUNT, DTYPE_BOOL,
    DTYPE_COUNT, DTYPE_COUNT, DTYPE_COUNT, DTYPE_BF16,
};

enum dtype dtype_of_code(struct evaluation *evaluation, struct datum code)
{
    uint64_t index = (uint64_t)fixed_integer(evaluation, code);
    if (index >= COUNT_OF(dtypes_by_code) || dtypes_by_code[index] == DTYPE_COUNT) {
        UNSUPPORTED(evaluation->ir,
                    "a tensor is complex, quantized or of another dtype that Brine lacks");
        return DTYPE_FP32;
    }
    return dtypes_by_code[index];
}

struct datum code_of_dtype(enum dtype dtype)
{
    size_t code = 0;
    while (code < COUNT_OF(dtypes_by_code) && dtypes_by_code[code] != dtype) {
        code++;
    }
    return datum_of_integer((int64_t)code);
}

/* From nothing, through bools and integers, to floats. */
static int category(enum dtype dtype)
{
    if (dtype == DTYPE_COUNT || dtype == DTYPE_BOOL) {
        return dtype == DTYPE_BOOL;
    }
    return dtype_is_float(dtype) ? 3 : 2;
}

/* torch.promote_types, where DTYPE_COUNT is no type. */
static enum dtype promote(enum dtype left, enum dtype right)
{
    if (left == right || category(left) != category(right)) {
        return category(left) > category(right) ? left : right;
    }
    if (dtype_size_bytes(left) != dtype_size_bytes(right)) {
        return dtype_size_bytes(left) > dtype_size_bytes(right) ? left : right;
    }
    return dtype_is_float(left) ? DTYPE_FP32 : DTYPE_INT16;
}

/* An operand of a later class changes the result only if its category is higher. */
enum operand_class {
    WITH_AXES,
    OF_RANK_ZERO,
    PYTHON_NUMBER,
    OPERAND_CLASS_COUNT
};

static void include(struct evaluation *evaluation, enum dtype *by_class, struct datum value)
{
    static const enum dtype of_numbers[] = {
        [DATUM_BOOL] = DTYPE_BOOL, [DATUM_INTEGER] = DTYPE_INT64, [DATUM_FLOAT] = DTYPE_FP32};
    if (value.kind == DATUM_TENSOR) {
        int rank = value_rank(evaluation->ir, value_of_datum(evaluation, value));
        enum operand_class class = rank > 0 ? WITH_AXES : OF_RANK_ZERO;
        by_class[class] = promote(by_class[class], value.operand->variable.dtype);
    } else if (datum_is_number(value)) {
        by_class[PYTHON_NUMBER] = promote(by_class[PYTHON_NUMBER], of_numbers[value.kind]);
    }
}

/* torch.result_type of the arguments with these names. A list's tensors count alike at any rank. */
static enum dtype common_dtype(struct evaluation *evaluation, struct call_arguments arguments,
                               const char *names)
{
    enum dtype by_class[OPERAND_CLASS_COUNT] = {DTYPE_COUNT, DTYPE_COUNT, DTYPE_COUNT};
    for (size_t i = 0; i < arguments.count; i++) {
        const char *name = arguments.items[i].key.text;
        if (!aten_names_include(names, name, strlen(name))) {
            continue;
        }
        include(evaluation, by_class, argument_at(arguments, i));
        struct call_arguments listed = items_of(argument_at(arguments, i));
        for (size_t item = 0; item < listed.count; item++) {
            const struct graph_operand *operand = argument_at(listed, item).operand;
            by_class[WITH_AXES] =
                promote(by_class[WITH_AXES], operand ? operand->variable.dtype : DTYPE_COUNT);
        }
    }
    enum dtype dtype = DTYPE_COUNT;
    for (enum operand_class class = 0; class < OPERAND_CLASS_COUNT; class ++) {
        dtype = category(by_class[class]) > category(dtype) ? by_class[class] : dtype;
    }
    return dtype == DTYPE_COUNT ? DTYPE_FP32 : dtype;
}

static enum dtype first_tensors_dtype(struct call_arguments arguments)
{
    for (size_t i = 0; i < arguments.count; i++) {
        struct datum value = argument_at(arguments, i);
        value = value.kind == DATUM_LIST ? argument_at(items_of(value), 0) : value;
        if (value.kind == DATUM_TENSOR) {
            return value.operand->variable.dtype;
        }
    }
    return DTYPE_FP32;
}

enum dtype_rule {
    AS_FIRST_TENSOR, /* or FP32, if there is none */
    AS_OTHER,
    PROMOTED,
    PROMOTED_TO_FLOAT,
    QUOTIENT, /* a float, unless it is rounded */
    ACCUMULATED,
    OF_BOUNDS,
    OF_FILL,
    TRUTH,
    TRUTH_OR_BYTE,
    INDEX,
    AS_NUMBER,
};

struct dtype_row {
    const char *names;
    enum dtype_rule rule;
};

/* The rest of the arithmetic is PROMOTED, of the comparisons TRUTH, and all else AS_FIRST_TENSOR.
 */
static const struct dtype_row dtype_rows[] = {
    {"atan2|exp|expm1|exp2|log|log1p|log2|log10|logit|sqrt|rsqrt|reciprocal|sin|cos|tan|asin|acos|"
     "atan|sinh|cosh|atanh|erf|sigmoid|tanh|logsumexp|true_divide",
     PROMOTED_TO_FLOAT},
    {"div|divide", QUOTIENT},
    {"where|cat|concat|concatenate|stack|max|min|diff|outer|einsum", PROMOTED},
    {"bitwise_not|nan_to_num|masked_fill|tril|triu", AS_FIRST_TENSOR},
    {"to|type_as", AS_OTHER},
    {"sum|prod|cumsum|cumprod", ACCUMULATED},
    {"arange", OF_BOUNDS},
    {"full", OF_FILL},
    {"any|all", TRUTH_OR_BYTE},
    {"argmax|argmin|argsort|count_nonzero|one_hot|sym_size|sym_numel|math.trunc", INDEX},
    {"item|_local_scalar_dense", AS_NUMBER},
};

static enum dtype_rule find_rule(const struct found_operator *found, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(dtype_rows); i++) {
        if (aten_names_include(dtype_rows[i].names, name, strlen(name))) {
            return dtype_rows[i].rule;
        }
    }
    if (found->table == &aten_comparison_table) {
        return TRUTH;
    }
    return found->table == &aten_arithmetic_table ? PROMOTED : AS_FIRST_TENSOR;
}

static enum dtype as_float(enum dtype dtype)
{
    return dtype_is_float(dtype) ? dtype : DTYPE_FP32;
}

static enum dtype apply_rule(struct evaluation *evaluation, enum dtype_rule rule,
                             struct call_arguments arguments)
{
    static const char operands[] =
        "self|other|exponent|min|max|end|tensor1|tensor2|tensors|vec2|prepend|append";
    enum dtype first = first_tensors_dtype(arguments);
    struct datum other = argument_named(arguments, "other");
    switch (rule) {
    case AS_OTHER:
        return other.kind == DATUM_TENSOR ? other.operand->variable.dtype : first;
    case PROMOTED:
        return common_dtype(evaluation, arguments, operands);
    case PROMOTED_TO_FLOAT:
        return as_float(common_dtype(evaluation, arguments, operands));
    case QUOTIENT:
        return apply_rule(evaluation,
                          argument_named(arguments, "rounding_mode").kind == DATUM_NONE
                              ? PROMOTED_TO_FLOAT
                              : PROMOTED,
                          arguments);
    case ACCUMULATED:
        return dtype_is_float(first) ? first : DTYPE_INT64;
    case OF_BOUNDS:
        return common_dtype(evaluation, arguments, "start|end|step");
    case OF_FILL: /* before version 5, a whole number filled a tensor of floats */
        return evaluation->script->version < 5 ? DTYPE_FP32
                                               : common_dtype(evaluation, arguments, "fill_value");
    case TRUTH:
        return DTYPE_BOOL;
    case TRUTH_OR_BYTE:
        return first == DTYPE_UINT8 ? first : DTYPE_BOOL;
    case INDEX:
        return DTYPE_INT64;
    case AS_NUMBER:
        return first == DTYPE_BOOL ? first : dtype_is_float(first) ? DTYPE_FP32 : DTYPE_INT64;
    default:
        return first;
    }
}

enum dtype result_dtype(struct evaluation *evaluation, const struct found_operator *found,
                        const char *name, struct call_arguments arguments, size_t result_index)
{
    struct datum stated = argument_named(arguments, "dtype");
    bool gives_places = found->table == &aten_pooling_table ||
                        aten_names_include("max|min|sort|topk", name, strlen(name));
    if (result_index > 0 && gives_places) {
        return DTYPE_INT64;
    }
    if (found->writes_in_place || stated.kind == DATUM_NONE) {
        return apply_rule(evaluation,
                          found->writes_in_place ? AS_FIRST_TENSOR : find_rule(found, name),
                          arguments);
    }
    return dtype_of_code(evaluation, stated);
}
