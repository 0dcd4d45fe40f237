#include "server/config/origins.h"

#include <strings.h>

/* A browser writes an origin with no final slash, and leaves out its scheme's usual port. */
static struct span as_browser_writes(struct span origin)
{
    origin = span_trim(origin, "/" ASCII_WHITESPACE);
    struct span port = span_starts_with(origin, SPAN("https:")) ? SPAN(":443") : SPAN(":80");
    size_t rest_bytes = origin.size_bytes - span_first(port, origin.size_bytes).size_bytes;
    return span_equals(span_after(origin, rest_bytes), port) ? span_first(origin, rest_bytes)
                                                             : origin;
}

static bool add_origin(struct origins *origins, struct span origin, struct error *error)
{
    struct span host = origin;
    if (!span_equals(origin, SPAN("*")) &&
        (!span_split(&host, SPAN("://"), NULL) || span_contains(host, SPAN("/")) ||
         span_contains(origin, SPAN("*")) || span_contains(origin, SPAN(" ")) ||
         span_contains(origin, SPAN("\"")) || span_contains(origin, SPAN("'")))) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "'%.*s' is neither * nor an origin such as https://example.com or "
                    "http://localhost:3000",
                    (int)origin.size_bytes, origin.bytes);
    }
    if (origins->count == MAX_ORIGIN_COUNT) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "there are over %d origins", MAX_ORIGIN_COUNT);
    }
    origins->items[origins->count++] = origin;
    return true;
}

bool flag_as_origins(const char *text, void *field, struct error *error)
{
    struct span rest = span_of(text);
    for (struct span origin; span_split(&rest, SPAN(","), &origin);) {
        if (!add_origin(field, as_browser_writes(origin), error)) {
            return false;
        }
    }
    return add_origin(field, as_browser_writes(rest), error);
}

const char *origins_match(const struct origins *origins, const char *origin)
{
    const char *match = NULL;
    for (const struct span *item = origins->items; item < origins->items + origins->count; item++) {
        if (span_equals(*item, SPAN("*"))) {
            return "*";
        }
        if (strlen(origin) == item->size_bytes &&
            strncasecmp(origin, item->bytes, item->size_bytes) == 0) {
            match = origin;
        }
    }
    return match;
}
