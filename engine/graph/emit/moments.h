/* The steps of group and instance norms, which have no operator. These functions need a tracer. */
#pragma once

#include "engine/graph/emit/shapes.h"

struct value *emit_inverse_deviation(struct builder *ir, struct value *variance, double epsilon);

/* Gives `x` a mean of 0 and a variance of 1 over a bit set of axes. Unless `group_count` is NULL,
 * the channels on axis 1 form that many groups, and each group shares its mean and variance. */
struct value *emit_standardise(struct builder *ir, struct value *x, unsigned axes,
                               struct value *group_count, double epsilon);

/* The weight and bias lie along axis 1. Either may be NULL. */
struct value *emit_scale_channels(struct builder *ir, struct value *x, struct value *weight,
                                  struct value *bias);
