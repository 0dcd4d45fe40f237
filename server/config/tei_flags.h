/* text-embeddings-inference's flags and variables, so that its container's settings start Brine.
 * They count only with --model-id, as the variables have names that other programs use too. */
#pragma once

#include "engine/serving/repository/repository.h"
#include "server/config/command_line.h"
#include "server/config/flag_values.h"

enum {
    TEI_FLAG_COUNT = 28
};

/* The first is --model-id. */
extern const struct flag tei_flags[TEI_FLAG_COUNT];

/* Turns what the flags have set into Brine's own options. */
bool tei_flags_apply(struct options *options, struct error *error);

/* Finds or downloads the model of --model-id, and logs the flags that have no effect. */
bool tei_read_source(const struct options *options, struct source *source, struct region *region,
                     struct error *error);

/* Fails if the loaded model cannot answer as the flags ask. */
bool tei_check_model(const struct options *options, const struct model *model, struct error *error);
