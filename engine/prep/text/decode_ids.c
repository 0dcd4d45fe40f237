/* From token ids back to text, by tokenizer.json's "decoder". */
#include "engine/checkpoint/named.h"
#include "engine/core/allocate.h"
#include "engine/prep/text/component.h"
#include "engine/prep/text/pipeline.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    MAX_DECODED_BYTES = 64 * 1024 * 1024,
    MAX_STEP_COUNT = 16,
};

#define REPLACEMENT_CHARACTER SPAN("\xEF\xBF\xBD")

/* Texts that lie one after another. Starts zeroed. */
struct pieces {
    struct array bytes;
    struct array ends; /* of size_t */
};

/* Each step reads `from` and writes `to`. After a failure, writing does nothing. */
struct decoding {
    struct pieces from;
    struct pieces to;
    size_t step_count;
    bool has_failed;
    struct error *error;
};

static struct span piece_at(const struct pieces *pieces, size_t index)
{
    const size_t *ends = pieces->ends.items;
    size_t start = index > 0 ? ends[index - 1] : 0;
    return ends[index] > start
               ? span_at((const char *)pieces->bytes.items + start, ends[index] - start)
               : SPAN("");
}

static void put(struct decoding *decoding, struct span text)
{
    struct array *bytes = &decoding->to.bytes;
    size_t size_bytes = bytes->count + text.size_bytes;
    if (decoding->has_failed || text.size_bytes == 0) {
        return;
    }
    decoding->has_failed =
        size_bytes > MAX_DECODED_BYTES
            ? !FAIL(decoding->error, ERROR_TOO_LARGE, "the text would be over %s",
                    size_text(MAX_DECODED_BYTES).text)
            : size_bytes > bytes->capacity && !array_reserve(bytes, size_bytes, 1, decoding->error);
    if (!decoding->has_failed) {
        memcpy((char *)bytes->items + bytes->count, text.bytes, text.size_bytes);
        bytes->count = size_bytes;
    }
}

static void end_piece(struct decoding *decoding)
{
    decoding->has_failed = decoding->has_failed || !ARRAY_ADD(&decoding->to.ends, decoding->error,
                                                              size_t, decoding->to.bytes.count);
}

/* What has been written becomes what is read. */
static void turn(struct decoding *decoding)
{
    struct pieces read = decoding->from;
    decoding->from = decoding->to;
    decoding->to = read;
    decoding->to.bytes.count = decoding->to.ends.count = 0;
    decoding->from.ends.count = decoding->has_failed ? 0 : decoding->from.ends.count;
}

static void put_replaced(struct decoding *decoding, struct span text, struct span old,
                         struct span new)
{
    for (struct span before; old.size_bytes > 0 && span_split(&text, old, &before);) {
        put(decoding, before);
        put(decoding, new);
    }
    put(decoding, text);
}

/* `new_at_edge` is for the piece with the index `edge`. */
static void replace_in_each(struct decoding *decoding, struct span old, struct span new,
                            size_t edge, struct span new_at_edge)
{
    for (size_t i = 0; i < decoding->from.ends.count; i++) {
        put_replaced(decoding, piece_at(&decoding->from, i), old, i == edge ? new_at_edge : new);
        end_piece(decoding);
    }
    turn(decoding);
}

static void join(struct decoding *decoding, struct span separator)
{
    for (size_t i = 0; i < decoding->from.ends.count; i++) {
        put(decoding, i > 0 ? separator : SPAN(""));
        put(decoding, piece_at(&decoding->from, i));
    }
    end_piece(decoding);
    turn(decoding);
}

static void fuse(struct decoding *decoding, struct json_field step)
{
    (void)step;
    join(decoding, SPAN(""));
}

