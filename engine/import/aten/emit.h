/* Adds nodes to the IR, checking each against the samples and folding those of constants. */
#pragma once

#include "engine/import/aten/aten.h"

#define EMIT(aten, op, args, ...)                               \
    emit((aten), (op), (args), (struct value *[]){__VA_ARGS__}, \
         sizeof((struct value *[]){__VA_ARGS__}) / sizeof(struct value *))

struct value *emit(struct aten *aten, enum op_kind op, union op_args args,
                   struct value *const *inputs, size_t input_count);

/* For a value that was made without emit(). Shares the sample's buffer, if it has one. */
bool trace_value(struct aten *aten, struct value *value, const struct tensor *sample);

/* Scalar constants: INT64, and any dtype. */
struct value *integer(struct aten *aten, int64_t value);
struct value *number(struct aten *aten, enum dtype dtype, double value);

/* These accept NULL, which is taken for an FP32 scalar. */
int rank_of(const struct aten *aten, const struct value *x);
enum dtype dtype_of(const struct aten *aten, const struct value *x);
struct shape sample_shape(const struct aten *aten, const struct value *x);

/* An axis of `rank` that may count from the end, as an index. As in PyTorch, a scalar has one. */
int resolve_axis(struct aten *aten, int64_t axis, int rank);

/* An INT64 scalar. It is a constant wherever the archive shows that it cannot vary. */
struct value *size_of(struct aten *aten, struct value *x, int64_t axis);

/* Whether the inputs' shapes decide its elements, so that planning knows them. */
bool follows_from_shapes(const struct aten *aten, const struct value *x);

/* Refuses the requests for which any of a BOOL tensor is false. `what` it says goes in the error.
 */
void require(struct aten *aten, struct value *condition, const char *what);

/* True if `x` is a constant scalar equal to `wanted`. */
bool is_exactly(const struct value *x, double wanted);

/* The value of an integer that must be a constant; `what` names it in the refusal. */
int64_t fixed_integer(struct aten *aten, const struct value *x, const char *what);
