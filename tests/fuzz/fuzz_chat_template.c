/* A chat template, arranged for each kind of conversation. */
#include "engine/prep/chat/chat_template.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    uint8_t *template = exact_copy(data, size_bytes);
    for (unsigned kind = 0; kind < 8; kind++) {
        struct conversation conversation = {kind & 1 ? SPAN("a") : SPAN(""), kind & 2, kind & 4,
                                            kind & 1};
        struct region region = {0};
        struct chat_pieces pieces;
        struct error error = {0};
        if (chat_template_arrange(span_at(template, size_bytes), conversation, &region, &pieces,
                                  &error)) {
            for (size_t i = 0; i < pieces.count; i++) {
                REQUIRE(pieces.items[i].fixed_text.size_bytes <= size_bytes);
                REQUIRE(conversation.is_pair || pieces.items[i].kind != PIECE_SECOND_TEXT);
            }
        } else {
            require_refusal(&error);
        }
        region_release(&region);
    }
    free(template);
    return 0;
}
