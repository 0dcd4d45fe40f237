#include "server/log/trace_context.h"

#include "engine/core/text/span.h"

/* Fills all of `digits` from the start of `rest`. */
static bool take_digits(struct span *rest, char *digits, size_t capacity_bytes)
{
    struct span taken = span_first(*rest, capacity_bytes - 1);
    *(char *)mempcpy(digits, taken.bytes, taken.size_bytes) = '\0';
    *rest = span_after(*rest, taken.size_bytes);
    return strspn(digits, "0123456789abcdef") == capacity_bytes - 1;
}

static bool take_id(struct span *rest, char *id, size_t capacity_bytes)
{
    return take_digits(rest, id, capacity_bytes) && id[strspn(id, "0")] &&
           span_skip(rest, SPAN("-"));
}

struct trace_context trace_context_read(const char *header)
{
    struct span rest = span_trim(span_of(header ? header : ""), " \t");
    struct trace_context trace;
    char version[3];
    bool is_valid = take_digits(&rest, version, sizeof version) && strcmp(version, "ff") != 0 &&
                    span_skip(&rest, SPAN("-")) &&
                    take_id(&rest, trace.trace_id, sizeof trace.trace_id) &&
                    take_id(&rest, trace.span_id, sizeof trace.span_id) &&
                    take_digits(&rest, trace.flags, sizeof trace.flags) &&
                    /* Only a later version may have more parts. */
                    (rest.size_bytes == 0 || (strcmp(version, "00") != 0 && rest.bytes[0] == '-'));
    return is_valid ? trace : (struct trace_context){0};
}
