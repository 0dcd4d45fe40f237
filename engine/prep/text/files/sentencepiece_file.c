/* Makes a document of a SentencePiece model, which is a protocol buffer. The field numbers are
 * those of sentencepiece_model.proto. */
#include "engine/core/text/utf8.h"
#include "engine/prep/text/component.h"
#include "engine/prep/text/files/tokenizer_files.h"

#include <math.h>
#include <stdlib.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

enum {
    MODEL_PIECE = 1,
    MODEL_TRAINER = 2,
    MODEL_NORMALISER = 3,
    PIECE_TEXT = 1,
    PIECE_SCORE = 2,
    PIECE_TYPE = 3,
    TRAINER_MODEL_TYPE = 3,
    TRAINER_SPACE_IS_SUFFIX = 24,
    TRAINER_BYTE_FALLBACK = 35,
    TRAINER_UNKNOWN_ID = 40,
    TRAINER_BOS_ID = 41,
    TRAINER_EOS_ID = 42,
    TRAINER_UNKNOWN_PIECE = 45,
    TRAINER_BOS_PIECE = 46,
    TRAINER_EOS_PIECE = 47,
    NORMALISER_CHARSMAP = 2,
    NORMALISER_ADDS_SPACE = 3,
    NORMALISER_MERGES_SPACES = 4,
    NORMALISER_MARKS_SPACES = 5,
};

enum {
    UNIGRAM_MODEL_TYPE = 1,
    NORMAL_PIECE = 1,
    CONTROL_PIECE = 3,
    USER_DEFINED_PIECE = 4,
};

struct field {
    uint64_t number; /* 0 for a field that is absent */
    uint64_t integer;
    struct span bytes;
};

struct conversion {
    struct tokenizer_files *read;
    struct span trainer;
    struct span normaliser;
    json_t *vocabulary; /* an object for BPE, and a list for Unigram */
    struct error *error;
};

static bool take_varint(struct span *rest, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && rest->size_bytes > 0; shift += 7) {
        uint8_t byte = span_unsigned(*rest)[0];
        *rest = span_after(*rest, 1);
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            return true;
        }
    }
    return false;
}

/* False at the end of the message, and at a damaged field, which stays in `message`. */
static bool take_field(struct span *message, struct field *field)
{
    struct span rest = *message;
    uint64_t tag;
    if (!take_varint(&rest, &tag)) {
        return false;
    }
    *field = (struct field){.number = tag >> 3};
    enum wire_type type = tag & 7;
    uint64_t size_bytes = type == WIRE_FIXED64 ? 8 : type == WIRE_FIXED32 ? 4 : 0;
    bool is_sound = size_bytes > 0 ||
                    (type == WIRE_VARINT && take_varint(&rest, &field->integer)) ||
                    (type == WIRE_BYTES && take_varint(&rest, &size_bytes));
    if (!is_sound || field->number == 0 || size_bytes > rest.size_bytes) {
        return false;
    }
    field->bytes = span_first(rest, size_bytes);
    *message = span_after(rest, size_bytes);
    return true;
}

static bool is_message(struct span message)
{
    for (struct field field; take_field(&message, &field);) {
    }
    return message.size_bytes == 0;
}

/* Of a field that is repeated, the last counts. */
static struct field find_field(struct span message, uint64_t number)
{
    struct field found = {.bytes = SPAN("")};
    for (struct field field; take_field(&message, &field);) {
        found = field.number == number ? field : found;
    }
    return found;
}

static int32_t find_integer(struct span message, uint64_t number, int32_t fallback)
{
    struct field field = find_field(message, number);
    return field.number ? (int32_t)field.integer : fallback;
}

static bool refuse_damaged(const struct conversion *conversion)
{
    return FAIL(conversion->error, ERROR_INVALID_ARGUMENT,
                "%s is damaged, or is not a SentencePiece model: add tokenizer.json",
                conversion->read->document_name);
}

static bool is_text(struct span text)
{
    return text.size_bytes > 0 && utf8_valid_bytes(text) == text.size_bytes &&
           !memchr(text.bytes, '\0', text.size_bytes);
}

/* SentencePiece finds a user-defined piece whatever its score. SigLIP's class removes punctuation
 * first, so a piece that holds some does not matter. */
