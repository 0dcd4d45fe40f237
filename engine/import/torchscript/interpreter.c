#include "engine/import/torchscript/interpreter.h"

#include "engine/checkpoint/named.h"
#include "engine/core/text/patterns.h"
#include "engine/import/torchscript/builtins/builtins.h"
#include "engine/import/torchscript/dispatch/graph_operands.h"
#include "engine/import/torchscript/dispatch/operator_calls.h"
#include "engine/import/torchscript/stored_values.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct frame {
    struct evaluation *evaluation;
    const struct definition *function; /* NULL for a literal */
    struct datum *variables;
    struct datum result;
    bool has_returned;
};

static struct datum evaluate(struct frame *frame, const struct syntax *node);

/* `outer` is a class's name, or a module's. */
static const struct definition *find_within(struct evaluation *evaluation, const char *outer,
                                            const char *name)
{
    char full_name[2048];
    snprintf(full_name, sizeof full_name, "%s.%s", outer, name);
    return library_find(evaluation->library, full_name);
}

const struct definition *find_method(struct evaluation *evaluation, struct datum object,
                                     const char *name)
{
    return object.kind == DATUM_OBJECT
               ? find_within(evaluation, object.collection->class->name, name)
               : NULL;
}

struct datum call_method(struct evaluation *evaluation, const char *name,
                         struct call_arguments arguments)
{
    if (argument_at(arguments, 0).kind == DATUM_TENSOR) { /* only tolist() is printed so */
        return call_builtin(evaluation, name, arguments);
    }
    const struct definition *method = find_method(evaluation, argument_at(arguments, 0), name);
    if (!method) {
        MALFORMED(evaluation->ir, "the file has no source for the method %.100s()", name);
        return (struct datum){0};
    }
    return call_function(evaluation, method, arguments);
}

/* The class in "CLASS.name", or NULL. */
static const struct definition *find_owner(struct evaluation *evaluation, const char *name)
{
    char owner[2048];
    const char *dot = strrchr(name, '.');
    snprintf(owner, sizeof owner, "%.*s", dot ? (int)(dot - name) : 0, name);
    const struct definition *class = library_find(evaluation->library, owner);
    return class && !class->body ? class : NULL;
}

static struct datum read_global(struct evaluation *evaluation, const char *name)
{
    static const char constant_prefix[] = "CONSTANTS.c";
    if (strcmp(name, "None") == 0) {
        return (struct datum){0};
    }
    if (strcmp(name, "True") == 0 || strcmp(name, "False") == 0) {
        return datum_of_bool(name[0] == 'T');
    }
    if (starts_with(name, constant_prefix)) {
        size_t index = strtoull(name + strlen(constant_prefix), NULL, 10);
        return index < items_of(evaluation->constants).count
                   ? argument_at(items_of(evaluation->constants), index)
                   : refuse_misuse(evaluation, "the file lacks a constant that its code reads");
    }
    const struct definition *definition = library_find(evaluation->library, name);
    if (definition) {
        return (struct datum){DATUM_DEFINITION, .definition = definition};
    }
    const struct definition *class = find_owner(evaluation, name);
    const struct member *member = class && spend_steps(evaluation, class->member_count)
                                      ? find_named(strrchr(name, '.') + 1, class->members,
                                                   class->member_count, sizeof *member)
                                      : NULL;
    if (member) {
        return new_enum_member(evaluation, member);
    }
    UNSUPPORTED(evaluation->ir, "%.200s is not defined in the file, and Brine does not know it",
                name);
    return (struct datum){0};
}

static struct datum evaluate_collection(struct frame *frame, const struct syntax *node,
                                        enum datum_kind kind)
{
    struct datum collection = new_collection(frame->evaluation, kind);
    for (size_t i = 0; i < node->child_count; i++) {
        if (kind == DATUM_DICT && i + 1 < node->child_count) {
            struct datum key = evaluate(frame, node->children[i++]);
            set_item(frame->evaluation, collection, key, evaluate(frame, node->children[i]));
        } else {
            add_item(frame->evaluation, collection, (struct datum){0},
                     evaluate(frame, node->children[i]));
        }
    }
    return collection;
}

/* With `receiver` first, if that is not NULL. */
static struct call_arguments evaluate_arguments(struct frame *frame, const struct syntax *call,
                                                const struct syntax *receiver)
{
    struct collection_item *items =
        EVALUATION_NEW(frame->evaluation, struct collection_item, call->child_count);
    size_t count = 0;
    for (size_t i = !receiver; items && i < call->child_count; i++) {
        const struct syntax *argument = i == 0 ? receiver : call->children[i];
        if (argument->kind == SYNTAX_KEYWORD) {
            items[count].key = datum_of_text(argument->text);
            argument = argument->children[0];
        }
        items[count++].value = evaluate(frame, argument);
    }
    return (struct call_arguments){items, count};
}

