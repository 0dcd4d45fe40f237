#include "engine/serving/model.h"

#include "engine/core/allocate.h"
#include "engine/graph/passes/batch_rows.h"
#include "engine/graph/passes/passes.h"
#include "engine/import/import.h"
#include "engine/model/size_rules.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

enum {
    DEFAULT_MAX_BATCH_SIZE = 128,
    DEFAULT_MAX_BATCH_TOKENS = 16384,
    RETIREMENT_POLL_NS = 1000 * 1000,
};

struct device_id model_device(const struct model *model)
{
    return backend_device(model->backends->items[0]);
}

static struct model *whole_of(struct model *model)
{
    return model->whole ? model->whole : model;
}

struct model *model_tower_of(struct model *model, const struct prep *prep)
{
    struct model *const *towers = whole_of(model)->towers;
    return towers[0]->definition == prep->definition ? towers[0] : towers[1];
}

size_t model_queue_length(const struct model *model)
{
    size_t count = 0;
    for (size_t i = 0; i < model->tower_count; i++) {
        count += model->towers[i]->queue.count;
    }
    return count;
}

/* Only the optimised graph shows whether one request's rows can change another's. */
static bool run_alone_if_rows_mix(struct model_definition *definition, struct error *error)
{
    if (definition->kind.batches != BATCHES_BY_ROWS || definition->batching.has_independent_rows) {
        return true;
    }
    struct tensor samples[MAX_MODEL_INPUTS];
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        samples[i] =
            tensor_layout(definition->signature.inputs[i].dtype, definition->sample_shapes[i]);
    }
    bool are_apart = false;
    bool ok = graph_keeps_rows_apart(definition->graph, samples, &are_apart, error);
    definition->kind.batches = are_apart ? BATCHES_BY_ROWS : BATCHES_ALONE;
    return ok;
}

struct batching batching_with_defaults(struct batching stated)
{
    if (stated.is_off) {
        return (struct batching){.is_off = true};
    }
    if (stated.max_batch_size == 0) {
        stated.max_batch_size = DEFAULT_MAX_BATCH_SIZE;
    }
    if (stated.max_batch_tokens == 0) {
        stated.max_batch_tokens = DEFAULT_MAX_BATCH_TOKENS;
    }
    return stated;
}

static bool settle_batching(struct model *model, struct error *error)
{
    if (!run_alone_if_rows_mix(model->definition, error)) {
        return false;
    }
    struct batching stated = model->definition->batching;
    stated.is_off |= model->definition->kind.batches == BATCHES_ALONE;
    model->batching = batching_with_defaults(stated);
    model->batching.max_batch_size =
        MIN(model->batching.max_batch_size, size_rules_most_rows(model->definition));
    return true;
}

static bool make_runners(struct model *model, struct error *error)
{
    if (!graph_optimise(model->definition->graph, error) || !settle_batching(model, error)) {
        return false;
    }
    for (size_t i = 0; i < model->backends->count; i++) {
        model->runners[i] =
            runner_create(model->backends->items[i], model->definition->graph, model->name, error);
        if (!model->runners[i]) {
            return false;
        }
    }
    return true;
}

static bool add_tower(struct model *whole, enum tower tower, struct error *error)
{
    struct model *model = REGION_NEW(&whole->region, struct model, 1, error);
    if (!model) {
        return false;
    }
    model->name = whole->name;
    model->version = whole->version;
    model->load_number = whole->load_number;
    model->definition = whole->definition->towers[tower];
    model->prep = whole->prep->towers[tower];
    model->statistics = whole->statistics;
    model->towers[model->tower_count++] = model;
    model->whole = whole;
    model->backends = whole->backends;
    whole->towers[whole->tower_count++] = model;
    return make_runners(model, error);
}

