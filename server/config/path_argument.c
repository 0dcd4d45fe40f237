#include "server/config/path_argument.h"

#include "engine/import/hub/hub_address.h"
#include "server/hub/hub.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

bool source_set_name(struct source *source, struct span name, struct region *region,
                     struct error *error)
{
    struct span last = name;
    bool has_owner = span_split(&last, SPAN("/"), NULL);
    if (last.size_bytes == 0 || name.size_bytes > NAME_MAX || name.bytes[0] == '/' ||
        span_contains(last, SPAN("/"))) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "a model's name is NAME or ORG/NAME, in 1 to %d bytes", NAME_MAX);
    }
    const char *whole = region_format(region, error, "%.*s", (int)name.size_bytes, name.bytes);
    source->name = whole ? whole + (last.bytes - name.bytes) : NULL;
    source->full_name = has_owner ? whole : NULL;
    return whole != NULL;
}

/* A path that exists wins, as trainers write "epoch=3.ckpt". One with a slash before its equals
 * sign is a mistyped path, unless what follows the sign is there. */
static bool has_name(const char *argument, const char *sign)
{
    return sign && access(argument, F_OK) != 0 &&
           (!memchr(argument, '/', (size_t)(sign - argument)) || is_hub_address(sign + 1) ||
            access(sign + 1, F_OK) == 0);
}

bool path_argument_read(const char *argument, const struct options *options, struct source *source,
                        struct region *region, struct error *error)
{
    *source = (struct source){.path = argument};
    const char *sign = strchr(argument, '=');
    if (has_name(argument, sign)) {
        source->path = sign + 1;
        if (!source_set_name(source, span_between(argument, sign), region, error)) {
            error_add_context(error, "NAME=PATH");
            return false;
        }
    }
    bool may_show_progress = options->log_format == LOG_TEXT;
    return (!is_hub_address(source->path) ||
            hub_fetch(source->path, may_show_progress, source, region, error)) &&
           hub_fetch_bases(source, may_show_progress, error);
}
