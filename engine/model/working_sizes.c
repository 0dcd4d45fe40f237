#include "engine/model/working_sizes.h"

#include "engine/core/text/text_buffer.h"
#include "engine/graph/shape_walk.h"
#include "engine/model/size_rules.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* In the units of size_rules_hold(). A refusal may hold up the HTTP thread, so each
     * survey stops after about 2 ms. */
    SEARCH_WORK = 1000 * 1000,
    WORK_OF_WALKED_NODE = 100,
    LEAST_WORK_OF_WALK = 10 * 1000,
    REACH = 512, /* how far to each side of a size the others are tried */
    MAX_DESCRIBED_AXES = 3,
    MAX_LISTED_RUNS = 4,
    MAX_LISTED_SHAPES = 3,
};

struct search {
    const struct model_definition *definition;
    const struct shape *asked;
    enum size_judge judge;
    struct shape shapes[MAX_MODEL_INPUTS]; /* these work, and come to be near the asked ones */
    bool is_settled[MAX_FREE_AXES];        /* for each symbol */
};

/* Symbols whose axes are given the same size. */
struct group {
    const struct free_axis *axes[MAX_FREE_AXES];
    size_t symbols[MAX_FREE_AXES];
    size_t count;
};

/* The sizes that work, among those that were tried. */
struct survey {
    int64_t first; /* the size that works[0] is for */
    bool works[2 * REACH + 1];
    int64_t nearest; /* 0 if none works */
    int64_t largest_tried;
    int count;
};

static int64_t size_in(const struct shape *shapes, const struct free_axis *axis)
{
    return shapes[axis->place.input].dims[axis->place.axis];
}

static bool graph_fits(const struct model_definition *definition, const struct shape *shapes,
                       size_t *work)
{
    struct tensor inputs[MAX_MODEL_INPUTS];
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        inputs[i] = tensor_layout(definition->signature.inputs[i].dtype, shapes[i]);
    }
    *work += MAX(definition->graph->node_count * WORK_OF_WALKED_NODE, LEAST_WORK_OF_WALK);
    struct shape_walk walk;
    struct error ignored;
    bool fits = shape_walk_run(&walk, definition->graph, inputs, &ignored);
    if (fits) {
        shape_walk_release(&walk);
    }
    return fits;
}

/* Fills `shapes` with the search's, but for the group's size and the sizes that follow from it. */
static bool try_size(const struct search *search, const struct group *group, int64_t size,
                     struct shape *shapes, size_t *work)
{
    const struct model_definition *definition = search->definition;
    const struct model_signature *signature = &definition->signature;
    memcpy(shapes, search->shapes, signature->input_count * sizeof *shapes);
    for (size_t i = 0; i < group->count; i++) {
        shapes[group->axes[i]->place.input].dims[group->axes[i]->place.axis] = size;
    }
    bool works = size_rules_derive(definition, shapes, work);
    for (size_t i = 0; works && i < signature->input_count; i++) {
        works = shape_is_valid(&shapes[i]) &&
                shape_fits_declared(&shapes[i], &signature->inputs[i].shape);
    }
    return works && size_rules_hold(definition, shapes, work) &&
           (search->judge == JUDGED_BY_RULES || graph_fits(definition, shapes, work));
}

static bool settle(struct search *search, const struct group *group, int64_t size, size_t *work)
{
    struct shape shapes[MAX_MODEL_INPUTS];
    if (!try_size(search, group, size, shapes, work)) {
        return false;
    }
    memcpy(search->shapes, shapes, search->definition->signature.input_count * sizeof *shapes);
    for (size_t i = 0; i < group->count; i++) {
        search->is_settled[group->symbols[i]] = true;
    }
    return true;
}

