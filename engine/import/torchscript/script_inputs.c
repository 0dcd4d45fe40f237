#include "engine/import/torchscript/script_inputs.h"

#include "engine/import/settings/config_reader.h"
#include "engine/import/signature.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_ARGUMENT_DEPTH = 8
};

struct input_planner {
    struct importer *importer;
    struct script_inputs *inputs;
    const struct declared_tensors *declared; /* empty if there is no config.pbtxt */
    bool has_one_argument; /* as in Triton, the keys of such a dict are the inputs' names */
    size_t parameter;
};

/* The digits of NAME__N, or NULL. */
static const char *find_number(const char *name)
{
    const char *mark = strstr(name, "__");
    return mark && mark[2] && !mark[2 + strspn(mark + 2, "0123456789")] ? mark + 2 : NULL;
}

size_t find_declared_tensor(const struct declared_tensors *declared, size_t place,
                            const char *const *names, size_t count, const json_t *stated_names)
{
    const char *name = declared->items[place].name;
    for (size_t i = 0; i < count; i++) {
        if (json_is_text(json_array_get(stated_names, i), name)) {
            return i;
        }
    }
    bool are_all_own = true;
    bool are_all_numbered = true;
    for (size_t i = 0; i < declared->count; i++) {
        are_all_own &= find_named(declared->items[i].name, names, count, sizeof *names) != NULL;
        are_all_numbered &= find_number(declared->items[i].name) != NULL;
    }
    const char *const *own = find_named(name, names, count, sizeof *names);
    const char *number = find_number(name);
    if (are_all_own) {
        return (size_t)(own - names);
    }
    return are_all_numbered && number ? strtoull(number, NULL, 10) : place;
}

static struct argument_plan add_input(struct input_planner *planner, const char *name,
                                      const struct tensor *example)
{
    struct script_inputs *inputs = planner->inputs;
    if (inputs->count == MAX_MODEL_INPUTS) {
        REFUSE(planner->importer, ERROR_UNSUPPORTED_OPERATION,
               "the model takes more tensors than the limit of %d", MAX_MODEL_INPUTS);
        return (struct argument_plan){0};
    }
    if (find_named(name, inputs->items, inputs->count, sizeof *inputs->items)) {
        name = scratch_text(planner->importer, "%s_%zu", name, inputs->count);
    }
    struct script_input *input = &inputs->items[inputs->count];
    *input = (struct script_input){name, .example = example};
    if (example) {
        input->origin = SHAPE_OF_EXAMPLE;
        input->shape.rank = example->shape.rank;
        for (int axis = 0; axis < example->shape.rank; axis++) {
            input->shape.dims[axis] = FREE_DIMENSION;
        }
        input->has_dtype = true;
        input->dtype = example->dtype;
    }
    return (struct argument_plan){DATUM_TENSOR, .input = inputs->count++};
}

static struct argument_plan new_collection_plan(struct input_planner *planner, enum datum_kind kind,
                                                size_t count)
{
    struct argument_plan *children = SCRATCH_NEW(planner->importer, struct argument_plan, count);
    return (struct argument_plan){kind, .children = children, .child_count = children ? count : 0};
}

static struct argument_plan plan_like_example(struct input_planner *planner, const char *name,
                                              const struct object *example, int depth)
{
    struct importer *importer = planner->importer;
    if (object_tensor(example)) {
        return add_input(planner, name, object_tensor(example));
    }
    size_t count = example->item_count + example->entry_count;
    if (count == 0 || depth == MAX_ARGUMENT_DEPTH) {
        REFUSE(
            importer, ERROR_UNSUPPORTED_OPERATION,
            "the argument %.200s was traced with what is not a tensor, or a list or dict of them",
            name);
    }
    bool is_dict = example->entry_count > 0;
    struct argument_plan plan = new_collection_plan(planner, is_dict ? DATUM_DICT : DATUM_LIST,
                                                    is_dict ? example->entry_count : count);
    for (size_t i = 0; i < plan.child_count && !has_failed(importer); i++) {
        const char *key = is_dict ? object_string(example->entries[i].key) : NULL;
        const char *path = key ? scratch_text(importer, "%.100s.%.60s", name, key)
                               : scratch_text(importer, "%.100s.%zu", name, i);
        path = key && depth == 0 && planner->has_one_argument ? key : path;
        if (is_dict && !key) {
            REFUSE(importer, ERROR_UNSUPPORTED_OPERATION, "the keys of %.200s are not strings",
                   name);
        }
        plan.children[i] = plan_like_example(
            planner, path, is_dict ? example->entries[i].value : example->items[i], depth + 1);
        plan.children[i].key = key;
    }
    return plan;
}

/* Whether the type is `Tensor`, or else `outer[..., Tensor]`. No type means a tensor too. */
static bool is_type(const struct syntax *type, const char *outer)
{
    if (!outer) {
        return !type || strcmp(type->text, "Tensor") == 0;
    }
    return type && type->kind == SYNTAX_SUBSCRIPT && strcmp(type->children[0]->text, outer) == 0 &&
           is_type(type->children[type->child_count - 1], NULL);
}

/* As in Triton, a lone dict or list holds all the inputs. brine.json may name them instead. */
static struct argument_plan plan_all_in_one(struct input_planner *planner, enum datum_kind kind)
{
    const json_t *names = planner->importer->files->settings.values[SETTING_INPUT_NAMES];
    struct argument_plan plan = new_collection_plan(
        planner, kind, names ? json_array_size(names) : planner->declared->count);
    for (size_t i = 0; i < plan.child_count; i++) {
        const char *name = names                ? json_string_value(json_array_get(names, i))
                           : kind == DATUM_DICT ? planner->declared->items[i].name
                                                : scratch_text(planner->importer, "input_%zu", i);
        plan.children[i] = add_input(planner, name, NULL);
        plan.children[i].key = name;
    }
    return plan;
}

