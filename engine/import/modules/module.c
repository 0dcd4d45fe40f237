#include "engine/import/modules/module.h"

const struct object *module_children(const struct object *object)
{
    const struct object *children = object_get(object, "_modules");
    return object_is(object, OBJECT_INSTANCE) && object_is(children, OBJECT_DICT) ? children : NULL;
}

bool module_has_hooks(const struct object *object)
{
    const struct object *before = object_get(object, "_forward_pre_hooks");
    const struct object *after = object_get(object, "_forward_hooks");
    return (before && before->entry_count) || (after && after->entry_count) ||
           module_has(&(struct module){.object = object}, "forward");
}

bool module_has(const struct module *module, const char *attribute)
{
    const struct object *value = object_get(module->object, attribute);
    return value && !object_is(value, OBJECT_NONE);
}

void refuse_attribute(const struct module *module, const char *attribute)
{
    REFUSE(module->walk->importer, ERROR_INVALID_CHECKPOINT,
           "the %s of %s is missing, or has a value that PyTorch would not run either", attribute,
           module->title.text);
}

bool module_flag(const struct module *module, const char *attribute)
{
    const struct object *value = object_get(module->object, attribute);
    bool flag = false;
    if (module_has(module, attribute) && !object_to_bool(value, &flag)) {
        flag = module_integer(module, attribute) != 0;
    }
    return flag;
}

static int64_t read_integer(const struct module *module, const char *attribute,
                            const struct object *value, int64_t least)
{
    int64_t integer = 0;
    if (!object_to_integer(value, &integer) || integer < least || integer > INT32_MAX) {
        refuse_attribute(module, attribute);
        return 1;
    }
    return integer;
}

int64_t module_integer(const struct module *module, const char *attribute)
{
    return read_integer(module, attribute, object_get(module->object, attribute), INT32_MIN);
}

double module_number(const struct module *module, const char *attribute)
{
    const struct object *value = object_get(module->object, attribute);
    double number = 1;
    bool flag;
    /* LeakyReLU(True), meant as inplace=True, is a common slip that PyTorch reads as a number. */
    if (object_to_bool(value, &flag)) {
        return flag;
    }
    if (!object_to_number(value, &number)) {
        refuse_attribute(module, attribute);
    }
    return number;
}

const char *module_text(const struct module *module, const char *attribute, const char *fallback)
{
    const char *text = object_string(object_get(module->object, attribute));
    if (!text && module_has(module, attribute)) {
        refuse_attribute(module, attribute);
    }
    return text ? text : fallback;
}

int module_axis(const struct module *module, const char *attribute)
{
    int64_t axis = module_integer(module, attribute);
    if (axis < -MAX_RANK || axis >= MAX_RANK) {
        refuse_attribute(module, attribute);
        return 0;
    }
    return (int)axis;
}

void module_sizes(const struct module *module, const char *attribute, int64_t least,
                  int64_t sizes[MAX_SPATIAL_RANK])
{
    const struct object *value = object_get(module->object, attribute);
    size_t count = value ? value->item_count : 0;
    if (count > 1 && count != (size_t)module->spatial_rank) {
        refuse_attribute(module, attribute);
    }
    for (int axis = 0; axis < module->spatial_rank; axis++) {
        const struct object *size = count ? object_item(value, count == 1 ? 0 : axis) : value;
        sizes[axis] = read_integer(module, attribute, size, least);
    }
}

struct shape module_shape(const struct module *module, const char *attribute)
{
    const struct object *value = object_get(module->object, attribute);
    if (object_is(value, OBJECT_INTEGER)) {
        return SHAPE(module_integer(module, attribute));
    }
    if (!value || value->item_count == 0 || value->item_count >= MAX_RANK) {
        refuse_attribute(module, attribute);
        return SHAPE(1);
    }
    struct shape shape = {.rank = (int)value->item_count};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = read_integer(module, attribute, value->items[axis], -1);
    }
    return shape;
}

struct value *module_optional_weight(const struct module *module, const char *name)
{
    struct importer *importer = module->walk->importer;
    if (module->saved_layer) {
        struct name full_name = name_of("%s.%s", module->saved_layer, name);
        const struct weight *saved = weights_find(&importer->weights, full_name.text);
        return saved ? take_weight(importer, full_name.text, saved->tensor->shape.rank) : NULL;
    }
    /* Python looks for the attribute in this order. */
    const struct object *value = object_get(module->object, name);
    value = value ? value : object_get(object_get(module->object, "_parameters"), name);
    value = value ? value : object_get(object_get(module->object, "_buffers"), name);
    if (!value || object_is(value, OBJECT_NONE)) {
        return NULL;
    }
    const struct tensor *tensor = object_tensor(value);
    if (!tensor) {
        refuse_attribute(module, name);
        return NULL;
    }
    return check_is_weight(importer, tensor, name_of("%s of %s", name, module->title.text).text)
               ? build_weight(&importer->builder, tensor)
               : NULL;
}

struct value *module_weight(const struct module *module, const char *name, int rank)
{
    struct value *weight = module_optional_weight(module, name);
    if (!weight || weight->constant.shape.rank != rank) {
        refuse_attribute(module, name);
        return NULL;
    }
    return weight;
}

void module_check_training_mode(const struct module *module)
{
    module->walk->is_in_training |= module_flag(module, "training");
}