static bool check_siglip_piece(const json_t *text, int32_t type, struct error *error)
{
    return type != USER_DEFINED_PIECE || strpbrk(json_string_value(text), "<>[]") ||
           FAIL_UNSUPPORTED(error, "the user-defined piece \"%.100s\"", json_string_value(text));
}

static bool list_piece(struct conversion *conversion, json_t *text, float score, int32_t type)
{
    struct error *error = conversion->error;
    json_t *vocabulary = conversion->vocabulary;
    if (conversion->read->class->runs_sentencepiece) {
        bool is_spelt = type == NORMAL_PIECE || type == USER_DEFINED_PIECE;
        return check_siglip_piece(text, type, error) &&
               JSON_CHECK(json_array_append_new(vocabulary, json_pack(is_spelt ? "[Of]" : "[On]",
                                                                      text, (double)score)) == 0,
                          error);
    }
    json_int_t id = (json_int_t)json_object_size(vocabulary);
    if (json_is_object(vocabulary) && json_object_get(vocabulary, json_string_value(text))) {
        return refuse_damaged(conversion);
    }
    int status = json_is_array(vocabulary)
                     ? json_array_append_new(vocabulary, json_pack("[Of]", text, (double)score))
                     : json_object_set_new(vocabulary, json_string_value(text), json_integer(id));
    if (status == 0 && (type == CONTROL_PIECE || type == USER_DEFINED_PIECE)) {
        status = json_array_append_new(conversion->read->sentencepiece_tokens,
                                       json_pack("{sO sb}", "content", text, "normalized", false));
    }
    return JSON_CHECK(status == 0, error);
}

static bool add_piece(struct conversion *conversion, struct span piece)
{
    struct span bytes = find_field(piece, PIECE_TEXT).bytes;
    struct span score_bytes = find_field(piece, PIECE_SCORE).bytes;
    float score = 0;
    memcpy(&score, score_bytes.bytes, score_bytes.size_bytes == sizeof score ? sizeof score : 0);
    if (!is_message(piece) || !is_text(bytes) || !isfinite(score)) {
        return refuse_damaged(conversion);
    }
    json_t *text = json_stringn_nocheck(bytes.bytes, bytes.size_bytes);
    bool is_added =
        JSON_CHECK(text, conversion->error) &&
        list_piece(conversion, text, score, find_integer(piece, PIECE_TYPE, NORMAL_PIECE));
    json_decref(text);
    return is_added;
}

/* Takes ownership of the normaliser. */
static json_t *with_charsmap(const struct conversion *conversion, json_t *normaliser)
{
    struct span map = find_field(conversion->normaliser, NORMALISER_CHARSMAP).bytes;
    return map.size_bytes == 0 ? normaliser
                               : json_with_member(normaliser, RAW_CHARSMAP_KEY,
                                                  json_stringn_nocheck(map.bytes, map.size_bytes));
}

static bool add_siglip_steps(const struct conversion *conversion, json_t *model)
{
    struct span settings = conversion->normaliser;
    if (find_integer(conversion->trainer, TRAINER_MODEL_TYPE, 1) != UNIGRAM_MODEL_TYPE ||
        find_integer(conversion->trainer, TRAINER_SPACE_IS_SUFFIX, false) ||
        !find_integer(settings, NORMALISER_MERGES_SPACES, true) ||
        !find_integer(settings, NORMALISER_MARKS_SPACES, true)) {
        return FAIL_UNSUPPORTED(conversion->error,
                                "a %s that is not unigram, or has its own rules for spaces,",
                                conversion->read->document_name);
    }
    json_t *normaliser = json_pack("{ss sb}", "type", SIGLIP_NORMALISER, "add_dummy_prefix",
                                   find_integer(settings, NORMALISER_ADDS_SPACE, true));
    return set_member(conversion->read->document, "normalizer",
                      with_charsmap(conversion, normaliser), conversion->error) &&
           set_member(model, SCORE_SOURCE_KEY, json_string(SCORES_IN_SENTENCEPIECE),
                      conversion->error);
}

