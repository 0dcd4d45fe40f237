/* Questions about tensors, and the calls that make one from numbers. */
#include "engine/import/aten/operators/python_floats.h"
#include "engine/import/torchscript/builtins/builtins.h"
#include "engine/import/torchscript/dispatch/graph_operands.h"
#include "engine/import/torchscript/dispatch/operator_calls.h"
#include "engine/import/torchscript/dispatch/promotion.h"

#include <string.h>

static int rank_of(struct evaluation *evaluation, struct datum tensor)
{
    return value_rank(evaluation->ir, value_of_datum(evaluation, tensor));
}

static struct datum size_of(struct evaluation *evaluation, struct datum tensor, struct datum axis)
{
    return call_for_number(evaluation, "sym_size", POSITIONAL(tensor, axis));
}

static struct datum sizes_of(struct evaluation *evaluation, struct datum tensor)
{
    struct datum sizes = new_collection(evaluation, DATUM_LIST);
    for (int axis = 0; axis < rank_of(evaluation, tensor); axis++) {
        add_item(evaluation, sizes, (struct datum){0},
                 size_of(evaluation, tensor, datum_of_integer(axis)));
    }
    return sizes;
}

static struct datum call_size(struct evaluation *evaluation, const struct builtin_call *call)
{
    if (strcmp(call->name, "len") == 0) {
        return size_of(evaluation, call->first, datum_of_integer(0));
    }
    return call->arguments.count > 1 ? size_of(evaluation, call->first, call->second)
                                     : sizes_of(evaluation, call->first);
}

static struct datum call_rank(struct evaluation *evaluation, const struct builtin_call *call)
{
    const struct symbol *symbol = use_operand(evaluation, call->first.operand);
    if (symbol && symbol->kept_axes) {
        /* Reading every size rules out the requests for which squeeze() would lower the rank. */
        sizes_of(evaluation, call->first);
    }
    return datum_of_integer(rank_of(evaluation, call->first));
}

static struct datum call_element_count(struct evaluation *evaluation,
                                       const struct builtin_call *call)
{
    return call_for_number(evaluation, "sym_numel", call->arguments);
}

static struct datum call_dtype(struct evaluation *evaluation, const struct builtin_call *call)
{
    (void)evaluation;
    enum dtype dtype = call->first.operand->variable.dtype;
    return call->variant ? datum_of_bool(dtype_is_float(dtype)) : code_of_dtype(dtype);
}

/* Code asks this only to spare itself a copy, so a layout that is unknown counts as scattered. */
static struct datum call_is_contiguous(struct evaluation *evaluation,
                                       const struct builtin_call *call)
{
    (void)evaluation;
    return datum_of_bool(call->first.operand->is_row_major && call->arguments.count == 1);
}

/* With gradients on and weights that want them, torch.nn's layers take their plain paths. */
static struct datum call_requires_grad(struct evaluation *evaluation,
                                       const struct builtin_call *call)
{
    (void)evaluation;
    const struct graph_operand *operand = call->first.operand;
    return datum_of_bool(operand->stored && dtype_is_float(operand->variable.dtype));
}

enum {
    FALSE_ANSWER,
    TRUE_ANSWER,
    A_DEVICE,
    STRIDED_LAYOUT,
};

/* The code runs as it would on the CPU, whichever device serves the graph. */
static struct datum call_constant(struct evaluation *evaluation, const struct builtin_call *call)
{
    (void)evaluation;
    switch (call->variant) {
    case A_DEVICE:
        return datum_of_cpu();
    case STRIDED_LAYOUT:
        return datum_of_integer(0);
    default:
        return datum_of_bool(call->variant);
    }
}

static struct datum call_device(struct evaluation *evaluation, const struct builtin_call *call)
{
    check_not_rough(evaluation, call->first);
    return call->first.kind == DATUM_STRING ? (struct datum){DATUM_DEVICE, .text = call->first.text}
                                            : refuse_misuse(evaluation, "a device has no name");
}

static struct datum call_device_type(struct evaluation *evaluation, const struct builtin_call *call)
{
    if (call->first.kind != DATUM_DEVICE) {
        return refuse_misuse(evaluation, "what is asked for its type is not a device");
    }
    size_t length = strcspn(call->first.text, ":");
    char *type = EVALUATION_NEW(evaluation, char, length + 1);
    return type ? datum_of_text(memcpy(type, call->first.text, length)) : (struct datum){0};
}

static struct datum call_number_to_tensor(struct evaluation *evaluation,
                                          const struct builtin_call *call)
{
    enum dtype dtype = call->first.kind == DATUM_FLOAT  ? DTYPE_FP64
                       : call->first.kind == DATUM_BOOL ? DTYPE_BOOL
                                                        : DTYPE_INT64;
    return datum_of_value(evaluation, value_of_datum(evaluation, call->first), ATEN_TENSOR, dtype);
}

