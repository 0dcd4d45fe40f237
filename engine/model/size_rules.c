#include "engine/model/size_rules.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_LISTED_AXES = 4,
    MAX_READABLE_GUARD_BYTES = 64,
};

struct size_check {
    const struct size_rules *rules;
    const struct model_signature *signature;
    struct shape shapes[MAX_MODEL_INPUTS];
    int64_t symbols[MAX_FREE_AXES];
    size_t work;
    struct error *error; /* NULL if no message is wanted */
};

/* The axes that an expression depends on, as far as they fit. */
struct axis_list {
    struct input_axis items[MAX_LISTED_AXES];
    size_t count;
};

static int64_t size_at(const struct shape *shapes, struct input_axis place)
{
    return shapes[place.input].dims[place.axis];
}

static void append_axis(const struct size_check *check, struct input_axis place)
{
    error_append(check->error, "axis %d of input '%.100s' is %" PRId64, place.axis,
                 check->signature->inputs[place.input].name, size_at(check->shapes, place));
}

static void raise_for_axis(const struct size_check *check, struct input_axis place)
{
    RAISE(check->error, ERROR_INVALID_DIMENSION, "%s", "");
    append_axis(check, place);
    error_append(check->error, ", but the model was exported for ");
}

static void list_axes(const struct size_rules *rules, const struct expression *expression,
                      struct axis_list *list)
{
    if (!expression || list->count == MAX_LISTED_AXES) {
        return;
    }
    if (expression->kind != EXPRESSION_SIZE && expression->kind != EXPRESSION_SYMBOL) {
        list_axes(rules, expression->left, list);
        list_axes(rules, expression->right, list);
        return;
    }
    struct input_axis place = expression->kind == EXPRESSION_SIZE
                                  ? expression->size
                                  : rules->sources[expression->symbol]->place;
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].input == place.input && list->items[i].axis == place.axis) {
            return;
        }
    }
    list->items[list->count++] = place;
}

static void append_axes_of(const struct size_check *check, const struct expression *expression)
{
    struct axis_list list = {0};
    list_axes(check->rules, expression, &list);
    for (size_t i = 0; i < list.count; i++) {
        error_append(check->error, "%s", i ? " and " : "");
        append_axis(check, list.items[i]);
    }
}

static bool check_range(const struct size_check *check, const struct free_axis *axis)
{
    int64_t size = size_at(check->shapes, axis->place);
    bool fits = size >= axis->least && size <= axis->most;
    if (fits || !check->error) {
        return fits;
    }
    bool is_low = size < axis->least;
    raise_for_axis(check, axis->place);
    error_append(check->error, "at %s %" PRId64, is_low ? "least" : "most",
                 is_low ? axis->least : axis->most);
    if (axis->reason) {
        error_append(check->error, ": %s", axis->reason);
    }
    return false;
}

static bool solve(struct linear_form form, int64_t size, int64_t *symbol)
{
    int64_t multiple;
    if (__builtin_sub_overflow(size, form.offset, &multiple)) {
        return false;
    }
    *symbol = multiple / form.scale;
    return multiple % form.scale == 0;
}

static bool solve_symbol(struct size_check *check, const struct free_axis *source)
{
    struct linear_form form = source->form;
    bool fits = solve(form, size_at(check->shapes, source->place), &check->symbols[form.symbol]);
    if (fits || !check->error) {
        return fits;
    }
    raise_for_axis(check, source->place);
    error_append(check->error, "a multiple of %" PRId64, form.scale);
    int64_t remainder = form.offset % form.scale;
    if (remainder != 0) {
        error_append(check->error, ", plus %" PRId64,
                     remainder < 0 ? remainder + form.scale : remainder);
    }
    return false;
}

static bool check_tie(const struct size_check *check, const struct free_axis *axis)
{
    struct number expected = {0};
    bool is_whole = expression_evaluate(axis->size, check->shapes, check->symbols, &expected) &&
                    !expected.is_real;
    bool fits = is_whole && expected.integer == size_at(check->shapes, axis->place);
    if (fits || !check->error) {
        return fits;
    }
    raise_for_axis(check, axis->place);
    if (is_whole) {
        error_append(check->error, "%" PRId64 " there when ", expected.integer);
    } else {
        error_append(check->error, "no size there when ");
    }
    append_axes_of(check, axis->size);
    return false;
}

static bool check_guard(struct size_check *check, const struct guard *guard)
{
    struct number holds;
    check->work += guard->work;
    bool fits = expression_evaluate(guard->condition, check->shapes, check->symbols, &holds) &&
                number_is_true(holds);
    if (fits || !check->error) {
        return fits;
    }
    RAISE(check->error, ERROR_INVALID_DIMENSION, "%s", "");
    append_axes_of(check, guard->condition);
    /* What PyTorch has divided, as at each stride, means nothing to a reader. */
    if (strlen(guard->text) <= MAX_READABLE_GUARD_BYTES && !strstr(guard->text, "//") &&
        !strstr(guard->text, "(-")) {
        error_append(check->error, ", but the model was exported for shapes with %s", guard->text);
    } else {
        error_append(check->error, ", but the model was exported for other sizes");
    }
    return false;
}