/* These are the plain class's steps. Another keeps at most the charsmap. */
static bool add_plain_steps(const struct conversion *conversion, json_t *model)
{
    json_t *steps = json_array();
    if (find_field(conversion->normaliser, NORMALISER_CHARSMAP).bytes.size_bytes > 0) {
        steps = json_appended(steps,
                              with_charsmap(conversion, json_pack("{ss}", "type", "Precompiled")));
    }
    steps = json_appended(steps, json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", "String",
                                           " ", "content", "\u2581"));
    return set_member(conversion->read->document, "normalizer",
                      json_pack("{ss so}", "type", "Sequence", "normalizers", steps),
                      conversion->error) &&
           (json_is_object(conversion->vocabulary) ||
            set_member(model, SCORE_SOURCE_KEY, json_string(SCORES_FROM_PYTHON),
                       conversion->error));
}

static json_t *trainer_piece(const struct conversion *conversion, uint64_t number,
                             const char *fallback)
{
    struct span text = find_field(conversion->trainer, number).bytes;
    return is_text(text) ? json_stringn(text.bytes, text.size_bytes) : json_string(fallback);
}

/* The plain class takes its special tokens from the model, unless another file names them. */
static bool name_special_tokens(const struct conversion *conversion)
{
    static const struct {
        const char *key;
        uint64_t id_field;
        uint64_t piece_field;
        const char *piece;
    } roles[] = {
        {"bos_token", TRAINER_BOS_ID, TRAINER_BOS_PIECE, "<s>"},
        {"eos_token", TRAINER_EOS_ID, TRAINER_EOS_PIECE, "</s>"},
        {"unk_token", TRAINER_UNKNOWN_ID, TRAINER_UNKNOWN_PIECE, "<unk>"},
    };
    struct tokenizer_files *read = conversion->read;
    read->config = read->config ? read->config : json_object();
    bool is_named = true;
    for (size_t i = 0; is_named && i < sizeof roles / sizeof *roles; i++) {
        is_named = json_object_get(read->config, roles[i].key) ||
                   find_integer(conversion->trainer, roles[i].id_field, 0) < 0 ||
                   set_member(read->config, roles[i].key,
                              trainer_piece(conversion, roles[i].piece_field, roles[i].piece),
                              conversion->error);
    }
    return is_named;
}

static json_t *make_model(const struct conversion *conversion, bool is_unigram)
{
    bool falls_back = find_integer(conversion->trainer, TRAINER_BYTE_FALLBACK, false);
    if (is_unigram) {
        return json_pack("{ss s[] sb si}", "type", "Unigram", "vocab", "byte_fallback", falls_back,
                         "unk_id", find_integer(conversion->trainer, TRAINER_UNKNOWN_ID, 0));
    }
    return json_pack("{ss s{} sb ss sb so}", "type", "BPE", "vocab", "byte_fallback", falls_back,
                     "merges", INFERRED_MERGES, "fuse_unk", true, "unk_token",
                     trainer_piece(conversion, TRAINER_UNKNOWN_PIECE, "<unk>"));
}

bool describe_sentencepiece(struct tokenizer_files *read, struct span file, struct error *error)
{
    const struct tokenizer_class *class = read->class;
    struct conversion conversion = {read, find_field(file, MODEL_TRAINER).bytes,
                                    find_field(file, MODEL_NORMALISER).bytes, .error = error};
    if (!is_message(file) || !is_message(conversion.trainer) ||
        !is_message(conversion.normaliser) || !find_field(file, MODEL_PIECE).number) {
        return refuse_damaged(&conversion);
    }
    bool is_unigram = class->model ? strcmp(class->model, "Unigram") == 0
                                   : find_integer(conversion.trainer, TRAINER_MODEL_TYPE, 1) ==
                                         UNIGRAM_MODEL_TYPE;
    read->document = json_pack("{so}", "model", make_model(&conversion, is_unigram));
    json_t *model = json_member(read->document, "model");
    conversion.vocabulary = json_member(model, "vocab");
    read->sentencepiece_tokens = class->runs_sentencepiece ? NULL : json_array();
    bool is_described =
        JSON_CHECK(model && (class->runs_sentencepiece || read->sentencepiece_tokens), error);
    for (struct field field; is_described && take_field(&file, &field);) {
        is_described = field.number != MODEL_PIECE || add_piece(&conversion, field.bytes);
    }
    if (class->runs_sentencepiece) {
        return is_described && add_siglip_steps(&conversion, model);
    }
    return is_described && add_plain_steps(&conversion, model) &&
           (!class->renumber || class->renumber(read, conversion.vocabulary, error)) &&
           (class != &plain_tokenizer_class || name_special_tokens(&conversion));
}
