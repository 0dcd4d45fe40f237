#include "engine/prep/text/pre_tokenizer.h"

#include <utf8proc.h>

/* Each step hands its pieces to the next as it finds them. */
static bool run_from(struct word_splitter *splitter, size_t step_index, struct characters text);

struct split {
    struct word_splitter *splitter;
    size_t step_index;
    const struct pre_tokenizer_step *step;
    struct characters text;
    struct character_range piece; /* not yet handed on, as more may join it */
    bool ends_with_delimiter;
};

static bool find_delimiter(struct split *split, size_t start, struct character_range *match)
{
    const struct pre_tokenizer_step *step = split->step;
    if (step->pattern) {
        return pattern_find(step->pattern, &split->splitter->searcher, split->text, start, match,
                            split->splitter->error);
    }
    for (size_t i = start; i < split->text.count; i++) {
        int32_t code = split->text.codes[i];
        if (step->is_in_class ? step->is_in_class(code) : code == step->code) {
            *match = (struct character_range){i, i + 1};
            return true;
        }
    }
    *match = (struct character_range){split->text.count, split->text.count};
    return true;
}

static bool joins_piece(const struct split *split, bool is_delimiter)
{
    switch (split->step->behaviour) {
    case DELIMITER_MERGED_WITH_PREVIOUS:
        return is_delimiter && !split->ends_with_delimiter;
    case DELIMITER_MERGED_WITH_NEXT:
        return !is_delimiter && split->ends_with_delimiter;
    case DELIMITER_CONTIGUOUS:
        return is_delimiter == split->ends_with_delimiter;
    default:
        return false;
    }
}

static bool hand_on_piece(const struct split *split, bool is_open)
{
    if (split->step->behaviour == DELIMITER_REMOVED && split->ends_with_delimiter) {
        return true;
    }
    struct characters piece = characters_slice(split->text, split->piece.start, split->piece.end);
    piece.is_open = is_open;
    return run_from(split->splitter, split->step_index + 1, piece);
}

/* Takes the characters from the piece's end to `end`. */
static bool advance(struct split *split, size_t end, bool is_match)
{
    if (end == split->piece.end) {
        return true;
    }
    bool is_delimiter = is_match != split->step->is_inverted;
    if (!joins_piece(split, is_delimiter)) {
        if (!hand_on_piece(split, false)) {
            return false;
        }
        split->piece.start = split->piece.end;
    }
    split->piece.end = end;
    split->ends_with_delimiter = is_delimiter;
    return true;
}

static bool run_split(struct split *split)
{
    searcher_allow(&split->splitter->searcher, split->step->pattern ? split->text.count : 0);
    struct character_range match;
    do {
        if (!find_delimiter(split, split->piece.end, &match) ||
            !advance(split, match.start, false) || !advance(split, match.end, true)) {
            return false;
        }
    } while (match.start < match.end);
    return hand_on_piece(split, split->text.is_open);
}

static bool mark_spaces(const struct pre_tokenizer_step *step, struct characters text,
                        struct character_list *output, struct error *error)
{
    bool wants_prefix = step->prefix_rule == PREFIX_ALWAYS ||
                        (step->prefix_rule == PREFIX_FIRST && text.origins[0] == 0);
    bool has_prefix = text.codes[0] == ' ' || text.codes[0] == step->code;
    bool is_done = !wants_prefix || has_prefix ||
                   character_list_add(output, step->code, text.origins[0], error);
    for (size_t i = 0; is_done && i < text.count; i++) {
        int32_t code = text.codes[i] == ' ' ? step->code : text.codes[i];
        is_done = character_list_add(output, code, text.origins[i], error);
    }
    return is_done;
}

/* Latin-1's visible characters stand for themselves. The other bytes take U+0100 on, in order. */
static int32_t code_for_byte(uint8_t byte)
{
    if (byte <= ' ') {
        return 0x100 + byte;
    }
    if (byte >= 0x7F && byte <= 0xA0) {
        return 0x121 + (byte - 0x7F);
    }
    return byte == 0xAD ? 0x143 : byte;
}

static bool spell_bytes(struct characters text, struct character_list *output, struct error *error)
{
    for (size_t i = 0; i < text.count; i++) {
        uint8_t bytes[4];
        ptrdiff_t size_bytes = utf8proc_encode_char(text.codes[i], bytes);
        for (ptrdiff_t j = 0; j < size_bytes; j++) {
            if (!character_list_add(output, code_for_byte(bytes[j]), text.origins[i], error)) {
                return false;
            }
        }
    }
    return true;
}

static bool run_from(struct word_splitter *splitter, size_t step_index, struct characters text)
{
    if (text.count == 0) {
        return true;
    }
    if (step_index == splitter->pre_tokenizer->step_count) {
        return splitter->take_word(splitter->context, text);
    }
    const struct pre_tokenizer_step *step = &splitter->pre_tokenizer->steps[step_index];
    if (step->kind == STEP_SPLIT) {
        return run_split(&(struct split){splitter, step_index, step, .text = text});
    }
    struct character_list *output = &splitter->lists[step_index];
    return character_list_reset(output, text.count + 1, splitter->error) &&
           (step->kind == STEP_MARK_SPACES ? mark_spaces(step, text, output, splitter->error)
                                           : spell_bytes(text, output, splitter->error)) &&
           run_from(splitter, step_index + 1, character_list_view(output, text.is_open));
}

bool word_splitter_split(struct word_splitter *splitter, struct characters text)
{
    return run_from(splitter, 0, text);
}

void word_splitter_release(struct word_splitter *splitter)
{
    for (size_t i = 0; i < splitter->pre_tokenizer->step_count; i++) {
        character_list_release(&splitter->lists[i]);
    }
    searcher_release(&splitter->searcher);
}
