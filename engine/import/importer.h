/* What a front end works with while it turns weights into a definition. Like the builder inside
 * it, an importer keeps its first failure, and later calls return harmless values. */
#pragma once

#include "engine/checkpoint/named.h"
#include "engine/graph/emit/matrices.h"
#include "engine/graph/emit/windows.h"
#include "engine/import/files/model_files.h"
#include "engine/import/weights.h"

struct importer {
    struct builder builder;
    const struct model_files *files;
    struct model_definition *definition;
    struct region scratch;  /* lasts until the import ends */
    json_t *config;         /* config.json, or a pickled module's own configuration, or NULL */
    struct weights weights; /* the model's, without the wrappers' prefixes */
    /* These four are set while a family is built. */
    const struct family *family;
    const char *backbone; /* what a head puts before its backbone's names: "bert.", or "" */
    const struct submodules *submodules;
    struct own_head *own_head;
    const char *model_prefix;  /* before the names of the model's weights, once it is chosen */
    const char *trained_class; /* the ending of the class that an adapter was trained in, or NULL */
    bool is_setting_used[SETTING_COUNT];
};

/* Raises an error, unless an earlier one stands. */
#define REFUSE(importer, code, ...) BUILD_FAIL(&(importer)->builder, (code), __VA_ARGS__)

/* The same, where a plain export is not what would help. */
#define REFUSE_WITH(importer, its_remedy, code, ...)          \
    do {                                                      \
        if (!has_failed(importer)) {                          \
            REFUSE((importer), (code), __VA_ARGS__);          \
            (importer)->builder.error->remedy = (its_remedy); \
        }                                                     \
    } while (false)

#define BY(remedy_kind) ((struct remedy){.kind = (remedy_kind)})
#define BY_ASKING_FOR(...) ((struct remedy){REMEDY_SETTING, .keys = {__VA_ARGS__}})
#define BY_SETTING(key, value) remedy_of(REMEDY_SETTING, (key), (value))

static inline bool has_failed(const struct importer *importer)
{
    return importer->builder.failed;
}

/* For a step that may fail without harm, and has raised `cause`. If it ran out of memory, this
 * returns false and makes that the `error`. */
bool had_memory(const struct error *cause, struct error *error);

/* Zeroed items in the scratch region. NULL after a failure. */
#define SCRATCH_NEW(importer, type, count) \
    ((type *)build_allocate(&(importer)->builder, &(importer)->scratch, (count), sizeof(type)))

/* Returns formatted text in the scratch region, or "" after a failure. */
const char *scratch_text(struct importer *importer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The same, but the text lives as long as the definition. */
const char *keep_text(struct importer *importer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Tells the user of a convention that was assumed, or of something passed over. */
void add_note(struct importer *importer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A layer's or weight's name, returned by value: `name_of("layer%d", stage).text`. */
struct name {
    char text[192];
};
struct name name_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

bool has_weight(const struct importer *importer, const char *name);

/* True when some weight's name begins with `layer` and a dot. */
bool has_layer(const struct importer *importer, const char *layer);

/* Refuses the model unless the weight exists and has this rank. No size of the result is 0, even
 * after a failure. */
struct shape weight_shape(struct importer *importer, const char *name, int rank);

/* Checks a weight as weight_shape() does, and returns it as a constant. It then counts as used. */
struct value *take_weight(struct importer *importer, const char *name, int rank);

/* Refuses a tensor that is not floating-point, is empty, or is larger than its storage. */
bool check_is_weight(struct importer *importer, const struct tensor *tensor, const char *name);

/* Accounts for the unused weights that match a pattern. They are noted unless `what` is NULL. */
void pass_over(struct importer *importer, const char *const *patterns, const char *what);
