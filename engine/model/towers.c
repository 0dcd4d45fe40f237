#include "engine/model/towers.h"

float match_logit(struct match_rule rule, const float *text, const float *image, size_t width)
{
    /* The compiler can keep separate sums in one vector. */
    enum {
        SUM_COUNT = 16
    };
    float sums[SUM_COUNT] = {0};
    size_t done_count = 0;
    for (; done_count + SUM_COUNT <= width; done_count += SUM_COUNT) {
        for (size_t i = 0; i < SUM_COUNT; i++) {
            sums[i] += text[done_count + i] * image[done_count + i];
        }
    }
    float cosine = 0;
    for (size_t i = 0; i < SUM_COUNT; i++) {
        cosine += sums[i];
    }
    for (size_t i = done_count; i < width; i++) {
        cosine += text[i] * image[i];
    }
    return rule.scale * cosine + rule.bias;
}
