/* CLIP and SigLIP have two towers, which embed texts and images in one space. Each tower is a model
 * of its own, with its own graph, weights and batches. The whole model has only a signature. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum tower {
    TEXT_TOWER,
    IMAGE_TOWER,
    TOWER_COUNT,
};

/* The whole model's inputs are the text tower's two, and then the image tower's one. */
static inline size_t tower_first_input(enum tower tower)
{
    return tower == TEXT_TOWER ? 0 : 2;
}

/* These are the whole model's outputs. */
enum {
    LOGITS_PER_IMAGE, /* [images, texts] */
    LOGITS_PER_TEXT,  /* [texts, images] */
    TOWER_EMBEDDINGS, /* plus an enum tower: that tower's first output, whose rows have length 1 */
    TWO_TOWER_OUTPUT_COUNT = TOWER_EMBEDDINGS + TOWER_COUNT,
};

/* How well a text fits an image: the logit is scale * cosine + bias. */
struct match_rule {
    float scale;
    float bias;
    bool judges_texts_apart; /* a logit goes through a sigmoid, and not a softmax over the texts */
};

/* Takes two embeddings of length 1. */
float match_logit(struct match_rule rule, const float *text, const float *image, size_t width);
