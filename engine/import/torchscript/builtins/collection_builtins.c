/* Lists, tuples, dicts, strings and the attributes of objects. */
#include "engine/import/torchscript/builtins/builtins.h"
#include "engine/import/torchscript/dispatch/graph_operands.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_TEXT_BYTES = 4096
};

static const struct datum none;

struct datum read_attribute(struct evaluation *evaluation, struct datum object, const char *name)
{
    struct collection_item *item = find_item(evaluation, object, datum_of_text(name));
    if (!item) {
        MALFORMED(evaluation->ir, "an object has no attribute '%.100s'", name);
        return none;
    }
    item->was_read = true;
    evaluation->has_read_training |=
        item->value.kind == DATUM_BOOL && item->value.integer && strcmp(name, "training") == 0;
    return item->value;
}

/* An attribute that is written before it is read carries nothing over from an earlier request. */
void write_attribute(struct evaluation *evaluation, struct datum object, const char *name,
                     struct datum value)
{
    struct collection_item *item = find_item(evaluation, object, datum_of_text(name));
    if (object.kind != DATUM_OBJECT) {
        refuse_misuse(evaluation, "an attribute is set on what is not an object");
    } else if (!item) {
        add_item(evaluation, object, datum_of_text(name), value);
    } else if (object.collection->stored_name && item->was_read && !item->was_written &&
               !are_identical(item->value, value)) {
        refuse_state_change(evaluation, name);
    } else {
        item->was_written |= !item->was_read;
        item->value = value;
    }
}

/* False if it may not be changed. */
static bool check_changeable(struct evaluation *evaluation, struct datum collection)
{
    if (collection.kind != DATUM_LIST && collection.kind != DATUM_DICT) {
        refuse_misuse(evaluation, "what is changed is not a list or a dict");
    } else if (collection.collection->stored_name) {
        refuse_state_change(evaluation, collection.collection->stored_name);
    }
    return !evaluation->ir->failed;
}

/* NULL on failure. */
static struct collection_item *item_at(struct evaluation *evaluation, struct datum collection,
                                       struct datum key)
{
    struct collection_item *item = NULL;
    if (collection.kind == DATUM_DICT) {
        item = find_item(evaluation, collection, key);
    } else {
        int64_t count = (int64_t)items_of(collection).count;
        int64_t index = fixed_integer(evaluation, key);
        item = index >= -count && index < count
                   ? &collection.collection->items[index < 0 ? index + count : index]
                   : NULL;
    }
    if (!item) {
        BUILD_FAIL(evaluation->ir, ERROR_INVALID_DIMENSION, "a list or a dict has no such item");
    }
    return evaluation->ir->failed ? NULL : item;
}

void set_item(struct evaluation *evaluation, struct datum collection, struct datum key,
              struct datum value)
{
    if (collection.kind == DATUM_DICT && !find_item(evaluation, collection, key)) {
        if (check_changeable(evaluation, collection)) {
            add_item(evaluation, collection, key, value);
        }
        return;
    }
    struct collection_item *item = item_at(evaluation, collection, key);
    if (item && !are_identical(item->value, value) && check_changeable(evaluation, collection)) {
        item->value = value;
    }
}

static struct datum call_get_item(struct evaluation *evaluation, const struct builtin_call *call)
{
    const struct collection_item *item = item_at(evaluation, call->first, call->second);
    return item ? item->value : none;
}

static struct datum call_set_item(struct evaluation *evaluation, const struct builtin_call *call)
{
    set_item(evaluation, call->first, call->second, argument_at(call->arguments, 2));
    return call->first;
}

static struct datum call_attribute(struct evaluation *evaluation, const struct builtin_call *call)
{
    if (call->second.kind != DATUM_STRING) {
        return refuse_misuse(evaluation, "an attribute's name is not a string");
    }
    if (call->name[0] == 'g') {
        return read_attribute(evaluation, call->first, call->second.text);
    }
    write_attribute(evaluation, call->first, call->second.text, argument_at(call->arguments, 2));
    return none;
}

/* A ModuleList's or a ModuleDict's item, by an index that was no literal. */
static struct datum call_submodule(struct evaluation *evaluation, const struct builtin_call *call)
{
    return read_attribute(evaluation, call->first,
                          call->second.kind == DATUM_STRING
                              ? call->second.text
                              : name_of("%" PRId64, fixed_integer(evaluation, call->second)).text);
}

