#include "server/config/path_argument.h"

#include "engine/import/hub/hub_address.h"
#include "server/hub/hub.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

bool path_argument_read(const char *argument, const struct options *options, struct source *source,
                        struct region *region, struct error *error)
{
    *source = (struct source){.path = argument};
    size_t name_length = strcspn(argument, "=/");
    /* A path that exists wins, as trainers write "epoch=3.ckpt". */
    if (argument[name_length] == '=' && access(argument, F_OK) != 0) {
        if (name_length == 0 || name_length > NAME_MAX) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "the NAME of NAME=PATH needs 1 to %d bytes",
                        NAME_MAX);
        }
        source->name = region_format(region, error, "%.*s", (int)name_length, argument);
        source->path = argument + name_length + 1;
        if (!source->name) {
            return false;
        }
    }
    bool may_show_progress = options->log_format == LOG_TEXT;
    return (!is_hub_address(source->path) ||
            hub_fetch(source->path, may_show_progress, source, region, error)) &&
           hub_fetch_bases(source, may_show_progress, error);
}
