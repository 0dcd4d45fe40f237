#include "engine/import/aten/squeezed_axes.h"

#include "engine/import/aten/arithmetic.h"
#include "engine/import/exported/size_rules.h"

#include <string.h>

/* A size of an input goes into the model's size rules, which batches and warm-ups follow too. */
static void exclude_one(struct aten *aten, struct value *size)
{
    static const char reason[] = "squeeze() would drop an axis of length 1 that later operators "
                                 "count on";
    const struct node *node = size && !aten_has_failed(aten) ? aten->traces[size->id].node : NULL;
    if (node &&
        (node->op != OP_SIZE || !size_rules_exclude_one(aten->importer->definition, node->inputs[0],
                                                        node->args.axis, reason))) {
        require(aten, logical_not(aten, binary(aten, FUNCTION_EQUAL, size, integer(aten, 1))),
                "squeeze() drops the axes that it dropped at export");
    }
}

static void exclude_others(struct aten *aten, const struct kept_axes *kept)
{
    for (int i = 0; i < kept->others.rank; i++) {
        exclude_one(aten, kept->others.dims[i]);
    }
}

void note_kept_axes(struct aten *aten, struct value *x, unsigned axes)
{
    struct kept_axes *kept = SCRATCH(aten, struct kept_axes, 1);
    for (int axis = 0; kept && axis < rank_of(aten, x); axis++) {
        struct value *size = axes >> axis & 1 ? size_of(aten, x, axis) : NULL;
        if (size && !size->is_constant) {
            *(axis == 0 ? &kept->leading : &kept->others.dims[kept->others.rank++]) = size;
            aten->call.newly_kept_axes = kept;
        }
    }
}

void inherit_kept_axes(struct aten *aten, const struct kept_axes *kept)
{
    const struct kept_axes *known = aten->call.kept_axes;
    if (kept && !known) {
        aten->call.kept_axes = kept;
    } else if (kept && kept != known) {
        exclude_one(aten, kept->leading == known->leading ? NULL : kept->leading);
        exclude_others(aten, kept);
    }
}

static bool is_in_table(const struct aten_operator *entry, const struct aten_table *table)
{
    bool is_found = false;
    for (size_t i = 0; i < table->row_count; i++) {
        is_found |= entry == &table->rows[i];
    }
    return is_found;
}

/* Whether it gives the same elements with or without a leading axis of length 1. */
static bool ignores_leading_axis(struct aten *aten, struct found_operator found)
{
    static const char axis_names[] = "dim|dims|dim0|dim1|dim2|start_dim|end_dim|dimension";
    static const char from_the_end[] = "linear|matmul|mm|addmm|layer_norm|rms_norm|to|_to_copy|"
                                       "type_as|clone|contiguous|detach|alias|squeeze";
    bool names_axes = false;
    bool are_from_end = true;
    for (size_t i = 0; i < json_array_size(aten->call.arguments); i++) {
        const json_t *argument = json_array_get(aten->call.arguments, i);
        const char *name = json_string_value(json_object_get(argument, "name"));
        const json_t *axes = unwrap(json_object_get(argument, "arg"));
        if (!axes || !name || !names_include(axis_names, name, strlen(name))) {
            continue;
        }
        names_axes = true;
        are_from_end &= json_is_array(axes) || json_integer_value(axes) < 0;
        for (size_t item = 0; item < json_array_size(axes); item++) {
            are_from_end &= json_integer_value(unwrap(json_array_get(axes, item))) < 0;
        }
    }
    if (names_axes) {
        return are_from_end;
    }
    bool is_elementwise_or_whole = is_in_table(found.entry, &arithmetic_table) ||
                                   is_in_table(found.entry, &comparison_table) ||
                                   is_in_table(found.entry, &activation_table) ||
                                   is_in_table(found.entry, &reduction_table);
    return names_include(from_the_end, found.name, found.name_length) ||
           (is_elementwise_or_whole &&
            !names_include("prelu|cosine_similarity", found.name, found.name_length));
}

void settle_kept_axes(struct aten *aten, struct found_operator found)
{
    struct call *call = &aten->call;
    const struct kept_axes *kept = call->kept_axes;
    bool states_its_shape =
        names_include("view|_unsafe_view|reshape", found.name, found.name_length);
    call->kept_axes = call->newly_kept_axes;
    if (!kept || states_its_shape) {
        return;
    }
    exclude_others(aten, kept);
    if (!ignores_leading_axis(aten, found)) {
        exclude_one(aten, kept->leading);
    } else if (!call->kept_axes) {
        struct kept_axes *passed_on = SCRATCH(aten, struct kept_axes, 1);
        if (passed_on) {
            passed_on->leading = kept->leading;
        }
        call->kept_axes = passed_on;
    }
}
