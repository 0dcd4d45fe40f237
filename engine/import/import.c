#include "engine/import/import.h"

#include "engine/import/adapters/adapter_layers.h"
#include "engine/import/advice/advice.h"
#include "engine/import/describe.h"
#include "engine/import/exported/exported.h"
#include "engine/import/families/sentence/exported_pooling.h"
#include "engine/import/families/sentence/static_embedding.h"
#include "engine/import/families/submodules.h"
#include "engine/import/files/candidates.h"
#include "engine/import/files/companions.h"
#include "engine/import/files/neighbours.h"
#include "engine/import/files/versions.h"
#include "engine/import/modules/module_tree.h"
#include "engine/import/modules/pickled_config.h"
#include "engine/import/own_heads/wrappers.h"
#include "engine/import/settings/batching.h"
#include "engine/import/settings/labels.h"
#include "engine/import/signature.h"
#include "engine/import/torchscript/torchscript.h"
#include "engine/import/torchserve/torchserve.h"
#include "engine/import/tower_definitions.h"
#include "engine/import/triton/declared_shapes.h"

#include <string.h>

/* Buffers that no result depends on. */
static const char *const bookkeeping_buffers[] = {
    "*.num_batches_tracked", "*embeddings.position_ids",  "*embeddings.token_type_ids",
    "*rotary_emb.*inv_freq", "*embed_tokens.embed_scale", NULL,
};

static const char *const loss_buffers[] = {"criterion.*", "loss.*", "loss_fn.*", "loss_fct.*",
                                           NULL};

static void refuse_unused_weights(struct importer *importer, const struct weights *weights)
{
    const char *example = NULL;
    size_t count = 0;
    for (size_t i = 0; i < weights->count; i++) {
        if (!weights->items[i].is_accounted_for) {
            example = example ? example : weights_name_at(weights, i);
            count++;
        }
    }
    if (example) {
        REFUSE_WITH(
            importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
            "the weights are those of %s, but %zu of them have no place in it, such as %.200s. "
            "Leaving them out would change the result. If they serve only in training, delete "
            "them from the state dict",
            importer->definition->architecture, count, example);
    }
}

static void refuse_unused_settings(struct importer *importer)
{
    importer->is_setting_used[SETTING_IGNORE] = true;
    /* Versions share a brine.json, though only some may be adapters. */
    importer->is_setting_used[SETTING_BASE] =
        importer->files->base || importer->files->location.has_version_folder;
    importer->is_setting_used[SETTING_DEFAULT_VERSION] = true;
    importer->is_setting_used[SETTING_TRAFFIC] = true;
    /* engine/prep reads this setting later. */
    importer->is_setting_used[SETTING_PREPROCESSING] =
        importer->definition->kind.takes == TAKES_IMAGE || model_has_towers(importer->definition);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (importer->files->settings.values[setting] && !importer->is_setting_used[setting]) {
            REFUSE(importer, ERROR_INVALID_ARGUMENT,
                   "brine.json sets %s, which does not apply to this %s: remove it",
                   setting_key(setting), importer->definition->architecture);
        }
    }
}

static void run_family(struct importer *importer)
{
    struct tracer tracer = {0};
    importer->builder.tracer = importer->family->is_traced ? &tracer : NULL;
    importer->family->build(importer);
    importer->builder.tracer = NULL;
    tracer_release(&tracer);
    blame_misfit_on_weights(importer);
}

static void build_family(struct importer *importer, const struct candidate *candidate)
{
    struct weights all = importer->weights;
    struct weights own = weights_under(&all, candidate->prefix, strlen(candidate->prefix));
    importer->weights =
        weights_under(&all, candidate->prefix_of_family, strlen(candidate->prefix_of_family));
    importer->family = candidate->family;
    importer->backbone = candidate->backbone;
    importer->definition->architecture = candidate->family->name;

    importer->own_head = read_own_head(importer);
    if (!importer->own_head) {
        return;
    }
    struct submodules submodules = find_submodules(importer, candidate);
    importer->submodules = &submodules;
    importer->own_head->copy = candidate->pickled_head;
    struct wrapper wrapper = {candidate, .all = all};
    separate_backbone(importer, &wrapper);
    run_family(importer);
    pass_over(importer, bookkeeping_buffers, NULL);
    pass_over(importer, loss_buffers, "the loss function's buffers");
    refuse_leftover_head(importer, &wrapper);
    refuse_unused_weights(importer, &importer->weights);
    if (build_wrappers_head(importer, &wrapper)) {
        refuse_unused_weights(importer, &wrapper.outside);
    } else {
        refuse_unused_weights(importer, &own);
        refuse_stray_weight(importer, candidate); /* first, as its submodule is unknown too */
    }
    refuse_unknown_submodules(importer);
    importer->submodules = NULL;
}

/* A pickled class brings no forward(), so its weights are taken for a family's only when it is the
 * library's own class or the user says what it is. */
