#include "engine/import/torchscript/torchscript.h"

#include "engine/core/text/patterns.h"
#include "engine/import/describe.h"
#include "engine/import/settings/config_reader.h"
#include "engine/import/torchscript/builtins/builtins.h"
#include "engine/import/torchscript/shape_search.h"

#include <string.h>

/* "__torch__.a.___torch_mangle_7.Net" as "a.Net". */
static struct name plain_class_name(const char *name)
{
    name = strchr(name, '.') ? strchr(name, '.') + 1 : name;
    const char *mangling = strstr(name, "___torch_mangle_");
    const char *rest = mangling ? strchr(mangling, '.') : NULL;
    return rest ? name_of("%.*s%s", (int)(mangling - name), name, rest + 1) : name_of("%s", name);
}

static void parse_sources(struct script_import *import)
{
    struct builder *builder = &import->importer->builder;
    const struct archived_script *script = import->importer->files->checkpoint->script;
    bool ok = library_parse(&import->library, &composite_source, builder->error);
    for (size_t i = 0; ok && i < script->source_count; i++) {
        ok = library_parse(&import->library, &script->sources[i], builder->error);
    }
    build_check(builder, ok);
}

static void find_forward(struct script_import *import, const char *class_name)
{
    struct importer *importer = import->importer;
    const struct definition *class = library_find(&import->library, class_name);
    import->forward =
        library_find(&import->library, scratch_text(importer, "%s.forward", class_name));
    if (!class || !import->forward || !import->forward->body ||
        import->forward->member_count == 0) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT, "the TorchScript module has no forward()");
        return;
    }
    for (size_t i = 0; i < class->member_count; i++) {
        if (matches_any(class->members[i].name,
                        STRINGS("__forward_hooks__", "__forward_pre_hooks__"))) {
            REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
                   "the module has forward hooks, which PyTorch runs from Python but not from C++: "
                   "script a wrapper that calls the module");
        }
    }
}

/* The names then outlive the import, and name_tensors() finds config.pbtxt's among them. */
static void keep_names(struct importer *importer)
{
    struct model_signature *signature = &importer->definition->signature;
    const struct triton_config *config = importer->files->triton;
    const char *own_names[MAX_MODEL_OUTPUTS];
    for (size_t i = 0; i < signature->output_count; i++) {
        own_names[i] = signature->outputs[i].name;
    }
    for (size_t place = 0; config && place < config->outputs.count; place++) {
        size_t index =
            find_declared_tensor(&config->outputs, place, own_names, signature->output_count,
                                 importer->files->settings.values[SETTING_OUTPUT_NAMES]);
        if (index < signature->output_count) {
            signature->outputs[index].name = config->outputs.items[place].name;
        }
    }
    for (size_t i = 0; i < signature->output_count; i++) {
        signature->outputs[i].name = keep_text(importer, "%s", signature->outputs[i].name);
    }
    for (size_t i = 0; i < signature->input_count; i++) {
        signature->inputs[i].name = keep_text(importer, "%s", signature->inputs[i].name);
    }
}

/* Without a shape from the files, the size of its images is known only for most families. */
static bool is_torchvision_classifier(const struct script_import *import, const char *class_name)
{
    bool has_other_sizes =
        matches_any(class_name, STRINGS("*.Inception3", "*.EfficientNet", "*.SwinTransformer"));
    return matches_any(class_name, STRINGS("torchvision.models.*.*")) &&
           !matches_any(class_name, STRINGS("torchvision.models.*.*.*", "torchvision.models._*")) &&
           (import->inputs.items[0].origin != SHAPE_UNKNOWN || !has_other_sizes);
}

static void describe(struct script_import *import, const char *class_name)
{
    struct importer *importer = import->importer;
    struct model_definition *definition = importer->definition;
    definition->has_imagenet_statistics = is_torchvision_classifier(import, class_name);
    describe_program_outputs(importer);
    keep_names(importer);
    if (import->branches_on_batch) { /* a request could take another branch in a batch than alone */
        definition->batching.is_off = true;
        add_note(importer, "requests are not batched, as the code may branch on the batch's size");
    }
    if (import->has_doubles) {
        add_note(importer, "the graph's fp64 tensors are computed in the server's precision");
    }
}

void torchscript_import(struct importer *importer)
{
    struct script_import import = {.importer = importer};
    const char *class_name = object_class_name(importer->files->checkpoint->root);
    class_name = class_name ? class_name : "";
    struct name plain_name = plain_class_name(class_name);
    importer->definition->architecture = keep_text(importer, "TorchScript (%s)", plain_name.text);
    importer->definition->is_exported = true;
    importer->definition->follows_sentence_files = true;
    refuse_adapter(importer, "TorchScript");
    struct json_field weights = setting_option(importer, SETTING_WEIGHTS);
    if (importer->files->weights_key) {
        JSON_REFUSE(weights, ERROR_INVALID_ARGUMENT,
                    "a TorchScript file is one model, so give only the file's name");
    }
    if (!has_failed(importer)) {
        parse_sources(&import);
    }
    find_forward(&import, class_name);
    if (!has_failed(importer)) {
        plan_script_inputs(importer, import.forward, &import.inputs);
    }
    if (!has_failed(importer)) {
        build_for_found_shapes(&import);
    }
    if (!has_failed(importer)) {
        describe(&import, plain_name.text);
    } else if (importer->builder.error->remedy.kind == REMEDY_EXPORT) {
        importer->builder.error->remedy.kind = REMEDY_NONE; /* the file has no class to export */
    }
    library_release(&import.library);
}
