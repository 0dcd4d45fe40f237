/* The names under which clients have registered models. Each is one more source, for as long as a
 * version is loaded from it. */
#include "engine/serving/repository/repository_state.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/allocate.h"
#include "engine/import/files/folder.h"
#include "engine/serving/model.h"

#include <stdlib.h>
#include <string.h>

struct alias {
    struct alias *next;
    struct source source;
    char texts[]; /* its name and its path */
};

static bool is_in_use(const struct repository *repository, const struct source *source)
{
    const struct entry *entry = repository_find_entry(repository, source->name);
    for (size_t i = 0; entry && i < entry->versions.count; i++) {
        if (strcmp(entry->versions.items[i]->file_name, last_component(source->path)) == 0) {
            return path_exists(source->path);
        }
    }
    return false;
}

void aliases_forget_unused(struct repository *repository)
{
    for (struct alias **link = &repository->aliases; *link;) {
        struct alias *alias = *link;
        if (is_in_use(repository, &alias->source)) {
            link = &alias->next;
        } else {
            *link = alias->next;
            free(alias);
        }
    }
}

bool aliases_add(struct repository *repository, const char *name, const char *path,
                 struct error *error)
{
    struct alias *alias =
        allocate_at(1, sizeof *alias + strlen(name) + 1 + strlen(path) + 1, HERE, error);
    if (!alias) {
        return false;
    }
    char *own_path = stpcpy(alias->texts, name) + 1;
    stpcpy(own_path, path);
    alias->source = (struct source){alias->texts, .path = own_path};
    alias->next = repository->aliases;
    repository->aliases = alias;
    return true;
}

void repository_scan(const struct repository *repository, struct scan *scan)
{
    *scan = (struct scan){0};
    const struct repository_options *options = &repository->options;
    size_t count = options->source_count;
    for (const struct alias *alias = repository->aliases; alias; alias = alias->next) {
        count++;
    }
    struct source *sources =
        REGION_NEW(&scan->locations.region, struct source, count, &scan->failure);
    if (!sources) {
        return;
    }
    struct source *next = sources;
    for (const struct alias *alias = repository->aliases; alias; alias = alias->next) {
        *next++ = alias->source;
    }
    memcpy(next, options->sources, options->source_count * sizeof *next);
    sources_scan(sources, count, false, scan);
}
