/* Works a Jinja chat template out once, for a conversation whose texts are not yet known.
 * Rerankers' templates only arrange those texts, so the result is a list of pieces. A template that
 * does more, such as loop, is refused. */
#pragma once

#include "engine/core/region.h"
#include "engine/core/text/span.h"

/* As sentence-transformers makes it: a system message if there is a prompt, and then either a query
 * and a document, or one message of the user's. */
struct conversation {
    struct span prompt;
    bool is_pair;
    bool has_typed_parts; /* a message's content is [{"type": "text", "text": ...}] */
    bool adds_generation_prompt;
};

enum piece_kind {
    PIECE_FIXED,
    PIECE_FIRST_TEXT,
    PIECE_SECOND_TEXT,
};

struct chat_piece {
    enum piece_kind kind;
    struct span fixed_text;
};

enum {
    MAX_CHAT_PIECES = 64
};

struct chat_pieces {
    struct chat_piece items[MAX_CHAT_PIECES];
    size_t count;
};

/* The pieces borrow the prompt, and otherwise live in `region`. */
bool chat_template_arrange(struct span template, struct conversation conversation,
                           struct region *region, struct chat_pieces *pieces, struct error *error);
