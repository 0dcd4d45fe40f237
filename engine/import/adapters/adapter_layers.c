#include "engine/import/adapters/adapter_layers.h"

#include "engine/core/allocate.h"
#include "engine/import/adapters/base_weights.h"
#include "engine/import/adapters/module_patterns.h"
#include "engine/import/adapters/weight_update.h"
#include "engine/import/families/transformer/text_encoder.h"
#include "engine/import/files/trainer_run.h"
#include "engine/json/json_reader.h"

#include <math.h>
#include <string.h>

#define ATTENTION_OUTPUT ".base_layer.out_proj"

enum part {
    PART_WHOLE, /* a weight that takes the place of the base's */
    PART_DOWN,
    PART_TABLE_DOWN,
    PART_TOKEN_ROWS,
    PART_FURTHER, /* it is found from its layer's lora_A */
    PART_IDLE,
};

/* The first that a tensor's name contains counts. */
static const struct {
    const char *mark;
    enum part part;
} marks[] = {
    {".original_module.", PART_IDLE},
    {".lora_velora_", PART_IDLE},
    {".lora_monteclora_", PART_IDLE},
    {".lora_A.weight", PART_DOWN},
    {".lora_embedding_A", PART_TABLE_DOWN},
    {".trainable_tokens_delta", PART_TOKEN_ROWS},
    {".lora_", PART_FURTHER},
};

static const char *const head_weights[] = {"classifier.weight",   "classifier.out_proj.weight",
                                           "classifier.1.weight", "score.weight",
                                           "qa_outputs.weight",   NULL};

/* peft puts a layer inside these, to adapt it. */
static const char *const wrappers[] = {".base_layer", ".token_adapter", ".modules_to_save"};

/* The adapter's tensors, and for each its part and its layer. */
struct merging {
    struct importer *importer;
    const struct adapter *adapter;
    struct base_weights base;
    struct weights own;
    enum part *parts;
    const char **wrapped_layers; /* as saved */
    const char **layers;         /* as in the plain model */
    size_t updated_count;
};

static struct name unwrap(const char *name)
{
    struct name plain = name_of("%s.", name);
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        size_t length = strlen(wrappers[i]);
        for (char *at; (at = strstr(plain.text, name_of("%s.", wrappers[i]).text));) {
            memmove(at, at + length, strlen(at + length) + 1);
        }
    }
    plain.text[strlen(plain.text) - 1] = '\0';
    return plain;
}

static void classify(struct merging *merging, size_t index)
{
    const char *name = weights_name_at(&merging->own, index);
    const char *end = NULL;
    for (size_t i = 0; !end && i < COUNT_OF(marks); i++) {
        end = strstr(name, marks[i].mark);
        merging->parts[index] = end ? marks[i].part : PART_WHOLE;
    }
    end = end ? end : strrchr(name, '.');
    const char *layer = scratch_text(merging->importer, "%.*s", end ? (int)(end - name) : 0, name);
    merging->wrapped_layers[index] = layer;
    merging->layers[index] = scratch_text(merging->importer, "%s", unwrap(layer).text);
    merging->own.items[index].is_accounted_for = merging->parts[index] == PART_IDLE;
}

static bool read_tensors(struct merging *merging)
{
    static const char prefix[] = "base_model.model.";
    struct importer *importer = merging->importer;
    struct weights all;
    if (!build_check(&importer->builder,
                     weights_index(&all, merging->adapter->checkpoint, &importer->scratch,
                                   importer->builder.error))) {
        return false;
    }
    struct weights wrapped = weights_under(&all, prefix, strlen(prefix));
    merging->own = wrapped.count == all.count ? wrapped : all;
    merging->parts = SCRATCH_NEW(importer, enum part, all.count);
    merging->wrapped_layers = SCRATCH_NEW(importer, const char *, all.count);
    merging->layers = SCRATCH_NEW(importer, const char *, all.count);
    for (size_t i = 0; !has_failed(importer) && i < all.count; i++) {
        classify(merging, i);
    }
    return !has_failed(importer);
}

