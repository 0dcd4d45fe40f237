#include "engine/import/aten/symbols.h"

#include "engine/import/aten/shapes.h"

#include <string.h>

enum {
    MAX_VIEW_DEPTH = 1000
};

struct symbol *symbol_create(struct aten *aten, struct value *value, struct symbol *parent)
{
    if (parent && parent->depth >= MAX_VIEW_DEPTH) {
        UNSUPPORTED(aten, "views are nested more than %d deep", MAX_VIEW_DEPTH);
    }
    struct symbol *symbol = SCRATCH(aten, struct symbol, 1);
    if (!symbol) {
        return NULL;
    }
    *symbol = (struct symbol){.value = value, .origin = aten->call.target, .root = symbol};
    symbol->is_misdeclared = aten->call.is_misdeclared;
    symbol->kept_axes = aten->call.kept_axes;
    if (parent) {
        symbol->root = parent->root;
        symbol->write_count = parent->write_count;
        symbol->parent = parent;
        symbol->base = parent->value;
        symbol->derived = value;
        symbol->depth = parent->depth + 1;
    }
    return symbol;
}

void symbol_bind(struct aten *aten, const char *name, struct symbol *symbol)
{
    struct scope *scope = aten->scope;
    if (aten_has_failed(aten) ||
        !aten_check(aten, REGION_GROW(&aten->scratch, scope->symbols, scope->symbol_count,
                                      aten_error(aten)))) {
        return;
    }
    if (json_object_set_new(scope->places, name, json_integer((json_int_t)scope->symbol_count))) {
        REFUSE(aten->importer, ERROR_ALLOCATION_FAILED, "cannot allocate the graph's names");
        return;
    }
    scope->symbols[scope->symbol_count++] = symbol;
    if (!symbol->declaration) {
        symbol->declaration = json_object_get(scope->declarations, name);
    }
}

struct symbol *symbol_find(struct aten *aten, const char *name)
{
    const json_t *place = json_object_get(aten->scope->places, name);
    if (!place) {
        MALFORMED(aten, "the graph reads '%.100s' before it defines it", name);
        return NULL;
    }
    return aten->scope->symbols[json_integer_value(place)];
}

static const struct node *view_node(struct aten *aten, const struct value *derived)
{
    const struct node *node = aten_has_failed(aten) ? NULL : aten->traces[derived->id].node;
    if (!node) {
        UNSUPPORTED(aten, "the graph writes in place to a view that Brine cannot follow");
    }
    return node;
}

/* Does to `new_base` what made `derived` from `base`. */
static struct value *derive_again(struct aten *aten, const struct value *base,
                                  const struct value *derived, struct value *new_base)
{
    const struct node *node = derived == base ? NULL : view_node(aten, derived);
    if (!node) {
        return new_base;
    }
    struct value *inputs[MAX_NODE_OPERANDS];
    memcpy(inputs, node->inputs, node->input_count * sizeof inputs[0]);
    inputs[0] = derive_again(aten, base, node->inputs[0], new_base);
    return emit(aten, node->op, node->args, inputs, node->input_count);
}

struct value *symbol_read(struct aten *aten, struct symbol *symbol)
{
    if (!symbol || aten_has_failed(aten)) {
        return NULL;
    }
    aten->call.is_misdeclared |= symbol->is_misdeclared;
    if (!symbol->value) {
        UNSUPPORTED(aten, "it reads a result of %.100s that Brine does not compute",
                    symbol->origin);
    } else if (symbol->write_count != symbol->root->write_count) {
        struct value *base = symbol_read(aten, symbol->parent);
        symbol->derived = derive_again(aten, symbol->base, symbol->derived, base);
        symbol->base = base;
        symbol->value = symbol->derived;
        symbol->write_count = symbol->root->write_count;
    }
    return symbol->value;
}

/* The node's first input, after `value` has been written to its output. */
static struct value *write_through_node(struct aten *aten, const struct node *node,
                                        struct value *value)
{
    struct value *whole = node->inputs[0];
    switch (node->op) {
    case OP_RESHAPE:
    case OP_EXPAND: /* PyTorch writes to one only if it repeats nothing */
        return reshape(aten, value, sizes_of(aten, whole));
    case OP_PERMUTE:
        return unpermute(aten, value, node->args.permute.axes);
    case OP_SLICE: {
        int axis = node->args.slice.axis;
        struct value *places = EMIT(aten, OP_SLICE, node->args, positions(aten, whole, axis),
                                    node->inputs[1], node->inputs[2]);
        return put(aten, whole, axis, places, value, false);
    }
    case OP_SELECT: {
        int axis = node->args.select.axis;
        struct value *place =
            wrap_indices(aten, integer(aten, node->args.select.index), size_of(aten, whole, axis));
        return put(aten, whole, axis, place, unsqueeze(aten, value, axis), false);
    }
    case OP_TAKE:
        return put(aten, whole, node->args.indexed.axis, node->inputs[INDEXED_INDICES], value,
                   false);
    default:
        UNSUPPORTED(aten, "the graph writes in place to a view that Brine cannot follow");
        return NULL;
    }
}

struct value *write_through(struct aten *aten, struct value *base, struct value *derived,
                            struct value *value)
{
    while (derived != base) {
        const struct node *node = view_node(aten, derived);
        if (!node) {
            return NULL;
        }
        value = write_through_node(aten, node, value);
        derived = node->inputs[0];
    }
    return value;
}

void symbol_write(struct aten *aten, struct symbol *symbol, struct value *value)
{
    if (!symbol_read(aten, symbol)) {
        return;
    }
    struct symbol *root = symbol->root;
    if (root->stored_name) {
        UNSUPPORTED(
            aten,
            "the model updates its own state, '%.200s', so each answer would depend on earlier "
            "requests. If it was exported in training mode, call model.eval() and export it again",
            root->stored_name);
        return;
    }
    size_t write_count = root->write_count + 1;
    for (; symbol; symbol = symbol->parent) {
        symbol->value = value;
        symbol->write_count = write_count;
        value = write_through(aten, symbol->base, symbol->derived, value);
    }
}
