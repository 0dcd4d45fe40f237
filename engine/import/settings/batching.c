#include "engine/import/settings/batching.h"

#include "engine/import/settings/config_reader.h"
#include "engine/import/torchserve/torchserve.h"
#include "engine/model/size_rules.h"

#include <inttypes.h>

/* `declared` is config.pbtxt's value, or CONFIG_UNSET. The result is 0 if neither file has one. */
static int64_t choose(struct importer *importer, const json_t *settings, const char *key,
                      int64_t declared, const char *declared_name)
{
    const json_t *value = json_object_get(settings, key);
    if (!value) {
        return declared == CONFIG_UNSET ? 0 : declared;
    }
    if (declared != CONFIG_UNSET) {
        add_note(importer, "%s in brine.json outranks %s in config.pbtxt", key, declared_name);
    }
    return (int64_t)json_number_value(value);
}

static void check_batch_axis(struct importer *importer, const char *role,
                             const struct tensor_signature *tensors, size_t count)
{
    for (const struct tensor_signature *tensor = tensors; tensor < tensors + count; tensor++) {
        if (tensor->shape.rank == 0 || tensor->shape.dims[0] != FREE_DIMENSION) {
            REFUSE(importer, ERROR_INVALID_ARGUMENT,
                   "brine.json sets rows_are_independent, but %s '%s' has shape %s: batching needs "
                   "a free axis 0 on every input and output",
                   role, tensor->name, shape_text(&tensor->shape).text);
        }
    }
}

static void trust_rows_are_independent(struct importer *importer)
{
    const struct model_signature *signature = &importer->definition->signature;
    check_batch_axis(importer, "input", signature->inputs, signature->input_count);
    check_batch_axis(importer, "output", signature->outputs, signature->output_count);
    importer->definition->batching.has_independent_rows = true;
    add_note(importer, "requests are batched on brine.json's word that rows are independent");
}

static void note_row_limit(struct importer *importer)
{
    int64_t most_rows = size_rules_most_rows(importer->definition);
    if (importer->definition->batching.max_batch_size > most_rows) {
        add_note(importer, "max_batch_size is lowered to %" PRId64 ", the most that was exported",
                 most_rows);
    }
}

void import_batching(struct importer *importer)
{
    const struct triton_config *config = importer->files->triton;
    int64_t declared_size = config ? config->max_batch_size : CONFIG_UNSET;
    int64_t declared_delay_us = config ? config->max_queue_delay_us : CONFIG_UNSET;
    const json_t *settings = setting_option(importer, SETTING_BATCHING).value;
    struct batching *batching = &importer->definition->batching;

    const json_t *independence = json_object_get(settings, "rows_are_independent");
    batching->is_off |=
        settings ? json_is_false(settings) || json_is_false(independence) : declared_size == 0;
    bool is_declared_on = declared_size > 0 || (declared_size != 0 && declared_delay_us > 0);
    if (settings && (batching->is_off ? is_declared_on : declared_size == 0)) {
        add_note(importer, "brine.json outranks config.pbtxt, and switches batching %s",
                 batching->is_off ? "off" : "on");
    } else if (batching->is_off && declared_delay_us > 0) {
        add_note(importer, "passed over the queue delay in config.pbtxt: max_batch_size is 0");
    }
    if (batching->is_off) {
        return;
    }
    batching->max_batch_size =
        choose(importer, settings, "max_batch_size", declared_size, "max_batch_size");
    batching->max_queue_delay_us = choose(importer, settings, "max_queue_delay_us",
                                          declared_delay_us, "max_queue_delay_microseconds");
    torchserve_adopt_batching(importer);
    batching->max_batch_tokens = choose(importer, settings, "max_batch_tokens", CONFIG_UNSET, "");
    if (batching->max_batch_tokens > 0 && !model_packs_tokens(importer->definition) &&
        !model_has_towers(importer->definition)) {
        REFUSE(importer, ERROR_INVALID_ARGUMENT,
               "brine.json sets max_batch_tokens, which applies only to text models: remove it");
    }
    if (json_is_true(independence)) {
        trust_rows_are_independent(importer);
    }
    note_row_limit(importer);
}
