/* The tensors and the varying numbers of an evaluation, and what Python may ask of them at load. */
#pragma once

#include "engine/import/aten/symbols.h"
#include "engine/import/torchscript/evaluation.h"

/* A variable that has no value yet, with memory of its own. NULL on failure. */
struct graph_operand *new_operand(struct evaluation *evaluation, enum aten_variable_type type,
                                  enum dtype dtype);

/* A tensor, or a number. One that is the same for all requests is returned as a plain number. */
struct datum datum_of_operand(struct evaluation *evaluation, struct graph_operand *operand);

/* The same for a value that was built directly. A tensor is taken to be row-major. */
struct datum datum_of_value(struct evaluation *evaluation, struct value *value,
                            enum aten_variable_type type, enum dtype dtype);

struct datum stored_operand(struct evaluation *evaluation, const struct tensor *tensor,
                            const char *name);

/* Its symbol, once it is ready to be read. NULL on failure. */
struct symbol *use_operand(struct evaluation *evaluation, struct graph_operand *operand);

/* A tensor's present value, or a number as a scalar. NULL on failure. */
struct value *value_of_datum(struct evaluation *evaluation, struct datum datum);

/* These fail if the number varies, and then ask for the axes that it depends on to be fixed. */
int64_t fixed_integer(struct evaluation *evaluation, struct datum number);
struct datum fixed_number(struct evaluation *evaluation, struct datum number);

/* The condition of a branch. One that varies with sizes is decided for the sample, and the graph
 * refuses the requests that would decide it otherwise. One that depends on elements is refused. */
bool decide_truth(struct evaluation *evaluation, struct datum condition);

/* Has the graph refuse the requests for which a varying condition is not `wanted`. Returns `wanted`
 * unless the sample is such a request. */
bool assert_truth(struct evaluation *evaluation, struct datum condition, bool wanted);

/* The sample's value of a number that varies with sizes. The graph refuses any other. */
int64_t guard_integer(struct evaluation *evaluation, struct datum number);
