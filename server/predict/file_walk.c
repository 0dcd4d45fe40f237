#include "server/predict/file_walk.h"

#include "engine/checkpoint/named.h"
#include "engine/core/text/patterns.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct walk_state {
    const struct file_walk *walk;
    struct stat output; /* zeroed unless standard output is a file */
    size_t visit_count;
    char path[PATH_MAX + NAME_MAX + 2]; /* of what is being visited */
};

struct ancestor {
    const struct stat *status;
    const struct ancestor *parent;
};

/* The first names of a folder that come after some other. */
struct name_list {
    char **names;
    size_t count;
    bool has_more;
};

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static bool visit(struct walk_state *state, const struct stat *status, const struct error *fault)
{
    state->visit_count++;
    return state->walk->visit(state->walk->context, state->path, status, fault);
}

static bool visit_fault(struct walk_state *state, enum error_code code, const char *reason)
{
    struct error fault;
    RAISE(&fault, code, "cannot read it: %s", reason);
    return visit(state, NULL, &fault);
}

static void keep_first_names(struct name_list *list, size_t most_count)
{
    qsort(list->names, list->count, sizeof *list->names, compare_named);
    while (list->count > most_count) {
        list->has_more = true;
        free(list->names[--list->count]);
    }
}

/* Returns 0 or an errno. `list` has room for twice `most_count`. */
static int list_names(const char *path, const char *after, size_t most_count,
                      struct name_list *list)
{
    DIR *folder = opendir(path);
    if (!folder) {
        return errno;
    }
    const struct dirent *entry;
    while (errno = 0, (entry = readdir(folder))) {
        const char *name = entry->d_name;
        if (name[0] == '.' || strcmp(name, after) <= 0 ||
            (list->has_more && strcmp(name, list->names[most_count - 1]) > 0)) {
            continue;
        }
        if (!(list->names[list->count] = strdup(name))) {
            break;
        }
        if (++list->count == 2 * most_count) {
            keep_first_names(list, most_count);
        }
    }
    int status = errno;
    closedir(folder);
    keep_first_names(list, most_count);
    return status;
}

static bool walk_path(struct walk_state *state, const struct ancestor *parent);

static bool walk_folder(struct walk_state *state, const struct ancestor *folder)
{
    size_t most_count = state->walk->most_name_count;
    size_t length = strlen(state->path);
    const char *slash = ends_with(state->path, "/") ? "" : "/";
    struct name_list list = {.names = malloc(2 * most_count * sizeof *list.names)};
    char last[NAME_MAX + 1] = "";
    bool goes_on = true;
    int status;
    do {
        list.count = 0;
        list.has_more = false;
        status = list.names ? list_names(state->path, last, most_count, &list) : ENOMEM;
        for (size_t i = 0; i < list.count; i++) {
            snprintf(last, sizeof last, "%s", list.names[i]);
            free(list.names[i]);
            snprintf(state->path + length, sizeof state->path - length, "%s%s", slash, last);
            goes_on = goes_on && (status != 0 || walk_path(state, folder));
        }
        state->path[length] = '\0';
    } while (goes_on && status == 0 && list.has_more);
    free(list.names);
    return goes_on && (status == 0 || visit_fault(state, ERROR_IO, strerror(status)));
}

static bool walk_path(struct walk_state *state, const struct ancestor *parent)
{
    struct stat status;
    bool is_standard_input = strcmp(state->path, "-") == 0;
    if ((is_standard_input ? fstat(STDIN_FILENO, &status) : stat(state->path, &status)) != 0) {
        return visit_fault(state, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_IO, strerror(errno));
    }
    if (is_same_file(&status, &state->output)) {
        return parent ||
               visit_fault(state, ERROR_INVALID_ARGUMENT, "the answers are written there");
    }
    if (!S_ISDIR(status.st_mode) || is_standard_input) {
        return (parent && !S_ISREG(status.st_mode)) || visit(state, &status, NULL);
    }
    for (const struct ancestor *ancestor = parent; ancestor; ancestor = ancestor->parent) {
        if (is_same_file(&status, ancestor->status)) {
            return true; /* a link back up, to files that the walk visits anyway */
        }
    }
    return walk_folder(state, &(struct ancestor){&status, parent});
}

bool file_walk_run(const struct file_walk *walk, const char *path)
{
    struct walk_state state = {.walk = walk};
    if (fstat(STDOUT_FILENO, &state.output) != 0 || !S_ISREG(state.output.st_mode)) {
        state.output = (struct stat){0};
    }
    snprintf(state.path, sizeof state.path, "%s", path);
    return walk_path(&state, NULL) &&
           (state.visit_count > 0 ||
            visit_fault(&state, ERROR_NOT_FOUND, "the folder has no files"));
}
