#include "engine/import/exported/constraints.h"

#include "engine/import/exported/expression_parse.h"
#include "engine/model/size_rules.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* The length of all the expressions together. It bounds the work of checking a request. */
    MAX_EXPRESSION_BYTES = 1024 * 1024,
    MAX_QUOTED_GUARD_BYTES = 300,
    /* PyTorch assumes that a free size is 2 or more, and yet runs the graph at 1 and at 0. */
    UNENFORCED_MINIMUM = 2,
};

struct constraint_reader {
    struct program_reader *program;
    struct size_rules *rules;
    struct name *symbol_names;
    bool adds_symbols; /* or else knows only those that a request gives a value */
    size_t expression_bytes;
    const char *unread_example;
    size_t unread_count;
};

static bool find_symbol(void *context, const char *name, size_t *symbol)
{
    struct constraint_reader *reader = context;
    struct size_rules *rules = reader->rules;
    for (*symbol = 0; *symbol < rules->symbol_count; ++*symbol) {
        if (strcmp(reader->symbol_names[*symbol].text, name) == 0) {
            return reader->adds_symbols || rules->sources[*symbol];
        }
    }
    if (!reader->adds_symbols || rules->symbol_count == MAX_FREE_AXES) {
        return false;
    }
    reader->symbol_names[rules->symbol_count++] = name_of("%s", name);
    return true;
}

/* The ways in which a guard may name an input, the surest first. */
enum spelling {
    SPELLED_AS_ARGUMENT,
    SPELLED_BY_POSITION, /* flat_args.3 */
    SPELLED_IN_ARGS,     /* args.0, for the argument args_0 */
    SPELLED_IN_KWARGS,   /* kwargs.mask */
    SPELLING_COUNT,
};

static bool is_path_of(const struct request_input *input, const char *path, enum spelling spelling)
{
    const char *dot = strchr(path, '.');
    switch (spelling) {
    case SPELLED_AS_ARGUMENT:
        return strcmp(path, input->path) == 0;
    case SPELLED_BY_POSITION:
        return strcmp(path, name_of("flat_args.%zu", input->leaf).text) == 0;
    case SPELLED_IN_ARGS:
        return dot &&
               strcmp(name_of("%.*s_%s", (int)(dot - path), path, dot + 1).text, input->path) == 0;
    default:
        return dot && strcmp(dot + 1, input->path) == 0;
    }
}

static bool find_size(void *context, const char *path, int64_t axis, struct input_axis *size)
{
    const struct program_reader *program = ((struct constraint_reader *)context)->program;
    const struct model_signature *signature = &program->importer->definition->signature;
    for (enum spelling spelling = 0; spelling < SPELLING_COUNT; spelling++) {
        for (size_t i = 0; i < signature->input_count; i++) {
            if (is_path_of(&program->inputs[i], path, spelling)) {
                *size = (struct input_axis){i, (int)axis};
                return axis >= 0 && axis < signature->inputs[i].shape.rank;
            }
        }
    }
    return false;
}

/* NULL if it cannot be read. */
static const struct expression *parse(struct constraint_reader *reader, const char *text)
{
    struct importer *importer = reader->program->importer;
    reader->expression_bytes += strlen(text);
    if (reader->expression_bytes > MAX_EXPRESSION_BYTES) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "the program's conditions on shapes are longer than the limit of %d bytes: export "
               "it with fewer dynamic dimensions",
               MAX_EXPRESSION_BYTES);
    }
    const struct expression_names names = {find_symbol, find_size, reader};
    const struct expression *expression = NULL;
    if (!has_failed(importer)) {
        importer->builder.failed = !expression_parse(text, &names, &importer->definition->region,
                                                     &expression, importer->builder.error);
    }
    return expression;
}

static const struct expression *parse_or_count(struct constraint_reader *reader, const char *text)
{
    const struct expression *expression = parse(reader, text);
    if (!expression && reader->unread_count++ == 0) {
        reader->unread_example = text;
    }
    return expression;
}

static const char *size_text_at(const struct constraint_reader *reader, struct input_axis place)
{
    return reader->program->inputs[place.input].variable->sizes[place.axis].expression;
}

/* The form's scale is 0 unless the expression grows with one symbol. Accepts NULL. */
static struct linear_form form_of(const struct expression *expression)
{
    struct linear_form form;
    bool is_linear = expression && expression_to_linear(expression, &form) && form.scale > 0;
    return is_linear ? form : (struct linear_form){0};
}

static bool is_bare_symbol(struct linear_form form)
{
    return form.scale == 1 && form.offset == 0;
}

static void add_axis(struct constraint_reader *reader, struct input_axis place)
{
    struct size_rules *rules = reader->rules;
    struct free_axis *axis = &rules->axes[rules->axis_count++];
    *axis = (struct free_axis){place, .least = 0, .most = INT64_MAX};
    axis->form = form_of(parse(reader, size_text_at(reader, place)));
    const struct free_axis **source = &rules->sources[axis->form.symbol];
    if (axis->form.scale > 0 &&
        (!*source || (is_bare_symbol(axis->form) && !is_bare_symbol((*source)->form)))) {
        *source = axis;
    }
}

static void read_axes(struct constraint_reader *reader)
{
    const struct model_signature *signature = &reader->program->importer->definition->signature;
    reader->adds_symbols = true;
    for (size_t i = 0; i < signature->input_count; i++) {
        for (int axis = 0; axis < signature->inputs[i].shape.rank; axis++) {
            if (signature->inputs[i].shape.dims[axis] == FREE_DIMENSION) {
                add_axis(reader, (struct input_axis){i, axis});
            }
        }
    }
    /* Only now is it known which symbols have a source. */
    reader->adds_symbols = false;
    for (size_t i = 0; i < reader->rules->axis_count; i++) {
        struct free_axis *axis = &reader->rules->axes[i];
        axis->size = parse_or_count(reader, size_text_at(reader, axis->place));
    }
}

