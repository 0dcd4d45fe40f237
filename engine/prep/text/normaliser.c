#include "engine/prep/text/normaliser.h"

#include "engine/core/allocate.h"
#include "engine/prep/text/charsmap.h"
#include "engine/prep/text/component.h"
#include "engine/prep/text/siglip_text.h"
#include "engine/prep/text/unicode/character_classes.h"
#include "engine/prep/text/unicode/unicode_forms.h"

/* NFKD makes up to 18 characters of one. Replacements could multiply a text without end. */
enum {
    MAX_STEP_COUNT = 64,
    MAX_GROWTH_FACTOR = 32,
    MAX_GROWTH_ALLOWANCE = 1024,
};

struct rewrite {
    struct characters input;
    struct character_list *output; /* starts empty */
    size_t max_count;              /* a step may stop once the output has more */
    struct searcher *searcher;
    struct error *error;
};

struct normaliser_step {
    /* One of these two is set. */
    bool (*map)(int32_t code, int32_t origin, struct rewrite *rewrite);
    bool (*apply)(const struct normaliser_step *step, struct rewrite *rewrite);
    struct unicode_form form;
    struct charsmap charsmap;
    struct pattern *pattern;
    struct span content;
    bool strips_left;
    bool strips_right;
    bool adds_space;
};

static bool keep(int32_t code, int32_t origin, struct rewrite *rewrite)
{
    return character_list_add(rewrite->output, code, origin, rewrite->error);
}

static bool clean(int32_t code, int32_t origin, struct rewrite *rewrite)
{
    return character_has_property(code, IS_UNPRINTABLE) ||
           keep(character_is_whitespace(code) ? ' ' : code, origin, rewrite);
}

static bool space_chinese(int32_t code, int32_t origin, struct rewrite *rewrite)
{
    if (!character_is_chinese(code)) {
        return keep(code, origin, rewrite);
    }
    return keep(' ', origin, rewrite) && keep(code, origin, rewrite) && keep(' ', origin, rewrite);
}

static bool drop_marks(int32_t code, int32_t origin, struct rewrite *rewrite)
{
    return character_has_property(code, IS_MARK) || keep(code, origin, rewrite);
}

static bool drop_nonspacing_marks(int32_t code, int32_t origin, struct rewrite *rewrite)
{
    return character_has_property(code, IS_BERT_ACCENT) || keep(code, origin, rewrite);
}

static bool lower_case(int32_t code, int32_t origin, struct rewrite *rewrite)
{
    return character_list_add_lowered(rewrite->output, code, origin, rewrite->error);
}

static bool put_in_form(const struct normaliser_step *step, struct rewrite *rewrite)
{
    return apply_unicode_form(step->form, rewrite->input, rewrite->output, rewrite->error);
}

static bool map_graphemes(const struct normaliser_step *step, struct rewrite *rewrite)
{
    return charsmap_apply(&step->charsmap, rewrite->input, rewrite->max_count, rewrite->output,
                          rewrite->error);
}

static bool lower_as_python(const struct normaliser_step *step, struct rewrite *rewrite)
{
    (void)step;
    return siglip_lower_case(rewrite->input, rewrite->output, rewrite->error);
}

static bool canonicalise(const struct normaliser_step *step, struct rewrite *rewrite)
{
    return siglip_canonicalise(rewrite->input, step->content, rewrite->output, rewrite->error);
}

static bool normalise_as_sentencepiece(const struct normaliser_step *step, struct rewrite *rewrite)
{
    return siglip_normalise(&step->charsmap, step->adds_space, rewrite->input, rewrite->max_count,
                            rewrite->output, rewrite->error);
}

static bool keep_span(size_t start, size_t end, struct rewrite *rewrite)
{
    return character_list_add_all(rewrite->output, characters_slice(rewrite->input, start, end),
                                  rewrite->error);
}

static bool strip(const struct normaliser_step *step, struct rewrite *rewrite)
{
    size_t start = 0;
    size_t end = rewrite->input.count;
    while (step->strips_left && start < end &&
           character_is_whitespace(rewrite->input.codes[start])) {
        start++;
    }
    while (step->strips_right && start < end &&
           character_is_whitespace(rewrite->input.codes[end - 1])) {
        end--;
    }
    return keep_span(start, end, rewrite);
}

