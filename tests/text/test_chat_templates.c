/* Chat templates, against what transformers renders. */
#include "engine/core/allocate.h"
#include "engine/json/json_reader.h"
#include "engine/prep/chat/chat_template.h"
#include "tests/support/files.h"

#include <criterion/criterion.h>
#include <stdio.h>

static struct error error;

/* The text for the query "<Q>" and the document "<D>", or NULL. */
static const char *render(struct span template, struct span prompt)
{
    static char text[256];
    struct region region = {0};
    struct chat_pieces pieces;
    struct conversation conversation = {prompt, .is_pair = true,
                                        .adds_generation_prompt = prompt.size_bytes > 0};
    bool is_arranged = chat_template_arrange(template, conversation, &region, &pieces, &error);
    char *end = text;
    for (size_t i = 0; is_arranged && i < pieces.count; i++) {
        const struct span texts[] = {pieces.items[i].fixed_text, SPAN("<Q>"), SPAN("<D>")};
        struct span piece = texts[pieces.items[i].kind];
        end = mempcpy(end, piece.bytes, piece.size_bytes);
    }
    *end = '\0';
    region_release(&region);
    return is_arranged ? text : NULL;
}

Test(chat_templates, each_is_rendered_as_by_transformers)
{
    json_t *cases =
        json_load_file(source_path("tests/data/answers/chat_templates.json").text, 0, NULL);
    cr_assert_gt(json_array_size(cases), 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *item = json_array_get(cases, i);
        struct span template = json_span(json_object_get(item, "template"));
        struct span prompt = json_span(json_object_get(item, "prompt"));
        const char *text = render(template, prompt);
        cr_assert_not_null(text, "%s: %s", template.bytes, error.message);
        cr_expect_str_eq(text, json_string_value(json_object_get(item, "text")), "%s gave %s",
                         template.bytes, text);
        for (size_t cut_bytes = 0; cut_bytes < template.size_bytes; cut_bytes++) {
            cr_assert(render(span_first(template, cut_bytes), prompt) ||
                      error.code == ERROR_UNSUPPORTED_OPERATION);
        }
    }
    json_decref(cases);
}

Test(chat_templates, what_does_more_is_refused_with_its_place)
{
    static const char *const refusals[][2] = {
        {"{% for message in messages %}{% endfor %}", "for message"},
        {"{{ bos_token }}", "bos_token"},
        {"{{ messages[0].content | trim }}", "trim"},
        {"{{ messages[0].content.strip() }}", "()"},
        {"{% if messages[0].content %}a{% endif %}", "%}a"},
        {"{{ messages[0].content | default('a', true) }}", "}}"},
        {"{{ 'a' if b else 'c' }}", "if b"},
        {"{{ messages }}", "}}"},
        {"{{ absent + 'a' }}", "'a'"},
        {"{{ absent.content }}", "}}"},
        {"{{ '\\x41' }}", "x41"},
        {"{{ 7 }}", "7"},
        {"{% set m = messages | map(attribute='content') %}", "%}"},
        {"{% if true %}", "near"},
        {"{% endif %}", "endif"},
        {"{{ ((((((((((((((((((((((((((((((((('a'))))))))))))))))))))))))))))))))) }}", "('a'"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        cr_expect_null(render(span_of(refusals[i][0]), SPAN("")), "%s", refusals[i][0]);
        cr_expect(strstr(error.message, refusals[i][1]), "%s: %s", refusals[i][0], error.message);
    }
}
