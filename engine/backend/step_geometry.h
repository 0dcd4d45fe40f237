/* A step in the terms that kernels use, for every back end. */
#pragma once

#include "engine/backend/program.h"
#include "engine/graph/ops/op_table.h"
#include "kernels/geometry.h"

/* The step as a call, to ask its operator about. The call points into `inputs`, which this fills.
 */
struct op_call step_op_call(const struct step *step, const struct tensor *inputs[MAX_STEP_INPUTS]);

/* As op_element_count() and op_operation_count(). */
int64_t step_element_count(const struct step *step);
double step_operation_count(const struct step *step);

/* For OP_COPY and OP_ELEMENTWISE. Loops follow the output through memory, and are merged wherever
 * every tensor allows it. */
struct elementwise_geometry step_elementwise_geometry(const struct step *step);

/* For an operator on [batch, channels, spatial...]. */
struct spatial_geometry step_spatial_geometry(const struct step *step);

struct pool_geometry step_pool_geometry(const struct step *step);

struct attention_geometry step_attention_geometry(const struct step *step,
                                                  const struct program *program);

/* `inputs` holds the address of each of the step's inputs, or NULL. */
struct attention_operands step_attention_operands(const void *const *inputs, void *output);

/* For OP_LINEAR and OP_CONVOLUTION, as they are defined. */
double step_multiplication_count(const struct step *step);

/* The length of each dense row, for an operator whose worked axes are innermost. */
int64_t step_row_width(const struct step *step);

/* For OP_TAKE and OP_PUT. */
struct indexed_geometry step_indexed_geometry(const struct step *step);

/* For an operator whose worked axes lie together in its first input. */
struct axis_geometry step_axis_geometry(const struct step *step);

/* `inputs` are the step's operands, on its device. */
struct pooled_rows step_pooled_rows(const struct step *step, const void *const *inputs);

/* For OP_MATMUL and OP_LINEAR. */
struct matmul_geometry step_matmul_geometry(const struct step *step);

/* True of an OP_LINEAR with so few rows and weights that its launch is most of its time. */
bool step_is_small_head(const struct step *step);
