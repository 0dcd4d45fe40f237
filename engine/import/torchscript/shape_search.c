#include "engine/import/torchscript/shape_search.h"

#include "engine/import/signature.h"

#include <sys/param.h>

enum {
    /* An axis of length 1 would broadcast, and squeeze() would drop it. */
    SAMPLE_BATCH_SIZE = 2,
    MAX_PROBED_VALUES = 8 * 1000 * 1000,
};

/* The lengths to try for sizes that nothing gives. */
static const int64_t image_sides[] = {224, 32, 28, 64, 128, 256, 299, 96, 384, 512, 8};
static const int64_t other_lengths[] = {32, 8, 2, 128, 3, 1000, 16000};

struct search {
    struct script_import *import;
    struct script_inputs planned; /* before anything was guessed or fixed */
    unsigned fixed_axes;          /* that the code has needed to be fixed */
    struct error best_error;      /* of the attempt that got furthest */
    size_t most_steps;
    size_t probed_count;
};

static bool is_hopeless(const struct search *search)
{
    const struct builder *builder = &search->import->importer->builder;
    return builder->failed &&
           (builder->error->code == ERROR_ALLOCATION_FAILED || search->import->is_past_limit);
}

/* The batch is kept free for as long as other axes may be the cause. False if none is left. */
static bool fix_axes(struct search *search, unsigned axes)
{
    axes &= ~search->fixed_axes;
    axes = axes > 1 ? axes & ~1U : axes;
    search->fixed_axes |= axes;
    struct script_inputs *inputs = &search->import->inputs;
    for (struct script_input *input = inputs->items; input < inputs->items + inputs->count;
         input++) {
        for (int axis = 0; axis < input->shape.rank; axis++) {
            input->shape.dims[axis] =
                axes >> axis & 1 ? input->sample.dims[axis] : input->shape.dims[axis];
        }
    }
    return axes != 0;
}

/* Builds the graph for the inputs' samples. */
static bool attempt(struct search *search)
{
    struct script_import *import = search->import;
    search->fixed_axes = 0;
    for (;;) {
        size_t first_step = import->step_count;
        if (build_forward_pass(import)) {
            return true;
        }
        if (is_hopeless(search) || !fix_axes(search, import->axes_to_fix)) {
            if (import->step_count - first_step > search->most_steps) {
                search->most_steps = import->step_count - first_step;
                search->best_error = *import->importer->builder.error;
                if (search->best_error.code == ERROR_INVALID_DIMENSION) {
                    error_add_context(&search->best_error, "with %s",
                                      shape_text(&import->inputs.items[0].sample).text);
                }
            }
            return false;
        }
    }
}

static bool has_example_for(const struct script_input *input)
{
    return input->example && input->example->shape.rank == input->shape.rank;
}

/* Whether the length of a free axis must be made up. */
static bool is_open(const struct script_input *input, int axis)
{
    return input->shape.dims[axis] == FREE_DIMENSION && !has_example_for(input) &&
           (axis > 0 || input->shape.rank == 1);
}

static void choose_sample(struct script_input *input, int64_t length)
{
    input->sample = input->shape;
    for (int axis = 0; axis < input->shape.rank; axis++) {
        if (input->shape.dims[axis] != FREE_DIMENSION) {
            continue;
        }
        /* A batch that is stated to be free must stay so, even if the example had one row. */
        bool is_example = has_example_for(input) && (axis > 0 || input->origin != SHAPE_STATED ||
                                                     input->example->shape.dims[0] > 1);
        input->sample.dims[axis] = is_example             ? input->example->shape.dims[axis]
                                   : is_open(input, axis) ? length
                                                          : SAMPLE_BATCH_SIZE;
    }
    /* Other channels might run too, by broadcasting, but the model then would not take images. */
    int64_t channels = input->sample.dims[1];
    if (input->origin == SHAPE_OF_EXAMPLE && input->shape.rank == 4 &&
        (channels == 1 || channels == 3)) {
        input->shape.dims[1] = channels;
    }
}

