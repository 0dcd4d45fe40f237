#include "engine/import/torchscript/dispatch/graph_operands.h"

#include "engine/graph/ops/shape_rules.h"
#include "engine/import/torchscript/dispatch/operator_calls.h"

struct graph_operand *new_operand(struct evaluation *evaluation, enum aten_variable_type type,
                                  enum dtype dtype)
{
    struct aten *aten = &evaluation->aten;
    struct graph_operand *operand = EVALUATION_NEW(evaluation, struct graph_operand, 1);
    struct tensor_memory *memory = EVALUATION_NEW(evaluation, struct tensor_memory, 1);
    size_t *write_count = EVALUATION_NEW(evaluation, size_t, 1);
    if (!write_count ||
        !build_check(aten->ir, REGION_GROW(&aten->scratch, aten->symbols,
                                           evaluation->variable_count, aten->ir->error))) {
        return NULL;
    }
    memory->write_count = write_count;
    *operand = (struct graph_operand){
        .variable = {evaluation->function ? evaluation->function->title : "",
                     evaluation->variable_count++, type, .dtype = dtype},
        .memory = memory,
    };
    return operand;
}

static struct datum read_sample(struct builder *ir, const struct value *value)
{
    const struct tensor *sample = &ir->tracer->samples[value->id];
    if (sample->dtype != DTYPE_FP32) {
        int64_t integer = dtype_read_integer(sample->dtype, tensor_data(sample));
        return sample->dtype == DTYPE_BOOL ? datum_of_bool(integer) : datum_of_integer(integer);
    }
    double literal = ir->tracer->traces[value->id].literal;
    double rounded = dtype_read_double(DTYPE_FP32, tensor_data(sample));
    return datum_of_float(dtype_round_float(DTYPE_FP32, (float)literal) == rounded ? literal
                                                                                   : rounded);
}

struct datum datum_of_operand(struct evaluation *evaluation, struct graph_operand *operand)
{
    struct builder *ir = evaluation->ir;
    size_terms_update(&evaluation->terms, ir);
    if (ir->failed) {
        return (struct datum){0};
    }
    if (operand->variable.type == ATEN_TENSOR) {
        return (struct datum){DATUM_TENSOR, .operand = operand};
    }
    const struct value *value = evaluation->aten.symbols[operand->variable.index]->value;
    if (!value || value_rank(ir, value) > 0) {
        return refuse_misuse(evaluation, "a tensor stands where a number should");
    }
    if (value_follows_from_shapes(ir, value) && !axes_behind_elements(&evaluation->terms, value)) {
        return read_sample(ir, value);
    }
    enum dtype dtype = operand->variable.dtype;
    enum datum_kind kind = dtype == DTYPE_BOOL ? DATUM_BOOL : DATUM_INTEGER;
    return (struct datum){dtype_is_float(dtype) ? DATUM_FLOAT : kind, .operand = operand};
}

static void bind_value(struct evaluation *evaluation, struct graph_operand *operand,
                       struct value *value)
{
    symbol_bind(&evaluation->aten, &operand->variable,
                symbol_create(&evaluation->aten, value, NULL));
}

struct datum datum_of_value(struct evaluation *evaluation, struct value *value,
                            enum aten_variable_type type, enum dtype dtype)
{
    struct graph_operand *operand = new_operand(evaluation, type, dtype);
    if (!operand) {
        return (struct datum){0};
    }
    operand->is_row_major = true;
    bind_value(evaluation, operand, value);
    return datum_of_operand(evaluation, operand);
}

struct datum stored_operand(struct evaluation *evaluation, const struct tensor *tensor,
                            const char *name)
{
    struct graph_operand *operand = new_operand(evaluation, ATEN_TENSOR, tensor->dtype);
    if (!operand) {
        return (struct datum){0};
    }
    operand->variable.name = name;
    operand->stored = tensor;
    operand->is_row_major = tensor_is_contiguous(tensor) && tensor->offset == 0;
    return (struct datum){DATUM_TENSOR, .operand = operand};
}

/* A trace keeps Python's floats as doubles of rank 0, whose exact values sizes may need. */
static struct value *build_stored(struct builder *ir, const struct tensor *tensor)
{
    if (tensor->dtype == DTYPE_FP64 && tensor->shape.rank == 0) {
        return emit_float(ir, dtype_read_double(DTYPE_FP64, tensor_data(tensor)));
    }
    if (dtype_is_float(tensor->dtype) && tensor->dtype != DTYPE_FP32) {
        struct value *value = build_weight(ir, tensor);
        value_mark_exact(ir, value, tensor->dtype);
        return value;
    }
    if (!dtype_is_computable(tensor->dtype)) {
        UNSUPPORTED(ir, "Brine does not compute with %s tensors", dtype_name(tensor->dtype));
    }
    struct value *value = ir->failed ? NULL : graph_new_constant(ir->graph, tensor, ir->error);
    return build_check(ir, value && trace_value(ir, value, &value->constant)) ? value : NULL;
}

