#include "engine/import/torchscript/evaluation.h"

#include "engine/checkpoint/bounds.h"

#include <string.h>

enum {
    MAX_EVALUATION_BYTES = 256 * MEBIBYTE,
    MAX_EVALUATION_DEPTH = 600,
};

bool spend_steps(struct evaluation *evaluation, size_t count)
{
    *evaluation->step_count += count;
    if (*evaluation->step_count > MAX_EVALUATION_STEPS) {
        PAST_LIMIT(evaluation,
                   "the code takes more than the limit of %d steps to turn into a graph",
                   MAX_EVALUATION_STEPS);
    } else if (evaluation->aten.scratch.used_bytes > MAX_EVALUATION_BYTES) {
        PAST_LIMIT(evaluation, "the code takes more than the limit of %d MiB to turn into a graph",
                   MAX_EVALUATION_BYTES / MEBIBYTE);
    }
    return !evaluation->ir->failed;
}

bool go_deeper(struct evaluation *evaluation)
{
    if (evaluation->depth == MAX_EVALUATION_DEPTH) {
        PAST_LIMIT(evaluation, "calls or values are nested deeper than the limit of %d levels",
                   MAX_EVALUATION_DEPTH);
    }
    bool may_go = spend_steps(evaluation, 1);
    evaluation->depth += may_go;
    return may_go;
}

struct datum refuse_misuse(struct evaluation *evaluation, const char *what)
{
    MALFORMED(evaluation->ir, "%s", what);
    return (struct datum){0};
}

void refuse_state_change(struct evaluation *evaluation, const char *name)
{
    UNSUPPORTED(evaluation->ir,
                "the model updates its own state, '%.200s', so each answer would depend on earlier "
                "requests",
                name);
}

struct call_arguments items_of(struct datum datum)
{
    return datum_is_collection(datum)
               ? (struct call_arguments){datum.collection->items, datum.collection->count}
               : (struct call_arguments){0};
}

struct datum new_collection(struct evaluation *evaluation, enum datum_kind kind)
{
    struct collection *collection = EVALUATION_NEW(evaluation, struct collection, 1);
    return collection ? (struct datum){kind, .collection = collection} : (struct datum){0};
}

void add_item(struct evaluation *evaluation, struct datum collection, struct datum key,
              struct datum value)
{
    if (!datum_is_collection(collection) || !spend_steps(evaluation, 1)) {
        return;
    }
    struct collection *own = collection.collection;
    if (build_check(evaluation->ir, REGION_GROW(&evaluation->aten.scratch, own->items, own->count,
                                                evaluation->ir->error))) {
        own->items[own->count++] = (struct collection_item){key, .value = value};
    }
}

bool are_identical(struct datum left, struct datum right)
{
    if (left.kind != right.kind || left.operand || right.operand) {
        return left.kind == right.kind && left.operand == right.operand;
    }
    switch (left.kind) {
    case DATUM_NONE:
        return true;
    case DATUM_DEVICE:
    case DATUM_STRING:
        return strcmp(left.text, right.text) == 0;
    case DATUM_FLOAT:
        return left.real == right.real;
    case DATUM_DEFINITION:
        return left.definition == right.definition;
    default:
        return datum_is_collection(left) ? left.collection == right.collection
                                         : left.integer == right.integer;
    }
}

void check_not_rough(struct evaluation *evaluation, struct datum value)
{
    if (value.is_rough) {
        UNSUPPORTED(evaluation->ir,
                    "the code looks into text that it made of a float, a list, a tensor or a size "
                    "that may vary, and Brine keeps such text only for messages");
    }
}

struct collection_item *find_item(struct evaluation *evaluation, struct datum collection,
                                  struct datum key)
{
    if (key.operand) {
        UNSUPPORTED(evaluation->ir, "a dict's key is a tensor, or varies with the inputs");
    }
    check_not_rough(evaluation, key);
    size_t count = items_of(collection).count;
    size_t cost = 1 + (key.kind == DATUM_STRING ? strlen(key.text) / 64 : 0);
    for (size_t i = 0; i < count && spend_steps(evaluation, cost); i++) {
        if (are_identical(collection.collection->items[i].key, key)) {
            return &collection.collection->items[i];
        }
    }
    return NULL;
}

struct call_arguments positional(struct evaluation *evaluation, const struct datum *values,
                                 size_t count)
{
    struct collection_item *items = EVALUATION_NEW(evaluation, struct collection_item, count);
    for (size_t i = 0; items && i < count; i++) {
        items[i].value = values[i];
    }
    return (struct call_arguments){items, items ? count : 0};
}

struct datum argument_named(struct call_arguments arguments, const char *name)
{
    for (size_t i = 0; i < arguments.count; i++) {
        if (datum_is_text(arguments.items[i].key, name)) {
            return arguments.items[i].value;
        }
    }
    return (struct datum){0};
}