/* `form` and `dtype` go to the inputs that have none of their own. */
static bool try_form(struct search *search, struct shape form, enum dtype dtype)
{
    struct script_inputs *inputs = &search->import->inputs;
    bool is_image = (search->planned.items[0].origin == SHAPE_UNKNOWN
                         ? form.rank
                         : search->planned.items[0].shape.rank) == 4;
    const int64_t *lengths = is_image ? image_sides : other_lengths;
    size_t length_count = is_image ? COUNT_OF(image_sides) : COUNT_OF(other_lengths);
    bool has_open_axis = true;
    for (size_t i = 0; i < length_count && has_open_axis && !is_hopeless(search); i++) {
        *inputs = search->planned;
        has_open_axis = false;
        for (struct script_input *input = inputs->items; input < inputs->items + inputs->count;
             input++) {
            input->shape = input->origin == SHAPE_UNKNOWN ? form : input->shape;
            input->dtype = input->has_dtype ? input->dtype : dtype;
            choose_sample(input, lengths[i]);
            for (int axis = 0; axis < input->shape.rank; axis++) {
                has_open_axis |= is_open(input, axis);
            }
        }
        if (attempt(search)) {
            return true;
        }
        if (search->import->importer->builder.error->code == ERROR_UNSUPPORTED_OPERATION) {
            break; /* another length would not help */
        }
    }
    return false;
}

static struct shape free_shape(int rank)
{
    struct shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        shape.dims[axis] = FREE_DIMENSION;
    }
    return shape;
}

static struct shape with_size(struct shape shape, int axis, int64_t size)
{
    shape.dims[axis] = size;
    return shape;
}

static bool try_forms_for(struct search *search, struct first_layer layer)
{
    struct shape rows = with_size(free_shape(2), 1, layer.width);
    struct shape sequences = with_size(free_shape(3), 2, layer.width);
    int rank = MAX(layer.spatial_rank, 1) + 2;
    switch (layer.kind) {
    case FIRST_LAYER_EMBEDDING:
        return try_form(search, free_shape(2), DTYPE_INT64) ||
               try_form(search, free_shape(1), DTYPE_INT64);
    case FIRST_LAYER_LINEAR:
        return try_form(search, rows, layer.dtype) || try_form(search, sequences, layer.dtype);
    case FIRST_LAYER_RECURRENT:
        return try_form(search, sequences, layer.dtype);
    default:
        return try_form(search, with_size(free_shape(rank), 1, layer.width), layer.dtype) ||
               try_form(search, with_size(free_shape(rank), rank - 1, layer.width), layer.dtype) ||
               try_form(search, free_shape(rank - 1), layer.dtype);
    }
}

/* Runs the code on a few shapes, to see which layer it reaches first. */
static struct first_layer find_first_layer(struct search *search)
{
    const struct shape samples[] = {SHAPE(2, 3, 224, 224), SHAPE(2, 8), SHAPE(2, 8, 8),
                                    SHAPE(2, 1, 28, 28)};
    struct script_import *import = search->import;
    import->first_layer.kind = FIRST_LAYER_UNKNOWN;
    for (size_t i = 0;
         i < 2 * COUNT_OF(samples) && !import->first_layer.kind && !is_hopeless(search); i++) {
        import->inputs = search->planned;
        for (size_t n = 0; n < import->inputs.count; n++) {
            struct script_input *input = &import->inputs.items[n];
            input->shape = input->origin == SHAPE_UNKNOWN ? samples[i / 2] : input->shape;
            input->dtype = input->has_dtype ? input->dtype : i % 2 ? DTYPE_INT64 : DTYPE_FP32;
            choose_sample(input, image_sides[0]);
            input->shape = input->sample;
        }
        build_forward_pass(import);
    }
    return import->first_layer;
}

