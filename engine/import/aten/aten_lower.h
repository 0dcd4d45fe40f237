/* From an ATen program to the IR. */
#pragma once

#include "engine/graph/builder.h"
#include "engine/import/aten/aten_program.h"
#include "engine/model/model_definition.h"

/* One of the graph's inputs. */
struct aten_input {
    /* From build_input(); or a constant of any dtype and strides, whose layout has been checked; or
     * NULL for a Python value that is fixed, which no call refers to. */
    struct value *value;
    /* For a request's tensor: its dtype, and the example's shape. Every float type is FP32. */
    struct tensor sample;
    const char *stored_name; /* for a constant: "encoder.norm.running_mean" */
    enum dtype saved_dtype;  /* for an FP32 constant: the type that it was widened from, if any */
};

struct aten_output {
    struct value *value; /* a number becomes a scalar, and None is NULL */
    bool is_misdeclared; /* PyTorch is known to have declared its shape wrongly */
};

/* `inputs` has an item for each of the graph's inputs, and `outputs` has room for each of its
 * outputs. Refuses a graph that has operators which Brine lacks, naming them all, and one that
 * trains or changes a stored tensor. May add notes to the definition and narrow its size rules. */
void aten_lower_graph(struct builder *ir, struct model_definition *definition,
                      const struct aten_graph *graph, const struct aten_input *inputs,
                      struct aten_output *outputs);