static bool is_global(const struct syntax *node, const char *name)
{
    return node->kind == SYNTAX_GLOBAL && strcmp(node->text, name) == 0;
}

static bool is_instance(struct evaluation *evaluation, struct datum value,
                        const struct syntax *type)
{
    static const char *const kind_names[DATUM_DEFINITION + 1] = {
        [DATUM_NONE] = "NoneType", [DATUM_BOOL] = "bool",  [DATUM_INTEGER] = "int",
        [DATUM_FLOAT] = "float",   [DATUM_STRING] = "str", [DATUM_DEVICE] = "Device",
        [DATUM_TENSOR] = "Tensor", [DATUM_LIST] = "List",  [DATUM_TUPLE] = "Tuple",
        [DATUM_DICT] = "Dict",     [DATUM_OBJECT] = "",    [DATUM_DEFINITION] = "",
    };
    spend_steps(evaluation, 1);
    bool is_generic = type->kind == SYNTAX_SUBSCRIPT;
    const char *name = is_generic ? type->children[0]->text : type->text;
    if (type->kind == SYNTAX_TUPLE || strcmp(name, "Union") == 0 || strcmp(name, "Optional") == 0) {
        bool is_any = name[0] == 'O' && value.kind == DATUM_NONE;
        for (size_t i = is_generic; i < type->child_count; i++) {
            is_any |= is_instance(evaluation, value, type->children[i]);
        }
        return is_any;
    }
    if (datum_is_collection(value) && value.collection->class &&
        strcmp(name, value.collection->class->name) == 0) {
        return true;
    }
    bool fits = strcasecmp(name, kind_names[value.kind]) == 0 || strcmp(name, "Any") == 0 ||
                (strcmp(name, "number") == 0 && datum_is_number(value));
    /* One item stands for all those of a list or a dict, which have one type. */
    struct call_arguments items = items_of(value);
    for (size_t i = 0; fits && i + 1 < type->child_count && items.count > 0; i++) {
        struct datum key = items.items[0].key;
        struct datum item = argument_at(items, value.kind == DATUM_TUPLE ? i : 0);
        fits = is_instance(evaluation, value.kind == DATUM_DICT && i == 0 ? key : item,
                           type->children[i + 1]);
    }
    return fits &&
           (value.kind != DATUM_TUPLE || !is_generic || items.count + 1 == type->child_count);
}

/* The calls that have a type among their arguments. False for any other. */
static bool evaluate_typed_call(struct frame *frame, const struct syntax *call,
                                struct datum *result)
{
    const struct syntax *callee = call->children[0];
    *result = (struct datum){0};
    if (is_global(callee, "uninitialized")) {
        return true;
    }
    if (call->child_count != 3) {
        return false;
    }
    if (is_global(callee, "isinstance")) {
        *result = datum_of_bool(
            is_instance(frame->evaluation, evaluate(frame, call->children[1]), call->children[2]));
        return true;
    }
    if (!is_global(callee, "annotate") && !is_global(callee, "unchecked_cast")) {
        return false;
    }
    const char *type = call->children[1]->text;
    *result = evaluate(frame, call->children[2]);
    if (result->kind == DATUM_LIST && call->children[1]->kind == SYNTAX_SUBSCRIPT &&
        call->children[1]->child_count == 2) {
        const struct syntax *item = call->children[1]->children[1];
        result->collection->item_kind = is_global(item, "float")  ? DATUM_FLOAT
                                        : is_global(item, "int")  ? DATUM_INTEGER
                                        : is_global(item, "bool") ? DATUM_BOOL
                                                                  : result->collection->item_kind;
    }
    /* This is how an implicit conversion of a tensor to a number is printed. */
    if (result->kind == DATUM_TENSOR && matches_any(type, STRINGS("number", "int", "float"))) {
        struct evaluation *evaluation = frame->evaluation;
        *result = call_builtin(evaluation, type[0] == 'n' ? "item" : type, POSITIONAL(*result));
    }
    return true;
}

static struct datum call_definition(struct evaluation *evaluation, struct datum callee,
                                    struct call_arguments arguments)
{
    if (callee.kind != DATUM_DEFINITION) {
        return refuse_misuse(evaluation, "what is called is not a function");
    }
    if (callee.definition->body) {
        return call_function(evaluation, callee.definition, arguments);
    }
    return new_named_tuple(evaluation, callee.definition, arguments);
}

