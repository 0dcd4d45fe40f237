/* A tokenizer class of transformers 5 builds its own steps, and takes little more than the
 * vocabulary from tokenizer.json. This puts those steps into the document. */
#include "engine/prep/text/files/class_steps.h"

#include "engine/core/allocate.h"
#include "engine/prep/text/component.h"

#define SPACE_MARK "\u2581"

static const char qwen2_words[] =
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}|"
    " ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";
static const char clip_words[] = "<\\|startoftext\\|>|<\\|endoftext\\|>|'s|'t|'re|'ve|'m|'ll|'d|"
                                 "\\p{L}+|\\p{N}|[^\\s\\p{L}\\p{N}]+";

/* Each of these makes a step, or gives NULL if memory ran out. Those that take steps own them. */

static json_t *plain_step(const char *type)
{
    return json_pack("{ss}", "type", type);
}

static json_t *replace_step(const char *kind, const char *pattern, const char *content)
{
    return json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", kind, pattern, "content",
                     content);
}

static json_t *split_step(const char *pattern, const char *behaviour, bool is_inverted)
{
    return json_pack("{ss s{ss} ss sb}", "type", "Split", "pattern", "Regex", pattern, "behavior",
                     behaviour, "invert", is_inverted);
}

static json_t *byte_level_step(bool adds_space, bool splits)
{
    return json_pack("{ss sb sb}", "type", "ByteLevel", "add_prefix_space", adds_space, "use_regex",
                     splits);
}

static json_t *metaspace_step(const char *prepend_scheme, bool splits)
{
    return json_pack("{ss ss ss sb}", "type", "Metaspace", "replacement", SPACE_MARK,
                     "prepend_scheme", prepend_scheme, "split", splits);
}

static json_t *normalisers(json_t *first, json_t *second)
{
    return json_pack("{ss s[oo]}", "type", "Sequence", "normalizers", first, second);
}

static json_t *splitters(json_t *first, json_t *second)
{
    return json_pack("{ss s[oo]}", "type", "Sequence", "pretokenizers", first, second);
}

static json_t *roberta_processing(bool trims_offsets, bool adds_space)
{
    return json_pack("{ss sb sb}", "type", "RobertaProcessing", "trim_offsets", trims_offsets,
                     "add_prefix_space", adds_space);
}

static json_t *unigram_model(int64_t unknown_id)
{
    return json_pack("{ss sI ss}", "type", "Unigram", "unk_id", (json_int_t)unknown_id,
                     SCORE_SOURCE_KEY, SCORES_FROM_PYTHON);
}

static bool read_flag(struct tokenizer_files *read, const char *key, bool fallback,
                      struct error *error)
{
    return json_as_flag(tokenizer_files_get(read, read->config, key, error), fallback);
}

static bool refuse_replacing(const struct tokenizer_files *read, const char *key,
                             struct error *error)
{
    return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "transformers would replace the %s of tokenizer.json with that of \"%.100s\". To "
                "use the file as it is, set tokenizer_class to \"TokenizersBackend\" in "
                "tokenizer_config.json",
                key, read->class_name);
}

static bool check_type(const struct tokenizer_files *read, const char *key, const char *type,
                       struct error *error)
{
    return component_is(json_member(read->document, key), type) ||
           refuse_replacing(read, key, error);
}

/* If no file states a tokenizer_class, and tokenizer.json's step differs from the model type's,
 * either may be what was meant. The model is refused then. */
static bool check_may_replace(const struct tokenizer_files *read, const char *key, const char *type,
                              struct error *error)
{
    return read->is_class_stated || !read->has_saved_steps || check_type(read, key, type, error);
}

/* Takes ownership of `step`. */
static bool replace(struct tokenizer_files *read, const char *key, json_t *step,
                    struct error *error)
{
    if (step && !check_may_replace(read, key, component_type(step), error)) {
        json_decref(step);
        return false;
    }
    return set_member(read->document, key, step, error);
}

/* Keeps only the vocabulary and the merges. Older files give the model no type. */
static bool rebuild_model(struct tokenizer_files *read, json_t *model, struct error *error)
{
    const json_t *saved = json_member(read->document, "model");
    bool is_ready =
        JSON_CHECK(model, error) &&
        (!json_member(saved, "type") || check_type(read, "model", component_type(model), error)) &&
        (!json_member(saved, "vocab") ||
         set_member(model, "vocab", json_incref(json_member(saved, "vocab")), error)) &&
        (!json_member(saved, "merges") ||
         set_member(model, "merges", json_incref(json_member(saved, "merges")), error));
    if (!is_ready) {
        json_decref(model);
    }
    return is_ready && set_member(read->document, "model", model, error);
}

