/* A model as OpenAI, text-embeddings-inference and TorchServe describe one. Each function returns a
 * new reference, or NULL for lack of memory. */
#pragma once

#include "engine/prep/prep.h"
#include "engine/serving/repository/repository.h"

#include <jansson.h>

/* OpenAI's model object. */
json_t *metadata_for_openai(const struct repository *repository, const struct model *model);

/* What TEI's /info says of the server. */
struct tei_limits {
    const char *precision; /* as --precision has it */
    int max_request_count;
    int tokenizer_thread_count;
    bool truncates;
};

/* The model's pooling as TEI's /info would name it, or "none". */
const char *tei_pooling_name(const struct prep *prep);

/* TEI's /info, for a model that embeds or classifies text. */
json_t *metadata_for_tei(const struct repository *repository, const struct model *model,
                         struct tei_limits limits);

/* One item of TorchServe's description. */
json_t *metadata_for_torchserve(const struct model *model);

/* A page of TorchServe's list. This sorts `models` by name. */
json_t *metadata_list_for_torchserve(struct model_list *models, size_t first, size_t most_count);
