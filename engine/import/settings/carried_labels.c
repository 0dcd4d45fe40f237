#include "engine/import/settings/carried_labels.h"

#include "engine/checkpoint/pickle/numpy_text.h"
#include "engine/core/text/patterns.h"
#include "engine/core/text/utf8.h"
#include "engine/import/files/candidates.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_KEY_DEPTH = 4,
    MAX_VISITED_KEYS = 1000 * 1000,
    MAX_FINDINGS = 16,
    MAX_LABEL_BYTES = 512,
};

/* The first counts where a checkpoint has several. A key's value shows which way it maps. */
static const char *const label_keys[] = {
    "class_to_idx",  "class_to_index", "class2idx",    "idx_to_class", "index_to_class",
    "idx2class",     "classes",        "class_names",  "classnames",   "class_labels",
    "label2id",      "label_to_id",    "label_to_idx", "label2idx",    "label_to_index",
    "id2label",      "id_to_label",    "idx_to_label", "idx2label",    "index_to_label",
    "index_to_name", "label_names",    "classes_",     "labels",
};

/* These may as well be a batch's targets, so they count only if they are different texts, one for
 * each class. */
static const char *const doubtful_keys[] = {"labels", NULL};

/* A LabelEncoder under any other key may be that of a feature. */
static const char *const target_encoders[] = {
    "*label_encoder.", "*label_enc.", "*target_encoder.", "le.", "*.le.", NULL};

struct finding {
    const struct object *value;
    struct name path;
    const char *key;
};

struct label_search {
    struct importer *importer;
    struct finding findings[MAX_FINDINGS];
    size_t count;
    size_t visited_count;
};

/* What holds tensors is another model or a trainer's state, unless this model lies within it. */
static bool may_describe_model(const struct label_search *search, const char *prefix)
{
    const struct importer *importer = search->importer;
    const struct checkpoint *checkpoint = importer->files->checkpoint;
    bool has_weights = false;
    for (size_t i = 0; i < checkpoint->tensor_count && !has_weights; i++) {
        const char *name = checkpoint->tensors[i].name;
        has_weights =
            starts_with(name, prefix) && ends_with(name, ".weight") && !is_training_state(name);
    }
    return !has_weights || starts_with(importer->model_prefix, prefix);
}

/* Such a config's labels count as those of config.json, or else are a backbone's. */
static bool is_transformers_config(const struct object *object)
{
    const char *name = object_class_name(object);
    return name && matches_any(name, STRINGS("transformers.*Config"));
}

static void search_object(struct label_search *search, const struct object *object,
                          const char *prefix, int depth)
{
    const struct object *dict =
        object_attributes(object) && object->entry_count == 0 ? object_attributes(object) : object;
    for (size_t i = 0; i < dict->entry_count && search->visited_count++ < MAX_VISITED_KEYS; i++) {
        const char *key = object_string(dict->entries[i].key);
        const struct object *value = dict->entries[i].value;
        if (!key || (!object_is(value, OBJECT_DICT) && !object_is(value, OBJECT_INSTANCE) &&
                     !object_is(value, OBJECT_SEQUENCE) && !object_is(value, OBJECT_SET))) {
            continue;
        }
        const char *const *known = FIND_NAMED(key, label_keys);
        struct name path = name_of("%s%.60s", prefix, key);
        if (known && (strcmp(key, "classes_") != 0 || matches_any(prefix, target_encoders))) {
            if (search->count < MAX_FINDINGS) {
                search->findings[search->count++] = (struct finding){value, path, *known};
            }
        } else if (depth < MAX_KEY_DEPTH && !is_transformers_config(value)) {
            size_t count = search->count;
            struct name inner = name_of("%s.", path.text);
            search_object(search, value, inner.text, depth + 1);
            if (search->count > count && !may_describe_model(search, inner.text)) {
                search->count = count;
                search->visited_count += search->importer->files->checkpoint->tensor_count;
            }
        }
    }
}

static const struct object *without_numpy(struct importer *importer, const struct object *object)
{
    object = has_failed(importer)
                 ? NULL
                 : numpy_text_as_python(object, &importer->scratch, importer->builder.error);
    build_check(&importer->builder, object != NULL);
    return object;
}

/* A class's name may be a number. NULL for anything else, and for text that no reply could hold. */
static const char *name_in(struct importer *importer, const struct object *object)
{
    int64_t number;
    if (object_to_integer(object, &number)) {
        return scratch_text(importer, "%" PRId64, number);
    }
    const char *text = object_string(without_numpy(importer, object));
    return text && strlen(text) <= MAX_LABEL_BYTES &&
                   utf8_valid_bytes(span_of(text)) == strlen(text)
               ? text
               : NULL;
}

/* A dict that has been through JSON has its numbers as text. */
static bool read_index(const struct object *object, bool may_be_text, size_t *index)
{
    int64_t number = -1;
    const char *text = may_be_text ? object_string(object) : NULL;
    if (text && *text && strspn(text, "0123456789") == strlen(text)) {
        number = strtoll(text, NULL, 10);
    }
    object_to_integer(object, &number);
    *index = (size_t)number;
    return number >= 0;
}

static bool maps_to_numbers(const struct finding *finding, const struct object *dict)
{
    bool has_number_keys = object_is(dict->entries[0].key, OBJECT_INTEGER);
    return object_is(dict->entries[0].value, OBJECT_INTEGER) &&
           !(has_number_keys && matches_any(finding->key, STRINGS("id*", "index*")));
}

/* The count is 0 for a value that is no labels at all. A class without a label has NULL. Of
 * more labels than classes, only enough are read to tell what they are. */
