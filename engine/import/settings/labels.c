#include "engine/import/settings/labels.h"

#include "engine/core/text/patterns.h"
#include "engine/import/files/neighbours.h"
#include "engine/import/settings/carried_labels.h"
#include "engine/import/settings/config_reader.h"

#include <ctype.h>
#include <string.h>

static bool reserve_labels(struct importer *importer, size_t count)
{
    struct model_definition *definition = importer->definition;
    definition->labels =
        build_allocate(&importer->builder, &definition->region, count, sizeof *definition->labels);
    definition->label_count = count;
    return definition->labels != NULL;
}

/* The start of the line after this one. Lines end with LF, CR or CRLF. */
static const char *next_line(const char *line)
{
    line += strcspn(line, "\r\n");
    line += line[0] == '\r';
    return line + (line[0] == '\n');
}

/* Blank lines at the end do not count. */
static size_t count_lines(const char *text)
{
    size_t count = 0;
    size_t number = 1;
    for (const char *line = text; *line; line = next_line(line), number++) {
        char first = line[strspn(line, " \t")];
        if (first && !isspace((unsigned char)first)) {
            count = number;
        }
    }
    return count;
}

static void read_label_lines(struct importer *importer, const char *text, size_t class_count)
{
    size_t line_count = count_lines(text);
    if (line_count != class_count) {
        REFUSE(importer, ERROR_INVALID_ARGUMENT,
               "%.200s has %zu lines, but the model has %zu classes: write one label on each "
               "line, with no heading",
               importer->files->labels_name, line_count, class_count);
        return;
    }
    if (!reserve_labels(importer, class_count)) {
        return;
    }
    for (size_t i = 0; i < class_count; i++, text = next_line(text)) {
        struct span label = span_trim(span_at(text, strcspn(text, "\r\n")), " \t");
        importer->definition->labels[i] =
            keep_text(importer, "%.*s", (int)label.size_bytes, label.bytes);
    }
}

/* `labels` is a list, or an object keyed by class number. A label may be a list of names, as in
 * TorchServe's file for ImageNet, and then its last name counts. */
static const char *label_at(const json_t *labels, size_t index)
{
    const json_t *label = json_is_array(labels)
                              ? json_array_get(labels, index)
                              : json_object_get(labels, name_of("%zu", index).text);
    return json_string_value(
        json_is_array(label) ? json_array_get(label, json_array_size(label) - 1) : label);
}

static size_t count_members(const json_t *labels)
{
    return json_array_size(labels) + json_object_size(labels);
}

/* False unless `labels` names each class. */
static bool adopt_labels(struct importer *importer, const json_t *labels, size_t class_count)
{
    for (size_t i = 0; i < class_count; i++) {
        if (!label_at(labels, i)) {
            return false;
        }
    }
    if (reserve_labels(importer, class_count)) {
        for (size_t i = 0; i < class_count; i++) {
            importer->definition->labels[i] = keep_text(importer, "%s", label_at(labels, i));
        }
    }
    return true;
}

static struct json_field find_config_labels(struct importer *importer)
{
    struct json_field timm = json_or(config_option(importer, "label_names"),
                                     config_option(importer, "pretrained_cfg.label_names"));
    struct json_field option = json_or(config_option(importer, "id2label"), timm);
    if (config_option(importer, "architecture").value) { /* "labels" is timm's older name */
        option = json_or(json_or(timm, option), config_option(importer, "labels"));
    }
    return option;
}

static const json_t *find_class_names(const struct model_files *files)
{
    const json_t *list = json_object_get(files->class_names, "object_type_names");
    return json_is_array(list) ? list : files->class_names;
}

size_t count_stated_labels(struct importer *importer)
{
    const struct model_files *files = importer->files;
    if (files->labels_text) {
        return count_lines(files->labels_text);
    }
    return count_members(files->class_names ? find_class_names(files)
                                            : find_config_labels(importer).value);
}

static void read_config_labels(struct importer *importer, size_t class_count)
{
    struct json_field option = find_config_labels(importer);
    if (option.value && (count_members(option.value) != class_count ||
                         !adopt_labels(importer, option.value, class_count))) {
        add_note(importer, "passed over %s in config.json: it does not name classes 0 to %zu",
                 json_path(option).text, class_count - 1);
    }
}

static void read_labels(struct importer *importer, size_t class_count)
{
    const struct model_files *files = importer->files;
    const json_t *names = find_class_names(files);
    const char *text = files->labels_text;
    if (!text && !names) {
        read_config_labels(importer, class_count);
    } else if (!files->has_doubtful_labels) {
        if (text) {
            read_label_lines(importer, text, class_count);
        } else if (!adopt_labels(importer, names, class_count)) {
            REFUSE(importer, ERROR_INVALID_ARGUMENT,
                   "index_to_name.json does not name each of the model's classes, 0 to %zu",
                   class_count - 1);
        }
    } else if ((text ? count_lines(text) : count_members(names)) == class_count) {
        raise_side_file_in_doubt(files, files->labels_name, importer->builder.error);
        importer->builder.failed = true;
    } else {
        add_note(importer, "passed over %s: it is not for %zu classes", files->labels_name,
                 class_count);
        read_config_labels(importer, class_count);
    }
}