/* transformers overrides tokenizer.json's flag with the setting, or with its class's default. A
 * default that contradicts the file is refused, since tokenizer_config.json may have been lost. */
static bool settle_flag(struct tokenizer_files *read, const char *setting, const char *component,
                        const char *key, bool *flag, struct error *error)
{
    bool in_file = json_as_flag(
        json_get(tokenizer_files_get(read, read->document, component, error), key), *flag);
    *flag = read_flag(read, setting, *flag, error);
    if (read->has_failed) {
        return false;
    }
    return *flag == in_file || json_object_get(read->config, setting) ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "tokenizer.json sets %s to %s, but transformers would use %s: set %s in "
                "tokenizer_config.json",
                key, in_file ? "true" : "false", *flag ? "true" : "false", setting);
}

/* Takes ownership of `processor`, and names in it the tokens that go around a text. */
static bool enclose(struct tokenizer_files *read, json_t *processor, enum token_role first_role,
                    enum token_role last_role, struct error *error)
{
    const char *first;
    const char *last;
    int32_t first_id;
    int32_t last_id;
    return set_member(read->document, "post_processor", processor, error) &&
           special_token_find(read, first_role, &first, &first_id, error) &&
           special_token_find(read, last_role, &last, &last_id, error) &&
           set_member(processor, "cls", json_pack("[si]", first, first_id), error) &&
           set_member(processor, "sep", json_pack("[si]", last, last_id), error);
}

static bool add_to_template(json_t *processor, const char *key, const char *kind, const char *name,
                            int type_id, struct error *error)
{
    return !name || JSON_CHECK(json_array_append_new(json_member(processor, key),
                                                     json_pack("{s{ss si}}", kind, "id", name,
                                                               "type_id", type_id)) == 0,
                               error);
}

/* Sets `text` to the token if the template is to have it, and else to NULL. */
static bool define_token(struct tokenizer_files *read, json_t *processor, enum token_role role,
                         bool is_wanted, const char **text, struct error *error)
{
    int32_t id;
    *text = NULL;
    return !is_wanted || !special_token_text(read, role) ||
           (special_token_find(read, role, text, &id, error) &&
            set_member(json_member(processor, "special_tokens"), *text,
                       json_pack("{s[i]}", "ids", id), error));
}

/* Sets a post-processor that puts the beginning and end tokens around each text, or either. */
static bool set_ends(struct tokenizer_files *read, bool adds_bos, bool adds_eos,
                     struct error *error)
{
    static const struct {
        const char *key;
        const char *text;
        int type_id;
    } places[] = {{"single", "A", 0}, {"pair", "A", 0}, {"pair", "B", 1}};
    json_t *processor = json_pack("{ss s[] s[] s{}}", "type", "TemplateProcessing", "single",
                                  "pair", "special_tokens");
    const char *bos = NULL;
    const char *eos = NULL;
    bool is_set = set_member(read->document, "post_processor", processor, error) &&
                  define_token(read, processor, ROLE_BOS, adds_bos, &bos, error) &&
                  define_token(read, processor, ROLE_EOS, adds_eos, &eos, error);
    for (size_t i = 0; is_set && i < COUNT_OF(places); i++) {
        const char *key = places[i].key;
        int type_id = places[i].type_id;
        is_set = add_to_template(processor, key, "SpecialToken", bos, type_id, error) &&
                 add_to_template(processor, key, "Sequence", places[i].text, type_id, error) &&
                 add_to_template(processor, key, "SpecialToken", eos, type_id, error);
    }
    return is_set;
}

/* add_bos_token and add_eos_token outrank the saved post-processor, where they count at all. */
static bool settle_ends(struct tokenizer_files *read, struct error *error)
{
    if (!json_object_get(read->config, "add_bos_token") &&
        !json_object_get(read->config, "add_eos_token")) {
        return true;
    }
    bool adds_bos = read_flag(read, "add_bos_token", false, error);
    bool adds_eos = read_flag(read, "add_eos_token", false, error);
    return !read->has_failed && set_ends(read, adds_bos, adds_eos, error);
}

static const char *unknown_token(const struct tokenizer_files *read)
{
    const char *text = special_token_text(read, ROLE_UNK);
    return text ? text : "";
}