static bool find_sample(struct search *search)
{
    const struct script_inputs *planned = &search->planned;
    bool has_shapes = true;
    bool has_dtypes = true;
    for (size_t i = 0; i < planned->count; i++) {
        has_shapes &= planned->items[i].origin != SHAPE_UNKNOWN;
        has_dtypes &= planned->items[i].has_dtype;
    }
    struct first_layer layer =
        has_shapes && has_dtypes ? (struct first_layer){0} : find_first_layer(search);
    enum dtype dtype = layer.kind == FIRST_LAYER_EMBEDDING ? DTYPE_INT64 : layer.dtype;
    if (planned->items[0].origin != SHAPE_UNKNOWN) {
        return try_form(search, planned->items[0].shape, dtype);
    }
    if (layer.kind != FIRST_LAYER_UNKNOWN) {
        return try_forms_for(search, layer);
    }
    return try_form(search, free_shape(2), dtype) || try_form(search, free_shape(3), dtype) ||
           try_form(search, with_size(free_shape(4), 1, 3), dtype);
}

/* Which axes change with the one that is probed. */
enum company {
    ALONE,
    WITH_SAME_AXES, /* of other inputs, where they have its length */
    WITH_SAME_LENGTHS,
    COMPANY_COUNT
};

/* Whether the graph takes another length of one axis. Rows must not come from any other axis than
 * the first, as they do when a view(-1, 784) is given a larger picture. */
static bool takes_length(struct search *search, size_t index, int probed_axis, int64_t length,
                         enum company company)
{
    struct importer *importer = search->import->importer;
    const struct script_inputs *inputs = &search->import->inputs;
    const struct graph *graph = importer->definition->graph;
    struct shape shapes[MAX_MODEL_INPUTS];
    for (size_t i = 0; i < inputs->count; i++) {
        shapes[i] = inputs->items[i].sample;
        for (int axis = 0; axis < shapes[i].rank; axis++) {
            bool is_near = company == WITH_SAME_LENGTHS
                               ? (axis == 0) == (probed_axis == 0)
                               : axis == probed_axis && (company != ALONE || i == index);
            if (is_near && inputs->items[i].shape.dims[axis] == FREE_DIMENSION &&
                shapes[i].dims[axis] == inputs->items[index].sample.dims[probed_axis]) {
                shapes[i].dims[axis] = length;
            }
        }
    }
    struct shape_walk walks[2];
    struct error cause;
    search->probed_count += graph->value_count;
    if (search->probed_count > MAX_PROBED_VALUES ||
        !try_shapes(importer, &walks[0], shapes, &cause)) {
        return false;
    }
    bool keeps_rows = probed_axis == 0;
    if (!keeps_rows &&
        try_shapes(importer, &walks[1], importer->definition->sample_shapes, &cause)) {
        const struct shape *probed = &walks[0].values[graph->outputs[0]->id].shape;
        const struct shape *own = &walks[1].values[graph->outputs[0]->id].shape;
        keeps_rows = own->rank == 0 || probed->dims[0] == own->dims[0] || probed->dims[0] == length;
        shape_walk_release(&walks[1]);
    }
    shape_walk_release(&walks[0]);
    return keeps_rows;
}

static bool may_vary(struct search *search, size_t index, int axis)
{
    int64_t own = search->import->inputs.items[index].sample.dims[axis];
    for (enum company company = 0; company < COMPANY_COUNT; company++) {
        if (takes_length(search, index, axis, 2 * own, company) ||
            (own >= 4 && takes_length(search, index, axis, own / 2, company))) {
            return true;
        }
    }
    return false;
}

/* Fixes the sizes that cannot vary, but for those that are stated to. Returns whether any is. */
static bool fix_rigid_axes(struct search *search)
{
    struct script_inputs *inputs = &search->import->inputs;
    struct script_inputs narrowed = *inputs;
    bool has_fixed = false;
    for (size_t i = 0; i < inputs->count; i++) {
        const struct script_input *input = &inputs->items[i];
        for (int axis = 0; input->origin != SHAPE_STATED && axis < input->shape.rank; axis++) {
            if (input->shape.dims[axis] == FREE_DIMENSION && !may_vary(search, i, axis)) {
                narrowed.items[i].shape.dims[axis] = input->sample.dims[axis];
                has_fixed = true;
            }
        }
    }
    *inputs = narrowed;
    return has_fixed;
}

