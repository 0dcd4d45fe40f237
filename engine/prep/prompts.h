/* sentence-transformers' prompts: texts that go before each input, chosen by name. */
#pragma once

#include "engine/prep/text/tokenizer.h"

struct prompt {
    const char *name;
    struct span text;
    int64_t unpooled_token_count;          /* at the start of each input */
    const struct chat_layout *chat_layout; /* NULL, or it places the prompt */
};

/* Starts zeroed. */
struct prompts {
    struct prompt *items;
    size_t count;
    const char *default_name; /* or NULL */
    struct prompt none;
};

/* The prompts live in `region`. */
bool prompts_read(struct prompts *prompts, const struct sentence_settings *settings,
                  const struct tokenizer *tokenizer, int64_t max_token_count, struct region *region,
                  struct error *error);

/* Does nothing unless the settings ask for a chat template. Call it after prompts_read(). */
bool prompts_lay_out_chats(struct prompts *prompts, const struct model_files *files,
                           const struct sentence_settings *settings,
                           const struct tokenizer *tokenizer, struct region *region,
                           struct error *error);

/* A NULL name finds the default prompt, which is empty for a model that has none. */
bool prompts_find(const struct prompts *prompts, const char *name, struct prompt *prompt,
                  struct error *error);
