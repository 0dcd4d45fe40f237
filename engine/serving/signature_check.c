#include "engine/serving/signature_check.h"

#include "engine/model/size_rules.h"
#include "engine/model/working_sizes.h"

#include <inttypes.h>

/* An empty tensor costs nothing to send, while its other sizes can still make work. */
enum {
    MAX_EMPTY_EXTENT = 1 << 24
};

static int64_t nonzero_product(const struct shape *shape)
{
    int64_t product = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        product *= shape->dims[axis] ? shape->dims[axis] : 1;
    }
    return product;
}

/* Returns a bit for each fixed axis that `shape` misses, and says which size it must have. */
static unsigned name_fixed_sizes(const struct tensor_signature *input, const struct shape *shape,
                                 struct error *error)
{
    unsigned axes = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = input->shape.dims[axis];
        if (size != FREE_DIMENSION && size != shape->dims[axis]) {
            error_append(error,
                         axes ? ", and %" PRId64 " on axis %d"
                              : ". It takes only %" PRId64 " on axis %d",
                         size, axis);
            axes |= 1U << axis;
        }
    }
    return axes;
}

/* Says how to export the model so that it takes `shape`, which differs in a fixed size. */
static void advise_export(const struct tensor_signature *input, const struct shape *shape,
                          struct error *error)
{
    const struct export_advice *advice = &input->export_advice;
    if (!advice->to_free_batch || shape->rank != input->shape.rank || !shape_is_valid(shape)) {
        return;
    }
    unsigned axes = name_fixed_sizes(input, shape, error);
    if (axes & advice->pinned_axes) {
        error_append(error,
                     ". PyTorch could not free that size at export, as the model's code depends "
                     "on it: resize the input, or export a model for each size, with "
                     "brine.export(model, example, folder)");
    } else if (axes == 1) {
        error_append(error,
                     ". The batch size (axis 0) was fixed at export, and brine.export(model, "
                     "example, folder) frees it. With torch.export, use an example with a batch "
                     "of 2 or more, and %s (Dim is torch.export.Dim)",
                     advice->to_free_batch);
    } else if (axes) {
        error_append(error,
                     ". The sizes were fixed at export, and brine.export(model, example, folder) "
                     "frees those that the model allows. With torch.export, use an example of 2 or "
                     "more on each axis that varies, and %s (Dim is torch.export.Dim)",
                     advice->to_free_all_axes);
    }
}

bool signature_check_shape(const struct tensor_signature *input, const struct shape *shape,
                           struct error *error)
{
    const char *fault = NULL;
    if (!input->accepts_other_shapes && !shape_fits_declared(shape, &input->shape)) {
        fault = "does not fit the model";
    } else if (!shape_is_valid(shape)) {
        fault = "is negative or overflows";
    } else if (shape_element_count(shape) == 0 && nonzero_product(shape) > MAX_EMPTY_EXTENT) {
        fault = "is too large for a tensor with no elements";
    }
    if (!fault) {
        return true;
    }
    RAISE(error, ERROR_INVALID_DIMENSION, "the shape of input '%s' %s: expected %s, got %s",
          input->name, fault, shape_text(&input->shape).text, shape_text(shape).text);
    advise_export(input, shape, error);
    return false;
}

static void copy_shapes(const struct model_definition *definition, const struct tensor *inputs,
                        struct shape *shapes)
{
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        shapes[i] = inputs[i].shape;
    }
}

bool signature_check_sizes(const struct model_definition *definition, const struct tensor *inputs,
                           struct error *error)
{
    struct shape shapes[MAX_MODEL_INPUTS];
    copy_shapes(definition, inputs, shapes);
    if (size_rules_check(definition, shapes, error)) {
        return true;
    }
    advise_working_sizes(definition, shapes, JUDGED_BY_RULES, error);
    return false;
}

void signature_advise_after_run(const struct model_definition *definition,
                                const struct tensor *inputs, struct error *error)
{
    struct shape shapes[MAX_MODEL_INPUTS];
    copy_shapes(definition, inputs, shapes);
    advise_working_sizes(definition, shapes, JUDGED_BY_GRAPH, error);
}

bool signature_allows_rows(const struct model_definition *definition, const struct tensor *inputs,
                           int64_t row_count)
{
    struct shape shapes[MAX_MODEL_INPUTS];
    copy_shapes(definition, inputs, shapes);
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        shapes[i].dims[0] = row_count;
    }
    return size_rules_hold(definition, shapes, NULL);
}
