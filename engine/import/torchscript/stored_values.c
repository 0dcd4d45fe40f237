#include "engine/import/torchscript/stored_values.h"

#include "engine/core/text/patterns.h"
#include "engine/import/torchscript/dispatch/graph_operands.h"
#include "engine/import/torchscript/interpreter.h"

#include <string.h>

struct datum new_object(struct evaluation *evaluation, const struct definition *class)
{
    struct datum object = new_collection(evaluation, DATUM_OBJECT);
    if (object.kind == DATUM_OBJECT) {
        object.collection->class = class;
    }
    return object;
}

struct datum new_named_tuple(struct evaluation *evaluation, const struct definition *class,
                             struct call_arguments fields)
{
    if (fields.count != class->member_count) {
        return refuse_misuse(evaluation, "a named tuple is given the wrong number of fields");
    }
    struct datum tuple = new_collection(evaluation, DATUM_TUPLE);
    for (size_t i = 0; i < fields.count; i++) {
        add_item(evaluation, tuple, datum_of_text(class->members[i].name), argument_at(fields, i));
    }
    if (tuple.kind == DATUM_TUPLE) {
        tuple.collection->class = class;
    }
    return tuple;
}

struct datum new_enum_member(struct evaluation *evaluation, const struct member *member)
{
    struct datum tuple = new_collection(evaluation, DATUM_TUPLE);
    add_item(evaluation, tuple, datum_of_text("name"), datum_of_text(member->name));
    add_item(evaluation, tuple, datum_of_text("value"),
             evaluate_literal(evaluation, member->value));
    return tuple;
}

static struct datum stored_enum_member(struct evaluation *evaluation,
                                       const struct definition *class, struct datum value)
{
    for (size_t i = 0; i < class->member_count && spend_steps(evaluation, 1); i++) {
        if (are_identical(evaluate_literal(evaluation, class->members[i].value), value)) {
            return new_enum_member(evaluation, &class->members[i]);
        }
    }
    return refuse_misuse(evaluation, "an enum has no member with the stored value");
}

static const char *name_within(struct evaluation *evaluation, const char *outer, const char *own)
{
    const char *name = evaluation->ir->failed
                           ? NULL
                           : region_format(&evaluation->aten.scratch, evaluation->ir->error,
                                           "%.140s%s%.60s", outer, *outer && *own ? "." : "", own);
    return build_check(evaluation->ir, name != NULL) ? name : "";
}

static struct datum fill_stored(struct evaluation *evaluation, struct datum collection,
                                const struct object *object, const char *name)
{
    for (size_t i = 0; i < object->item_count; i++) {
        add_item(evaluation, collection, (struct datum){0},
                 stored_value(evaluation, object->items[i], name));
    }
    for (size_t i = 0; i < object->entry_count; i++) {
        struct datum key = stored_value(evaluation, object->entries[i].key, name);
        const char *own_name =
            name_within(evaluation, name, key.kind == DATUM_STRING ? key.text : "");
        struct datum value = stored_value(evaluation, object->entries[i].value, own_name);
        if (collection.kind == DATUM_OBJECT && datum_is_text(key, "training") &&
            evaluation->importer->files->script_usage.calls_eval) {
            value = datum_of_bool(false);
        }
        add_item(evaluation, collection, key, value);
    }
    if (datum_is_collection(collection)) {
        collection.collection->stored_name = name;
    }
    return collection;
}

static struct datum stored_instance(struct evaluation *evaluation, const struct object *object,
                                    const char *name)
{
    if (strcmp(object->text, "torch.device") == 0) {
        return datum_of_cpu();
    }
    const struct definition *class = library_find(evaluation->library, object->text);
    if (!class || class->body) {
        UNSUPPORTED(evaluation->ir, "'%.200s' is a %.200s, %s", name, object->text,
                    starts_with(object->text, "__torch__.torch.classes.")
                        ? "which is written in C++, as quantized and prepacked layers are"
                        : "whose source is not in the file");
        return (struct datum){0};
    }
    if (strcmp(class->base, "Enum") == 0) {
        return stored_enum_member(evaluation, class,
                                  stored_value(evaluation, object->arguments, name));
    }
    struct datum instance = new_object(evaluation, class);
    if (!find_method(evaluation, instance, "__setstate__")) {
        return object->state ? fill_stored(evaluation, instance, object->state, name) : instance;
    }
    call_method(evaluation, "__setstate__",
                POSITIONAL(instance, stored_value(evaluation, object->state, name)));
    return fill_stored(evaluation, instance, &(struct object){0}, name);
}

static struct datum convert(struct evaluation *evaluation, const struct object *object,
                            const char *name)
{
    switch (object->kind) {
    case OBJECT_NONE:
        return (struct datum){0};
    case OBJECT_BOOL:
        return datum_of_bool(object->integer);
    case OBJECT_INTEGER:
        return datum_of_integer(object->integer);
    case OBJECT_FLOAT:
        return datum_of_float(object->real);
    case OBJECT_STRING:
        return datum_of_text(object->text);
    case OBJECT_TENSOR:
        return stored_operand(evaluation, object_tensor(object), name);
    case OBJECT_SEQUENCE:
        return fill_stored(evaluation, new_collection(evaluation, DATUM_LIST), object, name);
    case OBJECT_DICT:
        return fill_stored(evaluation, new_collection(evaluation, DATUM_DICT), object, name);
    case OBJECT_INSTANCE:
        return stored_instance(evaluation, object, name);
    default:
        UNSUPPORTED(evaluation->ir, "'%.200s' holds a value that Brine does not read", name);
        return (struct datum){0};
    }
}

struct datum stored_value(struct evaluation *evaluation, const struct object *object,
                          const char *name)
{
    if (!object || !go_deeper(evaluation)) {
        return (struct datum){0};
    }
    struct datum value = convert(evaluation, object, name);
    evaluation->depth--;
    return value;
}
