/* Writes torch.export's dynamic_shapes argument, which mirrors the nesting of forward()'s. */
#include "engine/import/exported/dynamic_shapes.h"

#include "engine/core/text/text_buffer.h"

#include <string.h>

struct line {
    const struct program_reader *program;
    bool frees_all_axes; /* or else axis 0, and those that are free already */
    size_t next_leaf;
    size_t next_input;
    char text[480]; /* leaves room in an error message */
};

static void put_axes(struct line *line, const struct shape *shape)
{
    if (line->frees_all_axes) {
        APPEND(line->text, "[Dim.AUTO] * %d", shape->rank);
        return;
    }
    APPEND(line->text, "{0: Dim.AUTO");
    for (int axis = 1; axis < shape->rank; axis++) {
        if (shape->dims[axis] == FREE_DIMENSION) {
            APPEND(line->text, ", %d: Dim.AUTO", axis);
        }
    }
    APPEND(line->text, "}");
}

static void put_leaf(struct line *line)
{
    const struct model_signature *signature = &line->program->importer->definition->signature;
    size_t leaf = line->next_leaf++;
    bool is_tensor = line->next_input < signature->input_count &&
                     line->program->inputs[line->next_input].leaf == leaf;
    const struct shape *shape = is_tensor ? &signature->inputs[line->next_input++].shape : NULL;
    if (shape && shape->rank > 0) {
        put_axes(line, shape);
    } else {
        APPEND(line->text, "None");
    }
}

static void put_tree(struct line *line, const struct pytree *tree)
{
    static const char *const brackets[] = {
        [PYTREE_TUPLE] = "()", [PYTREE_LIST] = "[]", [PYTREE_DICT] = "{}"};
    if (tree->kind == PYTREE_LEAF) {
        put_leaf(line);
        return;
    }
    APPEND(line->text, "%c", brackets[tree->kind][0]);
    for (size_t i = 0; i < tree->child_count; i++) {
        const struct pytree *child = &tree->children[i];
        APPEND(line->text, "%s", i ? ", " : "");
        if (tree->kind == PYTREE_DICT) {
            APPEND(line->text,
                   child->is_key_number ? "%s: " : "'%s': ", child->key ? child->key : "");
        }
        put_tree(line, child);
    }
    bool needs_comma = tree->kind == PYTREE_TUPLE && tree->child_count == 1;
    APPEND(line->text, "%s%c", needs_comma ? "," : "", brackets[tree->kind][1]);
}

/* The archive names the items of *args "args_0", "args_1" and so on. Returns the place of the first
 * of these, or `positional_count` if the names do not end so. */
static size_t find_starred(const struct pytree *arguments, size_t positional_count)
{
    const char *last = positional_count > 0 ? arguments->children[positional_count - 1].key : "";
    const char *suffix = strrchr(last, '_');
    for (size_t first = 0; suffix && first < positional_count; first++) {
        bool is_numbered = true;
        for (size_t i = first; is_numbered && i < positional_count; i++) {
            struct name name = name_of("%.*s_%zu", (int)(suffix - last), last, i - first);
            is_numbered = strcmp(arguments->children[i].key, name.text) == 0;
        }
        if (is_numbered) {
            return first;
        }
    }
    return positional_count;
}

/* The archive does not say which parameters have stars, so the line says what it assumes. */
static void put_arguments(struct line *line, const struct pytree *arguments,
                          size_t positional_count)
{
    size_t starred = find_starred(arguments, positional_count);
    struct name starred_name = {0};
    APPEND(line->text, "{");
    for (size_t i = 0; i < arguments->child_count; i++) {
        struct pytree argument = arguments->children[i];
        APPEND(line->text, "%s", i ? ", " : "");
        if (i == starred && starred < positional_count) {
            starred_name =
                name_of("%.*s", (int)(strlen(argument.key) - strlen("_0")), argument.key);
            argument = (struct pytree){PYTREE_TUPLE, starred_name.text, false,
                                       &arguments->children[i], positional_count - starred};
            i = positional_count - 1;
        }
        APPEND(line->text, "'%s': ", argument.key ? argument.key : "");
        put_tree(line, &argument);
    }
    APPEND(line->text, "}");
    if (starred < positional_count) {
        APPEND(line->text, " if forward() takes *%s", starred_name.text);
    }
    if (positional_count < arguments->child_count) {
        APPEND(line->text, ", with each keyword named by forward() and not left to **kwargs");
    }
}

static const char *write_line(const struct program_reader *program, const struct pytree *arguments,
                              size_t positional_count, bool frees_all_axes)
{
    struct line line = {program, .frees_all_axes = frees_all_axes, .text = "dynamic_shapes="};
    put_arguments(&line, arguments, positional_count);
    bool is_cut_short = strlen(line.text) == sizeof line.text - 1;
    return is_cut_short ? "Dim.AUTO for that axis in dynamic_shapes"
                        : keep_text(program->importer, "%s", line.text);
}

void exported_advise_dynamic_shapes(struct program_reader *program, const struct pytree *arguments,
                                    size_t positional_count)
{
    struct model_signature *signature = &program->importer->definition->signature;
    struct export_advice advice = {
        .to_free_batch = write_line(program, arguments, positional_count, false),
        .to_free_all_axes = write_line(program, arguments, positional_count, true),
    };
    for (size_t i = 0; i < signature->input_count; i++) {
        advice.pinned_axes = signature->inputs[i].export_advice.pinned_axes;
        signature->inputs[i].export_advice = advice;
    }
}