static struct carried_labels read_labels_in(struct importer *importer,
                                            const struct finding *finding, size_t class_count)
{
    const struct object *value = without_numpy(importer, finding->value);
    size_t count = value ? value->item_count + value->entry_count : 0;
    struct carried_labels labels = {SCRATCH_NEW(importer, const char *, count), count,
                                    .key = finding->path};
    if (has_failed(importer) || count == 0) {
        return (struct carried_labels){0};
    }
    bool is_inverted = value->entry_count > 0 && maps_to_numbers(finding, value);
    for (size_t i = 0; i < count && i <= class_count; i++) {
        size_t index = i;
        const struct object *name = i < value->item_count ? value->items[i] : NULL;
        if (!name) {
            struct object_entry entry = value->entries[i - value->item_count];
            name = is_inverted ? entry.key : entry.value;
            if (!read_index(is_inverted ? entry.value : entry.key, !is_inverted, &index)) {
                return (struct carried_labels){0};
            }
        }
        const char *text = name_in(importer, name);
        labels.are_numbers |= object_is(name, OBJECT_INTEGER);
        if (!text || strcmp(text, "LABEL_0") == 0 /* transformers' placeholder */) {
            return (struct carried_labels){0};
        }
        if (index < count) {
            labels.names[index] = text;
        }
    }
    return labels;
}

/* The first class that has no label, or the count. */
static size_t find_gap(const struct carried_labels *labels)
{
    size_t index = 0;
    while (index < labels->count && labels->names[index]) {
        index++;
    }
    return index;
}

static const char **sorted_names(struct importer *importer, const struct carried_labels *labels)
{
    const char **names = SCRATCH_NEW(importer, const char *, labels->count);
    if (names) {
        memcpy((void *)names, (const void *)labels->names, labels->count * sizeof *names);
        qsort((void *)names, labels->count, sizeof *names, compare_named);
    }
    return names;
}

static bool are_same(const char **names, const char **others, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!names || !others || strcmp(names[i], others[i]) != 0) {
            return false;
        }
    }
    return true;
}

static bool has_repeats(struct importer *importer, const struct carried_labels *labels)
{
    const char **names = sorted_names(importer, labels);
    for (size_t i = 1; names && i < labels->count; i++) {
        if (strcmp(names[i - 1], names[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* The scores are right without labels, so doubtful ones never stop a model from being served. */
#define NOTE_UNLABELLED(importer, format, ...)                                            \
    add_note((importer), "the classes are numbered until labels.txt names them: " format, \
             __VA_ARGS__)

/* Two keys may call the classes differently, but not put the same names in different orders. */
static bool orders_differ(struct importer *importer, const struct carried_labels *chosen,
                          const struct carried_labels *other)
{
    return chosen->count == other->count && !are_same(chosen->names, other->names, other->count) &&
           are_same(sorted_names(importer, chosen), sorted_names(importer, other), other->count);
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *findings[] = {left, right};
    const char *const *keys[] = {FIND_NAMED(findings[0]->key, label_keys),
                                 FIND_NAMED(findings[1]->key, label_keys)};
    return keys[0] != keys[1]
               ? (int)(keys[0] - keys[1])
               : (int)strlen(findings[0]->path.text) - (int)strlen(findings[1]->path.text);
}

static void note_misfit(struct importer *importer, const struct carried_labels *labels,
                        size_t class_count)
{
    if (labels->count == class_count) {
        NOTE_UNLABELLED(
            importer,
            "the checkpoint's \"%s\" has no label for class %zu, and classes count from 0",
            labels->key.text, find_gap(labels));
        return;
    }
    NOTE_UNLABELLED(importer, "the checkpoint's \"%s\" names %zu classes, but the model scores %zu",
                    labels->key.text, labels->count, class_count);
}

struct carried_labels find_carried_labels(struct importer *importer, size_t class_count)
{
    struct label_search search = {.importer = importer};
    if (importer->files->checkpoint->root && importer->model_prefix) {
        search_object(&search, importer->files->checkpoint->root, "", 0);
    }
    qsort(search.findings, search.count, sizeof *search.findings, compare_findings);
    struct carried_labels chosen = {0};
    struct carried_labels misfit = {0};
    for (const struct finding *finding = search.findings; finding < search.findings + search.count;
         finding++) {
        if (model_files_ignore(importer->files, finding->path.text)) {
            continue;
        }
        if (object_is(finding->value, OBJECT_SET)) {
            add_note(importer, "passed over the checkpoint's \"%s\": a set has no order",
                     finding->path.text);
            continue;
        }
        struct carried_labels labels = read_labels_in(importer, finding, class_count);
        if (!labels.names &&
            starts_with(finding->value->text ? finding->value->text : "", "numpy.")) {
            add_note(importer,
                     "passed over the checkpoint's \"%s\": it is no NumPy array of texts, or is "
                     "over 64 KiB. Save it as a list",
                     finding->path.text);
        }
        bool is_doubtful = matches_any(finding->key, doubtful_keys);
        bool fits = (labels.count == class_count || (labels.count == 2 && class_count == 1)) &&
                    find_gap(&labels) == labels.count;
        if (!fits) {
            misfit = misfit.names || is_doubtful || labels.are_numbers ? misfit : labels;
        } else if (chosen.names && !is_doubtful) {
            if (orders_differ(importer, &chosen, &labels)) {
                NOTE_UNLABELLED(
                    importer,
                    "the checkpoint's \"%s\" and \"%s\" put the same classes in different orders",
                    chosen.key.text, labels.key.text);
                return (struct carried_labels){0};
            }
        } else if (!chosen.names &&
                   !(is_doubtful && (labels.are_numbers || has_repeats(importer, &labels)))) {
            chosen = labels;
        }
    }
    if (!chosen.names && misfit.names) {
        note_misfit(importer, &misfit, class_count);
    }
    return has_failed(importer) ? (struct carried_labels){0} : chosen;
}
