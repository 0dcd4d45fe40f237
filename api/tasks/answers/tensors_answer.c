/* The outputs of a model of no known task, by name, each nested like its shape. */
#include "api/tasks/answers/answer_format.h"

static void write_tensors(const struct answer_request *request, const struct task_input *input,
                          const struct prediction_item *item, struct json_writer *json)
{
    (void)input;
    const struct model_signature *signature = &request->prediction->prep->definition->signature;
    json_put(json, "{");
    for (size_t i = 0; i < signature->output_count; i++) {
        json_put(json, i > 0 ? "," : "");
        json_put_string(json, signature->outputs[i].name);
        json_put(json, ":");
        json_put_nested(json, &item->outputs->outputs[i]);
    }
    json_put(json, "}");
}

const struct answer_format tensors_answer = {
    .output = GIVES_TENSORS_ONLY,
    .pair_key = "text_pair",
    .write = write_tensors,
};
