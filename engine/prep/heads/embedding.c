/* The output is one vector for each item, which the client gets as it is. */
#include "engine/prep/stages.h"

#include <sys/param.h>

static const char *load_embedding(struct prep *prep, struct prep_source source, struct error *error)
{
    (void)error;
    int64_t kept_count =
        sentence_settings_of(source.files, source.definition)->kept_dimension_count;
    if (prep->input == TAKES_TEXT && kept_count > 0) {
        prep->kept_width = MIN(prep->width, kept_count);
    }
    return "embeddings";
}

const struct head embedding_head = {
    .name = "embedding", .reads_vectors = true, .load = load_embedding};
