#include "engine/backend/cuda/ops/library_step.h"

#include "engine/core/allocate.h"
#include "engine/core/hash.h"

#include <inttypes.h>
#include <stdlib.h>

/* Layers have the same key if they differ only in their weights' values and their inputs' shapes.
 */
static uint64_t layer_key(const struct placed_step *placed)
{
    const struct step *step = placed->step;
    uint64_t hash = hash_number(EMPTY_HASH, step->op);
    if (!op_is_gemm(step->op)) {
        return hash;
    }
    const struct gemm_args *args = &step->args.gemm;
    hash = hash_shape(hash, &step->inputs[GEMM_WEIGHT].tensor.shape);
    for (int axis = 0; axis < args->window.rank; axis++) {
        hash = hash_number(hash, args->window.stride[axis]);
        hash = hash_number(hash, args->window.dilation[axis]);
        hash = hash_number(hash, args->window.pad_before[axis]);
        hash = hash_number(hash, args->window.pad_after[axis]);
    }
    hash = hash_number(hash, args->activation.kind);
    hash = hash_number(hash, step_has_input(step, GEMM_BIAS));
    return hash_number(hash, step_has_input(step, GEMM_RESIDUAL));
}

static uint64_t problem_key(const struct placed_step *placed)
{
    const struct step *step = placed->step;
    return hash_shape(hash_shape(layer_key(placed), &step->inputs[0].tensor.shape),
                      &step->output.tensor.shape);
}

uint64_t timing_key(const struct placed_step *placed, const struct recipe *recipe)
{
    uint64_t hash = hash_number(hash_number(problem_key(placed), recipe->tier), recipe->is_split);
    return hash_bytes(hash, recipe->engines.excluded,
                      (size_t)recipe->engines.excluded_count * sizeof *recipe->engines.excluded);
}

/* Moves down to the first tier that the kind offers for the step. */
static void settle(struct recipe *recipe, const struct cuda_device *device,
                   const struct placed_step *placed)
{
    while (recipe->tier < TIER_OWN && !step_kind_of(placed->step)->offers(device, placed, recipe)) {
        *recipe = (struct recipe){.tier = recipe->tier + 1, .is_split = recipe->is_split};
    }
}

static void take_timed_rank(struct recipe *recipe, struct backend_weights *weights,
                            const struct placed_step *placed)
{
    if (step_kind_of(placed->step)->is_timed) {
        recipe->engines.rank = choices_get(&weights->choices, timing_key(placed, recipe)).rank;
    }
}

struct recipe recipe_for(struct backend_weights *weights, const struct placed_step *placed,
                         bool splits_products)
{
    const struct choice known[] = {choices_get(&weights->choices, layer_key(placed)),
                                   choices_get(&weights->choices, problem_key(placed))};
    struct recipe recipe = {
        .tier = known[0].tier > known[1].tier ? known[0].tier : known[1].tier,
        .is_split = splits_products && !known[0].fallback_count && !known[1].fallback_count,
    };
    if (recipe.is_split) {
        settle(&recipe, weights->device, placed);
        if (recipe.tier == TIER_OWN) {
            recipe = (struct recipe){.tier = TIER_FUSED};
        }
    }
    settle(&recipe, weights->device, placed);
    for (size_t k = 0; k < COUNT_OF(known); k++) {
        for (int i = 0; known[k].tier == recipe.tier && i < known[k].excluded_count; i++) {
            recipe.engines.excluded[recipe.engines.excluded_count++] = known[k].excluded_engines[i];
        }
    }
    take_timed_rank(&recipe, weights, placed);
    recipe.fallback_count = known[0].fallback_count + known[1].fallback_count;
    return recipe;
}

bool implementation_try(struct implementation *implementation, const struct cuda_worker *worker,
                        const struct placed_step *placed, struct recipe recipe, struct error *error)
{
    *implementation = (struct implementation){.recipe = recipe};
    if (recipe.tier == TIER_OWN) {
        return true;
    }
    const struct step_kind *kind = step_kind_of(placed->step);
    implementation->state = allocate_at(1, kind->state_bytes, HERE, error);
    if (!implementation->state || !kind->prepare(implementation, worker, placed, error)) {
        implementation_release(implementation, placed->step);
        return false;
    }
    return true;
}

void implementation_release(struct implementation *implementation, const struct step *step)
{
    if (implementation->state) {
        step_kind_of(step)->release(implementation->state);
        free(implementation->state);
        *implementation = (struct implementation){0};
    }
}

