#include "engine/import/adapter.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/families/family.h"
#include "engine/import/files/side_file.h"

#include <math.h>
#include <string.h>

#define CONFIG_FILE "adapter_config.json"
#define WRAPPER_PREFIX "base_model.model."
#define DOWN_ENDING "lora_A.weight"
#define UP_ENDING "lora_B.weight"
#define MERGING_ADVICE \
    "Load the model with peft, and save what merge_and_unload() returns in a new folder"

/* The fields of peft 0.22's LoraConfig that need not be switched off. */
static const char *const listed_keys[] = {
    "peft_type", "task_type", "lora_alpha", "use_rslora", "init_lora_weights",
    /* The adapter's tensors show these. */
    "r", "rank_pattern", "target_modules", "exclude_modules", "modules_to_save", "bias", "layers_*",
    /* These are for training, or for layers and variants that are refused. */
    "lora_dropout", "eva_config", "inference_mode", "runtime_config", "fan_in_fan_out",
    "megatron_core", "qalora_group_size",
    /* These record where the adapter came from. */
    "base_model_name_or_path", "revision", "auto_mapping", "peft_version", NULL};

/* Any other value of init_lora_weights changes the base weights too. */
static const char *const plain_initialisations[] = {"gaussian", "eva", "orthogonal", NULL};

static const struct task_head {
    const char *task;
    const char *head;
} heads[] = {
    {"SEQ_CLS", "ForSequenceClassification"},
    {"TOKEN_CLS", "ForTokenClassification"},
    {"QUESTION_ANS", "ForQuestionAnswering"},
};

/* An adapter may bring these weights to a base model that was saved without them. */
static const char *const head_weights[] = {"classifier.*", "*_classifier.*", "qa_outputs.*", NULL};

static bool is_switched_off(const json_t *value)
{
    bool is_container = json_is_object(value) || json_is_array(value);
    return json_is_null(value) || json_is_false(value) ||
           (is_container && json_object_size(value) + json_array_size(value) == 0);
}

static bool read_config(struct adapter *adapter, json_t *config, struct error *error)
{
    const char *type = json_span(json_object_get(config, "peft_type")).bytes;
    if (strcmp(type, "LORA") != 0) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    CONFIG_FILE
                    " has the peft_type \"%.100s\", and Brine merges only LORA. " MERGING_ADVICE,
                    type);
    }
    for (void *entry = json_object_iter(config); entry;
         entry = json_object_iter_next(config, entry)) {
        const char *key = json_object_iter_key(entry);
        const json_t *value = json_object_iter_value(entry);
        bool changes_base = strcmp(key, "init_lora_weights") == 0 && json_is_string(value) &&
                            !matches_any(json_string_value(value), plain_initialisations);
        if (changes_base || !(is_switched_off(value) || matches_any(key, listed_keys))) {
            return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                        CONFIG_FILE
                        " sets \"%.100s\", and Brine merges only plain LoRA. " MERGING_ADVICE,
                        key);
        }
    }
    const struct task_head *task =
        FIND_NAMED(json_span(json_object_get(config, "task_type")).bytes, heads);
    adapter->head = task ? task->head : NULL;
    const json_t *alpha = json_object_get(config, "lora_alpha");
    adapter->alpha = json_number_value(alpha);
    adapter->is_rank_stabilised = json_is_true(json_object_get(config, "use_rslora"));
    return json_is_number(alpha) ||
           FAIL(error, ERROR_INVALID_ARGUMENT, CONFIG_FILE " must give \"lora_alpha\" as a number");
}

bool adapter_read(struct adapter *adapter, struct model_files *files, struct error *error)
{
    if (model_files_ignore(files, CONFIG_FILE)) {
        return true;
    }
    json_t *config;
    const char *path = NULL;
    bool ok = model_files_read_json(files, CONFIG_FILE, 0, &config, error) &&
              model_files_find(files, "adapter_model.safetensors", &files->region, &path, error) &&
              (path || model_files_find(files, "adapter_model.bin", &files->region, &path, error));
    if (ok && config && path) {
        adapter->checkpoint =
            read_config(adapter, config, error) ? checkpoint_open(path, error) : NULL;
        ok = adapter->checkpoint != NULL;
        if (!ok && error->code == ERROR_UNSUPPORTED_OPERATION) {
            error->remedy = BY(REMEDY_MERGING);
        }
    } else if (ok && (config || path)) {
        ok = FAIL(error, ERROR_INVALID_CHECKPOINT,
                  "the folder holds half of an adapter, which needs both " CONFIG_FILE
                  " and adapter_model.safetensors or adapter_model.bin");
    }
    json_decref(config);
    return ok;
}

void refuse_adapter(struct importer *importer, const char *kind_of_model)
{
    if (importer->files->adapter.checkpoint) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               CONFIG_FILE " lies beside %s, into which Brine merges no adapter. Merge it with "
                           "peft's merge_and_unload() before saving the model. Once that is done, "
                           "put {\"ignore\": [\"" CONFIG_FILE "\"]} in brine.json",
               kind_of_model);
    }
}

/* Either the base or the adapter may have been saved with a head, and so with a prefix. */
static struct weight *find_in_base(const struct weights *base, const char *name)
{
    struct weight *weight = weights_find(base, name);
    for (const struct family *const *row = families; *row && !weight; row++) {
        const char *backbone = (*row)->backbone ? (*row)->backbone : "";
        const char *inner = starts_with(name, backbone) ? name + strlen(backbone) : name;
        struct name names[] = {name_of("%s", inner), (*row)->saved_name ? (*row)->saved_name(inner)
                                                                        : name_of("%s", inner)};
        for (size_t i = 0; !weight && i < COUNT_OF(names); i++) {
            weight = weights_find(base, name_of("%s%s", backbone, names[i].text).text);
            weight = weight ? weight : weights_find(base, names[i].text);
        }
    }
    return weight;
}