static struct datum call_length(struct evaluation *evaluation, const struct builtin_call *call)
{
    check_not_rough(evaluation, call->first);
    bool is_text = call->first.kind == DATUM_STRING;
    size_t length = is_text ? strlen(call->first.text) : items_of(call->first).count;
    spend_steps(evaluation, is_text ? length / 64 : 0);
    return datum_of_integer((int64_t)length);
}

static struct datum add_all(struct evaluation *evaluation, struct datum target,
                            struct call_arguments items)
{
    for (size_t i = 0; i < items.count && !evaluation->ir->failed; i++) {
        if (target.kind == DATUM_DICT) {
            set_item(evaluation, target, items.items[i].key, items.items[i].value);
        } else {
            add_item(evaluation, target, none, items.items[i].value);
        }
    }
    return target;
}

/* A copy, with any second list after it. */
static struct datum call_join(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct datum copy =
        new_collection(evaluation, call->first.kind == DATUM_DICT ? DATUM_DICT : DATUM_LIST);
    return add_all(evaluation, add_all(evaluation, copy, items_of(call->first)),
                   items_of(call->second));
}

static struct datum call_extend(struct evaluation *evaluation, const struct builtin_call *call)
{
    return check_changeable(evaluation, call->first)
               ? add_all(evaluation, call->first, items_of(call->second))
               : none;
}

static struct datum call_repeat(struct evaluation *evaluation, const struct builtin_call *call)
{
    bool is_list_first = datum_is_collection(call->first);
    struct datum list = new_collection(evaluation, DATUM_LIST);
    for (int64_t left = fixed_integer(evaluation, is_list_first ? call->second : call->first);
         left > 0 && spend_steps(evaluation, 1); left--) {
        add_all(evaluation, list, items_of(is_list_first ? call->first : call->second));
    }
    return list;
}

static int64_t clamp_bound(struct evaluation *evaluation, struct datum bound, int64_t count,
                           int64_t step, bool is_start)
{
    int64_t least = step < 0 ? -1 : 0;
    if (bound.kind == DATUM_NONE) {
        return (step < 0) == is_start ? count + least : least;
    }
    int64_t index = fixed_integer(evaluation, bound);
    return MAX(least, MIN(index < 0 ? index + count : index, count + least));
}

static struct datum call_slice(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct call_arguments items = items_of(call->first);
    int64_t count = (int64_t)items.count;
    int64_t step =
        call->arguments.count > 3 ? fixed_integer(evaluation, argument_at(call->arguments, 3)) : 1;
    step = MAX(-count - 1, MIN(step, count + 1));
    int64_t end = clamp_bound(evaluation, argument_at(call->arguments, 2), count, step, false);
    struct datum list = new_collection(evaluation, DATUM_LIST);
    for (int64_t i = clamp_bound(evaluation, call->second, count, step, true);
         (step > 0 ? i < end : i > end) && spend_steps(evaluation, 1); i += step) {
        add_item(evaluation, list, none, argument_at(items, (size_t)i));
    }
    return list;
}

/* append(item) or insert(index, item) */
static struct datum call_insert(struct evaluation *evaluation, const struct builtin_call *call)
{
    int64_t count = (int64_t)items_of(call->first).count;
    int64_t place =
        call->arguments.count > 2 ? clamp_bound(evaluation, call->second, count, 1, true) : count;
    struct datum item = argument_at(call->arguments, call->arguments.count - 1);
    if (check_changeable(evaluation, call->first)) {
        add_item(evaluation, call->first, none, item);
    }
    if (spend_steps(evaluation, (size_t)(count - place))) {
        struct collection_item *at = call->first.collection->items + place;
        memmove(at + 1, at, (size_t)(count - place) * sizeof *at);
        *at = (struct collection_item){.value = item};
    }
    return call->first;
}

static struct datum call_pop(struct evaluation *evaluation, const struct builtin_call *call)
{
    if (call->arguments.count > 2 && !find_item(evaluation, call->first, call->second)) {
        return argument_at(call->arguments, 2);
    }
    struct collection_item *item = item_at(
        evaluation, call->first, call->arguments.count > 1 ? call->second : datum_of_integer(-1));
    if (!item || !check_changeable(evaluation, call->first)) {
        return none;
    }
    struct collection *own = call->first.collection;
    struct datum value = item->value;
    size_t later_count = (size_t)(own->items + --own->count - item);
    spend_steps(evaluation, later_count);
    memmove(item, item + 1, later_count * sizeof *item);
    return value;
}

static struct datum call_reverse(struct evaluation *evaluation, const struct builtin_call *call)
{
    size_t count = items_of(call->first).count;
    for (size_t i = 0;
         i < count / 2 && spend_steps(evaluation, 1) && check_changeable(evaluation, call->first);
         i++) {
        struct collection_item *items = call->first.collection->items;
        struct collection_item kept = items[i];
        items[i] = items[count - 1 - i];
        items[count - 1 - i] = kept;
    }
    return none;
}