static bool read_model(struct model *model, const struct model_location *location,
                       struct error *error)
{
    struct model_files *files = model_files_open(location, error);
    model->definition = files ? import_model(files, error) : NULL;
    model->prep = model->definition ? prep_create(files, model->definition, error) : NULL;
    model_files_destroy(files); /* before the passes, which free each weight that they replace */
    if (!model->prep) {
        return false;
    }
    if (model_has_towers(model->definition)) {
        model->batching = batching_with_defaults(model->definition->batching);
        return add_tower(model, TEXT_TOWER, error) && add_tower(model, IMAGE_TOWER, error);
    }
    model->towers[model->tower_count++] = model;
    return make_runners(model, error);
}

struct model *model_create(const struct model_location *location,
                           const struct backend_set *backends, struct statistics *statistics,
                           struct error *error)
{
    struct model *model = ALLOCATE(struct model, 1, error);
    if (!model) {
        return NULL;
    }
    atomic_init(&model->references, 1);
    static atomic_uint_fast64_t load_count;
    model->load_number = ++load_count;
    model->load_time = time(NULL);
    model->file_name = region_format(&model->region, error, "%s", location_file_name(location));
    model->backends = backends;
    model->name = region_format(&model->region, error, "%s", location->name);
    model->version = region_format(&model->region, error, "%s", location->version);
    model->statistics = statistics ? statistics_share(statistics) : statistics_create(error);
    if (!model->name || !model->version || !model->file_name || !model->statistics ||
        !read_model(model, location, error)) {
        model_retire(model);
        return NULL;
    }
    return model;
}

bool model_release_plain_weights(struct model *model, struct error *error)
{
    if (model_device(model).kind == DEVICE_CPU) {
        return true; /* the CPU frees each weight as it packs it, which a later run may do */
    }
    struct graph *graph = model->definition->graph;
    size_t *reader_counts = graph_count_plain_readers(graph, error);
    if (!reader_counts) {
        return false;
    }
    for (size_t id = 0; id < graph->value_count; id++) {
        if (reader_counts[id] == 0) {
            tensor_release(&graph->values[id]->constant);
        }
    }
    free(reader_counts);
    return true;
}

struct shape model_usual_shape(const struct model *model, size_t input)
{
    struct shape sample = model->definition->sample_shapes[input];
    if (model->prep->input != TAKES_IMAGE) {
        return sample;
    }
    struct shape image = image_recipe_shape(model->prep->recipe);
    image.dims[0] = sample.dims[0];
    if (!shape_is_valid(&image)) {
        return sample;
    }
    return input == 0 ? image : model_absent_mask_shape(model->definition, &image);
}

bool model_make_sample(const struct model *model, struct tensor *inputs, struct error *error)
{
    const struct model_definition *definition = model->definition;
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        const struct tensor_signature *input = &definition->signature.inputs[i];
        if (input->is_optional) {
            continue;
        }
        struct shape shape = definition->sample_shapes[i];
        if (!TENSOR_CREATE(&inputs[i], input->dtype, shape, "the warm-up", error)) {
            return false;
        }
        memset(tensor_data(&inputs[i]), 0, tensor_size_bytes(&inputs[i]));
    }
    return true;
}

struct model *model_retain(struct model *model)
{
    atomic_fetch_add(&whole_of(model)->references, 1);
    return model;
}

void model_release(struct model *model)
{
    if (model) {
        atomic_fetch_sub(&whole_of(model)->references, 1);
    }
}

void model_retire(struct model *model)
{
    if (!model) {
        return;
    }
    while (atomic_load(&model->references) > 1) {
        nanosleep(&(struct timespec){.tv_nsec = RETIREMENT_POLL_NS}, NULL);
    }
    for (size_t tower = 0; tower < model->tower_count; tower++) {
        for (size_t i = 0; i < model->backends->count; i++) {
            runner_destroy(model->towers[tower]->runners[i]);
        }
    }
    prep_destroy(model->prep);
    model_definition_destroy(model->definition);
    statistics_release(model->statistics);
    region_release(&model->region);
    free(model);
}
