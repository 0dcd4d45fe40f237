#include "server/cli/inspection.h"

#include "engine/core/text/text_buffer.h"
#include "engine/prep/prep.h"
#include "server/cli/commands.h"
#include "server/config/path_argument.h"

#include <stdlib.h>
#include <string.h>

bool discover_one_model(const struct options *options, struct model_locations *found,
                        struct error *error)
{
    struct source source;
    if (!path_argument_read(options->paths[0], options, &source, &found->region, error) ||
        !source_discover(&source, found, error)) {
        return false;
    }
    char paths[sizeof error->message] = "";
    size_t model_count = 0;
    for (size_t i = 0; i < found->count; i++) {
        if (i == 0 || strcmp(found->items[i - 1].path, found->items[i].path) != 0) {
            APPEND(paths, "%s %s", model_count++ > 0 ? "," : "", found->items[i].path);
        }
    }
    return model_count == 1 ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "the folder holds %zu models; %s one of them:%s",
                model_count, options->command == COMMAND_CHECK ? "check" : "inspect", paths);
}

static bool inspect_files(const struct model_files *files, const struct model_locations *versions,
                          const struct options *options, struct error *error)
{
    struct inspection inspection = {versions, .checkpoint = model_files_checkpoint(files)};
    struct tensor_stats *stats = NULL;
    if (options->prints_stats && !(stats = checkpoint_stats(inspection.checkpoint, error))) {
        return false;
    }
    struct model_definition *definition = import_model(files, &inspection.refusal);
    struct prep *prep = definition ? prep_create(files, definition, &inspection.refusal) : NULL;
    inspection.stats = stats;
    inspection.definition = prep ? definition : NULL;

    bool is_printed = true;
    if (options->prints_json) {
        is_printed = inspection_print_json(&inspection, error);
    } else {
        inspection_print_table(&inspection);
    }
    prep_destroy(prep);
    model_definition_destroy(definition);
    free(stats);
    return is_printed;
}

bool inspect_command(const struct options *options, struct error *error)
{
    struct model_locations found = {0};
    struct model_files *files = NULL;
    if (discover_one_model(options, &found, error)) {
        files = model_files_open(default_location(found.items, found.count), error);
    }
    bool is_inspected = files && inspect_files(files, &found, options, error);
    model_files_destroy(files);
    region_release(&found.region);
    return is_inspected;
}