static bool prepend(const struct normaliser_step *step, struct rewrite *rewrite)
{
    return character_list_add_text(rewrite->output, step->content, rewrite->input.origins[0],
                                   rewrite->error) &&
           keep_span(0, rewrite->input.count, rewrite);
}

static bool replace(const struct normaliser_step *step, struct rewrite *rewrite)
{
    struct characters input = rewrite->input;
    searcher_allow(rewrite->searcher, input.count);
    for (size_t start = 0; rewrite->output->codes.count <= rewrite->max_count;) {
        struct character_range match;
        if (!pattern_find(step->pattern, rewrite->searcher, input, start, &match, rewrite->error) ||
            !keep_span(start, match.start, rewrite)) {
            return false;
        }
        if (match.start == match.end) {
            break;
        }
        if (!character_list_add_text(rewrite->output, step->content, input.origins[match.end - 1],
                                     rewrite->error)) {
            return false;
        }
        start = match.end;
    }
    return true;
}

static bool run_step(const struct normaliser_step *step, struct rewrite *rewrite)
{
    if (step->apply) {
        return step->apply(step, rewrite);
    }
    for (size_t i = 0; i < rewrite->input.count; i++) {
        if (!step->map(rewrite->input.codes[i], rewrite->input.origins[i], rewrite)) {
            return false;
        }
    }
    return true;
}

bool normalise(const struct normaliser *normaliser, struct characters *text,
               struct normaliser_scratch *scratch, struct error *error)
{
    size_t max_count = MAX_GROWTH_FACTOR * text->count + MAX_GROWTH_ALLOWANCE;
    for (size_t i = 0; i < normaliser->step_count && text->count > 0; i++) {
        struct character_list *output = &scratch->lists[i % 2];
        struct rewrite rewrite = {*text, output, max_count, &scratch->searcher, error};
        if (!character_list_reset(output, text->count, error) ||
            !run_step(&normaliser->steps[i], &rewrite)) {
            return false;
        }
        *text = character_list_view(output, text->is_open);
        if (text->count > max_count) {
            return FAIL(error, ERROR_TOO_LARGE,
                        "the model's normalizer makes the text over %d times as long",
                        MAX_GROWTH_FACTOR);
        }
    }
    return true;
}

void normaliser_scratch_release(struct normaliser_scratch *scratch)
{
    character_list_release(&scratch->lists[0]);
    character_list_release(&scratch->lists[1]);
    searcher_release(&scratch->searcher);
}

#define ADD_STEP(normaliser, component, ...) \
    add_step((normaliser), (component), (struct normaliser_step){__VA_ARGS__})

/* Takes ownership of the step's pattern, even on failure. */
static void add_step(struct normaliser *normaliser, struct json_field component,
                     struct normaliser_step step)
{
    if (normaliser->step_count == MAX_STEP_COUNT) {
        REFUSE_UNSUPPORTED(component, "a sequence of more than %d steps", MAX_STEP_COUNT);
    }
    bool has_room =
        json_is_sound(component) && REGION_GROW(&normaliser->region, normaliser->steps,
                                                normaliser->step_count, component.source.error);
    if (json_attribute(component, has_room)) {
        normaliser->steps[normaliser->step_count++] = step;
    } else {
        pattern_destroy(step.pattern);
    }
}

static void read_bert(struct normaliser *normaliser, struct json_field component)
{
    if (json_as_flag(json_get(component, "clean_text"), true)) {
        ADD_STEP(normaliser, component, .map = clean);
    }
    if (json_as_flag(json_get(component, "handle_chinese_chars"), true)) {
        ADD_STEP(normaliser, component, .map = space_chinese);
    }
    bool lowers = json_as_flag(json_get(component, "lowercase"), true);
    if (json_as_flag(json_get(component, "strip_accents"), lowers)) {
        ADD_STEP(normaliser, component, .apply = put_in_form);
        ADD_STEP(normaliser, component, .map = drop_nonspacing_marks);
    }
    if (lowers) {
        ADD_STEP(normaliser, component, .map = lower_case);
    }
}