static void decode_wordpiece(struct decoding *decoding, struct json_field step)
{
    static const char *const cleanups[][2] = {
        {" .", "."},   {" ?", "?"},     {" !", "!"},     {" ,", ","},
        {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},   {" do not", " don't"},
        {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
    };
    struct span prefix = component_text(step, "prefix");
    for (size_t i = 0; i < decoding->from.ends.count; i++) {
        struct span piece = piece_at(&decoding->from, i);
        put(decoding, i == 0 || span_skip(&piece, prefix) ? SPAN("") : SPAN(" "));
        put(decoding, piece);
        end_piece(decoding);
    }
    turn(decoding);
    bool cleans_up = json_as_flag(json_get(step, "cleanup"), true);
    for (size_t i = 0; cleans_up && i < COUNT_OF(cleanups); i++) {
        replace_in_each(decoding, span_of(cleanups[i][0]), span_of(cleanups[i][1]), SIZE_MAX,
                        SPAN(""));
    }
}

static void decode_metaspace(struct decoding *decoding, struct json_field step)
{
    bool has_prepended = json_as_flag(json_get(step, "add_prefix_space"), true) &&
                         !json_is_text(json_get(step, "prepend_scheme").value, "never");
    replace_in_each(decoding, component_text(step, "replacement"), SPAN(" "),
                    has_prepended ? 0 : SIZE_MAX, SPAN(""));
}

static void decode_word_ends(struct decoding *decoding, struct json_field step)
{
    replace_in_each(decoding, component_text(step, "suffix"), SPAN(" "),
                    decoding->from.ends.count - 1, SPAN(""));
}

static void replace(struct decoding *decoding, struct json_field step)
{
    struct json_field pattern = json_get(step, "pattern");
    if (json_get(pattern, "Regex").value) {
        REFUSE_UNSUPPORTED(pattern, "%s", "a regular expression");
    }
    replace_in_each(decoding, component_text(pattern, "String"), component_text(step, "content"),
                    SIZE_MAX, SPAN(""));
}

static void strip(struct decoding *decoding, struct json_field step)
{
    struct span content = component_text(step, "content");
    int64_t start_count = json_as_integer_in(json_get(step, "start"), 0, UINT16_MAX, 0);
    int64_t stop_count = json_as_integer_in(json_get(step, "stop"), 0, UINT16_MAX, 0);
    for (size_t i = 0; i < decoding->from.ends.count; i++) {
        struct span piece = piece_at(&decoding->from, i);
        for (int64_t k = 0; k < start_count && span_skip(&piece, content); k++) {
        }
        for (int64_t k = 0;
             k < stop_count && piece.size_bytes >= content.size_bytes &&
             span_equals(span_after(piece, piece.size_bytes - content.size_bytes), content);
             k++) {
            piece.size_bytes -= content.size_bytes;
        }
        put(decoding, piece);
        end_piece(decoding);
    }
    turn(decoding);
}

/* The byte of a piece such as "<0x0A>", or -1. */
static int named_byte(struct span piece)
{
    const uint8_t *text = span_unsigned(piece);
    bool is_byte = piece.size_bytes == strlen("<0x0A>") && span_starts_with(piece, SPAN("<0x")) &&
                   isxdigit(text[3]) && isxdigit(text[4]) && text[5] == '>';
    return is_byte ? (int)strtol(piece.bytes + strlen("<0x"), NULL, 16) : -1;
}

/* A run of bytes that is not UTF-8 as a whole becomes one replacement character for each. */
static void decode_byte_fallback(struct decoding *decoding, struct json_field step)
{
    (void)step;
    const struct pieces *from = &decoding->from;
    struct array *written = &decoding->to.bytes;
    for (size_t i = 0; i < from->ends.count && !decoding->has_failed;) {
        size_t start = written->count;
        size_t first = i;
        for (int byte; i < from->ends.count && (byte = named_byte(piece_at(from, i))) >= 0; i++) {
            put(decoding, span_at(&(uint8_t){(uint8_t)byte}, 1));
        }
        size_t count = i - first;
        if (count == 0) {
            put(decoding, piece_at(from, i++));
        } else if (!decoding->has_failed &&
                   utf8_valid_bytes(span_at((char *)written->items + start, count)) < count) {
            for (written->count = start; count > 1; count--) {
                put(decoding, REPLACEMENT_CHARACTER);
                end_piece(decoding);
            }
            put(decoding, REPLACEMENT_CHARACTER);
        }
        end_piece(decoding);
    }
    turn(decoding);
}

/* The byte that a byte-level vocabulary writes as this character, or -1. Those that cannot be seen
 * are numbered from U+0100. */
static int spelt_byte(int32_t code)
{
    if ((code >= '!' && code <= '~') || (code >= 0xA1 && code <= 0xFF && code != 0xAD)) {
        return code;
    }
    if (code >= 0x100 && code <= 0x142) {
        return code <= BYTE_LEVEL_SPACE ? code - 0x100 : code - (BYTE_LEVEL_SPACE + 1) + 0x7F;
    }
    return code == 0x143 ? 0xAD : -1;
}

/* The text begins with what is no character. Returns how many of its bytes could have begun one,
 * and at least 1: Unicode gives those a single replacement character. */
static size_t broken_start_bytes(struct span text)
{
    size_t size_bytes = 1;
    for (; size_bytes < text.size_bytes && size_bytes + 1 < UTF8_MAX_BYTES; size_bytes++) {
        char completed[UTF8_MAX_BYTES] = "\x80\x80\x80\x80";
        memcpy(completed, text.bytes, size_bytes + 1);
        if (utf8_valid_bytes(span_at(completed, sizeof completed)) <= size_bytes) {
            break;
        }
    }
    return size_bytes;
}

static void decode_byte_level(struct decoding *decoding, struct json_field step)
{
    (void)step;
    for (size_t i = 0; i < decoding->from.ends.count; i++) {
        size_t start = decoding->to.bytes.count;
        int byte = 0;
        for (struct span rest = piece_at(&decoding->from, i); rest.size_bytes > 0 && byte >= 0;) {
            byte = spelt_byte(utf8_take(&rest));
            put(decoding, span_at(&(uint8_t){(uint8_t)byte}, 1));
        }
        if (byte < 0) { /* an added token may be written as it is */
            decoding->to.bytes.count = start;
            put(decoding, piece_at(&decoding->from, i));
        }
    }
    end_piece(decoding);
    turn(decoding);
    struct span rest = decoding->has_failed ? SPAN("") : piece_at(&decoding->from, 0);
    while (rest.size_bytes > 0) {
        size_t valid_bytes = utf8_valid_bytes(rest);
        put(decoding, valid_bytes > 0 ? span_first(rest, valid_bytes) : REPLACEMENT_CHARACTER);
        rest = span_after(rest, valid_bytes > 0 ? valid_bytes : broken_start_bytes(rest));
    }
    end_piece(decoding);
    turn(decoding);
}

static void run_step(struct decoding *decoding, struct json_field step);

static void run_sequence(struct decoding *decoding, struct json_field step)
{
    JSON_FOR_EACH (item, json_required(json_get(step, "decoders"), JSON_ARRAY)) {
        run_step(decoding, item);
    }
}

static void run_step(struct decoding *decoding, struct json_field step)
{
    static const struct step_kind {
        const char *name;
        void (*run)(struct decoding *decoding, struct json_field step);
    } kinds[] = {
        {"WordPiece", decode_wordpiece},
        {"Metaspace", decode_metaspace},
        {"ByteLevel", decode_byte_level},
        {"BPEDecoder", decode_word_ends},
        {"ByteFallback", decode_byte_fallback},
        {"Replace", replace},
        {"Strip", strip},
        {"Fuse", fuse},
        {"Sequence", run_sequence},
    };
    const struct step_kind *kind = FIND_NAMED(component_type(step.value), kinds);
    if (!kind) {
        component_refuse_type(step);
    } else if (++decoding->step_count > MAX_STEP_COUNT) {
        REFUSE_UNSUPPORTED(step, "a decoder of over %d steps", MAX_STEP_COUNT);
    } else if (!decoding->has_failed) {
        kind->run(decoding, step);
    }
}

/* As in the library, an id that stands for no token is passed over. */
static void spell_tokens(struct decoding *decoding, const struct tokenizer *tokenizer,
                         const int32_t *ids, size_t id_count, bool skips_special)
{
    const struct word_model *model = &tokenizer->model;
    for (size_t i = 0; i < id_count && !decoding->has_failed; i++) {
        char key[MAX_TRIE_KEY_BYTES];
        struct span spelling = {0};
        bool is_special = false;
        if (!added_tokens_spell(&tokenizer->added_tokens, ids[i], &spelling, &is_special)) {
            spelling = trie_key_of(&model->vocabulary, &tokenizer->vocabulary_index, ids[i], key);
        }
        if (spelling.size_bytes == 0 && (size_t)ids[i] < model->unigram.scores.count) {
            decoding->has_failed = !FAIL_UNSUPPORTED(
                decoding->error, "decoding %d, a token that the vocabulary repeats,", ids[i]);
        }
        if (spelling.size_bytes > 0 && !(is_special && skips_special)) {
            put(decoding, spelling);
            end_piece(decoding);
        }
    }
    turn(decoding);
}

bool tokenizer_decode(const struct tokenizer *tokenizer, const int32_t *ids, size_t id_count,
                      bool skips_special, struct region *region, struct span *text,
                      struct error *error)
{
    if (!tokenizer->decoding) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "the model has no tokenizer.json, which says how to decode its tokens");
    }
    struct decoding decoding = {.error = error};
    struct json_source source = {"tokenizer.json", tokenizer->decoding, ERROR_UNSUPPORTED_OPERATION,
                                 error, &decoding.has_failed};
    struct json_field decoder = json_get(json_root(source), "decoder");
    spell_tokens(&decoding, tokenizer, ids, id_count, skips_special);
    if (decoder.value) {
        run_step(&decoding, decoder);
    }
    join(&decoding, decoder.value ? SPAN("") : SPAN(" "));
    struct span whole = decoding.has_failed ? SPAN("") : piece_at(&decoding.from, 0);
    char *copy = decoding.has_failed ? NULL : REGION_NEW(region, char, whole.size_bytes + 1, error);
    if (copy) {
        *text = span_at(memcpy(copy, whole.bytes, whole.size_bytes), whole.size_bytes);
    }
    array_release(&decoding.from.bytes);
    array_release(&decoding.from.ends);
    array_release(&decoding.to.bytes);
    array_release(&decoding.to.ends);
    return copy != NULL;
}