static struct datum call_get(struct evaluation *evaluation, const struct builtin_call *call)
{
    const struct collection_item *item = find_item(evaluation, call->first, call->second);
    return item ? item->value : argument_at(call->arguments, 2);
}

/* keys(), values() and items() */
static struct datum call_entries(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct call_arguments items = items_of(call->first);
    struct datum list = new_collection(evaluation, DATUM_LIST);
    for (size_t i = 0; i < items.count; i++) {
        struct datum entry = call->name[0] == 'k' ? items.items[i].key : items.items[i].value;
        if (call->name[0] == 'i') {
            entry = add_all(evaluation, new_collection(evaluation, DATUM_TUPLE),
                            POSITIONAL(items.items[i].key, entry));
        }
        add_item(evaluation, list, none, entry);
    }
    return list;
}

static struct datum call_dict(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct datum dict = new_collection(evaluation, DATUM_DICT);
    if (call->first.kind == DATUM_DICT) {
        return add_all(evaluation, dict, items_of(call->first));
    }
    for (size_t i = 0; i < items_of(call->first).count; i++) {
        struct call_arguments pair = items_of(argument_at(items_of(call->first), i));
        set_item(evaluation, dict, argument_at(pair, 0), argument_at(pair, 1));
    }
    return dict;
}

/* The result varies if the collections hold sizes that do. */
static struct datum are_equal(struct evaluation *evaluation, struct datum left, struct datum right)
{
    check_not_rough(evaluation, left);
    check_not_rough(evaluation, right);
    if ((datum_is_number(left) && datum_is_number(right)) ||
        (left.kind == DATUM_TENSOR && right.kind == DATUM_TENSOR)) {
        return call_builtin(evaluation, "bool",
                            POSITIONAL(call_builtin(evaluation, "eq", POSITIONAL(left, right))));
    }
    if (!datum_is_collection(left) || !datum_is_collection(right) || left.kind == DATUM_OBJECT) {
        return datum_of_bool(are_identical(left, right));
    }
    struct call_arguments items = items_of(left);
    struct datum result = datum_of_bool(items.count == items_of(right).count);
    for (size_t i = 0;
         i < items.count && (result.operand || result.integer) && go_deeper(evaluation); i++) {
        const struct collection_item *other = left.kind == DATUM_DICT
                                                  ? find_item(evaluation, right, items.items[i].key)
                                                  : &items_of(right).items[i];
        struct datum is_equal = other ? are_equal(evaluation, items.items[i].value, other->value)
                                      : datum_of_bool(false);
        bool is_false = !is_equal.operand && !is_equal.integer;
        result =
            is_false ? is_equal : call_builtin(evaluation, "__and__", POSITIONAL(result, is_equal));
        evaluation->depth--;
    }
    return result;
}

/* The variant is true for ne. */
static struct datum call_equal(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct datum result = are_equal(evaluation, call->first, call->second);
    return call->variant ? call_builtin(evaluation, "__not__", POSITIONAL(result)) : result;
}

static struct datum call_is(struct evaluation *evaluation, const struct builtin_call *call)
{
    (void)evaluation;
    return datum_of_bool(are_identical(call->first, call->second) != call->variant);
}

static struct datum call_contains(struct evaluation *evaluation, const struct builtin_call *call)
{
    if (call->first.kind == DATUM_STRING && call->second.kind == DATUM_STRING) {
        check_not_rough(evaluation, call->first);
        check_not_rough(evaluation, call->second);
        spend_steps(evaluation, strlen(call->first.text) / 16);
        return datum_of_bool(strstr(call->first.text, call->second.text) != NULL);
    }
    if (call->first.kind == DATUM_DICT) {
        return datum_of_bool(find_item(evaluation, call->first, call->second) != NULL);
    }
    struct datum result = datum_of_bool(false);
    for (size_t i = 0; i < items_of(call->first).count && spend_steps(evaluation, 1); i++) {
        struct datum is_equal =
            are_equal(evaluation, argument_at(items_of(call->first), i), call->second);
        result = call_builtin(evaluation, "__or__", POSITIONAL(result, is_equal));
    }
    return result;
}

/* Whether text_of() gives what PyTorch would. Anything else is good only for a message. */
static bool prints_alike(struct datum value)
{
    return !value.operand && !value.is_rough && value.kind != DATUM_FLOAT &&
           value.kind <= DATUM_DEVICE;
}