/* A guard may tie axes that are equal in the example, such as the sides of a square. */
static struct group group_of(const struct search *search, size_t symbol, bool has_equals)
{
    const struct size_rules *rules = search->definition->size_rules;
    const struct shape *example = search->definition->sample_shapes;
    struct group group = {{rules->sources[symbol]}, {symbol}, 1};
    for (size_t other = symbol + 1; has_equals && other < rules->symbol_count; other++) {
        const struct free_axis *axis = rules->sources[other];
        if (axis && !search->is_settled[other] &&
            size_in(example, axis) == size_in(example, group.axes[0])) {
            group.axes[group.count] = axis;
            group.symbols[group.count++] = other;
        }
    }
    return group;
}

/* Starting from the example, takes over each size of the request that keeps the shapes working. */
static void keep_sound_sizes(struct search *search)
{
    const struct size_rules *rules = search->definition->size_rules;
    size_t work = 0;
    for (size_t symbol = 0; symbol < rules->symbol_count && work < SEARCH_WORK; symbol++) {
        if (!rules->sources[symbol] || search->is_settled[symbol]) {
            continue;
        }
        int64_t size = size_in(search->asked, rules->sources[symbol]);
        struct group alone = group_of(search, symbol, false);
        struct group equals = group_of(search, symbol, true);
        if (!settle(search, &alone, size, &work) && equals.count > 1) {
            settle(search, &equals, size, &work);
        }
    }
}

/* Goes outwards from `centre`, and to the larger size first, since padding loses nothing. */
static struct survey survey_around(const struct search *search, const struct group *group,
                                   int64_t centre)
{
    centre = MIN(MAX(centre, MAX(group->axes[0]->least, 1)), MIN(group->axes[0]->most, INT32_MAX));
    struct survey survey = {.first = centre - REACH};
    struct shape shapes[MAX_MODEL_INPUTS];
    size_t work = 0;
    for (int step = 0; step <= 2 * REACH && work < SEARCH_WORK; step++) {
        int64_t size = step % 2 ? centre + (step + 1) / 2 : centre - step / 2;
        survey.largest_tried = MAX(survey.largest_tried, size);
        if (size > 0 && try_size(search, group, size, shapes, &work)) {
            survey.works[size - survey.first] = true;
            survey.nearest = survey.count++ ? survey.nearest : size;
        }
    }
    return survey;
}

static struct survey survey_sizes(const struct search *search, const struct group *group)
{
    struct survey survey = survey_around(search, group, size_in(search->asked, group->axes[0]));
    return survey.count ? survey
                        : survey_around(search, group, size_in(search->shapes, group->axes[0]));
}

/* The next place from `place` on where `works` has that value, or the end. */
static int find_place(const struct survey *survey, int place, bool works)
{
    while (place <= 2 * REACH && survey->works[place] != works) {
        place++;
    }
    return place;
}

struct phrase {
    char text[160];
};

/* The sizes may go on past the last that was tried. */
static void describe_end(const struct survey *survey, int64_t last, int step, struct phrase *phrase)
{
    APPEND(phrase->text, " to %s%" PRId64, last + step > survey->largest_tried ? "at least " : "",
           last);
}

/* False unless the sizes are evenly spaced, with gaps between them. */
static bool describe_multiples(const struct survey *survey, struct phrase *phrase)
{
    int start = find_place(survey, 0, true);
    int step = find_place(survey, start + 1, true) - start;
    for (int i = 0; i < survey->count; i++) {
        if (start + i * step > 2 * REACH || !survey->works[start + i * step]) {
            return false;
        }
    }
    if (step == 1 || survey->count <= MAX_LISTED_RUNS) {
        return false;
    }
    int64_t least = survey->first + start;
    APPEND(phrase->text, "every multiple of %d", step);
    if (least % step != 0) {
        APPEND(phrase->text, ", plus %" PRId64 ",", least % step);
    }
    APPEND(phrase->text, " from %" PRId64, least);
    describe_end(survey, least + (int64_t)(survey->count - 1) * step, step, phrase);
    return true;
}

