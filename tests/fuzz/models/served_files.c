/* What the targets share that run the models they import. */
#include "engine/graph/passes/batch_rows.h"
#include "engine/graph/passes/passes.h"
#include "engine/import/files/model_files.h"
#include "engine/serving/signature_check.h"
#include "tests/engine/whole_run.h"
#include "tests/fuzz/models/checkpoints.h"

#include <string.h>

bool create_zeros(struct tensor *tensor, enum dtype dtype, struct shape shape)
{
    struct error error;
    if (!TENSOR_CREATE(tensor, dtype, shape, "the fuzzer", &error)) {
        return false;
    }
    memset(tensor_data(tensor), 0, tensor_size_bytes(tensor));
    return true;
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

void serve_files(const struct model_files *files)
{
    struct error error = {0};
    struct model_definition *definition = import_model(files, &error);
    if (!definition || !graph_optimise(definition->graph, &error) ||
        !prove_batching(definition, &error) || !send_requests(definition, &error)) {
        require_refusal(&error);
    }
    model_definition_destroy(definition);
}