static bool rebuild_wordpiece(struct tokenizer_files *read, struct error *error)
{
    bool lowers = true;
    bool splits_chinese = true;
    if (!check_may_replace(read, "normalizer", "BertNormalizer", error) ||
        !replace(read, "pre_tokenizer", plain_step("BertPreTokenizer"), error) ||
        !settle_flag(read, "do_lower_case", "normalizer", "lowercase", &lowers, error) ||
        !settle_flag(read, "tokenize_chinese_chars", "normalizer", "handle_chinese_chars",
                     &splits_chinese, error)) {
        return false;
    }
    bool strips = lowers;
    return settle_flag(read, "strip_accents", "normalizer", "strip_accents", &strips, error) &&
           rebuild_model(read,
                         json_pack("{ss ss ss}", "type", "WordPiece", "unk_token",
                                   unknown_token(read), "continuing_subword_prefix", "##"),
                         error) &&
           set_member(read->document, "normalizer",
                      json_pack("{ss sb sb sb}", "type", "BertNormalizer", "lowercase", lowers,
                                "handle_chinese_chars", splits_chinese, "strip_accents", strips),
                      error);
}

bool rebuild_bert(struct tokenizer_files *read, struct error *error)
{
    return rebuild_wordpiece(read, error) &&
           enclose(read, plain_step("BertProcessing"), ROLE_CLS, ROLE_SEP, error);
}

bool rebuild_mpnet(struct tokenizer_files *read, struct error *error)
{
    return rebuild_wordpiece(read, error) &&
           enclose(read, roberta_processing(true, false), ROLE_CLS, ROLE_SEP, error);
}

/* Takes ownership of `normaliser`. */
static bool rebuild_byte_level(struct tokenizer_files *read, json_t *normaliser, bool *adds_space,
                               struct error *error)
{
    *adds_space = false;
    return replace(read, "normalizer", normaliser, error) &&
           check_may_replace(read, "pre_tokenizer", "ByteLevel", error) &&
           settle_flag(read, "add_prefix_space", "pre_tokenizer", "add_prefix_space", adds_space,
                       error) &&
           rebuild_model(read, plain_step("BPE"), error) &&
           set_member(read->document, "pre_tokenizer", byte_level_step(*adds_space, true), error);
}

bool rebuild_roberta(struct tokenizer_files *read, struct error *error)
{
    bool adds_space;
    bool trims = read_flag(read, "trim_offsets", true, error);
    return rebuild_byte_level(read, json_null(), &adds_space, error) &&
           enclose(read, roberta_processing(trims, adds_space), ROLE_CLS, ROLE_SEP, error);
}

bool rebuild_gpt2(struct tokenizer_files *read, struct error *error)
{
    bool adds_space;
    return rebuild_byte_level(read, json_null(), &adds_space, error) && settle_ends(read, error);
}

bool rebuild_gpt_neox(struct tokenizer_files *read, struct error *error)
{
    bool adds_space;
    return rebuild_byte_level(read, plain_step("NFC"), &adds_space, error) &&
           set_member(read->document, "post_processor", json_null(), error) &&
           settle_ends(read, error);
}

bool rebuild_qwen2(struct tokenizer_files *read, struct error *error)
{
    bool adds_space = read_flag(read, "add_prefix_space", false, error);
    return !read->has_failed && rebuild_model(read, plain_step("BPE"), error) &&
           replace(read, "normalizer", plain_step("NFC"), error) &&
           replace(read, "pre_tokenizer",
                   splitters(split_step(qwen2_words, "Isolated", false),
                             byte_level_step(adds_space, false)),
                   error) &&
           settle_ends(read, error);
}

bool rebuild_clip(struct tokenizer_files *read, struct error *error)
{
    return rebuild_model(read,
                         json_pack("{ss ss ss}", "type", "BPE", "end_of_word_suffix", "</w>",
                                   "unk_token", unknown_token(read)),
                         error) &&
           replace(read, "normalizer",
                   normalisers(normalisers(plain_step("NFC"), replace_step("Regex", "\\s+", " ")),
                               plain_step("Lowercase")),
                   error) &&
           replace(read, "pre_tokenizer",
                   splitters(split_step(clip_words, "Removed", true), byte_level_step(false, true)),
                   error) &&
           enclose(read, roberta_processing(false, false), ROLE_BOS, ROLE_EOS, error);
}

/* Some models name Llama's class for a vocabulary of bytes, and transformers then drops their
 * spaces. Such a model was not trained that way. */
static bool check_marks_spaces(const struct tokenizer_files *read, struct error *error)
{
    const json_t *vocabulary = json_member(json_member(read->document, "model"), "vocab");
    return json_member(vocabulary, SPACE_MARK) || !json_member(vocabulary, "\u0120") ||
           refuse_replacing(read, "pre_tokenizer", error);
}

