/* text-embeddings-inference's POST /, which is the route for the model's own task. Hugging Face's
 * clients post there, as they add nothing to the URL that they are given. */
#include "api/tasks/task_format.h"

extern const struct task_format classify_format, embed_format, embed_sparse_format, rerank_format,
    similarity_format;

static bool has_own_task(const struct prep *prep)
{
    return prep_embeds_text(prep) || prep_gives_sparse_vectors(prep) || prep_classifies_text(prep);
}

static const struct task_format *choose_format(const struct prep *prep, const json_t *root)
{
    if (prep_embeds_text(prep)) {
        return json_is_object(json_object_get(root, "inputs")) ? &similarity_format : &embed_format;
    }
    if (prep_gives_sparse_vectors(prep)) {
        return &embed_sparse_format;
    }
    return prep_can_rerank(prep) && !json_object_get(root, "inputs") ? &rerank_format
                                                                     : &classify_format;
}

const struct task_format own_task_format = {
    .fits = has_own_task,
    .model_kind = "text embedding model, classifier or reranker",
    .choose = choose_format,
};