static bool check_all(struct size_check *check)
{
    const struct size_rules *rules = check->rules;
    bool ok = true;
    for (size_t i = 0; ok && i < rules->axis_count; i++) {
        ok = check_range(check, &rules->axes[i]);
    }
    for (size_t i = 0; ok && i < rules->symbol_count; i++) {
        ok = !rules->sources[i] || solve_symbol(check, rules->sources[i]);
    }
    for (size_t i = 0; ok && i < rules->axis_count; i++) {
        ok = !rules->axes[i].size || check_tie(check, &rules->axes[i]);
    }
    for (size_t i = 0; ok && i < rules->guard_count; i++) {
        ok = check_guard(check, &rules->guards[i]);
    }
    return ok;
}

static bool check_shapes(const struct model_definition *definition, const struct shape *shapes,
                         size_t *work, struct error *error)
{
    const struct size_rules *rules = definition->size_rules;
    if (!rules) {
        return true;
    }
    struct size_check check = {rules, &definition->signature, .error = error};
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        check.shapes[i] = rules->is_reshaped[i] ? rules->reshapes[i] : shapes[i];
        if (check.shapes[i].dims[0] == FREE_DIMENSION) {
            check.shapes[i].dims[0] = shapes[i].dims[0];
        }
    }
    bool hold = check_all(&check);
    if (work) {
        *work += check.work;
    }
    return hold;
}

bool size_rules_check(const struct model_definition *definition, const struct shape *shapes,
                      struct error *error)
{
    return check_shapes(definition, shapes, NULL, error);
}

bool size_rules_hold(const struct model_definition *definition, const struct shape *shapes,
                     size_t *work)
{
    return check_shapes(definition, shapes, work, NULL);
}

bool size_rules_derive(const struct model_definition *definition, struct shape *shapes,
                       size_t *work)
{
    const struct size_rules *rules = definition->size_rules;
    int64_t symbols[MAX_FREE_AXES];
    *work += rules->axis_work;
    for (size_t i = 0; i < rules->symbol_count; i++) {
        const struct free_axis *source = rules->sources[i];
        if (source && !solve(source->form, size_at(shapes, source->place), &symbols[i])) {
            return false;
        }
    }
    for (const struct free_axis *axis = rules->axes; axis < rules->axes + rules->axis_count;
         axis++) {
        struct number size;
        if (!axis->size) {
            continue;
        }
        if (!expression_evaluate(axis->size, shapes, symbols, &size) || size.is_real) {
            return false;
        }
        shapes[axis->place.input].dims[axis->place.axis] = size.integer;
    }
    return true;
}

int64_t size_rules_most_rows(const struct model_definition *definition)
{
    const struct size_rules *rules = definition->size_rules;
    int64_t row_count = INT64_MAX;
    for (size_t i = 0; rules && i < rules->axis_count; i++) {
        if (rules->axes[i].place.axis == 0) {
            row_count = MIN(row_count, rules->axes[i].most);
        }
    }
    return row_count;
}

bool size_rules_exclude_one(struct model_definition *definition, const struct value *input,
                            int axis, const char *reason)
{
    struct size_rules *rules = definition->size_rules;
    for (size_t i = 0; rules && i < rules->axis_count; i++) {
        struct free_axis *free_axis = &rules->axes[i];
        if (definition->graph->inputs[free_axis->place.input] != input ||
            free_axis->place.axis != axis) {
            continue;
        }
        if (free_axis->least < 2) {
            free_axis->least = 2;
            free_axis->reason = reason;
        }
        return true;
    }
    return false;
}

static void follow_symbol(struct model_definition *definition, size_t symbol, int64_t value)
{
    const struct size_rules *rules = definition->size_rules;
    for (size_t i = 0; i < rules->axis_count; i++) {
        struct linear_form form = rules->axes[i].form;
        struct input_axis place = rules->axes[i].place;
        int64_t size;
        if (form.scale > 0 && form.symbol == symbol && !rules->is_reshaped[place.input] &&
            definition->signature.inputs[place.input].shape.dims[place.axis] == FREE_DIMENSION &&
            !__builtin_mul_overflow(form.scale, value, &size) &&
            !__builtin_add_overflow(size, form.offset, &size) && size > 0) {
            definition->sample_shapes[place.input].dims[place.axis] = size;
        }
    }
}

void size_rules_follow_sample(struct model_definition *definition, size_t input)
{
    const struct size_rules *rules = definition->size_rules;
    const struct shape changed = definition->sample_shapes[input];
    for (size_t i = 0; rules && i < rules->axis_count; i++) {
        const struct free_axis *axis = &rules->axes[i];
        int64_t value;
        if (axis->place.input == input && axis->form.scale > 0 &&
            definition->signature.inputs[input].shape.dims[axis->place.axis] != FREE_DIMENSION &&
            solve(axis->form, changed.dims[axis->place.axis], &value)) {
            follow_symbol(definition, axis->form.symbol, value);
        }
    }
}