/* A number, or lists of them nested to any depth. */
static struct value *join_numbers(struct evaluation *evaluation, struct datum data, int rank)
{
    struct builder *ir = evaluation->ir;
    struct call_arguments items = items_of(data);
    if (!datum_is_collection(data) || rank == MAX_RANK) {
        return value_of_datum(evaluation, data);
    }
    if (items.count == 0) {
        enum datum_kind kind = data.collection->item_kind;
        enum dtype whole = kind == DATUM_BOOL ? DTYPE_BOOL : DTYPE_INT64;
        return build_constant(ir, kind == DATUM_NONE || kind == DATUM_FLOAT ? DTYPE_FP32 : whole,
                              SHAPE(0));
    }
    struct value **parts = EVALUATION_NEW(evaluation, struct value *, items.count);
    enum dtype dtype = DTYPE_BOOL;
    for (size_t i = 0; i < items.count && spend_steps(evaluation, 1); i++) {
        parts[i] = emit_unsqueeze(ir, join_numbers(evaluation, argument_at(items, i), rank + 1), 0);
        dtype = dtype == DTYPE_FP32 || value_dtype(ir, parts[i]) == DTYPE_BOOL
                    ? dtype
                    : value_dtype(ir, parts[i]);
    }
    for (size_t i = 0; i < items.count && !ir->failed; i++) {
        parts[i] = emit_cast(ir, parts[i], dtype);
    }
    return emit_concat(ir, parts, items.count, 0);
}

static struct datum call_tensor(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct datum tensor = call->first;
    if (tensor.kind != DATUM_TENSOR) {
        struct value *value = join_numbers(evaluation, call->first, 0);
        tensor = datum_of_value(evaluation, value, ATEN_TENSOR, value_dtype(evaluation->ir, value));
    }
    struct datum dtype = argument_named(call->arguments, "dtype");
    dtype = call->first.kind == DATUM_TENSOR && dtype.kind == DATUM_NONE ? call->second : dtype;
    return dtype.kind == DATUM_INTEGER ? call_operator(evaluation, "to", POSITIONAL(tensor, dtype))
                                       : tensor;
}

/* A trace computes sizes as doubles of rank 0. The variant is true for ceil. */
static struct datum call_rounding(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct builder *ir = evaluation->ir;
    struct value *value = value_of_datum(evaluation, call->first);
    if (call->first.operand->variable.dtype != DTYPE_FP64 || value_rank(ir, value) > 0 ||
        !value_follows_from_shapes(ir, value)) {
        return call_operator(evaluation, call->name, call->arguments);
    }
    value = emit_cast(ir, python_round_float(ir, value, call->variant), DTYPE_FP32);
    return datum_of_value(evaluation, value, ATEN_TENSOR, DTYPE_FP64);
}

static bool is_whole(struct datum value)
{
    return value.kind == DATUM_TENSOR ? !dtype_is_float(value.operand->variable.dtype)
                                      : value.kind != DATUM_FLOAT;
}

/* Before version 4 of the format, a quotient of integers was truncated. */
static struct datum call_divide(struct evaluation *evaluation, const struct builtin_call *call)
{
    const struct collection_item truncated[] = {
        {.value = call->first},
        {.value = call->second},
        {datum_of_text("rounding_mode"), .value = datum_of_text("trunc")},
    };
    bool truncates = evaluation->script->version < 4 && call->arguments.count == 2 &&
                     is_whole(call->first) && is_whole(call->second);
    return call_operator(evaluation, call->name,
                         truncates ? (struct call_arguments){truncated, COUNT_OF(truncated)}
                                   : call->arguments);
}

const struct builtin tensor_builtins[] = {
    {"size|sym_size|prim.shape|len", ON_TENSOR, .call = call_size},
    {"dim", ON_TENSOR, .call = call_rank},
    {"numel|sym_numel", ON_TENSOR, .call = call_element_count},
    {"prim.dtype", ON_TENSOR, false, call_dtype},
    {"is_floating_point", ON_TENSOR, true, call_dtype},
    {"is_contiguous", ON_TENSOR, .call = call_is_contiguous},
    {"prim.requires_grad", ON_TENSOR, .call = call_requires_grad},
    {"prim.is_nested|prim.is_cuda|prim.is_sparse|prim.is_quantized|prim.is_mkldnn|prim.is_meta|"
     "prim.is_mps|is_complex|is_autocast_enabled|is_autocast_cpu_enabled|set_grad_enabled|"
     "has_torch_function|_nested_tensor_from_mask_left_aligned",
     ON_ANYTHING, FALSE_ANSWER, call_constant},
    {"prim.is_cpu|is_grad_enabled|is_scripting", ON_ANYTHING, TRUE_ANSWER, call_constant},
    {"prim.device", ON_ANYTHING, A_DEVICE, call_constant},
    {"device", ON_ANYTHING, .call = call_device},
    {"prim.type", ON_ANYTHING, .call = call_device_type},
    {"prim.layout", ON_TENSOR, STRIDED_LAYOUT, call_constant},
    {"prim.NumToTensor", ON_NUMBERS, .call = call_number_to_tensor},
    {"tensor|as_tensor", ON_ANYTHING, .call = call_tensor},
    {"floor", ON_TENSOR, false, call_rounding},
    {"ceil", ON_TENSOR, true, call_rounding},
    {"div|div_", ON_TENSOR, .call = call_divide},
    {0},
};
