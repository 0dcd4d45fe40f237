#include "engine/import/files/candidates.h"

#include "engine/core/text/patterns.h"
#include "engine/import/modules/module.h"
#include "engine/import/settings/config_reader.h"

#include <string.h>

enum {
    MAX_CANDIDATES = 16,
    /* How far pickled modules are looked for, through dicts and lists. */
    MAX_CONTAINER_DEPTH = 3,
    MAX_VISITED_OBJECTS = 100000,
};

struct search {
    struct importer *importer;
    const char *scope; /* brine.json's key as a prefix, or "" */
    struct candidate items[MAX_CANDIDATES];
    size_t count;
    size_t visited_count;
};

/* Tensors that training keeps beside a model. Each pattern may follow any prefix. */
static const char *const training_state[] = {
    "optim*",         "opt.*",       "*scheduler*",
    "scaler.*",       "callbacks.*", "loops.*",
    "*rng_state*",    "loss*",       "*_loss*",
    "criterion.*",    "*exp_avg*",   "momentum_buffer",
    "state.[0-9]*",   "*metric*",    "n_averaged",
    "initted",        "step",        "hyper_parameters.*",
    "*class_weight*", "*pos_weight", NULL,
};

static const char *const layer_weights[] = {"*weight", "*bias", "*running_mean", NULL};

bool is_training_state(const char *name)
{
    const char *part = name;
    for (int depth = 0; part && depth < 8; depth++) {
        if (matches_any(part, training_state)) {
            return true;
        }
        part = strchr(part, '.');
        part = part ? part + 1 : NULL;
    }
    return false;
}

/* A prefix as users write it: without its last dot. */
static struct name key_of(const char *prefix)
{
    size_t length = strlen(prefix);
    return name_of("%.*s", (int)(length ? length - 1 : 0), prefix);
}

static struct weights under(const struct search *search, const char *prefix)
{
    return weights_under(&search->importer->weights, prefix, strlen(prefix));
}

static void find_modules(struct search *search, const struct object *object, const char *prefix,
                         int depth)
{
    if (module_children(object)) {
        bool is_model = depth == 0 || (under(search, prefix).count && !is_training_state(prefix));
        if (is_model && search->count < MAX_CANDIDATES) {
            search->items[search->count++] = (struct candidate){
                .prefix = scratch_text(search->importer, "%s", prefix),
                .module = object,
                .backbone = "",
            };
        }
        return;
    }
    if (!object || depth == MAX_CONTAINER_DEPTH) {
        return;
    }
    size_t count = object->entry_count + object->item_count;
    for (size_t i = 0; i < count && search->visited_count++ < MAX_VISITED_OBJECTS; i++) {
        if (i < object->item_count) {
            find_modules(search, object->items[i], name_of("%s%zu.", prefix, i).text, depth + 1);
            continue;
        }
        const struct object_entry *entry = &object->entries[i - object->item_count];
        if (object_string(entry->key)) {
            struct name child = name_of("%s%.100s.", prefix, entry->key->text);
            find_modules(search, entry->value, child.text, depth + 1);
        }
    }
}

const struct object *follow_prefix(const struct object *object, const char *prefix, size_t *length)
{
    *length = 0;
    for (int depth = 0; prefix[*length] && depth < MAX_MODULE_DEPTH; depth++) {
        size_t part_length = strcspn(prefix + *length, ".");
        struct name part = name_of("%.*s", (int)part_length, prefix + *length);
        const struct object *children = module_children(object);
        const struct object *next = object_get(children ? children : object, part.text);
        if (!next && part_length == 1 && part.text[0] >= '0' && part.text[0] <= '9') {
            next = object_item(object, (size_t)(part.text[0] - '0'));
        }
        if (!next) {
            break;
        }
        object = next;
        *length += part_length + (prefix[*length + part_length] == '.');
    }
    return object;
}

/* Records a family whose backbone's names begin with the first `length` bytes of `name`. */
static void add_family(struct search *search, const struct family *family, const char *name,
                       size_t length, struct cut_backbone cut)
{
    const char *backbone = family_backbone_before(family, name, length);
    if (length - strlen(backbone) < strlen(search->scope)) {
        backbone = "";
    }
    length -= strlen(backbone);
    for (size_t i = 0; i < search->count; i++) {
        struct candidate *known = &search->items[i];
        if (known->module && starts_with(name, known->prefix)) {
            bool is_outermost = !known->family || length < strlen(known->prefix_of_family);
            if (is_outermost && length >= strlen(known->prefix)) {
                known->family = family;
                known->cut = cut;
                known->backbone = backbone;
                known->prefix_of_family = scratch_text(search->importer, "%.*s", (int)length, name);
            }
            return;
        }
        if (known->family && strlen(known->prefix) == length && starts_with(name, known->prefix) &&
            known->family->types && known->family->types == family->types &&
            known->family != family) {
            return; /* it is the other tower of the same model */
        }
    }
    if (search->count < MAX_CANDIDATES) {
        const char *prefix = scratch_text(search->importer, "%.*s", (int)length, name);
        search->items[search->count++] = (struct candidate){.prefix = prefix,
                                                            .prefix_of_family = prefix,
                                                            .family = family,
                                                            .backbone = backbone,
                                                            .cut = cut};
    }
}