static void read_strip(struct normaliser *normaliser, struct json_field component)
{
    struct normaliser_step step = {.apply = strip};
    step.strips_left = json_as_flag(json_get(component, "strip_left"), true);
    step.strips_right = json_as_flag(json_get(component, "strip_right"), true);
    add_step(normaliser, component, step);
}

/* Copies a string of the component, which the normaliser outlives. */
static struct span keep_text(struct normaliser *normaliser, struct json_field component,
                             const char *key)
{
    struct span text = component_text(component, key);
    char *copy = json_is_sound(component) ? REGION_NEW(&normaliser->region, char,
                                                       text.size_bytes + 1, component.source.error)
                                          : NULL;
    json_attribute(component, copy != NULL);
    return span_at(copy ? memcpy(copy, text.bytes, text.size_bytes) : NULL, text.size_bytes);
}

static void read_prepend(struct normaliser *normaliser, struct json_field component)
{
    ADD_STEP(normaliser, component, .apply = prepend,
             .content = keep_text(normaliser, component, "prepend"));
}

static void read_replace(struct normaliser *normaliser, struct json_field component)
{
    struct span content = keep_text(normaliser, component, "content");
    ADD_STEP(normaliser, component, .apply = replace, .pattern = pattern_read(component),
             .content = content);
}

static void read_precompiled(struct normaliser *normaliser, struct json_field component)
{
    struct normaliser_step step = {.apply = map_graphemes};
    charsmap_read(&step.charsmap, component, &normaliser->region);
    add_step(normaliser, component, step);
}

static void read_siglip(struct normaliser *normaliser, struct json_field component)
{
    if (json_as_flag(json_get(component, "lowercase"), true)) {
        ADD_STEP(normaliser, component, .apply = lower_as_python);
    }
    ADD_STEP(normaliser, component, .apply = canonicalise,
             .content = keep_text(normaliser, component, "decoy"));
    struct normaliser_step step = {.apply = normalise_as_sentencepiece};
    step.adds_space = json_as_flag(json_get(component, "add_dummy_prefix"), true);
    if (json_get(component, RAW_CHARSMAP_KEY).value) {
        charsmap_read(&step.charsmap, component, &normaliser->region);
    }
    add_step(normaliser, component, step);
}

static void read_sequence(struct normaliser *normaliser, struct json_field component)
{
    JSON_FOR_EACH (step, json_required(json_get(component, "normalizers"), JSON_ARRAY)) {
        normaliser_read(normaliser, step);
    }
}

static const struct {
    const char *type;
    void (*read)(struct normaliser *normaliser, struct json_field component);
    struct normaliser_step step; /* used if the type has no options to read */
} kinds[] = {
    {"BertNormalizer", .read = read_bert},
    {"Lowercase", .step = {.map = lower_case}},
    {"NFC", .step = {.apply = put_in_form, .form = {.is_composed = true}}},
    {"NFD", .step = {.apply = put_in_form}},
    {"NFKC", .step = {.apply = put_in_form, .form = {.is_compatible = true, .is_composed = true}}},
    {"NFKD", .step = {.apply = put_in_form, .form = {.is_compatible = true}}},
    {"Precompiled", .read = read_precompiled},
    {"Prepend", .read = read_prepend},
    {"Replace", .read = read_replace},
    {"Sequence", .read = read_sequence},
    {"Strip", .read = read_strip},
    {"StripAccents", .step = {.map = drop_marks}},
    {SIGLIP_NORMALISER, .read = read_siglip},
};

bool normaliser_read(struct normaliser *normaliser, struct json_field component)
{
    component = JSON_TRACKED(component);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (component_is(component.value, kinds[i].type)) {
            if (kinds[i].read) {
                kinds[i].read(normaliser, component);
            } else {
                add_step(normaliser, component, kinds[i].step);
            }
            return component_check_options(component);
        }
    }
    return component_refuse_type(component);
}

void normaliser_release(struct normaliser *normaliser)
{
    for (size_t i = 0; i < normaliser->step_count; i++) {
        pattern_destroy(normaliser->steps[i].pattern);
    }
    region_release(&normaliser->region);
}
