/* OP_ATTENTION on tensor cores: cuDNN's kernel at TIER_FUSED, and Brine's at TIER_UNFUSED or until
 * cuDNN has built its own. */
#pragma once

#include "engine/backend/cuda/ops/attention_builder.h"
#include "engine/backend/cuda/ops/library_step.h"

/* The state of an implementation of this kind. */
struct attention {
    struct attention_geometry geometry;
    bool suits_tensor_cores;
    struct attention_order *order;   /* NULL below TIER_FUSED */
    const struct cudnn_graph *fused; /* NULL until attention_adopt_fused() finds it built */
    size_t table_bytes;
    size_t table_offset_bytes; /* among the executable's tables; it sets this */
};

extern const struct step_kind attention_kind;

/* Switches to the fused kernel if that has been built. True if this changed anything. */
bool attention_adopt_fused(struct implementation *implementation);

/* Fills in the step's part of `tables` from `inputs`, the host's copy of the arena's start. Returns
 * false if this run's sequences do not suit the fused kernel. */
bool attention_write_tables(const struct attention *attention, const struct placed_step *placed,
                            const char *inputs, char *tables);