/* Lists the runs of consecutive sizes around the nearest. */
static void describe_runs(const struct survey *survey, struct phrase *phrase)
{
    int starts[REACH + 1];
    int count = 0;
    int nearest = 0;
    for (int place = find_place(survey, 0, true); place <= 2 * REACH;
         place = find_place(survey, find_place(survey, place, false), true)) {
        nearest = survey->first + place <= survey->nearest ? count : nearest;
        starts[count++] = place;
    }
    int first = MAX(MIN(nearest - MAX_LISTED_RUNS / 2, count - MAX_LISTED_RUNS), 0);
    int end = MIN(first + MAX_LISTED_RUNS, count);
    for (int run = first; run < end; run++) {
        int last = find_place(survey, starts[run], false) - 1;
        APPEND(phrase->text, "%s%" PRId64,
               run == first    ? ""
               : run + 1 < end ? ", "
                               : " and ",
               survey->first + starts[run]);
        if (last > starts[run]) {
            describe_end(survey, survey->first + last, 1, phrase);
        }
    }
}

static void append_axis(const struct search *search, const struct free_axis *axis,
                        struct error *error)
{
    error_append(error, "axis %d of '%.60s'", axis->place.axis,
                 search->definition->signature.inputs[axis->place.input].name);
}

/* Describes the sizes that work for a symbol, and moves it to the nearest of them. */
static void advise_symbol(struct search *search, size_t symbol, bool is_first, struct error *error)
{
    struct group group = group_of(search, symbol, false);
    struct survey survey = survey_sizes(search, &group);
    struct group equals = group_of(search, symbol, true);
    if (survey.count <= 1 && equals.count > 1) {
        struct survey together = survey_sizes(search, &equals);
        if (together.count > 1) {
            group = equals;
            survey = together;
        }
    }
    if (survey.count == 0) {
        return;
    }
    struct phrase phrase = {""};
    if (!describe_multiples(&survey, &phrase)) {
        describe_runs(&survey, &phrase);
    }
    error_append(error, is_first ? ". Sizes that work for " : "; for ");
    append_axis(search, group.axes[0], error);
    if (group.count > 1) {
        error_append(error, ", if ");
        append_axis(search, group.axes[1], error);
        error_append(error, " is the same,");
    }
    error_append(error, is_first ? " include %s" : ", %s", phrase.text);
    settle(search, &group, survey.nearest, &(size_t){0});
}

static void append_shapes(const struct search *search, struct error *error)
{
    const struct model_signature *signature = &search->definition->signature;
    size_t count = 0;
    for (size_t i = 0; i < signature->input_count && count < MAX_LISTED_SHAPES; i++) {
        if (!shape_equal(&search->shapes[i], &search->asked[i])) {
            error_append(error, count++ ? " and '%.60s' as %s" : ". It would take '%.60s' as %s",
                         signature->inputs[i].name, shape_text(&search->shapes[i]).text);
        }
    }
}

/* False if each size is sound, and the request's fault is that its inputs disagree. */
static bool search_sizes(struct search *search, struct error *error)
{
    const struct size_rules *rules = search->definition->size_rules;
    keep_sound_sizes(search);
    size_t count = 0;
    for (size_t symbol = 0; symbol < rules->symbol_count && count < MAX_DESCRIBED_AXES; symbol++) {
        if (rules->sources[symbol] && !search->is_settled[symbol]) {
            advise_symbol(search, symbol, count++ == 0, error);
        }
    }
    append_shapes(search, error);
    return count > 0;
}

void advise_working_sizes(const struct model_definition *definition, const struct shape *shapes,
                          enum size_judge judge, struct error *error)
{
    const struct size_rules *rules = definition->size_rules;
    if (!rules) {
        return;
    }
    struct search search = {definition, shapes, .judge = judge};
    memcpy(search.shapes, definition->sample_shapes, sizeof search.shapes);
    /* The rules know nothing of the shapes that config.pbtxt reshapes an input from. */
    if (memchr(rules->is_reshaped, true, sizeof rules->is_reshaped) ||
        search_sizes(&search, error)) {
        error_append(error, ". If the model itself takes other sizes, export it again from an "
                            "example that has them: brine.export(model, example, folder) frees "
                            "each axis that it can, and names the rest");
    }
}
