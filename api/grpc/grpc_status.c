#include "api/grpc/grpc_status.h"

#include "api/wire/number_text.h"
#include "engine/core/system/host.h"
#include "engine/core/text/utf8.h"

#include <stdio.h>

enum grpc_status error_grpc_status(enum error_code code)
{
    static const enum grpc_status statuses[ERROR_CODE_COUNT] = {
        [ERROR_INVALID_DIMENSION] = GRPC_INVALID_ARGUMENT,
        [ERROR_BUFFER_TOO_SMALL] = GRPC_INVALID_ARGUMENT,
        [ERROR_INVALID_ARGUMENT] = GRPC_INVALID_ARGUMENT,
        [ERROR_INVALID_OUTPUT] = GRPC_INVALID_ARGUMENT,
        [ERROR_UNAUTHORIZED] = GRPC_UNAUTHENTICATED,
        [ERROR_NOT_FOUND] = GRPC_NOT_FOUND,
        [ERROR_METHOD_NOT_ALLOWED] = GRPC_UNIMPLEMENTED,
        [ERROR_UNSUPPORTED_OPERATION] = GRPC_UNIMPLEMENTED,
        [ERROR_INVALID_LAYOUT] = GRPC_FAILED_PRECONDITION,
        [ERROR_INVALID_CHECKPOINT] = GRPC_FAILED_PRECONDITION,
        [ERROR_TOO_LARGE] = GRPC_RESOURCE_EXHAUSTED,
        [ERROR_ALLOCATION_FAILED] = GRPC_RESOURCE_EXHAUSTED,
        [ERROR_WORKSPACE_REQUIRED] = GRPC_RESOURCE_EXHAUSTED,
        [ERROR_INVALID_STATE] = GRPC_UNAVAILABLE,
        [ERROR_OVERLOADED] = GRPC_UNAVAILABLE,
        [ERROR_DEADLINE_EXCEEDED] = GRPC_DEADLINE_EXCEEDED,
    };
    return statuses[code] ? statuses[code] : GRPC_INTERNAL;
}

void grpc_format_message(char target[GRPC_MAX_TRAILER_BYTES], const char *message)
{
    char text[GRPC_MAX_TRAILER_BYTES / (sizeof "%FF" - 1)];
    size_t length = escape_text(text, sizeof text, message, ESCAPE_TO_UTF8);
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = text[i];
        bool is_inner_space = byte == ' ' && i > 0 && i + 1 < length;
        if (is_inner_space || (byte > ' ' && byte <= '~' && byte != '%')) {
            *target++ = (char)byte;
        } else {
            target += snprintf(target, sizeof "%FF", "%%%02X", byte);
        }
    }
    *target = '\0';
}

/* JSON has such characters only in its strings, where they may be escaped. False if it is cut. */
static bool copy_as_ascii(char target[GRPC_MAX_TRAILER_BYTES], struct span json)
{
    const char *last = target + GRPC_MAX_TRAILER_BYTES - sizeof "\\uD800\\uDC00";
    while (json.size_bytes > 0 && target <= last) {
        unsigned code = (unsigned)utf8_take(&json);
        if (code > UINT16_MAX) {
            code -= 0x10000;
            target += snprintf(target, sizeof "\\uD800", "\\u%04X", 0xD800 | (code >> 10 & 0x3FF));
            code = 0xDC00 | (code & 0x3FF);
        }
        if (code > '~') {
            target += snprintf(target, sizeof "\\uDC00", "\\u%04X", code & UINT16_MAX);
        } else {
            *target++ = (char)code;
        }
    }
    *target = '\0';
    return json.size_bytes == 0;
}

void grpc_format_details(char target[GRPC_MAX_TRAILER_BYTES], const struct error *error,
                         const char *request_id, bool hides_location)
{
    struct error shown = *error;
    struct error_body body;
    for (size_t kept_bytes = sizeof shown.message - 1; kept_bytes > 0; kept_bytes /= 2) {
        shown.message[kept_bytes] = '\0';
        error_body_format(&body, &shown, request_id, hides_location);
        if (copy_as_ascii(target, span_at(body.text, body.length))) {
            return;
        }
    }
}

bool grpc_read_timeout(const char *text, uint64_t *duration_ns, struct error *error)
{
    enum {
        MAX_DIGIT_COUNT = 8
    };
    static const char units[] = "numSMH";
    static const uint64_t unit_ns[] = {
        1, 1000, 1000000, NS_PER_SECOND, 60 * NS_PER_SECOND, 3600 * NS_PER_SECOND,
    };
    uint64_t count;
    const char *end = number_read_unsigned(text, text + strnlen(text, MAX_DIGIT_COUNT), &count);
    const char *unit = end && end[0] && !end[1] ? strchr(units, end[0]) : NULL;
    if (!unit) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "grpc-timeout is '%.40s', not up to 8 digits and a unit, such as 250m", text);
    }
    uint64_t step_ns = unit_ns[unit - units];
    *duration_ns = count < INT64_MAX / step_ns ? count * step_ns : INT64_MAX;
    return true;
}
