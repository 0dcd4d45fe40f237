/* Tokenizes a text or a pair inside a chat template, as sentence-transformers does for a model
 * whose modality_config has "message". */
#pragma once

#include "engine/prep/text/tokenizer.h"

struct chat_layout;

/* The template that transformers would use, in `region`. */
bool chat_template_find(const struct model_files *files, const struct sentence_settings *settings,
                        struct region *region, struct span *template, struct error *error);

/* For a classifier that has no modules.json. Fails if its template is made for pairs, which a
 * CrossEncoder would then use and transformers' pipelines would not. */
bool chat_template_check_unneeded(const struct model_files *files, struct error *error);

/* The layout with one prompt, which may be empty. It lives in `region`, and borrows the prompt. */
const struct chat_layout *chat_layout_create(struct span template, struct span prompt,
                                             const struct sentence_settings *settings,
                                             const struct tokenizer *tokenizer,
                                             struct region *region, struct error *error);

/* As tokenizer_encode(). A conversation that is cut keeps the template's last tokens. */
bool chat_layout_encode(const struct chat_layout *layout, const struct tokenizer *tokenizer,
                        struct span first, const struct span *second, int64_t max_token_count,
                        struct encoding *encoding, struct error *error);
