#include "engine/prep/heads/entities.h"

#include "engine/prep/stages.h"

#include "engine/core/text/utf8.h"

#include <string.h>

static const char *load_entities(struct prep *prep, struct prep_source source, struct error *error)
{
    (void)error;
    prep->score_function = score_function_of(source.definition);
    return "entities";
}

const struct head entities_head = {
    .name = "entities",
    .reads_vectors = true,
    .is_per_token = true,
    .load = load_entities,
};

struct token_class {
    size_t index;
    float score;
};

static struct token_class classify(const struct entity_reader *reader, size_t token)
{
    size_t width = (size_t)reader->prep->width;
    const float *scores = item_floats(reader->item, 0) + token * width;
    size_t best = 0;
    scores_rank(scores, width, &best, 1);
    return (struct token_class){best, scores[best]};
}

static bool begins_entity(const char *label)
{
    return strncmp(label, "B-", 2) == 0;
}

static const char *tag_of(const char *label)
{
    return begins_entity(label) || strncmp(label, "I-", 2) == 0 ? label + 2 : label;
}

/* False if only added tokens are left. */
static bool skip_added_tokens(struct entity_reader *reader)
{
    const struct encoding *encoding = &reader->item->encoding;
    while (reader->next_token < encoding->token_count &&
           encoding->tokens[reader->next_token].is_added) {
        reader->next_token++;
    }
    return reader->next_token < encoding->token_count;
}

/* Reads the next token, and those that continue it. */
static void read_group(struct entity_reader *reader, struct entity *entity)
{
    const struct model_definition *definition = reader->prep->definition;
    const struct token *tokens = reader->item->encoding.tokens;
    const char *first_label =
        class_name(definition, classify(reader, reader->next_token).index, reader->index_text);
    const char *dash = strchr(first_label, '-');
    entity->group = dash ? dash + 1 : first_label;
    entity->start = tokens[reader->next_token].start;

    double sum = 0;
    int count = 0;
    do {
        char index_text[INDEX_TEXT_BYTES];
        struct token_class found = classify(reader, reader->next_token);
        const char *label = class_name(definition, found.index, index_text);
        if (count > 0 &&
            (begins_entity(label) || strcmp(tag_of(label), tag_of(first_label)) != 0)) {
            break;
        }
        sum += found.score;
        count++;
        entity->end = tokens[reader->next_token++].end;
    } while (skip_added_tokens(reader));
    entity->score = (float)(sum / count);
}

/* Tokens may overlap, where a character is split into bytes, so this can step back too. */
static size_t seek(struct entity_reader *reader, int32_t code_point)
{
    struct span text = reader->item->text;
    size_t offset = reader->offset_bytes;
    for (; reader->code_point > code_point; reader->code_point--) {
        while (utf8_is_continuation(text.bytes[--offset])) {
        }
    }
    for (; reader->code_point < code_point && offset < text.size_bytes; reader->code_point++) {
        while (++offset < text.size_bytes && utf8_is_continuation(text.bytes[offset])) {
        }
    }
    reader->offset_bytes = offset;
    return offset;
}

bool entity_read_next(struct entity_reader *reader, struct entity *entity)
{
    while (skip_added_tokens(reader)) {
        read_group(reader, entity);
        if (strcmp(entity->group, "O") != 0) {
            size_t start = seek(reader, entity->start);
            size_t end = entity->end > entity->start ? seek(reader, entity->end) : start;
            entity->word = (struct span){reader->item->text.bytes + start, end - start};
            return true;
        }
    }
    return false;
}
