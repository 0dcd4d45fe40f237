/* Decodes base64 (RFC 4648) in either alphabet, with or without padding and line breaks. */
#pragma once

#include "engine/core/text/span.h"

/* Set `bytes` to room for three quarters of the text, and zero the rest. */
struct base64_decoder {
    uint8_t *bytes;
    size_t size_bytes; /* decoded so far */
    uint32_t bits;
    int bit_count;
    bool is_padded;
};

/* Takes the next piece of the text. False for a byte that has no place there. */
bool base64_decode(struct base64_decoder *decoder, struct span text);
