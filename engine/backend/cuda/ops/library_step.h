/* The steps that cuBLASLt or cuDNN runs. Each has a ladder of implementations: the library's
 * engines with fusion, then without, then a kernel of ours. One that is refused, or found wrong,
 * gives way to the next. */
#pragma once

#include "engine/backend/cuda/device/device_weights.h"
#include "engine/backend/cuda/ops/own_kernels.h"

/* How to prepare a step. */
struct recipe {
    enum tier tier;
    bool is_split;
    struct engine_choice engines;
    int fallback_count; /* of the demotions that led to it */
};

enum {
    OWN_ENGINE = -1 /* a fast kernel of ours, which stands above TIER_OWN so that it can give way */
};

struct implementation {
    struct recipe recipe;
    int64_t engine; /* the library's number for it, or OWN_ENGINE */
    enum weight_form weight_form;
    size_t scratch_bytes;
    void *state; /* the kind's; NULL at TIER_OWN */
};

/* What differs between the kinds. None of these is called for TIER_OWN. */
struct step_kind {
    const char *engine_noun; /* "cuDNN engine" */
    size_t state_bytes;
    bool has_one_engine;
    bool is_timed;

    /* False if the recipe does not suit the step, or would repeat a plainer one. */
    bool (*offers)(const struct cuda_device *device, const struct placed_step *placed,
                   const struct recipe *recipe);
    /* Follows the implementation's recipe, and fills in the rest. The state starts zeroed. */
    bool (*prepare)(struct implementation *implementation, const struct cuda_worker *worker,
                    const struct placed_step *placed, struct error *error);
    bool (*enqueue)(const struct implementation *implementation, const struct step_call *call,
                    struct error *error);
    /* Also after a failure to prepare. */
    void (*release)(void *state);
    /* True if what was prepared for one step serves the other. NULL if nothing is shared. */
    bool (*can_share)(const struct placed_step *left, const struct placed_step *right);
};

/* What the model's choices say of the step now. */
struct recipe recipe_for(struct backend_weights *weights, const struct placed_step *placed,
                         bool splits_products);

/* Takes the first implementation, from the recipe's down, that can be prepared. */
bool implementation_prepare(struct implementation *implementation, struct backend_weights *weights,
                            const struct cuda_worker *worker, const struct placed_step *placed,
                            struct recipe recipe, struct error *error);

/* Prepares exactly the recipe's implementation, with no fallback. */
bool implementation_try(struct implementation *implementation, const struct cuda_worker *worker,
                        const struct placed_step *placed, struct recipe recipe,
                        struct error *error);

bool implementation_enqueue(const struct implementation *implementation,
                            const struct step_call *call, struct error *error);

/* Leaves it zeroed, as a failure to prepare does. */
void implementation_release(struct implementation *implementation, const struct step *step);

/* A refusal rules an engine out at one shape. A wrong answer rules it out for that layer at every
 * shape. */
enum demotion_scope {
    DEMOTE_AT_THIS_SHAPE,
    DEMOTE_AT_EVERY_SHAPE,
};

/* Rules out an implementation above TIER_OWN, for the reason in `error`, and reports that. */
bool implementation_demote(const struct implementation *implementation,
                           struct backend_weights *weights, const struct placed_step *placed,
                           enum demotion_scope scope, struct error *error);

/* Keeps the layer from TIER_FUSED at every shape. */
bool implementation_unfuse(struct backend_weights *weights, const struct placed_step *placed,
                           struct error *error);

/* The key of the choice that holds the fastest engine for a recipe. */
uint64_t timing_key(const struct placed_step *placed, const struct recipe *recipe);
