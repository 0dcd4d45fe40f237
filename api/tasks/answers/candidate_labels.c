#include "api/tasks/answers/candidate_labels.h"

#include "api/tasks/text_json.h"

#include <string.h>

static bool add_label(struct candidates *candidates, struct span label, struct region *region,
                      struct error *error)
{
    if (candidates->count == MAX_TEXT_COUNT) {
        return FAIL(error, ERROR_TOO_LARGE, "'candidate_labels' has over %d labels",
                    MAX_TEXT_COUNT);
    }
    char *copy = REGION_NEW(region, char, label.size_bytes + 1, error);
    if (!copy || !REGION_GROW(region, candidates->labels, candidates->count, error)) {
        return false;
    }
    candidates->labels[candidates->count++] =
        span_at(memcpy(copy, label.bytes, label.size_bytes), label.size_bytes);
    return true;
}

static bool add_list(struct candidates *candidates, const json_t *list, struct region *region,
                     struct error *error)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *label = json_array_get(list, i);
        if (!json_is_string(label)) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "item %zu of 'candidate_labels' is not a string", i);
        }
        if (!add_label(candidates, json_span(label), region, error)) {
            return false;
        }
    }
    return true;
}

static bool add_text(struct candidates *candidates, struct span text, struct region *region,
                     struct error *error)
{
    text = span_trim(text, ASCII_WHITESPACE);
    if (span_starts_with(text, SPAN("[")) && span_end(text)[-1] == ']') {
        json_t *list = text_json_parse(text, error);
        if (!list) {
            error_add_context(error, "'candidate_labels'");
        }
        bool is_added = list && add_list(candidates, list, region, error);
        json_decref(list);
        return is_added;
    }
    for (bool has_more = true; has_more;) {
        struct span label = text;
        has_more = span_split(&text, SPAN(","), &label);
        label = span_trim(label, ASCII_WHITESPACE);
        if (label.size_bytes > 0 && !add_label(candidates, label, region, error)) {
            return false;
        }
    }
    return true;
}

struct filling {
    size_t size_bytes;
    size_t label_count;
    bool is_valid;
};

/* Follows Python's str.format(label), for a template whose fields have no format of their own.
 * With a NULL `target` it only measures. */
static struct filling fill_template(struct span rest, struct span label, char *target)
{
    struct filling filling = {.is_valid = true};
    bool has_bare_field = false;
    while (rest.size_bytes > 0) {
        struct span piece = span_first(rest, 1);
        bool is_bare_field = span_skip(&rest, SPAN("{}"));
        if (is_bare_field || span_skip(&rest, SPAN("{0}"))) {
            piece = label;
            filling.label_count++;
            has_bare_field |= is_bare_field;
        } else if (!span_skip(&rest, SPAN("{{")) && !span_skip(&rest, SPAN("}}"))) {
            filling.is_valid &= *piece.bytes != '{' && *piece.bytes != '}';
            rest = span_after(rest, 1);
        }
        if (target) {
            memcpy(target + filling.size_bytes, piece.bytes, piece.size_bytes);
        }
        filling.size_bytes += piece.size_bytes;
    }
    filling.is_valid &= has_bare_field ? filling.label_count == 1 : filling.label_count > 0;
    return filling;
}

static bool make_hypotheses(struct candidates *candidates, struct span template,
                            struct region *region, struct error *error)
{
    struct filling empty = fill_template(template, SPAN(""), NULL);
    if (!empty.is_valid) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "'hypothesis_template' must hold one {} where the label goes, and any other "
                    "brace twice");
    }
    candidates->hypotheses = REGION_NEW(region, struct span, candidates->count, error);
    size_t total_bytes = 0;
    for (size_t i = 0; candidates->hypotheses && i < candidates->count; i++) {
        size_t labels_bytes = empty.label_count * candidates->labels[i].size_bytes;
        size_t size_bytes = empty.size_bytes + labels_bytes;
        total_bytes += template.size_bytes + labels_bytes;
        char *text = text_check_size(total_bytes, error)
                         ? REGION_NEW(region, char, size_bytes + 1, error)
                         : NULL;
        if (!text) {
            return false;
        }
        fill_template(template, candidates->labels[i], text);
        candidates->hypotheses[i] = span_at(text, size_bytes);
    }
    return candidates->hypotheses != NULL;
}

bool candidates_read(struct candidates *candidates, struct json_field options,
                     const char *usual_template, struct region *region)
{
    struct error *error = options.source.error;
    const json_t *labels = json_get(options, "candidate_labels").value;
    const json_t *stated = json_typed(json_get(options, "hypothesis_template"), JSON_STRING).value;
    *candidates = (struct candidates){0};
    if (!json_is_sound(options) ||
        !(json_is_string(labels) ? add_text(candidates, json_span(labels), region, error)
                                 : add_list(candidates, labels, region, error))) {
        return false;
    }
    if (candidates->count == 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "'candidate_labels' must be a list of labels, or a string with commas between "
                    "them");
    }
    return make_hypotheses(candidates, stated ? json_span(stated) : span_of(usual_template), region,
                           error);
}
