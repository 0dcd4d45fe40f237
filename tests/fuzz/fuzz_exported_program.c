/* The JSON of an exported program, with made-up weights: imported, optimised, planned and run. */
#include "engine/checkpoint/contents.h"
#include "engine/checkpoint/pt2/python_json.h"
#include "engine/checkpoint/pt2/tensor_meta.h"
#include "engine/graph/passes/batch_rows.h"
#include "engine/graph/passes/passes.h"
#include "engine/import/files/model_files.h"
#include "engine/serving/signature_check.h"
#include "tests/engine/whole_run.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_STORED_TENSORS = 256
};

static bool create_zeros(struct tensor *tensor, enum dtype dtype, struct shape shape)
{
    struct error error;
    if (!TENSOR_CREATE(tensor, dtype, shape, "the fuzzer", &error)) {
        return false;
    }
    memset(tensor_data(tensor), 0, tensor_size_bytes(tensor));
    return true;
}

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

struct served {
    const struct model_definition *definition;
    struct runner *runner;
    struct worker worker;
};

static void run(struct served *served, const struct tensor *inputs)
{
    struct error error = {0};
    struct bundle *outputs = runner_run(served->runner, &served->worker, inputs, 0, &error);
    if (outputs) {
        REQUIRE(outputs->output_count == served->definition->signature.output_count);
    } else {
        require_refusal(&error);
    }
    bundle_release(outputs);
}

/* At the example's shapes, or with `free_size` on every free axis if that is not 0. */
static void send_request(struct served *served, int64_t free_size)
{
    const struct model_definition *definition = served->definition;
    const struct model_signature *signature = &definition->signature;
    struct tensor inputs[MAX_MODEL_INPUTS] = {0};
    bool is_made = true;
    for (size_t i = 0; is_made && i < signature->input_count; i++) {
        struct shape shape = definition->sample_shapes[i];
        for (int axis = 0; free_size && axis < shape.rank; axis++) {
            bool is_free = signature->inputs[i].shape.dims[axis] == FREE_DIMENSION;
            shape.dims[axis] = is_free ? free_size : shape.dims[axis];
        }
        is_made = create_zeros(&inputs[i], signature->inputs[i].dtype, shape);
    }
    struct error error;
    if (is_made && signature_check_sizes(definition, inputs, &error)) {
        run(served, inputs);
    }
    for (size_t i = 0; i < signature->input_count; i++) {
        tensor_release(&inputs[i]);
    }
}

static bool prove_batching(const struct model_definition *definition, struct error *error)
{
    struct tensor samples[MAX_MODEL_INPUTS];
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        const struct tensor_signature *input = &definition->signature.inputs[i];
        if (input->shape.rank == 0 || input->shape.dims[0] != FREE_DIMENSION) {
            return true;
        }
        samples[i] = tensor_layout(input->dtype, definition->sample_shapes[i]);
    }
    bool keeps_apart;
    return graph_keeps_rows_apart(definition->graph, samples, &keeps_apart, error);
}

static bool send_requests(const struct model_definition *definition, struct error *error)
{
    static struct backend *backend;
    backend = backend ? backend : cpu_backend_create(1, error);
    REQUIRE(backend);
    struct served served = {
        .definition = definition,
        .runner = runner_create(backend, definition->graph, "model", error),
        .worker.arena.memory = backend->memory,
    };
    if (!served.runner) {
        return false;
    }
    send_request(&served, 0);
    send_request(&served, 1);
    runner_destroy(served.runner);
    arena_release(&served.worker.arena);
    return true;
}

static void serve(struct checkpoint *checkpoint)
{
    struct error error = {0};
    struct model_definition *definition =
        import_model(&(struct model_files){.checkpoint = checkpoint}, &error);
    if (!definition || !graph_optimise(definition->graph, &error) ||
        !prove_batching(definition, &error) || !send_requests(definition, &error)) {
        require_refusal(&error);
    }
    model_definition_destroy(definition);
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
        serve(&checkpoint);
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