/* A single score is that of class 1, as with BCEWithLogitsLoss. */
static void read_binary_labels(struct importer *importer)
{
    struct model_definition *definition = importer->definition;
    read_labels(importer, 2);
    if (definition->labels && !has_failed(importer)) {
        definition->negative_label = *definition->labels++;
        definition->label_count = 1;
    }
}

/* Classes lie along the last axis, except in a map of classes over an image. */
static int64_t count_classes(const struct model_kind *kind, const struct tensor_signature *output)
{
    const struct shape *shape = &output->shape;
    if (kind->takes == TAKES_ROWS && shape->rank == 1 && shape->dims[0] == FREE_DIMENSION) {
        return 1; /* one score for each row, with its own axis squeezed away */
    }
    return shape->dims[shape->rank > 3 ? 1 : shape->rank - 1];
}

static enum problem read_problem(struct importer *importer)
{
    static const char *const names[] = {
        [PROBLEM_SINGLE_LABEL] = "single_label_classification",
        [PROBLEM_MULTI_LABEL] = "multi_label_classification",
        [PROBLEM_REGRESSION] = "regression",
        NULL,
    };
    return (enum problem)json_as_choice(config_option(importer, "problem_type"), names,
                                        ERROR_INVALID_ARGUMENT, PROBLEM_SINGLE_LABEL);
}

/* transformers trains a single score as a regression, and records that in a config which peft does
 * not save. A base that had one score already, or a CrossEncoder, has its own record. */
static bool is_new_regressor(struct importer *importer)
{
    const struct model_files *files = importer->files;
    return files->base && !files->has_own_config && adapter_replaces_layers(&files->adapter) &&
           importer->trained_class && ends_with(importer->trained_class, "Classification") &&
           count_members(find_config_labels(importer).value) != 1 &&
           !files->sentence.activation_class &&
           !(files->labels_text && count_stated_labels(importer) == 2);
}

/* Names from a file outrank the checkpoint's, unless they are transformers' placeholders. A base's
 * are not those of an adapter's new head. */
static void adopt_carried_labels(struct importer *importer, const struct tensor_signature *scores)
{
    if (has_failed(importer)) {
        return;
    }
    struct model_definition *definition = importer->definition;
    bool has_names =
        definition->label_count > 0 && !matches_any(definition->labels[0], STRINGS("LABEL_[01]"));
    bool scores_classes = definition->kind.gives == GIVES_ENTITIES ||
                          (definition->kind.gives == GIVES_LABELS && scores->shape.rank == 2);
    if (has_names || !scores_classes || definition->problem == PROBLEM_REGRESSION ||
        adapter_replaces_layers(&importer->files->adapter)) {
        return;
    }
    size_t class_count = (size_t)scores->shape.dims[scores->shape.rank - 1];
    struct carried_labels carried = find_carried_labels(importer, class_count);
    if (!carried.names || !reserve_labels(importer, class_count)) {
        return;
    }
    size_t first = carried.count - class_count; /* a single score is that of class 1 */
    definition->negative_label = first ? keep_text(importer, "%s", carried.names[0]) : NULL;
    for (size_t i = 0; i < class_count; i++) {
        definition->labels[i] = keep_text(importer, "%s", carried.names[first + i]);
    }
    add_note(importer, "the labels are the checkpoint's \"%s\"", carried.key.text);
}

void import_labels(struct importer *importer)
{
    if (has_failed(importer)) {
        return;
    }
    /* Encoders and question-answering models carry placeholder labels in config.json. */
    struct model_kind *kind = &importer->definition->kind;
    const struct tensor_signature *scores =
        &importer->definition->signature.outputs[kind->output_index];
    bool has_queries = kind->gives == GIVES_BOXES || kind->gives == GIVES_SEGMENTS;
    bool has_classes = kind->gives == GIVES_LABELS || kind->gives == GIVES_ENTITIES ||
                       kind->gives == GIVES_CLASS_MAP || has_queries;
    if (has_classes && count_classes(kind, scores) == FREE_DIMENSION) {
        kind->gives = GIVES_TENSORS_ONLY;
        has_classes = false;
    }
    importer->definition->problem = read_problem(importer);
    if (has_classes && !has_failed(importer)) {
        /* A detector's last score may stand for no object. Its head checks which it is. */
        size_t count = (size_t)count_classes(kind, scores);
        if (count == 1 && kind->gives == GIVES_LABELS && is_new_regressor(importer)) {
            importer->definition->problem = PROBLEM_REGRESSION;
            add_note(importer,
                     "the adapter's one score is a regression, as transformers trains it");
        }
        if (count == 1 && kind->gives == GIVES_LABELS && count_stated_labels(importer) == 2 &&
            importer->definition->problem == PROBLEM_SINGLE_LABEL) {
            read_binary_labels(importer);
        } else {
            read_labels(importer,
                        count - (has_queries && count_stated_labels(importer) + 1 == count));
        }
    } else if (importer->files->labels_text || importer->files->class_names) {
        add_note(importer, "passed over %.200s: the model has no classification head",
                 importer->files->labels_name);
    }
    adopt_carried_labels(importer, scores);
}
