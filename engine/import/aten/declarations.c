#include "engine/import/aten/declarations.h"

#include "engine/graph/axes.h"

#include <string.h>

enum dtype declared_dtype(struct aten *aten, const struct aten_variable *variable)
{
    enum dtype dtype = variable && variable->type != ATEN_UNDECLARED ? variable->dtype : DTYPE_FP32;
    if (dtype == DTYPE_COUNT) {
        UNSUPPORTED(aten->ir,
                    "a tensor is complex, quantized or of another dtype that Brine lacks");
    }
    aten->has_doubles |= dtype == DTYPE_FP64;
    return dtype == DTYPE_COUNT || dtype == DTYPE_FP64 ? DTYPE_FP32 : dtype;
}

enum dtype declared_value_dtype(struct aten *aten, const struct aten_variable *variable)
{
    if (variable && variable->type == ATEN_UNDECLARED) {
        MALFORMED(aten->ir, "the graph does not declare the tensor '%.100s'", variable->name);
    }
    enum dtype dtype = declared_dtype(aten, variable);
    return dtype_is_float(dtype) ? DTYPE_FP32 : dtype;
}

int64_t declared_fixed_size(const struct aten_variable *variable, int axis)
{
    bool is_fixed = variable && (size_t)axis < variable->rank && !variable->sizes[axis].expression;
    return is_fixed ? variable->sizes[axis].example : -1;
}

bool declared_equal(struct aten_size left, struct aten_size right)
{
    if (left.expression && right.expression) {
        return strcmp(left.expression, right.expression) == 0;
    }
    return !left.expression && !right.expression && left.example == right.example &&
           left.example >= 0;
}

bool declared_layout(const struct aten_variable *variable, struct tensor *layout)
{
    bool is_known = variable && variable->sizes && variable->rank <= MAX_RANK;
    *layout = (struct tensor){.shape.rank = is_known ? (int)variable->rank : 0};
    for (int axis = 0; is_known && axis < layout->shape.rank; axis++) {
        int64_t size = variable->sizes[axis].example;
        int64_t stride = variable->strides[axis].example;
        is_known = size >= 0 && stride >= 0 && stride <= MAX_ELEMENT_COUNT / (size ? size : 1);
        layout->shape.dims[axis] = size;
        layout->strides[axis] = stride;
    }
    return is_known && shape_is_valid(&layout->shape);
}

bool declared_as_view(enum sharing sharing, const struct aten_variable *source,
                      const struct aten_variable *result)
{
    if (sharing == SHARES_NOTHING || sharing == SHARES_MEMORY) {
        return sharing == SHARES_MEMORY;
    }
    if (result->is_view) {
        return true;
    }
    if (sharing == SHARES_IF_UNCHANGED) {
        bool is_same = source->strides && result->strides && source->dtype == result->dtype &&
                       source->rank == result->rank;
        for (size_t axis = 0; is_same && axis < source->rank; axis++) {
            is_same = declared_equal(source->strides[axis], result->strides[axis]);
        }
        return is_same;
    }
    struct tensor before;
    struct tensor after;
    return declared_layout(source, &before) && declared_layout(result, &after) &&
           shape_element_count(&before.shape) == shape_element_count(&after.shape) &&
           reshaped_view(&before, &after.shape, &after);
}

/* A symbolic size is read from the first input that has it, if one does. */
static struct size_source find_size_source(struct aten *aten, struct aten_size size,
                                           struct size_source own)
{
    if (!size.expression) {
        return size.example >= 0 ? (struct size_source){0} : own;
    }
    for (size_t i = 0; i < aten->input_size_count; i++) {
        if (strcmp(aten->input_sizes[i].expression, size.expression) == 0) {
            return aten->input_sizes[i].source;
        }
    }
    bool is_input = !own.value->is_constant && !own.value->producer;
    if (is_input && build_check(aten->ir, REGION_GROW(&aten->scratch, aten->input_sizes,
                                                      aten->input_size_count, aten->ir->error))) {
        aten->input_sizes[aten->input_size_count++] = (struct input_size){size.expression, own};
    }
    return own;
}

void declared_check(struct aten *aten, const struct aten_variable *variable, struct value *value)
{
    struct builder *ir = aten->ir;
    if (!variable || !variable->sizes || !value || aten->call.is_misdeclared || ir->failed) {
        return;
    }
    struct shape shape = value_sample_shape(ir, value);
    bool fits = variable->rank == (size_t)shape.rank &&
                value_dtype(ir, value) == declared_value_dtype(aten, variable);
    for (int axis = 0; fits && axis < shape.rank; axis++) {
        fits =
            variable->sizes[axis].example < 0 || variable->sizes[axis].example == shape.dims[axis];
    }
    struct trace *trace = &ir->tracer->traces[value->id];
    if (!fits) {
        UNSUPPORTED(ir, "'%.100s' would be %s %s, which is not what the archive declares",
                    variable->name, dtype_name(value_dtype(ir, value)), shape_text(&shape).text);
    } else if (!trace->size_sources) {
        struct size_source *sources = SCRATCH(aten, struct size_source, variable->rank);
        for (int axis = 0; sources && axis < shape.rank; axis++) {
            sources[axis] =
                find_size_source(aten, variable->sizes[axis], (struct size_source){value, axis});
        }
        trace->size_sources = sources;
    }
}
