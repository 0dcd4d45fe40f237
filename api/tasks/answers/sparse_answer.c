#include "api/tasks/answers/sparse_answer.h"

#include "api/tasks/answers/answer_format.h"
#include "engine/prep/heads/embedding.h"

void json_put_sparse(struct json_writer *json, const struct prediction_item *item)
{
    const struct tensor *indices = &item->outputs->outputs[SPARSE_INDICES];
    json_put(json, "[");
    for (int64_t i = 0; i < indices->shape.dims[0]; i++) {
        json_put_format(json, "%s{\"index\":%d,\"value\":", i > 0 ? "," : "",
                        ((const int32_t *)tensor_data(indices))[i]);
        json_put_float(json, item_floats(item, SPARSE_VALUES)[i]);
        json_put(json, "}");
    }
    json_put(json, "]");
}

static bool drop_zeros(const struct answer_request *request, struct prediction_item *item,
                       struct error *error)
{
    return embedding_drop_zeros(request->prediction->prep, item, error);
}

static void write_sparse(const struct answer_request *request, const struct task_input *input,
                         const struct prediction_item *item, struct json_writer *json)
{
    (void)request;
    (void)input;
    json_put_sparse(json, item);
}

const struct answer_format sparse_answer = {
    .output = GIVES_SPARSE_EMBEDDING,
    .reduce = drop_zeros,
    .write = write_sparse,
};