/* An optional tensor is an input if the model's files list it, by name or by having so many. */
static bool is_listed(const struct input_planner *planner, const struct definition *forward)
{
    const char *names[MAX_MODEL_INPUTS];
    size_t count = 0;
    for (; count + 1 < forward->member_count && count < MAX_MODEL_INPUTS; count++) {
        names[count] = forward->members[count + 1].name;
    }
    const json_t *stated = planner->importer->files->settings.values[SETTING_INPUT_NAMES];
    if (stated) {
        return planner->inputs->count < json_array_size(stated);
    }
    for (size_t place = 0; place < planner->declared->count; place++) {
        if (find_declared_tensor(planner->declared, place, names, count, NULL) ==
            planner->parameter) {
            return true;
        }
    }
    return false;
}

static struct argument_plan plan_by_type(struct input_planner *planner,
                                         const struct definition *forward)
{
    struct importer *importer = planner->importer;
    const struct member *parameter = &forward->members[planner->parameter + 1];
    const struct syntax *type = parameter->type;
    bool is_tensor = is_type(type, NULL) || is_type(type, "Optional");
    if (is_tensor &&
        (!parameter->value || planner->parameter == 0 || is_listed(planner, forward))) {
        return add_input(planner, parameter->name, NULL);
    }
    if (parameter->value) {
        add_note(importer, "the argument %.100s keeps its default, and is not an input",
                 parameter->name);
        return (struct argument_plan){0};
    }
    struct argument_plan plan = {0};
    if (is_type(type, "Tuple")) {
        plan = new_collection_plan(planner, DATUM_TUPLE, type->child_count - 1);
        for (size_t i = 0; i < plan.child_count; i++) {
            plan.children[i] =
                add_input(planner, scratch_text(importer, "%.100s.%zu", parameter->name, i), NULL);
        }
    } else if (planner->has_one_argument && (is_type(type, "Dict") || is_type(type, "List"))) {
        plan = plan_all_in_one(planner, is_type(type, "Dict") ? DATUM_DICT : DATUM_LIST);
        if (plan.child_count == 0) {
            REFUSE_WITH(importer, BY_ASKING_FOR("input_names"), ERROR_INVALID_ARGUMENT,
                        "forward() takes %.100s, a list or dict of tensors, and the file does not "
                        "tell which: list them in config.pbtxt, or as input_names in brine.json",
                        parameter->name);
        }
    } else {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "the argument %.100s is not a tensor, and requests hold only tensors: give it a "
               "default, or make it a tensor",
               parameter->name);
    }
    return plan;
}

static void state_shape(struct script_input *input, struct shape shape, const char *stated_by)
{
    input->origin = SHAPE_STATED;
    input->stated_by = stated_by;
    input->shape = shape;
}

static void adopt_declarations(struct input_planner *planner)
{
    struct script_inputs *inputs = planner->inputs;
    const char *names[MAX_MODEL_INPUTS];
    for (size_t i = 0; i < inputs->count; i++) {
        names[i] = inputs->items[i].name;
    }
    const json_t *stated = planner->importer->files->settings.values[SETTING_INPUT_NAMES];
    bool is_declared[MAX_MODEL_INPUTS] = {0};
    for (size_t place = 0; place < planner->declared->count; place++) {
        const struct declared_tensor *declared = &planner->declared->items[place];
        size_t index = find_declared_tensor(planner->declared, place, names, inputs->count, stated);
        if (index >= inputs->count || is_declared[index]) {
            continue; /* name_tensors() tells what is wrong */
        }
        is_declared[index] = true;
        struct script_input *input = &inputs->items[index];
        input->name = declared->name;
        if (declared->has_shape) {
            state_shape(input, declared->model_shape, "config.pbtxt");
        }
        if (declared->has_dtype) {
            input->has_dtype = true;
            input->dtype = declared->dtype;
        }
    }
}

/* The batch size that these give is only an example. */
static void adopt_first_shape(struct importer *importer, struct script_input *first)
{
    struct shape shape;
    if (stated_input_shape(importer, &shape)) {
        state_shape(first, shape, "brine.json");
    } else if (first->origin != SHAPE_STATED &&
               importer->files->script_usage.input_shape.rank > 0) {
        state_shape(first, importer->files->script_usage.input_shape, "the handler");
    } else {
        return;
    }
    if (first->shape.rank > 1) {
        first->shape.dims[0] = FREE_DIMENSION;
    }
}

void plan_script_inputs(struct importer *importer, const struct definition *forward,
                        struct script_inputs *inputs)
{
    static const struct declared_tensors undeclared;
    const struct triton_config *config = importer->files->triton;
    struct input_planner planner = {importer, inputs,
                                    .declared = config ? &config->inputs : &undeclared};
    size_t count = forward->member_count - 1;
    planner.has_one_argument = count == 1;
    const struct object *example = importer->files->checkpoint->script->example;
    example = example && example->item_count == count ? example : NULL;
    inputs->arguments = SCRATCH_NEW(importer, struct argument_plan, count);
    for (; planner.parameter < count && !has_failed(importer); planner.parameter++) {
        inputs->arguments[planner.parameter] =
            example ? plan_like_example(&planner, forward->members[planner.parameter + 1].name,
                                        example->items[planner.parameter], 0)
                    : plan_by_type(&planner, forward);
    }
    if (inputs->count == 0) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "forward() takes no tensors, so there is nothing to send to it");
    }
    if (!has_failed(importer)) {
        adopt_declarations(&planner);
        adopt_first_shape(importer, inputs->items);
    }
}
