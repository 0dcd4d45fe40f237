#include "engine/checkpoint/torch/tensor_walk.h"

#include "engine/checkpoint/torch/tensor_name.h"
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"

#include <stdio.h>
#include <string.h>

struct walk {
    struct contents *contents;
    /* The containers that are being searched, outermost first, and the place reached in each. */
    const struct object *ancestors[MAX_NESTING_DEPTH];
    struct name_part parts[MAX_NESTING_DEPTH];
    size_t depth;
    /* A shared container is searched once for each way to it, which can double at every level. */
    size_t step_count;
    struct error *error;
};

static bool visit(struct walk *walk, const struct object *object);

static bool spend_steps(struct walk *walk, size_t count)
{
    walk->step_count += count;
    if (walk->step_count > MAX_WALK_STEPS) {
        return FAIL(walk->error, ERROR_INVALID_CHECKPOINT,
                    "the pickle's containers are shared so often that searching them passes the "
                    "limit of %d steps",
                    MAX_WALK_STEPS);
    }
    return true;
}

static bool visit_tensor(struct walk *walk, const struct object *tensor)
{
    struct tensor_name name;
    tensor_name_join(&name, walk->parts, walk->depth);
    if (tensor->kind == OBJECT_BAD_TENSOR) {
        return FAIL(walk->error, (enum error_code)tensor->integer, "tensor \"%.200s\": %s",
                    name.text, tensor->text);
    }
    return spend_steps(walk, strlen(name.text)) &&
           contents_add_tensor(walk->contents, name.text, tensor->view, walk->error);
}

static bool visit_children(struct walk *walk, const struct object *container)
{
    struct name_part *part = &walk->parts[walk->depth - 1];
    for (size_t i = 0; i < container->entry_count; i++) {
        *part = (struct name_part){container->entries[i].key, i};
        if (!visit(walk, container->entries[i].value)) {
            return false;
        }
    }
    for (size_t i = 0; i < container->item_count; i++) {
        *part = (struct name_part){NULL, i};
        if (!visit(walk, container->items[i])) {
            return false;
        }
    }
    return true;
}

/* Any class may derive from nn.Module, so a module is known by its attributes. */
static bool visit_module_members(struct walk *walk, const struct object *instance)
{
    static const char *const groups[] = {"_parameters", "_buffers", "_modules"};
    const struct object *attributes = object_attributes(instance);
    for (size_t i = 0; attributes && i < COUNT_OF(groups); i++) {
        const struct object *members = object_get(attributes, groups[i]);
        if (!spend_steps(walk, attributes->entry_count) ||
            (object_is(members, OBJECT_DICT) && !visit_children(walk, members))) {
            return false;
        }
    }
    return true;
}

/* A tokenizer or an image processor returns an object that acts as a dict and wraps a real one. */
static bool visit_wrapped_dict(struct walk *walk, const struct object *instance)
{
    const char *class_name = object_class_name(instance);
    bool wraps_dict = class_name && (ends_with(class_name, ".BatchEncoding") ||
                                     ends_with(class_name, ".BatchFeature"));
    const struct object *attributes = wraps_dict ? object_attributes(instance) : NULL;
    const struct object *data = object_get(attributes, "data");
    return !attributes || (spend_steps(walk, attributes->entry_count) &&
                           (!object_is(data, OBJECT_DICT) || visit_children(walk, data)));
}

/* An object of TorchScript keeps its tensors and submodules among its other attributes. */
static bool visit_script_state(struct walk *walk, const struct object *instance)
{
    return !walk->contents->checkpoint.script || !instance->state ||
           visit_children(walk, instance->state);
}

/* An object that points back to its parent or owner is ordinary, and everything in the loop is
 * listed without going round it. A loop of bare dicts and lists is refused. */
static bool check_loop(const struct walk *walk, size_t first_level)
{
    for (size_t level = first_level; level < walk->depth; level++) {
        if (walk->ancestors[level]->kind == OBJECT_INSTANCE) {
            return true;
        }
    }
    struct tensor_name name;
    tensor_name_join(&name, walk->parts, walk->depth);
    return FAIL(
        walk->error, ERROR_INVALID_CHECKPOINT,
        "the container at \"%.200s\" refers to itself in a cycle; save the state dict alone",
        name.text);
}

static bool visit_container(struct walk *walk, const struct object *container)
{
    if (!spend_steps(walk, walk->depth)) {
        return false;
    }
    for (size_t level = 0; level < walk->depth; level++) {
        if (walk->ancestors[level] == container) {
            return check_loop(walk, level);
        }
    }
    if (walk->depth == MAX_NESTING_DEPTH) {
        return FAIL(walk->error, ERROR_INVALID_CHECKPOINT,
                    "the pickle's containers are nested deeper than the limit of %d levels",
                    MAX_NESTING_DEPTH);
    }
    walk->ancestors[walk->depth++] = container;
    bool is_listed = visit_children(walk, container) && visit_module_members(walk, container) &&
                     visit_wrapped_dict(walk, container) && visit_script_state(walk, container);
    walk->depth--;
    return is_listed;
}

static bool visit(struct walk *walk, const struct object *object)
{
    if (!spend_steps(walk, 1)) {
        return false;
    }
    switch (object->kind) {
    case OBJECT_TENSOR:
    case OBJECT_BAD_TENSOR:
        return visit_tensor(walk, object);
    case OBJECT_SEQUENCE:
    case OBJECT_DICT:
        return visit_container(walk, object);
    case OBJECT_INSTANCE:
        /* A deque is filled as a list is, but holds such things as a replay buffer. */
        return strcmp(object->text, "collections.deque") == 0 || visit_container(walk, object);
    default:
        return true;
    }
}

bool torch_list_tensors(struct contents *contents, const struct object *root, struct error *error)
{
    struct walk walk = {.contents = contents, .error = error};
    contents->checkpoint.root = root;
    return visit(&walk, root);
}

bool torch_list_script_constants(struct contents *contents, const struct object *constants,
                                 struct error *error)
{
    struct walk walk = {.contents = contents, .depth = 1, .error = error};
    walk.ancestors[0] = constants;
    bool ok = true;
    for (size_t i = 0; ok && i < constants->item_count; i++) {
        char name[sizeof "CONSTANTS.c" + 20];
        int length = snprintf(name, sizeof name, "CONSTANTS.c%zu", i);
        struct object key = {OBJECT_STRING, .text = name, .text_bytes = (size_t)length};
        walk.parts[0] = (struct name_part){&key, i};
        ok = visit(&walk, constants->items[i]);
    }
    return ok;
}
