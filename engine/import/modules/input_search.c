#include "engine/import/modules/input_search.h"

#include "engine/core/allocate.h"
#include "engine/import/signature.h"

/* The search ends when its walks have visited this many values, which takes about a second. */
enum {
    MAX_WALKED_VALUES = 8 * 1000 * 1000
};

/* These sides are tried first, so that the shape reported is a familiar one. */
static const int64_t usual_sides[] = {32, 28, 224, 64, 128, 256};

/* The longest side to try, indexed by how many of a guess's sizes are ANY_SIDE. */
static const int64_t longest_sides[] = {1, 65536, 1024, 256};

struct search {
    struct importer *importer;
    size_t walked_count;
    struct error last_error;
};

void add_shape_guess(struct shape_guesses *guesses, struct shape guess)
{
    for (size_t i = 0; i < guesses->count; i++) {
        if (shape_equal(&guesses->items[i], &guess)) {
            return;
        }
    }
    if (guesses->count < MAX_SHAPE_GUESSES) {
        guesses->items[guesses->count++] = guess;
    }
}

struct shape spatial_guess(int64_t channels, int spatial_rank)
{
    return (struct shape){spatial_rank + 2, {1, channels, ANY_SIDE, ANY_SIDE, ANY_SIDE}};
}

const char *given_input_shape(struct importer *importer, struct shape *shape)
{
    if (stated_input_shape(importer, shape)) {
        return "brine.json sets input_shape to";
    }
    const struct triton_config *config = importer->files->triton;
    if (config && config->inputs.items[0].has_shape) {
        *shape = config->inputs.items[0].model_shape;
        return "config.pbtxt gives the input the shape";
    }
    return NULL;
}

static bool runs(struct search *search, struct shape shape)
{
    struct shape_walk walk;
    search->walked_count += search->importer->builder.graph->value_count;
    bool has_walked = try_shapes(search->importer, &walk, &shape, &search->last_error);
    if (has_walked) {
        shape_walk_release(&walk);
    }
    return has_walked;
}

static struct shape with_side(struct shape guess, int64_t side)
{
    for (int axis = 0; axis < guess.rank; axis++) {
        guess.dims[axis] = guess.dims[axis] == ANY_SIDE ? side : guess.dims[axis];
    }
    return guess;
}

static bool try_guess(struct search *search, struct shape guess, struct shape *found)
{
    size_t open_count = 0;
    for (int axis = 0; axis < guess.rank; axis++) {
        open_count += guess.dims[axis] == ANY_SIDE && open_count + 1 < COUNT_OF(longest_sides);
    }
    for (size_t i = 0; i < COUNT_OF(usual_sides); i++) {
        *found = with_side(guess, usual_sides[i]);
        if (runs(search, *found)) {
            return true;
        }
    }
    for (int64_t side = 1;
         side <= longest_sides[open_count] && search->walked_count < MAX_WALKED_VALUES; side++) {
        *found = with_side(guess, side);
        if (runs(search, *found)) {
            return true;
        }
    }
    return false;
}

static bool is_free_axis(struct search *search, struct shape sample, int axis)
{
    sample.dims[axis] *= 4;
    return runs(search, sample);
}

static void declare_stated_input(struct importer *importer, struct search *search,
                                 struct shape stated, const char *origin)
{
    struct shape guess = stated;
    for (int axis = 0; axis < guess.rank; axis++) {
        if (guess.dims[axis] == FREE_DIMENSION) {
            guess.dims[axis] = axis == 0 && guess.rank > 1 ? 1 : ANY_SIDE;
        }
    }
    struct shape sample;
    if (!try_guess(search, guess, &sample)) {
        runs(search, with_side(guess, usual_sides[0]));
        REFUSE(importer, ERROR_INVALID_ARGUMENT,
               "%s %s, which the model does not take (the batch comes first): %s", origin,
               shape_text(&stated).text, search->last_error.message);
        return;
    }
    /* A stated batch size is only an example. */
    if (stated.rank > 1 && is_free_axis(search, sample, 0)) {
        stated.dims[0] = FREE_DIMENSION;
    }
    declare_input(importer, "input", stated, sample);
}

static void declare_sample(struct importer *importer, struct search *search, struct shape sample,
                           bool is_rank_fixed)
{
    struct shape shape = sample;
    for (int axis = 0; axis < sample.rank; axis++) {
        if (is_free_axis(search, sample, axis)) {
            shape.dims[axis] = FREE_DIMENSION;
        }
    }
    declare_input(importer, "input", shape, sample);
    importer->definition->signature.inputs[0].accepts_other_shapes = !is_rank_fixed;
    add_note(importer,
             "the file does not record the input's shape, and %s fits its layers%s; input_shape in "
             "brine.json fixes one",
             shape_text(&shape).text, is_rank_fixed ? "" : ", as others may");
}

void declare_found_input(struct importer *importer, const struct shape_guesses *guesses,
                         bool is_rank_fixed)
{
    if (has_failed(importer)) {
        return;
    }
    struct search search = {.importer = importer};
    struct shape shape;
    const char *origin = given_input_shape(importer, &shape);
    if (origin) {
        declare_stated_input(importer, &search, shape, origin);
        return;
    }
    for (size_t i = 0; i < guesses->count; i++) {
        if (try_guess(&search, guesses->items[i], &shape)) {
            declare_sample(importer, &search, shape, is_rank_fixed);
            return;
        }
    }
    shape = with_side(guesses->items[0], usual_sides[0]);
    runs(&search, shape);
    REFUSE_WITH(
        importer, BY_ASKING_FOR("input_shape"), ERROR_INVALID_CHECKPOINT,
        "the file is a pickled %s, and no usual shape of input fits its layers. Give the shape "
        "in brine.json, as in {\"input_shape\": [-1, 3, 64, 48]}. With %s: %s",
        importer->definition->architecture, shape_text(&shape).text, search.last_error.message);
}
