/* tokenizer.json's "post_processor": the tokens around the texts, and the trimming of offsets. */
#pragma once

#include "engine/json/json_reader.h"
#include "engine/prep/text/tokenizer.h"

enum {
    MAX_TEMPLATE_ITEMS = 64,
    FIRST_TEXT = -1,
    SECOND_TEXT = -2,
};

struct token_template {
    struct template_item {
        int32_t id; /* or FIRST_TEXT or SECOND_TEXT, each of which occurs once */
        int32_t type_id;
        char spelling[64];
    } items[MAX_TEMPLATE_ITEMS];
    size_t item_count;
};

struct post_processor {
    struct token_template single;
    struct token_template pair;
    bool has_own_templates;
    bool trims_offsets;     /* leaves a token's leading and trailing spaces out of its offsets */
    bool keeps_first_space; /* except a first space, which the pre-tokenizer may have added */
};

/* `component` may be absent. */
bool post_processor_read(struct post_processor *processor, struct json_field component);