bool implementation_enqueue(const struct implementation *implementation,
                            const struct step_call *call, struct error *error)
{
    return implementation->state ? step_kind_of(call->step)->enqueue(implementation, call, error)
                                 : own_kernel_enqueue(call, error);
}

static const char *describe_tier(const struct recipe *recipe)
{
    if (recipe->is_split) {
        return "split";
    }
    return recipe->tier == TIER_FUSED ? "fused" : "unfused";
}

/* Reports a refusal once for each layer, as it comes again at every shape. */
static void report_refusal(struct backend_weights *weights, const struct placed_step *placed,
                           const struct recipe *recipe, struct error *refusal)
{
    struct choice choice =
        choices_get(&weights->choices, hash_number(layer_key(placed), recipe->tier));
    if (choice.fallback_count++ == 0) {
        error_add_context(refusal, "%s (%s)", placed->step->name, describe_tier(recipe));
        device_report_fallback(weights->device, refusal);
        choices_set(&weights->choices, &choice, refusal);
    }
}

/* A lack of workspace fails the load, so that the limit gets raised. Brine's own kernel would hide
 * it, and be much slower. */
static bool stops_the_search(const struct cuda_worker *worker, const struct recipe *recipe,
                             const struct error *error)
{
    device_recover(worker->device, worker->stream);
    return error->code == ERROR_ALLOCATION_FAILED || error->code == ERROR_TOO_LARGE ||
           atomic_load(&worker->device->base.has_failed) ||
           (error->code == ERROR_WORKSPACE_REQUIRED && recipe->tier == TIER_UNFUSED &&
            !recipe->is_split);
}

bool implementation_prepare(struct implementation *implementation, struct backend_weights *weights,
                            const struct cuda_worker *worker, const struct placed_step *placed,
                            struct recipe recipe, struct error *error)
{
    while (!implementation_try(implementation, worker, placed, recipe, error)) {
        if (stops_the_search(worker, &recipe, error)) {
            return false;
        }
        if (recipe.engines.rank > 0) {
            recipe.engines.rank = 0;
            continue;
        }
        if (!recipe.is_split && error->code != ERROR_WORKSPACE_REQUIRED) {
            report_refusal(weights, placed, &recipe, error);
        }
        recipe = (struct recipe){.tier = recipe.tier + 1, .is_split = recipe.is_split};
        settle(&recipe, worker->device, placed);
        take_timed_rank(&recipe, weights, placed);
        if (recipe.is_split && recipe.tier == TIER_OWN) {
            recipe = recipe_for(weights, placed, false);
        }
    }
    return true;
}

static void rule_out(struct choice *choice, const struct implementation *implementation,
                     const struct step_kind *kind)
{
    enum tier tier = implementation->recipe.tier;
    if (choice->tier != tier) {
        choice->excluded_count = 0;
    }
    if (kind->has_one_engine || choice->excluded_count == MAX_EXCLUDED_ENGINES) {
        choice->tier = (uint8_t)(tier + 1);
        choice->excluded_count = 0;
    } else {
        choice->tier = (uint8_t)tier;
        choice->excluded_engines[choice->excluded_count++] = implementation->engine;
    }
}

bool implementation_demote(const struct implementation *implementation,
                           struct backend_weights *weights, const struct placed_step *placed,
                           enum demotion_scope scope, struct error *error)
{
    const struct step_kind *kind = step_kind_of(placed->step);
    struct choice choice = choices_get(
        &weights->choices, scope == DEMOTE_AT_THIS_SHAPE ? problem_key(placed) : layer_key(placed));
    choice.fallback_count++; /* which is enough to stop it being split */
    if (!implementation->recipe.is_split && choice.tier <= implementation->recipe.tier) {
        rule_out(&choice, implementation, kind);
    }
    if (implementation->engine == OWN_ENGINE) {
        error_add_context(error, "%s (Brine's fast kernel)", placed->step->name);
    } else {
        error_add_context(error, "%s (%s, %s %" PRId64 ")", placed->step->name,
                          describe_tier(&implementation->recipe), kind->engine_noun,
                          implementation->engine);
    }
    device_report_fallback(weights->device, error);
    return choices_set(&weights->choices, &choice, error);
}

bool implementation_unfuse(struct backend_weights *weights, const struct placed_step *placed,
                           struct error *error)
{
    struct choice choice = choices_get(&weights->choices, layer_key(placed));
    if (choice.tier > TIER_FUSED) {
        return true;
    }
    choice.tier = TIER_UNFUSED;
    choice.excluded_count = 0;
    return choices_set(&weights->choices, &choice, error);
}
