#include "engine/core/allocate.h"
#include "engine/json/json_memory.h"
#include "engine/prep/text/component.h"
#include "engine/prep/text/files/tokenizer_files.h"
#include "engine/prep/text/pipeline.h"

#include <malloc.h>
#include <stdlib.h>

static bool read_components(struct tokenizer *tokenizer, struct json_field document,
                            struct error *error)
{
    /* Each call to transformers sets the truncation and the padding anew. The decoder is read when
     * it is used. */
    static const char *const ignored_keys[] = {"version", "truncation", "padding", "decoder"};
    document = JSON_TRACKED(document);
    for (size_t i = 0; i < COUNT_OF(ignored_keys); i++) {
        json_ignore(document, ignored_keys[i]);
    }
    struct json_field normaliser = json_get(document, "normalizer");
    struct json_field splitter = json_get(document, "pre_tokenizer");
    return (!normaliser.value || normaliser_read(&tokenizer->normaliser, normaliser)) &&
           (!splitter.value || pre_tokenizer_read(&tokenizer->pre_tokenizer, splitter)) &&
           post_processor_read(&tokenizer->post_processor, json_get(document, "post_processor")) &&
           word_model_read(&tokenizer->model, json_get(document, "model"), error) &&
           added_tokens_read(&tokenizer->added_tokens, json_get(document, "added_tokens"),
                             &tokenizer->model, &tokenizer->normaliser, error) &&
           component_check_options(document);
}

struct tokenizer *tokenizer_read(const char *file_name, const json_t *document, struct error *error)
{
    struct json_field root = JSON_ROOT(file_name, document, ERROR_INVALID_ARGUMENT, error);
    struct tokenizer *tokenizer = ALLOCATE(struct tokenizer, 1, error);
    if (!tokenizer || !read_components(tokenizer, root, error)) {
        tokenizer_destroy(tokenizer);
        return NULL;
    }
    return tokenizer;
}

static bool lower_case_first(json_t *document, struct error *error)
{
    if (find_normaliser_step(document, "Lowercase")) {
        return true;
    }
    json_t *steps = json_pack("{s:s, s:[{s:s}, O*]}", "type", "Sequence", "normalizers", "type",
                              "Lowercase", json_member(document, "normalizer"));
    return JSON_CHECK(json_object_set_new(document, "normalizer", steps) == 0, error);
}

static void drop_added_tokens(struct token_template *layout)
{
    size_t count = 0;
    for (size_t i = 0; i < layout->item_count; i++) {
        if (layout->items[i].id < 0) {
            layout->items[count++] = layout->items[i];
        }
    }
    layout->item_count = count;
}

/* Punctuation alone leaves only the tokens of the decoy that siglip_text.h describes. */
static bool follow_siglip(struct tokenizer *tokenizer, struct error *error)
{
    struct array tokens = {0};
    bool is_counted = tokenize_text(tokenizer, SPAN("."), INT32_MAX, &tokens, error);
    tokenizer->dropped_piece_count = tokens.count;
    tokenizer->adds_no_second_end = true;
    array_release(&tokens);
    return is_counted;
}

static bool keep_decoder(struct tokenizer *tokenizer, const json_t *document, struct error *error)
{
    tokenizer->decoding = json_pack("{s:O*}", "decoder", json_member(document, "decoder"));
    /* A vocabulary's ids may leave gaps. */
    size_t id_count = 2 * tokenizer->model.token_count;
    return JSON_CHECK(tokenizer->decoding != NULL, error) &&
           trie_index_values(&tokenizer->model.vocabulary, id_count, &tokenizer->vocabulary_index,
                             error);
}

struct tokenizer *tokenizer_create(const struct model_files *files,
                                   const struct sentence_settings *settings, struct error *error)
{
    struct tokenizer_files read = {0};
    struct tokenizer *tokenizer = NULL;
    if (tokenizer_files_read(&read, files, settings, error) &&
        (!settings->lowers_case || lower_case_first(read.document, error))) {
        tokenizer = tokenizer_read(read.document_name, read.document, error);
    }
    if (tokenizer && ((read.has_saved_steps && !keep_decoder(tokenizer, read.document, error)) ||
                      (find_normaliser_step(read.document, SIGLIP_NORMALISER) &&
                       !follow_siglip(tokenizer, error)))) {
        tokenizer_destroy(tokenizer);
        tokenizer = NULL;
    }
    if (tokenizer) {
        tokenizer->traits = read.traits;
    }
    if (tokenizer && settings->omits_special_tokens) {
        drop_added_tokens(&tokenizer->post_processor.single);
        drop_added_tokens(&tokenizer->post_processor.pair);
    }
    tokenizer_files_release(&read);
    /* A large vocabulary's JSON took a million small blocks, which glibc would keep. */
    malloc_trim(0);
    return tokenizer;
}

void tokenizer_destroy(struct tokenizer *tokenizer)
{
    if (!tokenizer) {
        return;
    }
    normaliser_release(&tokenizer->normaliser);
    added_tokens_release(&tokenizer->added_tokens);
    pre_tokenizer_release(&tokenizer->pre_tokenizer);
    word_model_release(&tokenizer->model);
    json_decref(tokenizer->decoding);
    array_release(&tokenizer->vocabulary_index);
    free(tokenizer);
}

const struct tokenizer_traits *tokenizer_traits(const struct tokenizer *tokenizer)
{
    return &tokenizer->traits;
}

const char *tokenizer_added_spelling(const struct tokenizer *tokenizer, int32_t id)
{
    const struct token_template *layout = &tokenizer->post_processor.single;
    for (size_t i = 0; i < layout->item_count; i++) {
        if (layout->items[i].id == id) {
            return layout->items[i].spelling;
        }
    }
    return "";
}
