/* The attention of a Swin's layers, with its bias by the distance between two tokens. */
#pragma once

#include "engine/import/families/swin/swin.h"

/* What the layers of one stage share. */
struct window_attention {
    const struct swin *swin;
    const struct swin_stage *stage;
    struct windows windows[2]; /* of the even layers, and of the odd ones */
    struct value *distances;   /* INT64 [1, area * area] */
};

/* Makes the transformer's layers attend within windows. It borrows `attention`. */
void window_attention_begin(struct window_attention *attention, struct transformer *transformer,
                            struct token_grid grid);
