#include "engine/core/text/base64.h"

enum {
    NO_DIGIT = -1
};

/* A branch on each byte's class would be mispredicted most of the time. */
static int digit_value(uint8_t byte)
{
    return NO_DIGIT + (byte >= 'A' && byte <= 'Z') * (byte - 'A' + 1) +
           (byte >= 'a' && byte <= 'z') * (byte - 'a' + 27) +
           (byte >= '0' && byte <= '9') * (byte - '0' + 53) + ((byte == '+') | (byte == '-')) * 63 +
           ((byte == '/') | (byte == '_')) * 64;
}

bool base64_decode(struct base64_decoder *decoder, struct span text)
{
    struct base64_decoder state = *decoder;
    for (size_t i = 0; i < text.size_bytes; i++) {
        uint8_t byte = span_unsigned(text)[i];
        int value = digit_value(byte);
        if (value != NO_DIGIT && !state.is_padded) {
            state.bits = state.bits << 6 | (uint32_t)value;
            state.bit_count += 6;
        } else if (byte == '=') {
            state.is_padded = true;
        } else if (byte != '\n' && byte != '\r') {
            return false;
        }
        if (state.bit_count >= 8) {
            state.bit_count -= 8;
            state.bytes[state.size_bytes++] = (uint8_t)(state.bits >> state.bit_count);
        }
    }
    *decoder = state;
    return true;
}
