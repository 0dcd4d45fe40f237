/* text-embeddings-inference's /embed_sparse. */
#include "api/tasks/answers/sparse_answer.h"
#include "api/tasks/task_format.h"
#include "api/tasks/text_json.h"
#include "api/wire/request_options.h"
#include "engine/prep/heads/embedding.h"

static const char *const body_keys[] = {"inputs",      "model", "truncate", "truncation_direction",
                                        "prompt_name", NULL};

static bool read_request(struct task_request *request, const struct prep *prep, struct error *error)
{
    (void)prep;
    struct json_field root = JSON_REQUEST(request->root, error);
    const json_t *texts = json_get(root, "inputs").value;
    if (!json_is_string(texts) && !json_is_array(texts)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'inputs' must be a string or a list of them");
    }
    bool may_truncate = text_json_may_truncate(root);
    return json_is_sound(root) && request_options_check(root.value, body_keys, "the body", error) &&
           (json_is_string(texts) || text_json_check_count(texts, "inputs", error)) &&
           text_json_choose_prompt(&request->prediction, root.value, error) &&
           text_json_add_all(&request->prediction, NULL, texts, "input", may_truncate, error);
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