bool rebuild_llama(struct tokenizer_files *read, struct error *error)
{
    const char *scheme = read_flag(read, "legacy", false, error) ? "always" : "first";
    scheme = read_flag(read, "add_prefix_space", true, error) ? scheme : "never";
    return !read->has_failed && check_marks_spaces(read, error) &&
           rebuild_model(read, json_pack("{ss sb}", "type", "BPE", "byte_fallback", true), error) &&
           replace(read, "normalizer", json_null(), error) &&
           replace(read, "pre_tokenizer", metaspace_step(scheme, false), error) &&
           settle_ends(read, error);
}

/* The class also splits at spaces, but its normaliser has left none. */
bool rebuild_gemma(struct tokenizer_files *read, struct error *error)
{
    return rebuild_model(read,
                         json_pack("{ss sb sb ss}", "type", "BPE", "byte_fallback", true,
                                   "fuse_unk", true, "unk_token", unknown_token(read)),
                         error) &&
           set_member(read->document, "normalizer", replace_step("String", " ", SPACE_MARK),
                      error) &&
           set_member(read->document, "pre_tokenizer", json_null(), error) &&
           settle_ends(read, error);
}

/* Takes ownership of `step`. */
static bool normalise_first(struct tokenizer_files *read, json_t *step, struct error *error)
{
    json_t *rest = json_incref(json_member(read->document, "normalizer"));
    return set_member(read->document, "normalizer", normalisers(step, rest), error);
}

bool rebuild_siglip2(struct tokenizer_files *read, struct error *error)
{
    return rebuild_gemma(read, error) && normalise_first(read, plain_step("Lowercase"), error);
}

/* describe_sentencepiece() has made the steps. The class looks for all added tokens in the raw
 * text. */
bool rebuild_siglip(struct tokenizer_files *read, struct error *error)
{
    bool lowers = read_flag(read, "do_lower_case", true, error);
    bool adds_space = read_flag(read, "legacy", true, error);
    if (read->has_failed) {
        return false;
    }
    if (json_object_size(json_member(read->config, "sp_model_kwargs")) > 0) {
        return FAIL_UNSUPPORTED(error, "the tokenizer's setting %s", "sp_model_kwargs");
    }
    const json_t *added = json_member(read->document, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        if (json_is_true(json_member(json_array_get(added, i), "single_word"))) {
            return FAIL_UNSUPPORTED(error, "an added token of SigLIP's with %s", "single_word");
        }
        if (!set_member(json_array_get(added, i), "normalized", json_false(), error)) {
            return false;
        }
    }
    json_t *normaliser = json_member(read->document, "normalizer");
    return set_member(normaliser, "lowercase", json_boolean(lowers), error) &&
           set_member(normaliser, "decoy", json_string(unknown_token(read)), error) &&
           (adds_space || set_member(normaliser, "add_dummy_prefix", json_false(), error)) &&
           set_ends(read, false, true, error);
}

json_t *find_normaliser_step(const json_t *document, const char *type)
{
    json_t *normaliser = json_member(document, "normalizer");
    const json_t *steps = json_member(normaliser, "normalizers");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (component_is(json_array_get(steps, i), type)) {
            return json_array_get(steps, i);
        }
    }
    return component_is(normaliser, type) ? normaliser : NULL;
}

/* The class finds its unknown token by its text only if that has a score of 0. */
static int64_t find_deberta_unknown(struct tokenizer_files *read, struct error *error)
{
    const json_t *model = json_member(read->document, "model");
    const json_t *vocabulary = json_member(model, "vocab");
    for (size_t i = 0; i < json_array_size(vocabulary); i++) {
        const json_t *item = json_array_get(vocabulary, i);
        if (json_is_text(json_array_get(item, 0), unknown_token(read)) &&
            json_number_value(json_array_get(item, 1)) == 0) {
            return (int64_t)i;
        }
    }
    return read->has_saved_steps
               ? json_as_integer(tokenizer_files_get(read, read->config, "unk_id", error), 1)
               : json_integer_value(json_member(model, "unk_id"));
}

