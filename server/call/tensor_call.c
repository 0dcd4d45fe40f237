#include "server/call/tensor_call.h"

#include <stdlib.h>

enum {
    QUICK_PRINTED_COUNT = 4096
};

void tensor_call_take_request(struct call *call)
{
    struct infer_request *request = call->handler_state;
    struct inference *inference = &call->inference;
    byte_builder_release(&call->body);
    for (size_t i = 0; i < MAX_MODEL_INPUTS; i++) {
        inference->inputs[i] = request->inputs[i];
        request->inputs[i].buffer = NULL;
    }
    inference->unwanted_outputs = UINT64_MAX;
    for (size_t i = 0; i < request->output_count; i++) {
        inference->unwanted_outputs &= ~(UINT64_C(1) << request->outputs[i].index);
    }
    inference->timeout_us = request->timeout_us;
    inference->priority = request->priority;
}

struct infer_result tensor_call_result(const struct call *call)
{
    const struct model *model = call->inference.model;
    const struct model_definition *definition = model->definition;
    return (struct infer_result){
        .model_name = model->name,
        .model_version = model->version,
        .signature = &definition->signature,
        .request = call->handler_state,
        .outputs = call->inference.outputs,
        .is_batched = model->batching.max_batch_size > 0,
        .labels = definition->labels,
        .label_count = definition->label_count,
    };
}

bool tensor_call_is_quick_to_write(const struct call *call)
{
    struct infer_result result = tensor_call_result(call);
    return infer_result_printed_count(&result) <= QUICK_PRINTED_COUNT;
}

void tensor_call_release(void *request)
{
    infer_request_release(request);
    free(request);
}
