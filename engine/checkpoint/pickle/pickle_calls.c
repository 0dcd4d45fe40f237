#include "engine/checkpoint/pickle/pickle_calls.h"

#include "engine/checkpoint/named.h"
#include "engine/checkpoint/pickle/numpy_scalar.h"
#include "engine/checkpoint/pickle/object_build.h"
#include "engine/checkpoint/torch/torch_tensors.h"
#include "engine/core/text/patterns.h"

#include <string.h>

static struct object *make_instance(struct contents *contents, struct object *callable,
                                    struct object *arguments, struct error *error)
{
    const char *name = callable->kind == OBJECT_GLOBAL ? callable->text : "an unnamed class";
    struct object instance = {OBJECT_INSTANCE, .text = name, .text_bytes = strlen(name),
                              .arguments = arguments};
    return object_create(&contents->region, instance, error);
}

/* Counter is given a dict, and Python 2's OrderedDict a list of pairs. */
static bool copy_entries(struct region *region, struct object *dict, const struct object *source,
                         struct error *error)
{
    for (size_t i = 0; i < source->entry_count; i++) {
        struct object_entry entry = source->entries[i];
        if (!object_add_entry(region, dict, entry.key, entry.value, error)) {
            return false;
        }
    }
    for (size_t i = 0; i < source->item_count; i++) {
        const struct object *pair = source->items[i];
        if (pair->item_count != 2) {
            return FAIL(error, ERROR_INVALID_CHECKPOINT,
                        "the pickle is damaged: a dict is made from items that are not pairs");
        }
        if (!object_add_entry(region, dict, pair->items[0], pair->items[1], error)) {
            return false;
        }
    }
    return true;
}

struct container_class {
    const char *name;
    enum object_kind kind;
};

static const struct container_class container_classes[] = {
    {"collections.OrderedDict", OBJECT_DICT}, {"collections.defaultdict", OBJECT_DICT},
    {"collections.Counter", OBJECT_DICT},     {"__builtin__.set", OBJECT_SET},
    {"__builtin__.frozenset", OBJECT_SET},    {"builtins.set", OBJECT_SET},
    {"builtins.frozenset", OBJECT_SET},       {"torch.Size", OBJECT_SEQUENCE},
};

/* `source` is what the constructor was given, or NULL. */
static struct object *make_container(struct region *region, enum object_kind kind,
                                     const struct object *source, struct error *error)
{
    struct object *container = object_create(region, (struct object){.kind = kind}, error);
    if (!container || !source) {
        return container;
    }
    bool is_filled = kind == OBJECT_DICT ? copy_entries(region, container, source, error)
                                         : object_add_items(region, container, source->items,
                                                            source->item_count, error);
    return is_filled ? container : NULL;
}

/* torch.compile's wrapper is pickled as a call on the module that it holds as "_orig_mod". */
static struct object *make_compiled_module(struct contents *contents, struct object *callable,
                                           struct object *arguments, struct error *error)
{
    static const char member[] = "_orig_mod";
    struct object name = {.kind = OBJECT_STRING, .text = member, .text_bytes = sizeof member - 1};
    struct object *key = object_create(&contents->region, name, error);
    struct object *wrapper = key ? make_instance(contents, callable, arguments, error) : NULL;
    if (!wrapper ||
        !object_add_entry(&contents->region, wrapper, key, arguments->items[0], error)) {
        return NULL;
    }
    return wrapper;
}

struct object *pickle_call(struct contents *contents, struct object *callable,
                           struct object *arguments, struct error *error)
{
    if (callable->kind != OBJECT_GLOBAL) {
        return make_instance(contents, callable, arguments, error);
    }
    if (torch_is_tensor_call(callable->text)) {
        return torch_rebuild_tensor(contents, callable->text, arguments, error);
    }
    if (strcmp(callable->text, "torch._dynamo.eval_frame.OptimizedModule") == 0 &&
        arguments->item_count > 0) {
        return make_compiled_module(contents, callable, arguments, error);
    }
    /* TorchScript wraps a list or a dict in a call that only gives it a static type. */
    if (starts_with(callable->text, "torch.jit._pickle.") && arguments->item_count > 0) {
        return arguments->items[0];
    }
    const struct container_class *container = FIND_NAMED(callable->text, container_classes);
    /* torch.return_types are the tuples that topk and max return. */
    if (container || starts_with(callable->text, "torch.return_types.")) {
        return make_container(&contents->region, container ? container->kind : OBJECT_SEQUENCE,
                              object_item(arguments, 0), error);
    }
    struct object scalar;
    if (numpy_decode_scalar(callable->text, arguments, &scalar)) {
        return object_create(&contents->region, scalar, error);
    }
    return make_instance(contents, callable, arguments, error);
}

struct object *pickle_new_object(struct contents *contents, struct object *callable,
                                 struct object *arguments, struct error *error)
{
    /* Most classes pass no arguments here. A named tuple passes its items. */
    struct object *instance = make_instance(contents, callable, arguments, error);
    if (!instance || !object_add_items(&contents->region, instance, arguments->items,
                                       arguments->item_count, error)) {
        return NULL;
    }
    return instance;
}
