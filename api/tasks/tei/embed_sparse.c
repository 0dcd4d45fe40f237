/* text-embeddings-inference's /embed_sparse. */
#include "api/tasks/answers/sparse_answer.h"
#include "api/tasks/task_texts.h"
#include "api/wire/request_options.h"
#include "engine/prep/heads/embedding.h"

static const char *const body_keys[] = {"inputs",      "model", "truncate", "truncation_direction",
                                        "prompt_name", NULL};

static bool read_request(struct task_request *request, const struct prep *prep, struct error *error)
{
    (void)prep;
    return request_options_check(request->root, body_keys, "the body", error) &&
           task_read_text_options(request, JSON_REQUEST(request->root, error)) &&
           task_add_inputs(request, "inputs", error);
}

static bool drop_zeros(const struct task_request *request, struct prediction_item *item,
                       struct error *error)
{
    return embedding_drop_zeros(request->prediction.prep, item, error);
}

static void write_reply(const struct task_request *request, struct json_writer *json)
{
    for (size_t i = 0; i < request->prediction.item_count; i++) {
        json_put(json, i > 0 ? "," : "[");
        json_put_sparse(json, &request->prediction.items[i]);
    }
    json_put(json, "]");
}

const struct task_format embed_sparse_format = {
    .fits = prep_gives_sparse_vectors,
    .model_kind = "sparse embedding model",
    .read = read_request,
    .reduce = drop_zeros,
    .write = write_reply,
};