static bool has_own(const struct merging *merging, enum part part, const char *layer)
{
    for (size_t i = 0; i < merging->own.count; i++) {
        if (merging->parts[i] == part && strcmp(merging->layers[i], layer) == 0) {
            return true;
        }
    }
    return false;
}

/* peft takes a layer's name, or any whole parts at its end. */
static bool names_layer(const char *pattern, const char *layer)
{
    return ends_with(name_of(".%s", layer).text, name_of(".%s", pattern).text);
}

static bool have_same_values(struct builder *builder, const struct tensor *left,
                             const struct tensor *right)
{
    struct tensor dense[2] = {0};
    bool are_same =
        shape_equal(&left->shape, &right->shape) &&
        build_check(builder, tensor_to_dense_fp32(left, &dense[0], builder->error) &&
                                 tensor_to_dense_fp32(right, &dense[1], builder->error)) &&
        memcmp(tensor_data(&dense[0]), tensor_data(&dense[1]), tensor_size_bytes(&dense[0])) == 0;
    tensors_release(dense, COUNT_OF(dense));
    return are_same;
}

/* Scripts often save the merged model into the adapter's folder, where it would pass for the base.
 * The trained classifier gives it away. An adapter that began at random may not have been trained.
 */
static void refuse_merged_base(struct merging *merging)
{
    struct importer *importer = merging->importer;
    if (importer->files->base ||
        json_is_false(json_object_get(merging->adapter->config, "init_lora_weights"))) {
        return;
    }
    for (size_t i = 0; i < merging->own.count; i++) {
        const char *name = weights_name_at(&merging->own, i);
        const struct tensor *trained = merging->own.items[i].tensor;
        const struct weight *saved =
            merging->parts[i] == PART_WHOLE && matches_any(name, head_weights)
                ? base_weights_find(&merging->base, name)
                : NULL;
        if (saved && check_is_weight(importer, trained, name) &&
            check_is_weight(importer, saved->tensor, name) &&
            have_same_values(&importer->builder, saved->tensor, trained)) {
            REFUSE_WITH(importer, BY_SETTING("ignore", ADAPTER_CONFIG_FILE),
                        ERROR_INVALID_CHECKPOINT,
                        "the weights beside the adapter have its trained %.200s, so it seems to be "
                        "merged into them already. If so, put {\"ignore\": [\"" ADAPTER_CONFIG_FILE
                        "\"]} in brine.json, and if not, {\"base\": \".\"}",
                        name);
        }
    }
}

/* A Trainer saves either whole weights or an adapter, and removes neither. */
static void refuse_base_of_another_run(struct importer *importer)
{
    const struct model_files *files = importer->files;
    if (!files->base && (files->has_weights || files->bare_name) &&
        trainer_has_saved_in(importer, files->adapter.folder)) {
        REFUSE_WITH(importer, BY(REMEDY_NONE), ERROR_INVALID_CHECKPOINT,
                    "a Trainer's folder holds both whole weights and an adapter, so they may be of "
                    "two runs, or merged already. To serve the weights alone, put {\"ignore\": "
                    "[\"" ADAPTER_CONFIG_FILE "\"]} in brine.json. To serve the adapter, move the "
                    "weights away or, if they are its base, put {\"base\": \".\"}");
    }
}

/* A layer that was trained whole may have had other parts than the base's of that name. */
static void drop_replaced_layers(struct merging *merging)
{
    const json_t *names = json_object_get(merging->adapter->config, "modules_to_save");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *layer = json_span(json_array_get(names, i)).bytes;
        bool is_saved = false;
        for (size_t k = 0; !is_saved && k < merging->own.count; k++) {
            is_saved = merging->parts[k] == PART_WHOLE &&
                       starts_with(weights_name_at(&merging->own, k), name_of("%s.", layer).text);
        }
        if (is_saved) {
            base_weights_drop(&merging->base, layer);
        }
    }
}

static void adopt_whole_weights(struct merging *merging)
{
    for (size_t i = 0; i < merging->own.count && !has_failed(merging->importer); i++) {
        struct weight *own = &merging->own.items[i];
        if (merging->parts[i] == PART_WHOLE) {
            base_weights_put(&merging->base, unwrap(weights_name_at(&merging->own, i)).text,
                             own->tensor);
            own->is_accounted_for = true;
        }
    }
}

