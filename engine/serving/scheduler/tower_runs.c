#include "engine/serving/scheduler/tower_runs.h"

#include "engine/core/allocate.h"
#include "engine/serving/batching/batch.h"
#include "engine/serving/model.h"

#include <stdlib.h>
#include <string.h>

static void finish_run(struct inference *run)
{
    struct tower_runs *runs = run->context;
    if (atomic_fetch_sub(&runs->unfinished_count, 1) == 1) {
        struct inference *whole = runs->whole;
        tower_runs_join(runs);
        whole->on_done(whole);
    }
}

static bool is_abandoned(const struct inference *run)
{
    const struct inference *whole = ((const struct tower_runs *)run->context)->whole;
    return whole->is_abandoned && whole->is_abandoned(whole);
}

/* Adds nothing if the request has none of the tower's inputs. */
static bool add_run(struct tower_runs *runs, enum tower tower, struct error *error)
{
    const struct inference *whole = runs->whole;
    size_t first = tower_first_input(tower);
    const struct tensor_signature *names = whole->model->definition->signature.inputs + first;
    struct model *model = whole->model->towers[tower];
    size_t input_count = model->definition->signature.input_count;
    if (!whole->inputs[first].buffer) {
        return input_count == 1 || !whole->inputs[first + 1].buffer ||
               FAIL(error, ERROR_INVALID_ARGUMENT, "input '%s' is missing, though '%s' is given",
                    names[0].name, names[1].name);
    }
    struct inference *run = &runs->items[runs->count++];
    *run = (struct inference){
        .model = model,
        .unwanted_outputs = ~UINT64_C(1),
        .priority = whole->priority,
        .timeout_us = whole->timeout_us,
        .waited_ns = whole->waited_ns,
        .is_displaced = whole->is_displaced,
        .on_done = finish_run,
        .is_abandoned = is_abandoned,
        .context = runs,
        .failure_reason = FAILURE_OTHER,
    };
    memcpy(run->inputs, whole->inputs + first, input_count * sizeof *run->inputs);
    return batch_admit(run, error);
}

struct tower_runs *tower_runs_create(struct inference *whole)
{
    struct error *error = &whole->error;
    struct tower_runs *runs = ALLOCATE(struct tower_runs, 1, error);
    if (!runs) {
        return NULL;
    }
    runs->whole = whole;
    whole->row_count = whole->token_count = 0;
    const struct tensor_signature *inputs = whole->model->definition->signature.inputs;
    if (!add_run(runs, TEXT_TOWER, error) || !add_run(runs, IMAGE_TOWER, error) ||
        (runs->count == 0 &&
         !FAIL(error, ERROR_INVALID_ARGUMENT, "the request has no input: send '%s', '%s' or both",
               inputs[tower_first_input(TEXT_TOWER)].name,
               inputs[tower_first_input(IMAGE_TOWER)].name))) {
        free(runs);
        return NULL;
    }
    atomic_init(&runs->unfinished_count, runs->count);
    return runs;
}

/* Fills whichever of the two outputs of logits has a buffer. */
static void fill_logits(struct match_rule rule, const struct tensor *const *embeddings,
                        const struct tensor *outputs)
{
    const struct tensor *by_image = &outputs[LOGITS_PER_IMAGE];
    const struct tensor *by_text = &outputs[LOGITS_PER_TEXT];
    size_t text_count = (size_t)embeddings[TEXT_TOWER]->shape.dims[0];
    size_t image_count = (size_t)embeddings[IMAGE_TOWER]->shape.dims[0];
    size_t width = (size_t)embeddings[TEXT_TOWER]->shape.dims[1];
    const float *texts = tensor_data(embeddings[TEXT_TOWER]);
    const float *images = tensor_data(embeddings[IMAGE_TOWER]);
    for (size_t text = 0; text < text_count; text++) {
        for (size_t image = 0; image < image_count; image++) {
            float logit = match_logit(rule, texts + text * width, images + image * width, width);
            if (by_image->buffer) {
                ((float *)tensor_data(by_image))[image * text_count + text] = logit;
            }
            if (by_text->buffer) {
                ((float *)tensor_data(by_text))[text * image_count + image] = logit;
            }
        }
    }
}

/* An embedding is NULL if its tower has not run. */
static struct bundle *gather_outputs(struct inference *whole,
                                     const struct tensor *const *embeddings)
{
    struct tensor layouts[TWO_TOWER_OUTPUT_COUNT];
    bool has_both = embeddings[TEXT_TOWER] && embeddings[IMAGE_TOWER];
    for (enum tower tower = 0; tower < TOWER_COUNT; tower++) {
        const struct tensor *own = embeddings[tower];
        size_t logits = tower == TEXT_TOWER ? LOGITS_PER_TEXT : LOGITS_PER_IMAGE;
        layouts[logits] = layouts[TOWER_EMBEDDINGS + tower] = bundle_omitted_layout();
        if (own && inference_wants(whole, TOWER_EMBEDDINGS + tower)) {
            layouts[TOWER_EMBEDDINGS + tower] = tensor_layout(DTYPE_FP32, own->shape);
        }
        if (has_both && inference_wants(whole, logits)) {
            int64_t other_count = embeddings[TOWER_COUNT - 1 - tower]->shape.dims[0];
            layouts[logits] = tensor_layout(DTYPE_FP32, SHAPE(own->shape.dims[0], other_count));
        }
    }
    struct bundle *bundle = bundle_create(host_memory(), layouts, COUNT_OF(layouts), &whole->error);
    if (!bundle) {
        return NULL;
    }
    for (enum tower tower = 0; tower < TOWER_COUNT; tower++) {
        if (embeddings[tower] && inference_wants(whole, TOWER_EMBEDDINGS + tower)) {
            tensor_copy(embeddings[tower], &bundle->outputs[TOWER_EMBEDDINGS + tower]);
        }
    }
    if (has_both) {
        fill_logits(whole->model->definition->match_rule, embeddings, bundle->outputs);
    }
    return bundle;
}

static void add_totals(struct inference *whole, const struct inference *run)
{
    /* The runs wait side by side. */
    if (run->times.queue_ns > whole->times.queue_ns) {
        whole->times.queue_ns = run->times.queue_ns;
    }
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        whole->times.stage_ns[stage] += run->times.stage_ns[stage];
    }
    whole->times.compute_ns += run->times.compute_ns;
    whole->device_ns += run->device_ns;
    whole->row_count += run->row_count;
    whole->token_count += run->token_count;
}

void tower_runs_join(struct tower_runs *runs)
{
    struct inference *whole = runs->whole;
    const struct tensor *embeddings[TOWER_COUNT] = {NULL};
    const struct inference *failed = NULL;
    for (const struct inference *run = runs->items; run < runs->items + runs->count; run++) {
        add_totals(whole, run);
        if (run->outputs) {
            bool is_text = run->model == whole->model->towers[TEXT_TOWER];
            embeddings[is_text ? TEXT_TOWER : IMAGE_TOWER] = run->outputs->outputs;
        } else if (!failed) {
            failed = run;
        }
    }
    if (failed) {
        whole->error = failed->error;
        whole->failure_reason = failed->failure_reason;
    } else {
        whole->outputs = gather_outputs(whole, embeddings);
    }
    if (!whole->outputs) {
        error_attribute(&whole->error, model_device(whole->model));
    }
    for (size_t i = 0; i < runs->count; i++) {
        bundle_release(runs->items[i].outputs);
    }
    free(runs);
}
