#include "engine/prep/text/post_processor.h"

#include "engine/prep/text/component.h"

#include <stdio.h>

static void add_item(struct token_template *layout, struct json_field place, int32_t id,
                     int32_t type_id, const char *spelling)
{
    if (layout->item_count == MAX_TEMPLATE_ITEMS) {
        REFUSE_UNSUPPORTED(place, "a template of more than %d tokens", MAX_TEMPLATE_ITEMS);
        return;
    }
    struct template_item *item = &layout->items[layout->item_count++];
    *item = (struct template_item){id, .type_id = type_id};
    snprintf(item->spelling, sizeof item->spelling, "%s", spelling);
}

static void read_item(struct token_template *layout, struct json_field item,
                      struct json_field specials)
{
    struct json_field sequence = json_get(item, "Sequence");
    struct json_field body = JSON_TRACKED(json_or(sequence, json_get(item, "SpecialToken")));
    const char *name = component_text(body, "id").bytes;
    int32_t type_id = (int32_t)json_as_integer_in(json_get(body, "type_id"), 0, INT32_MAX, 0);
    component_check_options(body);
    if (sequence.value && (strcmp(name, "A") == 0 || strcmp(name, "B") == 0)) {
        add_item(layout, item, name[0] == 'A' ? FIRST_TEXT : SECOND_TEXT, type_id, "");
        return;
    }
    struct json_field ids = json_get(json_get(specials, name), "ids");
    if (sequence.value || !json_is_array(ids.value)) {
        JSON_FAIL(item, ERROR_INVALID_ARGUMENT,
                  "the template names \"%.100s\", which it does not define", name);
    }
    JSON_FOR_EACH (id, ids) {
        struct json_field spelling =
            json_item(json_get(json_get(specials, name), "tokens"), id.index);
        add_item(layout, item, component_token_id(id), type_id, json_as_string(spelling, name));
    }
}

static size_t count_items(const struct token_template *layout, int32_t id)
{
    size_t count = 0;
    for (size_t i = 0; i < layout->item_count; i++) {
        count += layout->items[i].id == id;
    }
    return count;
}

static void read_template(struct token_template *layout, struct json_field component, bool is_pair)
{
    struct json_field items = json_get(component, is_pair ? "pair" : "single");
    struct json_field specials = json_get(component, "special_tokens");
    layout->item_count = 0;
    JSON_FOR_EACH (item, json_required(items, JSON_ARRAY)) {
        read_item(layout, item, specials);
    }
    if (count_items(layout, FIRST_TEXT) != 1 || count_items(layout, SECOND_TEXT) != is_pair) {
        REFUSE_UNSUPPORTED(items, "a %s that does not hold each text once", "template");
    }
}

/* "cls" and "sep" each hold a token and its id. */
static void add_named(struct token_template *layout, struct json_field component, const char *key,
                      int32_t type_id)
{
    struct json_field token = json_required(json_get(component, key), JSON_ARRAY);
    add_item(layout, component, component_token_id(json_item(token, 1)), type_id,
             json_span(json_item(token, 0).value).bytes);
}

static void read_cls_and_sep(struct post_processor *processor, struct json_field component,
                             bool is_roberta)
{
    processor->single.item_count = 0;
    add_named(&processor->single, component, "cls", 0);
    add_item(&processor->single, component, FIRST_TEXT, 0, "");
    add_named(&processor->single, component, "sep", 0);
    processor->pair = processor->single;
    int32_t type_id = is_roberta ? 0 : 1;
    if (is_roberta) {
        add_named(&processor->pair, component, "sep", type_id);
    }
    add_item(&processor->pair, component, SECOND_TEXT, type_id, "");
    add_named(&processor->pair, component, "sep", type_id);
}

static void read_trimming(struct post_processor *processor, struct json_field component)
{
    bool trims = json_as_flag(json_get(component, "trim_offsets"), true);
    bool keeps_first_space = json_as_flag(json_get(component, "add_prefix_space"), true);
    if (trims && processor->trims_offsets) {
        REFUSE_UNSUPPORTED(component, "a second step with %s", "trim_offsets");
    } else if (trims) {
        processor->trims_offsets = true;
        processor->keeps_first_space = keeps_first_space;
    }
}

static void claim_templates(struct post_processor *processor, struct json_field component)
{
    if (processor->has_own_templates) {
        REFUSE_UNSUPPORTED(component, "%s after another step that adds tokens",
                           component_type(component.value));
    }
    processor->has_own_templates = true;
}

static bool read_step(struct post_processor *processor, struct json_field component)
{
    component = JSON_TRACKED(component);
    if (component_is(component.value, "TemplateProcessing")) {
        claim_templates(processor, component);
        read_template(&processor->single, component, false);
        read_template(&processor->pair, component, true);
    } else if (component_is(component.value, "BertProcessing")) {
        claim_templates(processor, component);
        read_cls_and_sep(processor, component, false);
    } else if (component_is(component.value, "RobertaProcessing")) {
        claim_templates(processor, component);
        read_cls_and_sep(processor, component, true);
        read_trimming(processor, component);
    } else if (component_is(component.value, "ByteLevel")) {
        json_ignore(component, "use_regex"); /* it counts only in a pre-tokenizer */
        read_trimming(processor, component);
    } else if (component_is(component.value, "Sequence")) {
        JSON_FOR_EACH (step, json_required(json_get(component, "processors"), JSON_ARRAY)) {
            read_step(processor, step);
        }
    } else {
        component_refuse_type(component);
    }
    return component_check_options(component);
}

bool post_processor_read(struct post_processor *processor, struct json_field component)
{
    *processor = (struct post_processor){
        .single = {{{.id = FIRST_TEXT}}, 1},
        .pair = {{{.id = FIRST_TEXT}, {SECOND_TEXT, .type_id = 1}}, 2},
    };
    return !component.value || read_step(processor, component);
}