static struct datum call_global(struct evaluation *evaluation, const char *name,
                                struct call_arguments arguments)
{
    if (starts_with(name, "__torch__.")) {
        const struct definition *class =
            ends_with(name, ".__new__") ? find_owner(evaluation, name) : NULL;
        return class ? new_object(evaluation, class)
                     : call_definition(evaluation, read_global(evaluation, name), arguments);
    }
    if (strcmp(name, "fork") == 0 && arguments.count > 0) {
        return call_definition(evaluation, argument_at(arguments, 0),
                               (struct call_arguments){arguments.items + 1, arguments.count - 1});
    }
    for (const char *const *prefix = STRINGS("torch.", "ops.aten.", "ops."); *prefix; prefix++) {
        if (starts_with(name, *prefix)) {
            return call_builtin(evaluation, name + strlen(*prefix), arguments);
        }
    }
    return call_builtin(evaluation, name, arguments);
}

static struct datum evaluate_call(struct frame *frame, const struct syntax *call)
{
    const struct syntax *callee = call->children[0];
    struct datum result;
    if (evaluate_typed_call(frame, call, &result)) {
        return result;
    }
    if (callee->kind == SYNTAX_ATTRIBUTE) {
        return call_method(frame->evaluation, callee->text,
                           evaluate_arguments(frame, call, callee->children[0]));
    }
    if (callee->kind == SYNTAX_GLOBAL) {
        return call_global(frame->evaluation, callee->text, evaluate_arguments(frame, call, NULL));
    }
    struct datum function = evaluate(frame, callee);
    return call_definition(frame->evaluation, function, evaluate_arguments(frame, call, NULL));
}

static struct datum evaluate_by_kind(struct frame *frame, const struct syntax *node)
{
    struct evaluation *evaluation = frame->evaluation;
    switch (node->kind) {
    case SYNTAX_INTEGER:
        return datum_of_integer(node->integer);
    case SYNTAX_FLOAT:
        return datum_of_float(node->real);
    case SYNTAX_STRING:
        return datum_of_text(node->text);
    case SYNTAX_GLOBAL:
        return read_global(evaluation, node->text);
    case SYNTAX_LOCAL:
        return frame->variables ? frame->variables[node->slot] : (struct datum){0};
    case SYNTAX_ATTRIBUTE:
        return read_attribute(evaluation, evaluate(frame, node->children[0]), node->text);
    case SYNTAX_SUBSCRIPT:
        return call_builtin(evaluation, "__getitem__",
                            evaluate_arguments(frame, node, node->children[0]));
    case SYNTAX_CALL:
        return evaluate_call(frame, node);
    case SYNTAX_LIST:
        return evaluate_collection(frame, node, DATUM_LIST);
    case SYNTAX_TUPLE:
        return evaluate_collection(frame, node, DATUM_TUPLE);
    case SYNTAX_DICT:
        return evaluate_collection(frame, node, DATUM_DICT);
    default:
        return refuse_misuse(evaluation, "a statement stands where a value should");
    }
}

static struct datum evaluate(struct frame *frame, const struct syntax *node)
{
    if (!go_deeper(frame->evaluation)) {
        return (struct datum){0};
    }
    struct datum value = evaluate_by_kind(frame, node);
    frame->evaluation->depth--;
    return value;
}

struct datum evaluate_literal(struct evaluation *evaluation, const struct syntax *expression)
{
    struct frame frame = {.evaluation = evaluation};
    return expression ? evaluate(&frame, expression) : (struct datum){0};
}

static void assign(struct frame *frame, const struct syntax *target, struct datum value)
{
    struct evaluation *evaluation = frame->evaluation;
    if (target->kind == SYNTAX_LOCAL) {
        frame->variables[target->slot] = value;
    } else if (target->kind == SYNTAX_ATTRIBUTE) {
        write_attribute(evaluation, evaluate(frame, target->children[0]), target->text, value);
    } else if (items_of(value).count != target->child_count) {
        BUILD_FAIL(evaluation->ir, ERROR_INVALID_DIMENSION, "%zu values are unpacked into %zu",
                   items_of(value).count, target->child_count);
    } else {
        for (size_t i = 0; i < target->child_count && spend_steps(evaluation, 1); i++) {
            assign(frame, target->children[i], argument_at(items_of(value), i));
        }
    }
}

static void run_block(struct frame *frame, const struct syntax *block);

static bool raises(struct evaluation *evaluation, const struct syntax *block)
{
    for (size_t i = 0; i < block->child_count && spend_steps(evaluation, 1); i++) {
        const struct syntax *statement = block->children[i];
        if (statement->kind == SYNTAX_CALL &&
            is_global(statement->children[0], "ops.prim.RaiseException")) {
            return true;
        }
    }
    return false;
}

/* A branch that only raises is an assertion, which the graph can check for each request. */
static void run_if(struct frame *frame, const struct syntax *node)
{
    struct evaluation *evaluation = frame->evaluation;
    struct datum condition = evaluate(frame, node->children[0]);
    bool must_hold = condition.operand && raises(evaluation, node->children[2]);
    bool must_fail = condition.operand && raises(evaluation, node->children[1]);
    bool holds = must_hold != must_fail ? assert_truth(evaluation, condition, must_hold)
                                        : decide_truth(evaluation, condition);
    run_block(frame, node->children[holds ? 1 : 2]);
}

