#include "engine/import/files/trainer_run.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/import/files/side_file.h"
#include "engine/import/importer.h"

#include <sys/stat.h>

/* The Trainer writes this after a checkpoint's other files. */
#define STATE_FILE "trainer_state.json"

struct saved_step {
    const char *name;
    const char *state_path;
    time_t state_time_s; /* 0 if it has no state */
    bool holds_model;
};

/* The steps are in ascending order. */
struct run {
    struct saved_step *steps;
    size_t count;
};

static bool read_run(const struct folder *folder, struct run *run, struct region *region,
                     struct error *error)
{
    *run = (struct run){REGION_NEW(region, struct saved_step, folder->checkpoint_count, error),
                        folder->checkpoint_count};
    for (size_t i = 0; run->steps && i < run->count; i++) {
        const char *name = folder->checkpoints[i];
        const char *path = region_format(region, error, "%s/%s", folder->path, name);
        const char *state_path = path ? region_format(region, error, "%s/" STATE_FILE, path) : NULL;
        struct folder inside;
        if (!state_path || !folder_read_if_able(&inside, path, region, error)) {
            return false;
        }
        struct stat status;
        run->steps[i] = (struct saved_step){name, state_path,
                                            stat(state_path, &status) == 0 ? status.st_mtime : 0,
                                            inside.weights_count > 0 || inside.has_adapter};
    }
    return run->steps != NULL;
}

bool folder_holds_model(const struct folder *folder, bool *holds_model, struct region *region,
                        struct error *error)
{
    struct run run = {0};
    *holds_model = folder->weights_count > 0 || folder->has_adapter;
    if (!*holds_model && !read_run(folder, &run, region, error)) {
        return false;
    }
    for (size_t i = 0; i < run.count; i++) {
        *holds_model |= run.steps[i].holds_model;
    }
    return true;
}

/* Sets `state` to NULL if the file is absent or cut short. */
static bool read_state(const struct saved_step *step, json_t **state, struct error *error)
{
    struct error cause = {0};
    *state = side_file_read_json(step->state_path, 0, &cause);
    return had_memory(&cause, error);
}

/* A second run in the same folder overwrites some checkpoints and leaves the rest, so the highest
 * number may be the first run's. Within one run, a checkpoint's log continues each earlier one's.
 */
static bool check_is_one_run(const struct run *run, const struct saved_step *last,
                             const json_t *last_state, struct error *error)
{
    const struct saved_step *newest = last;
    for (const struct saved_step *step = run->steps; step < last; step++) {
        newest = step->state_time_s > newest->state_time_s ? step : newest;
    }
    json_t *state = NULL;
    if (newest != last && !read_state(newest, &state, error)) {
        return false;
    }
    const json_t *log = json_object_get(state, "log_history");
    size_t end = json_array_size(log);
    bool is_continued =
        end == 0 || json_equal(json_array_get(log, end - 1),
                               json_array_get(json_object_get(last_state, "log_history"), end - 1));
    json_decref(state);
    return is_continued ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "the folder holds checkpoints of two runs: %s was written after %s, which does not "
                "continue it. Give the path of one, or remove the other run's",
                newest->name, last->name);
}

/* The recorded path is from where the run took place, so only its last part still holds. */
static const struct saved_step *find_best(const struct run *run, const char *name)
{
    for (size_t i = 0; i < run->count; i++) {
        if (run->steps[i].holds_model && strcmp(run->steps[i].name, name) == 0) {
            return &run->steps[i];
        }
    }
    return NULL;
}

/* `end` is the last step that has a state, or NULL. */
static bool choose_step(const struct run *run, const struct saved_step *end, const json_t *state,
                        struct run_choice *choice, struct region *region, struct error *error)
{
    const struct saved_step *last = NULL;
    const struct saved_step *unfinished = NULL;
    for (const struct saved_step *step = run->steps; step < run->steps + run->count; step++) {
        last = step->holds_model && (!end || step <= end) ? step : last;
        unfinished = end && step > end ? step : NULL;
    }
    struct span recorded =
        recorded_name(json_span(json_member(state, "best_model_checkpoint")).bytes);
    struct name best_name = name_of("%.*s", (int)recorded.size_bytes, recorded.bytes);
    const struct saved_step *best = find_best(run, best_name.text);
    if (!best && !last) {
        return true;
    }
    const json_t *metric = json_member(state, "best_metric");
    struct name reason = name_of("the last, as the run records no best one");
    if (best) {
        reason = json_is_number(metric) ? name_of("the best of the run, whose metric was %.6g",
                                                  json_number_value(metric))
                                        : name_of("the best of the run");
    } else if (*best_name.text) {
        reason = name_of("the last, as the run's best one, %.60s, is gone", best_name.text);
    }
    choice->name = (best ? best : last)->name;
    choice->note =
        region_format(region, error, "chose %s, %s%s", choice->name, reason.text,
                      unfinished ? name_of("; %.60s is unfinished, as it has no whole " STATE_FILE,
                                           unfinished->name)
                                       .text
                                 : "");
    return choice->note != NULL;
}

bool choose_run_checkpoint(const struct folder *folder, struct run_choice *choice,
                           struct region *region, struct error *error)
{
    *choice = (struct run_choice){0};
    struct run run;
    if (!read_run(folder, &run, region, error)) {
        return false;
    }
    json_t *state = NULL;
    const struct saved_step *end = NULL;
    for (size_t i = run.count; !state && i-- > 0;) {
        if (!read_state(&run.steps[i], &state, error)) {
            return false;
        }
        end = state ? &run.steps[i] : NULL;
    }
    bool is_chosen = (!end || check_is_one_run(&run, end, state, error)) &&
                     choose_step(&run, end, state, choice, region, error);
    json_decref(state);
    return is_chosen;
}

bool trainer_has_saved_in(struct importer *importer, const char *prefix)
{
    return is_file(scratch_text(importer, "%straining_args.bin", prefix));
}