struct symbol *use_operand(struct evaluation *evaluation, struct graph_operand *operand)
{
    struct aten *aten = &evaluation->aten;
    if (operand->stored && !aten->symbols[operand->variable.index]) {
        const struct tensor *tensor = operand->stored;
        evaluation->has_doubles |= tensor->dtype == DTYPE_FP64 && tensor->shape.rank > 0;
        evaluation->terms.folded_operation_count +=
            tensor->dtype == DTYPE_FP32 ? 0 : (double)shape_element_count(&tensor->shape);
        bind_value(evaluation, operand,
                   check_folding(evaluation) ? build_stored(aten->ir, tensor) : NULL);
        if (!aten->ir->failed) {
            aten->symbols[operand->variable.index]->stored_name = operand->variable.name;
        }
    }
    if (operand->memory->own_write_count != *operand->memory->write_count) {
        UNSUPPORTED(aten->ir,
                    "it reads a tensor that may or may not share memory with one that was changed "
                    "in place, as the file does not tell whether a reshape or contiguous() copied");
    }
    return aten->ir->failed ? NULL : aten->symbols[operand->variable.index];
}

struct value *value_of_datum(struct evaluation *evaluation, struct datum datum)
{
    struct builder *ir = evaluation->ir;
    struct value *value = NULL;
    if (datum.operand) {
        value = symbol_read(&evaluation->aten, use_operand(evaluation, datum.operand));
    } else if (datum.kind == DATUM_FLOAT) {
        value = emit_float(ir, datum.real);
    } else if (datum_is_number(datum)) {
        value = emit_cast(ir, emit_integer(ir, datum.integer),
                          datum.kind == DATUM_BOOL ? DTYPE_BOOL : DTYPE_INT64);
    } else {
        refuse_misuse(evaluation, "a value is neither a tensor nor a number");
    }
    size_terms_update(&evaluation->terms, ir);
    return ir->failed ? NULL : value;
}

static bool check_follows_from_shapes(struct evaluation *evaluation, const struct value *value,
                                      const char *what)
{
    if (value && !value_follows_from_shapes(evaluation->ir, value)) {
        UNSUPPORTED(
            evaluation->ir,
            "%s depends on a tensor's elements, and Brine needs one graph for all requests: "
            "compute both outcomes and choose with torch.where, or trace the model if the "
            "outcome is always the same",
            what);
    }
    return !evaluation->ir->failed;
}

struct datum fixed_number(struct evaluation *evaluation, struct datum number)
{
    if (!datum_is_number(number)) {
        refuse_misuse(evaluation, "a number is missing");
    } else if (number.operand) {
        const struct value *value = value_of_datum(evaluation, number);
        if (check_follows_from_shapes(evaluation, value, "a count or an index")) {
            evaluation->axes_to_fix = axes_behind_elements(&evaluation->terms, value);
            UNSUPPORTED(evaluation->ir, "a count or an index varies with the inputs' sizes");
        }
    }
    return evaluation->ir->failed ? datum_of_integer(0) : number;
}

int64_t fixed_integer(struct evaluation *evaluation, struct datum number)
{
    if (number.kind == DATUM_FLOAT) {
        number = refuse_misuse(evaluation, "a float stands where an integer should");
    }
    return fixed_number(evaluation, number).integer;
}

static void require(struct evaluation *evaluation, struct value *condition, const char *what)
{
    struct name text =
        name_of("line %d of %.70s %s", evaluation->line,
                evaluation->function ? evaluation->function->title : "the code", what);
    struct datum truth = datum_of_value(evaluation, condition, ATEN_PYTHON_NUMBER, DTYPE_BOOL);
    call_operator(evaluation, "_assert_scalar", POSITIONAL(truth, datum_of_text(text.text)));
}

static struct value *truth_value(struct evaluation *evaluation, struct datum condition, bool wanted)
{
    struct value *value =
        emit_cast(evaluation->ir, value_of_datum(evaluation, condition), DTYPE_BOOL);
    value = emit_reshape(evaluation->ir, value, (struct sizes){0});
    return wanted ? value : emit_not(evaluation->ir, value);
}

bool decide_truth(struct evaluation *evaluation, struct datum condition)
{
    if (!condition.operand) {
        return fixed_integer(evaluation, condition) != 0;
    }
    struct value *value = truth_value(evaluation, condition, true);
    if (!check_follows_from_shapes(evaluation, value, "a branch")) {
        return false;
    }
    size_terms_update(&evaluation->terms, evaluation->ir);
    evaluation->branches_on_batch |= axes_behind_elements(&evaluation->terms, value) & 1;
    bool holds = read_sample(evaluation->ir, value).integer;
    require(evaluation, truth_value(evaluation, condition, holds),
            "takes the branch that it took for the sample's shape");
    return holds;
}

bool assert_truth(struct evaluation *evaluation, struct datum condition, bool wanted)
{
    struct builder *ir = evaluation->ir;
    struct value *value = truth_value(evaluation, condition, wanted);
    if (!ir->failed && value_follows_from_shapes(ir, value) && !read_sample(ir, value).integer) {
        return !wanted;
    }
    require(evaluation, value, "raises no exception");
    return wanted;
}

int64_t guard_integer(struct evaluation *evaluation, struct datum number)
{
    struct builder *ir = evaluation->ir;
    struct value *value = value_of_datum(evaluation, number);
    if (!check_follows_from_shapes(evaluation, value, "a count")) {
        return 0;
    }
    int64_t sample = fixed_integer(evaluation, read_sample(ir, value));
    require(evaluation, emit_binary(ir, FUNCTION_EQUAL, value, emit_integer(ir, sample)),
            "makes as many parts as it made of the sample");
    return sample;
}
