/* An input's elements as an InferTensorContents, which has a list for each kind of number. */
#pragma once

#include "api/grpc/proto_wire.h"
#include "api/tensor_json/input_data.h"

/* Reads each field of `input` that has this number as one part of the contents. `holder` and
 * `tensor` are as for input_from_binary(). */
bool typed_contents_read(const struct input_layout *layout, struct span input, uint32_t number,
                         struct buffer *holder, struct tensor *tensor, struct error *error);