struct tied_layers {
    struct name words;
    const char *decoder; /* NULL unless the model scores words with its table of them */
};

static struct tied_layers find_tied_layers(const struct merging *merging)
{
    const struct family *family = merging->base.family;
    const struct text_encoder *encoder = family->description;
    if (family->build != text_encoder_build || !encoder->vocabulary_head ||
        !*merging->base.trained_backbone) {
        return (struct tied_layers){0};
    }
    const json_t *flag = json_member(merging->importer->config, "tie_word_embeddings");
    bool is_tied = flag ? json_is_true(flag) : !encoder->vocabulary_head->is_untied_by_default;
    return (struct tied_layers){
        name_of("%s%s", merging->base.trained_backbone, encoder->embeddings->words),
        is_tied ? encoder->vocabulary_head->decoder : NULL};
}

/* In peft an update of either tied layer leaves the other alone, and so does a copy of the table
 * that is trained whole. So the decoder gets an entry of its own. */
static void untie_decoder(struct merging *merging, const struct tied_layers *tied)
{
    const char *words = tied->words.text;
    const struct weight *table =
        base_weights_find(&merging->base, name_of("%s.weight", words).text);
    const struct weight *resized =
        weights_find(&merging->own, name_of("%s.base_layer.weight", words).text);
    if (table && (has_own(merging, PART_TABLE_DOWN, words) || has_own(merging, PART_WHOLE, words) ||
                  has_own(merging, PART_DOWN, tied->decoder))) {
        struct weight *decoder =
            base_weights_put(&merging->base, name_of("%s.weight", tied->decoder).text,
                             (resized ? resized : table)->tensor);
        if (decoder) {
            decoder->is_accounted_for = true;
        }
    }
}

/* "trainable_token_indices" is one list for the words, or has a list for each layer. */
static const json_t *find_token_ids(const struct merging *merging, const char *layer)
{
    json_t *ids = json_object_get(merging->adapter->config, "trainable_token_indices");
    for (void *at = json_object_iter(ids); at; at = json_object_iter_next(ids, at)) {
        if (names_layer(json_object_iter_key(at), layer)) {
            return json_object_iter_value(at);
        }
    }
    return ids;
}

/* Trained rows, unlike updates, count for a tied decoder too. */
static void adopt_token_rows(struct merging *merging, size_t index, const struct tied_layers *tied)
{
    struct importer *importer = merging->importer;
    struct weight *own = &merging->own.items[index];
    const char *layer = merging->layers[index];
    struct weight *table = base_weights_find(&merging->base, name_of("%s.weight", layer).text);
    if (!table || !check_is_weight(importer, own->tensor, own->name)) {
        return;
    }
    table->tensor = replace_token_rows(importer, table->tensor, own->tensor,
                                       find_token_ids(merging, layer), own->name);
    own->is_accounted_for = true;
    if (tied->decoder && strcmp(layer, tied->words.text) == 0 &&
        !has_own(merging, PART_TOKEN_ROWS, tied->decoder)) {
        struct weight *decoder =
            base_weights_find(&merging->base, name_of("%s.weight", tied->decoder).text);
        if (decoder) {
            decoder->tensor = table->tensor;
        }
    }
}

/* NULL if the layer has no such tensor. */
static const struct tensor *take_part(struct merging *merging, size_t index, const char *ending)
{
    struct weight *part =
        weights_find(&merging->own, name_of("%s.%s", merging->wrapped_layers[index], ending).text);
    if (!part || !check_is_weight(merging->importer, part->tensor, part->name)) {
        return NULL;
    }
    part->is_accounted_for = true;
    return part->tensor;
}

static void attach(struct merging *merging, struct weight *weight, struct weight_update update,
                   const char *layer)
{
    struct importer *importer = merging->importer;
    struct weight_update *kept = SCRATCH_NEW(importer, struct weight_update, 1);
    if (kept && !weight->update && update_fits(&update, &weight->tensor->shape)) {
        *kept = update;
        weight->update = kept;
        return;
    }
    REFUSE_WITH(importer, BY(REMEDY_NONE), ERROR_INVALID_CHECKPOINT,
                "the adapter's update of %.200s does not fit that layer of the base, of shape %s. "
                "Check that this is the base that it was trained from. If the layer was resized or "
                "replaced for training, add it to modules_to_save",
                layer, shape_text(&weight->tensor->shape).text);
}

