#include "engine/import/torchscript/dispatch/sharing.h"

#include "engine/core/text/patterns.h"
#include "engine/import/aten/lowering_table.h"
#include "engine/import/torchscript/dispatch/graph_operands.h"

#include <string.h>

enum {
    CONTIGUOUS_FORMAT = 0, /* of c10::MemoryFormat */
    PRESERVE_FORMAT = 1,
};

static bool is_named(const struct operator_call *call, const char *names)
{
    return aten_names_include(names, call->name, strlen(call->name));
}

static bool are_all_row_major(struct call_arguments arguments, bool looks_into_lists)
{
    bool are_all = true;
    for (size_t i = 0; i < arguments.count; i++) {
        struct datum value = argument_at(arguments, i);
        are_all &= value.kind != DATUM_TENSOR || value.operand->is_row_major;
        are_all &= !looks_into_lists || are_all_row_major(items_of(value), false);
    }
    return are_all;
}

static int64_t asked_format(const struct operator_call *call)
{
    struct datum format = argument_named(call->arguments, "memory_format");
    if (format.kind == DATUM_INTEGER) {
        return format.integer;
    }
    return is_named(call, "contiguous") ? CONTIGUOUS_FORMAT : PRESERVE_FORMAT;
}

static bool gives_row_major(const struct operator_call *call)
{
    if (asked_format(call) != PRESERVE_FORMAT) {
        return asked_format(call) == CONTIGUOUS_FORMAT;
    }
    if (call->found.row->sharing == SHARES_MEMORY && call->found.table == &aten_view_table &&
        !is_named(call, "alias|detach|lift_fresh|view|view_as|_unsafe_view|unflatten|squeeze|"
                        "unsqueeze")) {
        return false;
    }
    bool has_own_order = call->found.table == &aten_attention_table ||
                         call->found.table == &aten_recurrent_table ||
                         is_named(call, "einsum|index|_unsafe_index|meshgrid|empty_strided|"
                                        "empty_permuted|max_pool1d|max_pool1d_with_indices");
    return !has_own_order && are_all_row_major(call->arguments, true);
}

enum outcome {
    IS_COPY,
    IS_VIEW,
    IS_EITHER
};

static enum outcome find_outcome(const struct operator_call *call, const struct graph_operand *self)
{
    enum sharing sharing = call->found.row->sharing;
    if (call->found.writes_in_place) {
        return IS_VIEW;
    }
    if (sharing == SHARES_NOTHING || call->found.copies ||
        argument_named(call->arguments, "copy").integer ||
        call->results[0]->variable.dtype != self->variable.dtype) {
        return IS_COPY;
    }
    if (sharing == SHARES_MEMORY ||
        (sharing == SHARES_IF_UNCHANGED && asked_format(call) == PRESERVE_FORMAT)) {
        return IS_VIEW;
    }
    return self->is_row_major && asked_format(call) <= PRESERVE_FORMAT ? IS_VIEW : IS_EITHER;
}

/* as_strided reads the memory itself, so its lowering needs the strides of the owner. */
static void declare_strides(struct evaluation *evaluation, struct graph_operand *operand)
{
    struct value *value =
        value_of_datum(evaluation, (struct datum){DATUM_TENSOR, .operand = operand});
    struct tensor layout = tensor_layout(DTYPE_FP32, value_sample_shape(evaluation->ir, value));
    int rank = layout.shape.rank;
    struct aten_size *sizes = EVALUATION_NEW(evaluation, struct aten_size, 2 * (size_t)rank);
    if (!sizes) {
        return;
    }
    for (int axis = 0; axis < rank; axis++) {
        bool varies = axes_behind_size(&evaluation->terms, value, axis);
        sizes[axis] = (struct aten_size){layout.shape.dims[axis], varies ? "free" : NULL};
        sizes[rank + axis] = (struct aten_size){layout.strides[axis], "free"};
    }
    operand->variable.rank = (size_t)rank;
    operand->variable.sizes = sizes;
    operand->variable.strides = sizes + rank;
}

void sharing_prepare(struct evaluation *evaluation, struct operator_call *call)
{
    struct datum first = argument_at(call->arguments, 0);
    size_t count = call->lowered.results.count;
    struct graph_operand *self = first.kind == DATUM_TENSOR ? first.operand : NULL;
    if (call->found.writes_in_place && !self) {
        refuse_misuse(evaluation, "an operator writes in place to what is not a tensor");
        return;
    }
    enum outcome outcome = self && count > 0 ? find_outcome(call, self) : IS_COPY;
    for (size_t i = 0; i < count; i++) {
        struct graph_operand *result = call->results[i];
        result->is_row_major = gives_row_major(call);
        result->variable.is_view = outcome == IS_VIEW;
        if (outcome == IS_VIEW) {
            result->memory = self->memory;
        } else if (outcome == IS_EITHER) {
            *result->memory = *self->memory;
        }
    }
    if (self && self->is_row_major && starts_with(call->name, "as_strided")) {
        declare_strides(evaluation, self);
    }
}

void sharing_settle(struct operator_call *call)
{
    struct datum first = argument_at(call->arguments, 0);
    if (first.kind != DATUM_TENSOR || call->lowered.results.count == 0) {
        return;
    }
    struct graph_operand *self = first.operand;
    self->variable.rank = 0;
    self->variable.sizes = self->variable.strides = NULL;
    if (call->found.writes_in_place) {
        self->memory->own_write_count = ++*self->memory->write_count;
        call->results[0] = self;
    } else if (ends_with(call->lowered.name, "_") && !ends_with(call->lowered.name, "__")) {
        /* The in-place form of a view changes the shape of the tensor itself. */
        *self = *call->results[0];
        call->results[0] = self;
    }
}
