/* sentence-transformers' StaticEmbedding, which model2vec saves too: a text's vector is the mean of
 * its tokens' rows in one table. Only modules.json tells such weights from any other table. */
#pragma once

#include "engine/import/importer.h"

void build_static_embedding(struct importer *importer);