/* A linear layer's update is [out, rank] by [rank, in]. A convolution's has its window last. */
static bool update_fits(const struct shape *base, const struct shape *down, const struct shape *up)
{
    bool fits = base->rank >= 2 && down->rank == base->rank && up->rank == base->rank &&
                up->dims[0] == base->dims[0] && up->dims[1] == down->dims[0];
    for (int axis = 1; fits && axis < base->rank; axis++) {
        fits = down->dims[axis] == base->dims[axis] && (axis == 1 || up->dims[axis] == 1);
    }
    return fits;
}

static void add_update(struct importer *importer, const struct weights *base,
                       const struct weights *own, struct weight *down, const char *name)
{
    int length = (int)(strlen(name) - strlen(DOWN_ENDING));
    struct weight *up = weights_find(own, name_of("%.*s" UP_ENDING, length, name).text);
    struct weight *weight = find_in_base(base, name_of("%.*sweight", length, name).text);
    if (up && weight && !weight->update.down && check_is_weight(importer, down->tensor, name) &&
        check_is_weight(importer, up->tensor, up->name) &&
        update_fits(&weight->tensor->shape, &down->tensor->shape, &up->tensor->shape)) {
        weight->update.down = down->tensor;
        weight->update.up = up->tensor;
        down->is_accounted_for = up->is_accounted_for = true;
    }
}

/* Adopts a weight of a layer that was trained whole. A bias keeps the name that it has inside
 * peft's wrapper. */
static void replace_weight(struct weights *all, const struct weights *base, struct weight *own,
                           const char *name)
{
    const char *wrapper = strstr(name, ".base_layer.");
    struct name plain =
        wrapper ? name_of("%.*s%s", (int)(wrapper - name), name, wrapper + strlen(".base_layer"))
                : name_of("%s", name);
    struct weight *weight = find_in_base(base, plain.text);
    if (weight) {
        weight->tensor = own->tensor;
    } else if (matches_any(name, head_weights) && !wrapper) {
        all->items[all->count++] = (struct weight){.name = name, .tensor = own->tensor};
    } else {
        return;
    }
    own->is_accounted_for = true;
}

void adapter_apply(struct importer *importer)
{
    const struct checkpoint *checkpoint = importer->files->adapter.checkpoint;
    if (!checkpoint || has_failed(importer)) {
        return;
    }
    struct weights base = importer->weights;
    struct weights saved;
    base.items = SCRATCH_NEW(importer, struct weight, base.count + checkpoint->tensor_count);
    if (!base.items ||
        !build_check(&importer->builder, weights_index(&saved, checkpoint, &importer->scratch,
                                                       importer->builder.error))) {
        return;
    }
    memcpy(base.items, importer->weights.items, base.count * sizeof *base.items);
    importer->weights = base;

    struct weights own = weights_under(&saved, WRAPPER_PREFIX, strlen(WRAPPER_PREFIX));
    for (size_t i = 0; i < own.count; i++) {
        if (!strstr(own.items[i].name, ".lora_")) {
            replace_weight(&importer->weights, &base, &own.items[i], weights_name_at(&own, i));
        }
    }
    weights_sort(&importer->weights);
    for (size_t i = 0; i < own.count; i++) {
        if (ends_with(weights_name_at(&own, i), "." DOWN_ENDING)) {
            add_update(importer, &importer->weights, &own, &own.items[i], weights_name_at(&own, i));
        }
    }
    for (size_t i = 0; i < saved.count; i++) {
        if (!saved.items[i].is_accounted_for) {
            REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
                   "the adapter's %.200s fits no linear layer or convolution of the weights "
                   "beside it. " MERGING_ADVICE,
                   saved.items[i].name);
        }
    }
    add_note(importer, "merged the LoRA adapter's %zu tensors into the weights", saved.count);
}

static void merge_update(const struct adapter *adapter, const struct tensor *base,
                         const struct tensor *up, const struct tensor *down, float *restrict sums)
{
    int64_t rank = down->shape.dims[0];
    int64_t width = shape_element_count(&down->shape) / rank;
    double scale =
        adapter->alpha / (adapter->is_rank_stabilised ? sqrt((double)rank) : (double)rank);
    const float *factors = tensor_data(up);
    for (int64_t row = 0; row < base->shape.dims[0]; row++, sums += width) {
        const float *terms = tensor_data(down);
        for (int64_t i = 0; i < rank; i++, terms += width) {
            float factor = (float)(scale * factors[row * rank + i]);
            for (int64_t column = 0; column < width; column++) {
                sums[column] += factor * terms[column];
            }
        }
        const float *plain = (const float *)tensor_data(base) + row * width;
        for (int64_t column = 0; column < width; column++) {
            sums[column] += plain[column];
        }
    }
}

struct value *build_updated_weight(struct importer *importer, const struct weight *weight)
{
    struct builder *builder = &importer->builder;
    struct value *merged = build_filled(builder, weight->tensor->shape, 0);
    struct tensor base = {0};
    struct tensor up = {0};
    struct tensor down = {0};
    if (merged && tensor_to_dense_fp32(weight->tensor, &base, builder->error) &&
        tensor_to_dense_fp32(weight->update.up, &up, builder->error) &&
        tensor_to_dense_fp32(weight->update.down, &down, builder->error)) {
        merge_update(&importer->files->adapter, &base, &up, &down, tensor_data(&merged->constant));
    } else {
        builder->failed = true;
    }
    tensor_release(&base);
    tensor_release(&up);
    tensor_release(&down);
    return builder->failed ? NULL : merged;
}