static void add_bias_update(struct merging *merging, size_t index, double scale)
{
    const char *layer = merging->layers[index];
    struct weight_update update = {.up = take_part(merging, index, "lora_B.bias"), .scale = scale};
    struct weight *bias = base_weights_find(&merging->base, name_of("%s.bias", layer).text);
    if (update.up && bias) {
        attach(merging, bias, update, layer);
    } else if (update.up) {
        REFUSE_WITH(merging->importer, BY(REMEDY_NONE), ERROR_UNSUPPORTED_OPERATION,
                    "\"lora_bias\" gives %.200s a bias, but the base's layer has none to merge it "
                    "into: export the model",
                    layer);
    }
}

static struct weight_update take_update(struct merging *merging, size_t index, double alpha)
{
    const struct adapter *adapter = merging->adapter;
    bool is_table = merging->parts[index] == PART_TABLE_DOWN;
    struct weight_update update = {
        .down = take_part(merging, index, is_table ? "lora_embedding_A" : "lora_A.weight"),
        .up = take_part(merging, index, is_table ? "lora_embedding_B" : "lora_B.weight"),
        .is_table = is_table,
    };
    if (adapter->is_decomposed) { /* peft loads either name */
        const struct tensor *lengths = take_part(merging, index, "lora_magnitude_vector");
        update.magnitudes =
            lengths ? lengths : take_part(merging, index, "lora_magnitude_vector.weight");
    }
    if (!update.down || !update.up || (adapter->is_decomposed && !update.magnitudes)) {
        REFUSE_WITH(merging->importer, BY(REMEDY_NONE), ERROR_INVALID_CHECKPOINT,
                    "the adapter has only some of the tensors of its layer %.200s",
                    merging->layers[index]);
        return update;
    }
    double rank = (double)update.down->shape.dims[0];
    update.scale = alpha / (adapter->is_rank_stabilised ? sqrt(rank) : rank);
    const char *layer = merging->wrapped_layers[index];
    if (adapter->doubles_attention_output && ends_with(layer, ATTENTION_OUTPUT)) {
        update.scale *= 2;
    }
    /* A base weight that the adapter saved has lost that part already. */
    if (!is_table && !weights_find(&merging->own, name_of("%s.base_layer.weight", layer).text)) {
        update.removed_part = adapter->removed_part;
    }
    return update;
}

static void add_update(struct merging *merging, size_t index, double alpha)
{
    struct importer *importer = merging->importer;
    const char *layer = merging->layers[index];
    struct weight_update update = take_update(merging, index, alpha);
    struct weight *weight = base_weights_find(&merging->base, name_of("%s.weight", layer).text);
    if (!weight) { /* a MultiheadAttention */
        weight = base_weights_find(&merging->base, name_of("%s.in_proj_weight", layer).text);
    }
    if (has_failed(importer)) {
        return;
    }
    if (weight && update.down->shape.rank > 2 && weight->tensor->shape.rank > 2 &&
        update.up->shape.dims[1] < update.down->shape.dims[0]) {
        REFUSE_WITH(importer, BY(REMEDY_NONE), ERROR_UNSUPPORTED_OPERATION,
                    "the adapter updates %.200s, a grouped convolution, which even peft cannot "
                    "merge: export the model",
                    layer);
    } else if (weight) {
        attach(merging, weight, update, layer);
        add_bias_update(merging, index, update.scale);
        merging->updated_count++;
    } else if (names_layer("pooler.dense", layer)) {
        /* transformers makes up a missing pooler. A head that reads it is refused later. */
        take_part(merging, index, "lora_B.bias");
    } else {
        REFUSE_WITH(importer, BY(REMEDY_MERGING), ERROR_UNSUPPORTED_OPERATION,
                    "the adapter's %.200s fits no layer of the base. Check that this is the base "
                    "that it was trained from. If the layer was new in training, its first weights "
                    "are lost: add it to modules_to_save",
                    layer);
    }
}

