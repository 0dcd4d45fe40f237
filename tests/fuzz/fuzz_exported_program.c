/* The JSON of an exported program, with made-up weights: imported, optimised, planned and run. */
#include "engine/checkpoint/contents.h"
#include "engine/checkpoint/pt2/python_json.h"
#include "engine/checkpoint/pt2/tensor_meta.h"
#include "engine/import/files/model_files.h"
#include "tests/fuzz/models/checkpoints.h"

enum {
    MAX_STORED_TENSORS = 256
};

static const char *member_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static const char *stored_name(const json_t *description)
{
    const char *name = member_text(description, "parameter_name");
    name = name ? name : member_text(description, "buffer_name");
    return name ? name : member_text(description, "tensor_constant_name");
}

/* The tensors own their buffers, so the import must not widen a storage for them. */
static struct storage no_storage = {.is_considered = true};

/* Each has the dtype and shape that the graph declares. */
static void make_stored_tensors(struct checkpoint *checkpoint)
{
    const json_t *module = json_object_get(checkpoint->program, "graph_module");
    const json_t *specs = json_object_get(json_object_get(module, "signature"), "input_specs");
    const json_t *metas = json_object_get(json_object_get(module, "graph"), "tensor_values");
    for (size_t i = 0; i < json_array_size(specs) && i < MAX_STORED_TENSORS; i++) {
        const json_t *spec = json_array_get(specs, i);
        const json_t *description = json_object_iter_value(json_object_iter((json_t *)spec));
        const char *value_name = member_text(json_object_get(description, "arg"), "name");
        struct checkpoint_tensor *stored = &checkpoint->tensors[checkpoint->tensor_count];
        *stored = (struct checkpoint_tensor){stored_name(description), .storage = &no_storage};
        struct tensor layout;
        struct error error;
        checkpoint->tensor_count +=
            stored->name && value_name &&
            tensor_meta_layout(json_object_get(metas, value_name), &layout, &error) &&
            create_zeros(&stored->tensor, layout.dtype, layout.shape);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct error error = {0};
    struct checkpoint_tensor tensors[MAX_STORED_TENSORS];
    struct checkpoint checkpoint = {
        .importer = IMPORTER_OF_EXPORTS,
        .tensors = tensors,
        .program = python_json_parse((const char *)data, size_bytes, "input", &error),
    };
    if (checkpoint.program) {
        make_stored_tensors(&checkpoint);
        serve_files(&(struct model_files){.checkpoint = &checkpoint});
    } else {
        require_refusal(&error);
    }
    for (size_t i = 0; i < checkpoint.tensor_count; i++) {
        tensor_release(&tensors[i].tensor);
    }
    json_decref(checkpoint.program);
    require_no_buffers();
    return 0;
}
