#include "engine/import/adapters/module_patterns.h"

#include "engine/core/allocate.h"
#include "engine/json/json_reader.h"

#define PCRE2_CODE_UNIT_WIDTH 32
#include <pcre2.h>

enum {
    MAX_MATCH_STEPS = 100000
};

static void *allocate_in_scratch(size_t size_bytes, void *importer)
{
    return SCRATCH_NEW((struct importer *)importer, char, size_bytes);
}

static void keep_in_scratch(void *block, void *importer)
{
    (void)block;
    (void)importer;
}

/* Layers have ASCII names, so each byte can stand for a character. */
static PCRE2_UCHAR *widen(struct importer *importer, const char *text)
{
    PCRE2_UCHAR *wide = SCRATCH_NEW(importer, PCRE2_UCHAR, strlen(text) + 1);
    for (size_t i = 0; wide && text[i]; i++) {
        wide[i] = (unsigned char)text[i];
    }
    return wide;
}

struct matcher {
    pcre2_compile_context *compiling;
    pcre2_match_context *matching;
    pcre2_match_data *match;
};

/* Gives the pattern's value to each layer that it matches, and takes those out of `names`. */
static void apply_pattern(struct importer *importer, const struct matcher *matcher,
                          struct json_field pattern, PCRE2_SPTR *names, double *alphas,
                          size_t count)
{
    PCRE2_SPTR source = widen(importer, scratch_text(importer, "(.*\\.)?(%s)$", pattern.key));
    int status = 0;
    PCRE2_SIZE offset;
    pcre2_code *code = source ? pcre2_compile(source, PCRE2_ZERO_TERMINATED, PCRE2_ANCHORED,
                                              &status, &offset, matcher->compiling)
                              : NULL;
    for (size_t i = 0; code && status >= PCRE2_ERROR_NOMATCH && i < count; i++) {
        status = names[i] ? pcre2_match(code, names[i], PCRE2_ZERO_TERMINATED, 0, 0, matcher->match,
                                        matcher->matching)
                          : PCRE2_ERROR_NOMATCH;
        if (status >= 0) {
            alphas[i] = json_number_value(pattern.value);
            names[i] = NULL;
        }
    }
    if (!code || status < PCRE2_ERROR_NOMATCH) {
        REFUSE_WITH(importer, BY(REMEDY_MERGING), ERROR_UNSUPPORTED_OPERATION,
                    ADAPTER_CONFIG_FILE ": Brine cannot match \"%.100s\" of \"alpha_pattern\" as a "
                                        "regular expression",
                    pattern.key);
    }
}

const double *find_alphas(struct importer *importer, const char *const *layers, size_t count)
{
    const struct adapter *adapter = &importer->files->adapter;
    struct json_field patterns =
        json_get(JSON_ROOT(NULL, adapter->config, ERROR_INVALID_ARGUMENT, importer->builder.error),
                 "alpha_pattern");
    double *alphas = SCRATCH_NEW(importer, double, count);
    PCRE2_SPTR *names = SCRATCH_NEW(importer, PCRE2_SPTR, count);
    for (size_t i = 0; !has_failed(importer) && i < count; i++) {
        alphas[i] = adapter->alpha;
        names[i] = patterns.value ? widen(importer, layers[i]) : NULL;
    }
    pcre2_general_context *memory =
        pcre2_general_context_create(allocate_in_scratch, keep_in_scratch, importer);
    if (!memory) {
        return NULL;
    }
    struct matcher matcher = {pcre2_compile_context_create(memory),
                              pcre2_match_context_create(memory),
                              pcre2_match_data_create(1, memory)};
    if (has_failed(importer)) {
        return NULL;
    }
    pcre2_set_match_limit(matcher.matching, MAX_MATCH_STEPS);
    JSON_FOR_EACH (pattern, patterns) { /* the first that matches counts */
        apply_pattern(importer, &matcher, pattern, names, alphas, count);
    }
    return has_failed(importer) ? NULL : alphas;
}