/* An open end is null, or a number past 64 bits. */
static int64_t read_bound(struct json_field range, const char *key, int64_t open_end)
{
    struct json_field bound = json_get(range, key);
    if (!bound.is_null) {
        bound = json_required(bound, JSON_REAL);
    }
    json_expect(bound, json_is_integer(bound.value) || fabs(json_real_value(bound.value)) >= 0x1p63,
                "a whole number");
    return json_is_integer(bound.value) ? json_integer_value(bound.value) : open_end;
}

/* PyTorch lists a range for each input's size, and for others that no request gives. */
static void read_range(struct constraint_reader *reader, struct json_field range)
{
    int64_t least = read_bound(range, "min_val", 0);
    int64_t most = read_bound(range, "max_val", INT64_MAX);
    struct linear_form form = form_of(parse(reader, range.key));
    for (size_t i = 0; form.scale > 0 && i < reader->rules->axis_count; i++) {
        struct free_axis *axis = &reader->rules->axes[i];
        if (axis->form.symbol == form.symbol && axis->form.scale == form.scale &&
            axis->form.offset == form.offset) {
            axis->least = least > UNENFORCED_MINIMUM ? MAX(axis->least, least) : axis->least;
            axis->most = MIN(axis->most, most);
        }
    }
}

/* The guard as messages quote it, with x in place of L['x']. */
static const char *keep_guard_text(struct importer *importer, const char *code)
{
    char text[MAX_QUOTED_GUARD_BYTES];
    size_t length = 0;
    bool is_in_name = false;
    while (*code && length < sizeof text) {
        const char *mark = is_in_name ? "']" : "L['";
        if (strncmp(code, mark, strlen(mark)) == 0) {
            code += strlen(mark);
            is_in_name = !is_in_name;
        } else {
            text[length++] = *code++;
        }
    }
    return keep_text(importer, "%.*s%s", (int)length, text, *code ? "..." : "");
}

/* A guard such as `x.size()[2] == 224` on a fixed axis shows that export tried to free it. */
static void note_pinned_axes(struct model_signature *signature, const struct expression *expression)
{
    if (!expression) {
        return;
    }
    if (expression->kind == EXPRESSION_SIZE) {
        struct tensor_signature *input = &signature->inputs[expression->size.input];
        bool is_fixed = input->shape.dims[expression->size.axis] != FREE_DIMENSION;
        input->export_advice.pinned_axes |= (unsigned)is_fixed << expression->size.axis;
    }
    note_pinned_axes(signature, expression->left);
    note_pinned_axes(signature, expression->right);
}

static void read_guard(struct constraint_reader *reader, const char *code)
{
    struct importer *importer = reader->program->importer;
    struct size_rules *rules = reader->rules;
    const struct expression *condition = parse_or_count(reader, code);
    if (!condition) {
        return;
    }
    note_pinned_axes(&importer->definition->signature, condition);
    if (build_check(&importer->builder, REGION_GROW(&importer->definition->region, rules->guards,
                                                    rules->guard_count, importer->builder.error))) {
        rules->guards[rules->guard_count++] =
            (struct guard){condition, keep_guard_text(importer, code), strlen(code)};
    }
}

static void check_example(struct importer *importer)
{
    const struct model_definition *definition = importer->definition;
    struct error cause;
    if (!has_failed(importer) && !size_rules_check(definition, definition->sample_shapes, &cause)) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the exported program's example breaks its own constraints: %s", cause.message);
    }
}

/* A condition that Brine cannot read is sure to hold only at the example's shapes. */
static void keep_to_example(const struct constraint_reader *reader)
{
    struct importer *importer = reader->program->importer;
    const char *reason = keep_text(importer,
                                   "only the example's shapes are served, as Brine cannot read %zu "
                                   "of the program's conditions on shapes, such as %.200s",
                                   reader->unread_count, reader->unread_example);
    add_note(importer, "%s", reason);
    for (size_t i = 0; i < reader->rules->axis_count; i++) {
        struct free_axis *axis = &reader->rules->axes[i];
        const struct shape *example = &importer->definition->sample_shapes[axis->place.input];
        axis->least = axis->most = example->dims[axis->place.axis];
        axis->reason = reason;
    }
}

void exported_read_constraints(struct program_reader *program)
{
    struct importer *importer = program->importer;
    struct model_definition *definition = importer->definition;
    struct constraint_reader reader = {
        program, .symbol_names = SCRATCH_NEW(program->importer, struct name, MAX_FREE_AXES)};
    reader.rules = build_allocate(&importer->builder, &definition->region, 1, sizeof *reader.rules);
    if (!reader.rules) {
        return;
    }
    definition->size_rules = reader.rules;
    read_axes(&reader);
    reader.rules->axis_work = reader.expression_bytes;
    JSON_FOR_EACH (range,
                   json_required(json_get(program->root, "range_constraints"), JSON_OBJECT)) {
        read_range(&reader, range);
    }
    /* Archives from before PyTorch 2.9 have no guards. */
    JSON_FOR_EACH (guard, json_typed(json_get(program->root, "guards_code"), JSON_ARRAY)) {
        read_guard(&reader, json_as_string(json_required(guard, JSON_STRING), ""));
    }
    check_example(importer);
    if (reader.unread_count > 0) {
        keep_to_example(&reader);
    }
}