bool rebuild_deberta_v2(struct tokenizer_files *read, struct error *error)
{
    int64_t unknown_id = find_deberta_unknown(read, error);
    bool lowers = read_flag(read, "do_lower_case", false, error);
    bool splits_punctuation = read_flag(read, "split_by_punct", false, error);
    bool adds_space = !json_is_null(json_object_get(read->config, "add_prefix_space")) &&
                      read_flag(read, "add_prefix_space", true, error);
    const char *scheme = adds_space ? "always" : "first";
    return !read->has_failed && rebuild_model(read, unigram_model(unknown_id), error) &&
           set_member(read->document, "normalizer",
                      normalisers(normalisers(replace_step("Regex", "\\s{2,}|[\\n\\r\\t]", " "),
                                              plain_step("NFC")),
                                  json_pack("{ss sb}", "type", "Strip", "strip_left", false)),
                      error) &&
           (!lowers || normalise_first(read, plain_step("Lowercase"), error)) &&
           set_member(read->document, "pre_tokenizer",
                      splits_punctuation
                          ? splitters(plain_step("Punctuation"), metaspace_step(scheme, true))
                          : metaspace_step(scheme, true),
                      error) &&
           enclose(read, plain_step("BertProcessing"), ROLE_CLS, ROLE_SEP, error);
}

static bool rebuild_fairseq(struct tokenizer_files *read, int32_t unknown_id, struct error *error)
{
    /* transformers 5 honours add_prefix_space here, and transformers 4 does not. */
    const json_t *adds_space = json_object_get(read->config, "add_prefix_space");
    if (adds_space && !json_is_true(adds_space)) {
        return FAIL_UNSUPPORTED(error, "\"%.100s\" without add_prefix_space", read->class_name);
    }
    json_t *map = find_normaliser_step(read->document, "Precompiled");
    return rebuild_model(read, unigram_model(unknown_id), error) &&
           set_member(read->document, "normalizer", map ? json_incref(map) : json_null(), error) &&
           set_member(read->document, "pre_tokenizer",
                      splitters(plain_step("WhitespaceSplit"), metaspace_step("always", true)),
                      error) &&
           enclose(read, roberta_processing(false, false), ROLE_BOS, ROLE_EOS, error);
}

bool rebuild_xlm_roberta(struct tokenizer_files *read, struct error *error)
{
    return rebuild_fairseq(read, 3, error);
}

bool rebuild_camembert(struct tokenizer_files *read, struct error *error)
{
    const char *unknown;
    int32_t unknown_id;
    return special_token_find(read, ROLE_UNK, &unknown, &unknown_id, error) &&
           rebuild_fairseq(read, unknown_id, error);
}

/* fairseq puts its own four tokens in place of SentencePiece's three, and the mask last. */
bool renumber_xlm_roberta(struct tokenizer_files *read, json_t *vocabulary, struct error *error)
{
    static const enum token_role first_roles[] = {ROLE_BOS, ROLE_PAD, ROLE_EOS, ROLE_UNK};
    bool is_done = json_array_insert(vocabulary, 0, json_null()) == 0;
    for (size_t i = 0; i <= COUNT_OF(first_roles) && is_done; i++) {
        bool is_mask = i == COUNT_OF(first_roles);
        const char *text = special_token_text(read, is_mask ? ROLE_MASK : first_roles[i]);
        json_t *item = json_pack("[sf]", text ? text : "None", 0.0);
        is_done = (is_mask ? json_array_append_new(vocabulary, item)
                           : json_array_set_new(vocabulary, i, item)) == 0;
    }
    return JSON_CHECK(is_done, error);
}

/* A class that Brine does not rebuild saved its steps in tokenizer.json, with its settings in
 * them. */
static bool follow_other_class(struct tokenizer_files *read, struct error *error)
{
    json_t *splitter = json_member(read->document, "pre_tokenizer");
    json_t *adds_space = json_member(read->config, "add_prefix_space");
    if (component_is(splitter, "ByteLevel") && json_is_boolean(adds_space) &&
        !set_member(splitter, "add_prefix_space", adds_space, error)) {
        return false;
    }
    const json_t *lowers = json_member(read->config, "do_lower_case");
    bool file_lowers = find_normaliser_step(read->document, "Lowercase") ||
                       json_is_true(json_member(
                           find_normaliser_step(read->document, "BertNormalizer"), "lowercase"));
    return !json_is_true(lowers) || file_lowers ||
           FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "do_lower_case contradicts tokenizer.json: load the tokenizer in transformers, and "
                "save it again");
}

bool class_steps_build(struct tokenizer_files *read, struct error *error)
{
    if (read->class->rebuild) {
        return read->class->rebuild(read, error);
    }
    return read->class == &plain_tokenizer_class ? settle_ends(read, error)
                                                 : follow_other_class(read, error);
}