static const char *text_of(struct datum value, struct name *buffer)
{
    switch (value.operand ? DATUM_TENSOR : value.kind) {
    case DATUM_NONE:
        return "None";
    case DATUM_BOOL:
        return value.integer ? "True" : "False";
    case DATUM_INTEGER:
        *buffer = name_of("%" PRId64, value.integer);
        return buffer->text;
    case DATUM_FLOAT:
        *buffer = name_of("%g", value.real);
        return buffer->text;
    case DATUM_STRING:
    case DATUM_DEVICE:
        return value.text;
    default:
        return "...";
    }
}

static struct datum format_text(struct evaluation *evaluation, const char *pattern,
                                struct call_arguments values)
{
    char text[MAX_TEXT_BYTES];
    size_t length = 0;
    for (size_t next = 0; *pattern && spend_steps(evaluation, 1);) {
        struct name buffer;
        bool is_field = pattern[0] == '{' && pattern[1] == '}';
        const char *part = is_field ? text_of(argument_at(values, next++), &buffer) : pattern;
        size_t part_length = is_field ? strlen(part) : 1;
        if (part_length >= sizeof text - length) {
            UNSUPPORTED(evaluation->ir, "a string passes the limit of %d bytes", MAX_TEXT_BYTES);
            return none;
        }
        length = (size_t)((char *)mempcpy(text + length, part, part_length) - text);
        pattern += is_field ? 2 : 1;
    }
    char *kept = EVALUATION_NEW(evaluation, char, length + 1);
    struct datum result = kept ? datum_of_text(memcpy(kept, text, length)) : none;
    for (size_t i = 0; i < values.count; i++) {
        result.is_rough |= !prints_alike(argument_at(values, i));
    }
    return result;
}

static struct datum call_format(struct evaluation *evaluation, const struct builtin_call *call)
{
    if (call->name[0] != 'f') {
        return format_text(evaluation, call->arguments.count > 1 ? "{}{}" : "{}", call->arguments);
    }
    check_not_rough(evaluation, call->first);
    return call->first.kind == DATUM_STRING
               ? format_text(
                     evaluation, call->first.text,
                     (struct call_arguments){call->arguments.items + 1, call->arguments.count - 1})
               : refuse_misuse(evaluation, "a format is not a string");
}

static struct datum call_raise(struct evaluation *evaluation, const struct builtin_call *call)
{
    struct name buffer;
    BUILD_FAIL(evaluation->ir, ERROR_INVALID_DIMENSION, "the model raises an exception: %.300s",
               text_of(call->first, &buffer));
    return none;
}

static struct datum call_first(struct evaluation *evaluation, const struct builtin_call *call)
{
    (void)evaluation;
    return call->first;
}

const struct builtin collection_builtins[] = {
    {"__getitem__", ON_COLLECTION, .call = call_get_item},
    {"_set_item", ON_COLLECTION, .call = call_set_item},
    {"getattr|setattr", ON_COLLECTION, .call = call_attribute},
    {"prim.ModuleContainerIndex", ON_COLLECTION, .call = call_submodule},
    {"len", ON_NO_TENSOR, .call = call_length},
    {"add|list|copy", ON_COLLECTION, .call = call_join},
    {"add_|extend|update", ON_COLLECTION, .call = call_extend},
    {"mul", ON_NO_TENSOR, .call = call_repeat},
    {"slice", ON_COLLECTION, .call = call_slice},
    {"append|insert", ON_COLLECTION, .call = call_insert},
    {"pop|Delete", ON_COLLECTION, .call = call_pop},
    {"reverse", ON_COLLECTION, .call = call_reverse},
    {"get", ON_COLLECTION, .call = call_get},
    {"keys|values|items", ON_COLLECTION, .call = call_entries},
    {"dict", ON_NO_TENSOR, .call = call_dict},
    {"eq", ON_NO_TENSOR, false, call_equal},
    {"ne", ON_NO_TENSOR, true, call_equal},
    {"__is__", ON_ANYTHING, false, call_is},
    {"__isnot__", ON_ANYTHING, true, call_is},
    {"__contains__", ON_NO_TENSOR, .call = call_contains},
    {"add", ON_NO_TENSOR, .call = call_format},
    {"format|str", ON_ANYTHING, .call = call_format},
    {"prim.RaiseException", ON_ANYTHING, .call = call_raise},
    {"print|warn|wait|list_with_default|_unwrap_optional|prim.unchecked_unwrap_optional|prim.data",
     ON_ANYTHING, .call = call_first},
    {0},
};