static bool is_inner_model(const struct search *search, const struct candidate *candidate)
{
    for (const struct candidate *outer = search->items; outer < search->items + search->count;
         outer++) {
        if (outer->family && outer->family->inner_model &&
            starts_with(name_of("%s%s", candidate->prefix, candidate->backbone).text,
                        name_of("%s%s%s", outer->prefix_of_family, outer->backbone,
                                outer->family->inner_model)
                            .text)) {
            return true;
        }
    }
    return false;
}

static void drop_inner_models(struct search *search)
{
    const struct search found = *search;
    search->count = 0;
    for (size_t i = 0; i < found.count; i++) {
        if (!is_inner_model(&found, &found.items[i])) {
            search->items[search->count++] = found.items[i];
        }
    }
}

/* Numbers tell less than names, so a cut backbone is looked for only if nothing else is known. */
static void find_families(struct search *search)
{
    struct importer *importer = search->importer;
    struct weights scoped = under(search, search->scope);
    bool is_any_known = false;
    size_t copy_budget = MAX_VISITED_OBJECTS;
    for (int is_cut = 0; is_cut <= !is_any_known; is_cut++) {
        for (size_t i = 0; i < scoped.count && !has_failed(importer); i++) {
            const char *name = scoped.items[i].name;
            size_t length;
            struct cut_backbone cut = {0};
            const struct family *family =
                is_cut ? recognise_cut_backbone(importer, name, &length, &cut, &copy_budget)
                       : family_recognise(&importer->weights, name, &length);
            if (family && length >= strlen(search->scope)) {
                add_family(search, family, name, length, cut);
                is_any_known = true;
            }
        }
    }
}

static bool have_same_layers(struct weights weights, struct weights others)
{
    bool are_same = weights.count > 0 && weights.count == others.count;
    for (size_t i = 0; are_same && i < weights.count; i++) {
        are_same = strcmp(weights_name_at(&weights, i), weights_name_at(&others, i)) == 0 &&
                   shape_equal(&weights.items[i].tensor->shape, &others.items[i].tensor->shape);
    }
    return are_same;
}

/* Tutorials save a new classifier whole beside the state dict, to rebuild the model from it. */
static void find_pickled_heads(struct search *search)
{
    static const char *const names[] = {"classifier.", "fc.", "head.", "heads."};
    struct candidate *end = search->items + search->count;
    for (struct candidate *model = search->items; model < end; model++) {
        for (struct candidate *head = search->items; !model->module && head < end; head++) {
            for (size_t i = 0; !head->family && i < COUNT_OF(names); i++) {
                struct name prefix = name_of("%s%s", model->prefix, names[i]);
                if (have_same_layers(under(search, head->prefix), under(search, prefix.text))) {
                    model->pickled_head = head->module;
                    head->is_pickled_head = true;
                }
            }
        }
    }
}

static void refuse_unknown_model(const struct search *search)
{
    struct importer *importer = search->importer;
    struct weights scoped = under(search, search->scope);
    if (scoped.count == 0 && *search->scope) {
        REFUSE_WITH(importer, BY_ASKING_FOR("weights"), ERROR_INVALID_CHECKPOINT,
                    "brine.json sets weights to \"%.60s\", but no tensor's name begins with that: "
                    "`brine inspect` lists them",
                    key_of(search->scope).text);
        return;
    }
    if (scoped.count == 0) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the file holds no tensors, so it is not a model: save model.state_dict()");
        return;
    }
    struct json_field type =
        json_or(config_option(importer, "model_type"), config_option(importer, "architecture"));
    struct name stated = name_of(" (config.json says \"%.60s\")", json_as_string(type, ""));
    REFUSE_WITH(
        importer, BY(REMEDY_UNKNOWN_FAMILY), ERROR_UNSUPPORTED_OPERATION,
        "the file holds weights (%.100s and %zu more) but no graph, and they are not of a known "
        "family%s. Export it with brine.export or torch.export, or save an nn.Sequential "
        "of standard layers whole, with torch.save(model, path). Brine knows %s",
        scoped.items[0].name, scoped.count - 1, type.value ? stated.text : "",
        family_list_names().text);
}