static void refuse_shapes(struct search *search)
{
    struct importer *importer = search->import->importer;
    struct error *error = importer->builder.error;
    if (is_hopeless(search)) {
        return;
    }
    *error = search->best_error;
    if (error->code != ERROR_INVALID_DIMENSION && error->code != ERROR_INVALID_ARGUMENT) {
        return;
    }
    const struct script_input *first = search->planned.items;
    error->code = first->origin == SHAPE_STATED ? ERROR_INVALID_ARGUMENT : ERROR_INVALID_CHECKPOINT;
    if (first->origin == SHAPE_STATED) {
        error_add_context(error, "%s gives the input the shape %s, which the model does not take",
                          first->stated_by, shape_text(&first->shape).text);
    } else if (first->origin == SHAPE_OF_EXAMPLE) {
        error_add_context(
            error,
            "the trace does not run on its example, whose tensors may be in another order than "
            "forward()'s arguments: give their shapes and types in config.pbtxt");
    } else {
        error_add_context(error,
                          "the file does not record its input's shape, and no usual one fits. "
                          "Give it in config.pbtxt, or in brine.json as in {\"input_shape\": "
                          "[-1, 3, 64, 48]}");
        error->remedy = BY_ASKING_FOR("input_shape");
    }
}

/* A length that was made up says nothing of the one that users need. */
static void refuse_invented_lengths(struct search *search)
{
    const struct script_inputs *inputs = &search->import->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const struct script_input *input = &inputs->items[i];
        const struct script_input *planned = &search->planned.items[i];
        for (int axis = 0; axis < input->shape.rank; axis++) {
            bool was_free = planned->origin == SHAPE_UNKNOWN
                                ? input->shape.rank != 4 || axis == 0
                                : planned->shape.dims[axis] == FREE_DIMENSION;
            if (search->fixed_axes >> axis & 1 && was_free && !has_example_for(input)) {
                REFUSE_WITH(
                    search->import->importer, BY_ASKING_FOR("input_shape"), ERROR_INVALID_ARGUMENT,
                    "the code needs a fixed length for axis %d of input '%.100s', as a loop or a "
                    "recurrent layer does: give one in config.pbtxt, or as input_shape in "
                    "brine.json",
                    axis, input->name);
            }
        }
    }
}

static void note_shapes(const struct search *search)
{
    struct importer *importer = search->import->importer;
    const struct script_inputs *inputs = &search->import->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const struct script_input *input = &inputs->items[i];
        if (input->origin == SHAPE_UNKNOWN) {
            add_note(
                importer,
                "the file does not record the shape of input '%s', and %s %s fits its code, as "
                "others may; config.pbtxt or input_shape in brine.json gives another",
                input->name, dtype_name(input->dtype), shape_text(&input->shape).text);
        } else if (input->origin == SHAPE_OF_EXAMPLE ||
                   !shape_equal(&input->shape, &search->planned.items[i].shape)) {
            add_note(importer, "input '%s' was traced as %s, and the graph takes %s", input->name,
                     shape_text(&input->sample).text, shape_text(&input->shape).text);
        }
    }
}

void build_for_found_shapes(struct script_import *import)
{
    struct search search = {import, .planned = import->inputs};
    if (!find_sample(&search)) {
        refuse_shapes(&search);
        return;
    }
    refuse_invented_lengths(&search);
    /* What is fixed can be folded, so the graph is built again. */
    if (fix_rigid_axes(&search) && !has_failed(import->importer)) {
        build_forward_pass(import);
    }
    note_shapes(&search);
}
