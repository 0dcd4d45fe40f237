#include "server/http/route_table.h"

#include "api/tasks/task_format.h"
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"

#include <stdio.h>

extern const struct handler task_handler, tokenizer_task_handler;

#define ROUTE(name, ...) extern const struct handler name;
#define TASK(format, ...) extern const struct task_format format;
#define TOKENIZER_TASK TASK
#include "server/http/route_rows.h"
#undef ROUTE
#undef TASK
#undef TOKENIZER_TASK

#define GET "GET, HEAD"
#define ROUTE(name, ...) {.handler = &(name), __VA_ARGS__},
#define TASK(format, ...) ROUTE(task_handler, __VA_ARGS__, .argument = &(format))
#define TOKENIZER_TASK(format, ...) \
    ROUTE(tokenizer_task_handler, __VA_ARGS__, .argument = &(format))
const struct route http_routes[] = {
#include "server/http/route_rows.h"
};
const size_t http_route_count = COUNT_OF(http_routes);

/* False if it is empty, has a slash, or does not fit. */
static bool copy_segment(struct span text, char *segment, size_t capacity_bytes)
{
    snprintf(segment, capacity_bytes, "%.*s", (int)text.size_bytes, text.bytes);
    return text.size_bytes > 0 && text.size_bytes < capacity_bytes &&
           !span_contains(text, SPAN("/"));
}

/* Takes ORG/NAME off the text if a model has that name, and gives `model` its short one. */
static bool take_full_name(const struct repository *repository, struct span *text,
                           struct model_reference *model)
{
    const char *slash = memchr(text->bytes, '/', text->size_bytes);
    if (!slash || !repository) {
        return false;
    }
    const char *next_slash = memchr(slash + 1, '/', (size_t)(span_end(*text) - slash - 1));
    struct span taken = span_between(text->bytes, next_slash ? next_slash : span_end(*text));
    char full_name[sizeof model->name];
    snprintf(full_name, sizeof full_name, "%.*s", (int)taken.size_bytes, taken.bytes);
    const char *name = repository_short_name(repository, full_name);
    if (name == full_name) {
        return false;
    }
    *text = span_after(*text, taken.size_bytes);
    return copy_segment(span_of(name), model->name, sizeof model->name);
}

/* Reads a name, or a name, the marker and a version. */
static bool read_model(const struct repository *repository, struct span text, struct span marker,
                       struct model_reference *model)
{
    if (take_full_name(repository, &text, model)) {
        return text.size_bytes == 0 || (span_skip(&text, marker) &&
                                        copy_segment(text, model->version, sizeof model->version));
    }
    struct span name = text;
    bool has_version = span_split(&text, marker, &name);
    return copy_segment(name, model->name, sizeof model->name) &&
           (!has_version || copy_segment(text, model->version, sizeof model->version));
}

static bool path_matches(const struct route *route, struct span path,
                         const struct repository *repository, struct model_reference *model)
{
    struct span pattern = span_of(route->path);
    struct span prefix;
    if (!span_split(&pattern, SPAN("*"), &prefix)) {
        return span_equals(path, pattern);
    }
    if (!span_skip(&path, prefix) || path.size_bytes <= pattern.size_bytes) {
        return false;
    }
    size_t model_bytes = path.size_bytes - pattern.size_bytes;
    return span_equals(span_after(path, model_bytes), pattern) &&
           read_model(repository, span_first(path, model_bytes),
                      span_of(route->has_bare_version ? "/" : "/versions/"), model);
}

const struct route *http_route_find(const char *method, const char *path,
                                    const struct repository *repository,
                                    struct model_reference *model)
{
    struct span trimmed = {path, strlen(path) - ends_with(path, "/")};
    for (size_t i = 0; i < http_route_count; i++) {
        const char *own_method = http_routes[i].own_method;
        if ((!own_method || strcmp(method, own_method) == 0) &&
            path_matches(&http_routes[i], trimmed, repository, model)) {
            return &http_routes[i];
        }
        model->name[0] = '\0';
        model->version[0] = '\0';
    }
    return NULL;
}