static void run_with(struct frame *frame, const struct syntax *node)
{
    struct evaluation *evaluation = frame->evaluation;
    struct datum manager = evaluate(frame, node->children[0]);
    if (manager.kind == DATUM_OBJECT && ends_with(manager.collection->class->name, ".autocast") &&
        decide_truth(evaluation, read_attribute(evaluation, manager, "_enabled"))) {
        UNSUPPORTED(evaluation->ir, "autocast is on, and its casts are not in the file: save the "
                                    "model without it");
    }
    struct datum entered = call_method(evaluation, "__enter__", POSITIONAL(manager));
    if (node->child_count > 2) {
        assign(frame, node->children[2], entered);
    }
    run_block(frame, node->children[1]);
    struct datum none = {0};
    call_method(evaluation, "__exit__", POSITIONAL(manager, none, none, none));
}

static bool goes_on(struct frame *frame)
{
    return !frame->has_returned && spend_steps(frame->evaluation, 1);
}

static void note_line(struct frame *frame, const struct syntax *node)
{
    if (frame->function == frame->evaluation->function && !frame->evaluation->ir->failed) {
        frame->evaluation->line = node->line;
    }
}

static void run_statement(struct frame *frame, const struct syntax *node)
{
    struct evaluation *evaluation = frame->evaluation;
    switch (node->kind) {
    case SYNTAX_BLOCK: /* pass */
        break;
    case SYNTAX_ASSIGN:
        assign(frame, node->children[0], evaluate(frame, node->children[1]));
        break;
    case SYNTAX_RETURN:
        frame->result = evaluate(frame, node->children[0]);
        frame->has_returned = true;
        break;
    case SYNTAX_IF:
        run_if(frame, node);
        break;
    case SYNTAX_WHILE:
        while (goes_on(frame) && decide_truth(evaluation, evaluate(frame, node->children[0]))) {
            run_block(frame, node->children[1]);
            note_line(frame, node);
        }
        break;
    case SYNTAX_FOR: {
        int64_t count = fixed_integer(evaluation, evaluate(frame, node->children[1]));
        for (int64_t i = 0; i < count && goes_on(frame); i++) {
            assign(frame, node->children[0], datum_of_integer(i));
            run_block(frame, node->children[2]);
        }
        break;
    }
    case SYNTAX_WITH:
        run_with(frame, node);
        break;
    default:
        evaluate(frame, node);
    }
}

static void run_block(struct frame *frame, const struct syntax *block)
{
    if (!go_deeper(frame->evaluation)) {
        return;
    }
    for (size_t i = 0; i < block->child_count && goes_on(frame); i++) {
        note_line(frame, block->children[i]);
        run_statement(frame, block->children[i]);
    }
    frame->evaluation->depth--;
}

static void bind_parameters(struct frame *frame, struct call_arguments arguments)
{
    const struct definition *function = frame->function;
    size_t bound_count = 0;
    for (size_t i = 0;
         i < function->member_count && spend_steps(frame->evaluation, 1 + arguments.count); i++) {
        const struct member *parameter = &function->members[i];
        size_t place = 0;
        while (place < arguments.count &&
               !(arguments.items[place].key.kind == DATUM_NONE && place == i) &&
               !datum_is_text(arguments.items[place].key, parameter->name)) {
            place++;
        }
        bound_count += place < arguments.count;
        if (place == arguments.count && !parameter->value) {
            refuse_misuse(frame->evaluation, "a call lacks an argument");
        }
        frame->variables[i] = place < arguments.count
                                  ? argument_at(arguments, place)
                                  : evaluate_literal(frame->evaluation, parameter->value);
    }
    if (bound_count != arguments.count) {
        refuse_misuse(frame->evaluation, "a call has an argument that its function does not take");
    }
}

struct datum call_function(struct evaluation *evaluation, const struct definition *function,
                           struct call_arguments arguments)
{
    struct frame frame = {
        .evaluation = evaluation,
        .function = function,
        .variables = EVALUATION_NEW(evaluation, struct datum, function->variable_count),
    };
    if (!frame.variables || !function->body) {
        return refuse_misuse(evaluation, "what is called is not a function");
    }
    bind_parameters(&frame, arguments);
    const struct definition *caller = evaluation->function;
    int caller_line = evaluation->line;
    if (!evaluation->ir->failed && function->source != &composite_source) {
        evaluation->function = function;
    }
    run_block(&frame, function->body);
    if (!evaluation->ir->failed) { /* otherwise they tell where it failed */
        evaluation->function = caller;
        evaluation->line = caller_line;
    }
    return frame.result;
}