static void build_candidate(struct importer *importer, const struct candidate *candidate)
{
    const struct object *module = candidate->module;
    const json_t *const *settings = importer->files->settings.values;
    if (!module) {
        build_family(importer, candidate);
    } else if (candidate->family && is_transformers_module(module)) {
        json_decref(importer->config);
        importer->config = pickled_config_read(module, importer->builder.error);
        importer->builder.failed = !importer->config;
        build_family(importer, candidate);
    } else if (candidate->family && (settings[SETTING_ARCHITECTURE] ||
                                     (settings[SETTING_HEAD] && !module_class_is_known(module)))) {
        build_family(importer, candidate);
        add_note(importer, "only the weights of the pickled %.200s are used",
                 object_class_name(module));
    } else if (candidate->family && !module_class_is_known(module)) {
        REFUSE_WITH(
            importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
            "the file is a pickled %.100s, whose forward() is not in it. Its weights are those "
            "of %s: if it computes just that, or that and a chain of layers, save "
            "model.state_dict() instead, or give its \"architecture\" in brine.json. Otherwise "
            "export it where its class is defined, "
            "and serve model.pt2",
            object_class_name(module), candidate->family->name);
    } else {
        refuse_adapter(importer, "a pickled module");
        build_pickled_module(importer, module, candidate->prefix);
        refuse_stray_weight(importer, candidate);
    }
}

static void report_passed_fields(struct importer *importer)
{
    const struct triton_config *config = importer->files->triton;
    for (size_t i = 0; config && i < config->passed_field_count; i++) {
        add_note(importer, "passed over %s in config.pbtxt (line %d): it has no effect in Brine",
                 config->passed_fields[i].path, config->passed_fields[i].line);
    }
    if (importer->files->names_weights_twice) {
        add_note(importer, "weights in brine.json outranks default_model_filename in config.pbtxt");
    }
}

/* Settles what clients send and get back. */
static void define_interface(struct importer *importer)
{
    struct declarations declarations = {0};
    name_tensors(importer, &declarations);
    adopt_declared_inputs(importer, &declarations);
    /* A program declares its outputs' shapes, and towers have worked out theirs. */
    if (!importer->definition->is_exported && !model_has_towers(importer->definition)) {
        complete_signature(importer);
    }
    describe_row_task(importer);
    describe_image_task(importer);
    import_labels(importer); /* while the classes' axis is still the model's own */
    adopt_declared_outputs(importer, &declarations);
}

static bool widen_weights(struct importer *importer, const char *prefix)
{
    return build_check(&importer->builder, checkpoint_widen(importer->files->checkpoint, prefix,
                                                            importer->builder.error));
}

static void build_from_export(struct importer *importer)
{
    if (widen_weights(importer, "")) {
        exported_import(importer);
    }
}

static void build_from_weights(struct importer *importer)
{
    struct candidate candidate;
    if (importer->files->sentence.is_static) {
        refuse_adapter(importer, "a static embedding");
        build_static_embedding(importer);
        refuse_unused_weights(importer, &importer->weights);
    } else if (!has_failed(importer) && choose_candidate(importer, &candidate) &&
               widen_weights(importer, candidate.prefix)) {
        adapter_apply(importer, &candidate);
        if (!has_failed(importer)) {
            build_candidate(importer, &candidate);
        }
    }
}

static void (*const importers[])(struct importer *importer) = {
    [IMPORTER_OF_WEIGHTS] = build_from_weights,
    [IMPORTER_OF_EXPORTS] = build_from_export,
    [IMPORTER_OF_TORCHSCRIPT] = torchscript_import,
};

static void define_model(struct importer *importer)
{
    const struct checkpoint *checkpoint = importer->files->checkpoint;
    for (size_t i = 0; i < importer->files->note_count; i++) {
        add_note(importer, "%s", importer->files->notes[i]);
    }
    if (build_check(&importer->builder,
                    weights_index(&importer->weights, checkpoint, &importer->scratch,
                                  importer->builder.error))) {
        importers[checkpoint->importer](importer);
    }
    if (!has_failed(importer)) {
        define_interface(importer);
        pool_exported_tokens(importer);
        import_batching(importer);
        describe_model_kind(importer);
        report_passed_fields(importer);
        refuse_unused_settings(importer);
        account_for_companions(importer);
        towers_describe(importer);
    }
}

struct model_definition *import_model(const struct model_files *files, struct error *error)
{
    if (files->side_file_error.code != ERROR_NONE) {
        *error = files->side_file_error;
        advise_on_claimed_files(files, error);
        advise(files, error);
        return NULL;
    }
    struct model_definition *definition =
        check_routing_was_read(files, error) ? model_definition_create(error) : NULL;
    if (!definition) {
        return NULL;
    }
    struct importer importer = {
        .builder = {.graph = definition->graph, .error = error},
        .files = files,
        .definition = definition,
        .config = json_incref(files->config),
    };
    define_model(&importer);
    json_decref(importer.config);
    region_release(&importer.scratch);
    if (has_failed(&importer)) {
        torchserve_explain_refusal(files, error);
        advise_on_claimed_files(files, error);
        advise(files, error);
        model_definition_destroy(definition);
        return NULL;
    }
    return definition;
}