static const struct candidate *pick(const struct search *search)
{
    struct importer *importer = search->importer;
    if (search->count == 0) {
        refuse_unknown_model(search);
        return NULL;
    }
    if (has_failed(importer)) {
        return NULL;
    }
    size_t model_count = 0;
    for (size_t i = 0; i < search->count; i++) {
        model_count += !search->items[i].is_pickled_head;
    }
    for (size_t i = 0; i < search->count; i++) {
        if ((model_count == 1 && !search->items[i].is_pickled_head) ||
            (importer->files->weights_key && strcmp(search->items[i].prefix, search->scope) == 0)) {
            return &search->items[i];
        }
    }
    REFUSE_WITH(
        importer, BY_ASKING_FOR("weights"), ERROR_INVALID_CHECKPOINT,
        "the checkpoint holds several models. Choose one in brine.json, as in {\"weights\": "
        "\"%s\"}. The candidates are",
        key_of(search->items[0].prefix).text);
    for (size_t i = 0; i < search->count; i++) {
        error_append(importer->builder.error, "%s \"%s\"", i ? "," : "",
                     key_of(search->items[i].prefix).text);
    }
    return NULL;
}

static bool is_in_other_candidate(const struct search *search, const struct candidate *chosen,
                                  const char *name)
{
    bool is_inside_chosen = starts_with(name, chosen->prefix);
    for (const struct candidate *other = search->items; other < search->items + search->count;
         other++) {
        bool is_closer = !is_inside_chosen || strlen(other->prefix) > strlen(chosen->prefix);
        if (is_closer && starts_with(name, other->prefix)) {
            return true;
        }
    }
    return false;
}

/* A tensor outside the model may still be part of what was trained: a head beside a backbone, or a
 * wrapper's own buffer in the same state dict. Such tensors are left unaccounted for, with the
 * first in stray_name. The rest are passed over. */
static void account_for_surroundings(struct search *search, struct candidate *chosen)
{
    struct importer *importer = search->importer;
    size_t dict_length;
    follow_prefix(importer->files->checkpoint->root, chosen->prefix, &dict_length);
    const char *example = NULL;
    size_t count = 0;
    for (size_t i = 0; i < importer->weights.count; i++) {
        struct weight *weight = &importer->weights.items[i];
        const char *name = weight->name;
        bool is_set_aside =
            !starts_with(name, search->scope) || is_in_other_candidate(search, chosen, name);
        if (!is_set_aside && starts_with(name, chosen->prefix)) {
            continue;
        }
        bool is_in_same_dict = !chosen->module && strncmp(name, chosen->prefix, dict_length) == 0;
        if (!is_set_aside && !is_training_state(name) &&
            (is_in_same_dict || matches_any(name, layer_weights))) {
            chosen->stray_name = chosen->stray_name ? chosen->stray_name : name;
            continue;
        }
        weight->is_accounted_for = true;
        example = example ? example : name;
        count++;
    }
    if (example) {
        add_note(importer, "passed over %zu of the tensors as outside the model, such as %.200s",
                 count, example);
    }
}

bool choose_candidate(struct importer *importer, struct candidate *chosen)
{
    struct search search = {.importer = importer};
    setting_option(importer, SETTING_WEIGHTS);
    const char *key = importer->files->weights_key;
    search.scope = key && *key ? scratch_text(importer, "%s.", key) : "";

    size_t length;
    const struct object *start =
        follow_prefix(importer->files->checkpoint->root, search.scope, &length);
    if (length == strlen(search.scope)) {
        find_modules(&search, start, search.scope, 0);
    }
    find_families(&search);
    drop_inner_models(&search);
    find_pickled_heads(&search);

    const struct candidate *candidate = pick(&search);
    if (!candidate) {
        return false;
    }
    *chosen = *candidate;
    account_for_surroundings(&search, chosen);
    importer->model_prefix = chosen->prefix;
    if (*chosen->prefix) {
        add_note(importer, "the model is the one under \"%s\"", key_of(chosen->prefix).text);
    }
    return !has_failed(importer);
}

void refuse_stray_weight(struct importer *importer, const struct candidate *chosen)
{
    if (chosen->stray_name) {
        REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                    "the checkpoint has a model under \"%s\", and also %.200s, whose part in the "
                    "result only the Python class knows. To serve that model alone, put "
                    "{\"weights\": \"%s\"} in brine.json",
                    key_of(chosen->prefix).text, chosen->stray_name, key_of(chosen->prefix).text);
    }
}
