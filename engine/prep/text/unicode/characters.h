/* Text as code points, each of which knows its place in the text that the user sent. */
#pragma once

#include "engine/core/text/utf8.h"
#include "engine/prep/text/array.h"
#include "engine/prep/text/tokenizer.h"

/* A view of a character_list. */
struct characters {
    const int32_t *codes;
    const int32_t *origins; /* ascending */
    size_t count;
    /* The text may go on after these characters. A stage that is given such characters passes on
     * only what no continuation could change. */
    bool is_open;
};

/* Starts zeroed. */
struct character_list {
    struct array codes;
    struct array origins;
};

struct character_range {
    size_t start;
    size_t end;
};

/* The slice is never is_open. */
struct characters characters_slice(struct characters characters, size_t start, size_t end);

struct characters character_list_view(const struct character_list *list, bool is_open);

/* Empties the list, and makes room for `capacity` characters. */
bool character_list_reset(struct character_list *list, size_t capacity, struct error *error);

static inline bool character_list_add(struct character_list *list, int32_t code, int32_t origin,
                                      struct error *error)
{
    return ARRAY_ADD(&list->codes, error, int32_t, code) &&
           ARRAY_ADD(&list->origins, error, int32_t, origin);
}

bool character_list_add_all(struct character_list *list, struct characters characters,
                            struct error *error);

bool character_list_add_lowered(struct character_list *list, int32_t code, int32_t origin,
                                struct error *error);

/* Adds valid UTF-8, all with one origin. */
bool character_list_add_text(struct character_list *list, struct span text, int32_t origin,
                             struct error *error);

/* Replaces the list with the code points of valid UTF-8. */
bool character_list_decode(struct character_list *list, struct span text, struct error *error);

void character_list_shorten(struct character_list *list, size_t count);

/* The library aligns a rewritten text with its source by position alone. Until this call, each
 * origin in `list` holds the number of source characters that its character uses up. */
void character_list_align(struct character_list *list, struct characters source);

void character_list_release(struct character_list *list);