static void add_updates(struct merging *merging)
{
    struct importer *importer = merging->importer;
    size_t count = merging->own.count;
    const char **names = SCRATCH_NEW(importer, const char *, count);
    for (size_t i = 0; names && i < count; i++) { /* an attention's alpha is its output's too */
        const char *layer = merging->wrapped_layers[i];
        size_t cut = ends_with(layer, ATTENTION_OUTPUT) ? strlen(ATTENTION_OUTPUT) : 0;
        names[i] = scratch_text(importer, "%.*s", (int)(strlen(layer) - cut), layer);
    }
    const double *alphas = names ? find_alphas(importer, names, count) : NULL;
    for (size_t i = 0; alphas && i < count && !has_failed(importer); i++) {
        if (merging->parts[i] == PART_DOWN || merging->parts[i] == PART_TABLE_DOWN) {
            add_update(merging, i, alphas[i]);
        }
    }
}

static void account_for_tensors(const struct merging *merging)
{
    struct importer *importer = merging->importer;
    for (size_t i = 0; i < merging->own.count; i++) {
        if (!merging->own.items[i].is_accounted_for) {
            REFUSE_WITH(importer, BY(REMEDY_MERGING), ERROR_UNSUPPORTED_OPERATION,
                        "the adapter's %.200s fits no layer of the base. " MERGING_ADVICE,
                        merging->own.items[i].name);
        }
    }
    if (merging->updated_count == 0) {
        REFUSE_WITH(importer, BY(REMEDY_NONE), ERROR_INVALID_CHECKPOINT,
                    "the adapter's file holds no lora_A and lora_B, so what was trained is not in "
                    "it: save the adapter again");
    }
    add_note(importer, "merged the LoRA adapter into %zu layers", merging->updated_count);
}

/* The base's config.json knows nothing of a classifier that came later. */
static void note_unknown_labels(const struct merging *merging)
{
    struct importer *importer = merging->importer;
    const struct model_files *files = importer->files;
    const char *ending = importer->trained_class;
    if (files->base && !files->has_own_config && adapter_replaces_layers(merging->adapter) &&
        ending && ends_with(ending, "Classification")) {
        add_note(importer,
                 "peft saves neither a classifier's labels nor its problem_type, so config.json is "
                 "the base's. If they differ, call model.config.save_pretrained() on this folder");
    }
}

void adapter_apply(struct importer *importer, const struct candidate *candidate)
{
    const struct adapter *adapter = &importer->files->adapter;
    struct merging merging = {.importer = importer, .adapter = adapter};
    if (!adapter->checkpoint || !candidate->family || !read_tensors(&merging) ||
        !base_weights_begin(&merging.base, importer, candidate, merging.layers,
                            merging.own.count)) {
        return;
    }
    importer->trained_class = merging.base.was_trained_bare ? "Model" : adapter->class_ending;
    refuse_merged_base(&merging);
    refuse_base_of_another_run(importer);
    struct tied_layers tied = find_tied_layers(&merging);
    if (tied.decoder) {
        untie_decoder(&merging, &tied);
    }
    drop_replaced_layers(&merging);
    adopt_whole_weights(&merging);
    for (size_t i = 0; i < merging.own.count && !has_failed(importer); i++) {
        if (merging.parts[i] == PART_TOKEN_ROWS) {
            adopt_token_rows(&merging, i, &tied);
        }
    }
    add_updates(&merging);
    account_for_tensors(&merging);
    note_unknown_labels(&merging);
    base_weights_end(&merging.base);
}

void refuse_unsaved_weight(struct importer *importer, const char *name)
{
    REFUSE_WITH(importer, BY(REMEDY_NONE), ERROR_INVALID_CHECKPOINT,
                "neither the adapter nor its base has the weight %s. transformers gives such a "
                "layer random weights, and peft saves only those in modules_to_save. Add the layer "
                "there and train again, or save what merge_and_unload() returns in the script that "
                "trained it",
                name);
}
