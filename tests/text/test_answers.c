/* The expected tokens are the libraries': see tests/parity/tokens/tokenizer_fixtures.py. */
#include "engine/json/json_reader.h"
#include "tests/support/files.h"
#include "tests/text/folder.h"

#include <criterion/criterion.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct tokenizer *tokenizer;
static struct encoding encoding;
static struct error error;

static void release(void)
{
    encoding_release(&encoding);
    tokenizer_destroy(tokenizer);
    tokenizer = NULL;
}

TestSuite(answers, .fini = release);

static void open_fixture(const char *name)
{
    release();
    tokenizer = tokenizer_from_folder(source_path("tests/data/tokenizers/%s", name).text, &error);
    cr_assert(tokenizer, "%s", error.message);
}

/* SigLIP's class gives only the first column. */
static bool begins_each_row(const json_t *expected, const json_t *rows)
{
    bool is_same = rows && json_array_size(rows) == json_array_size(expected);
    for (size_t i = 0; is_same && i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(expected, i);
        for (size_t j = 0; j < json_array_size(row); j++) {
            is_same &=
                json_equal(json_array_get(row, j), json_array_get(json_array_get(rows, i), j));
        }
    }
    return is_same;
}

static void expect_answers(const char *name)
{
    open_fixture(name);
    FILE *file = fopen(source_path("tests/data/tokenizers/%s/cases.jsonl", name).text, "r");
    cr_assert(file);
    int line = 0;
    for (json_t *item; (item = json_loadf(file, JSON_ALLOW_NUL | JSON_DISABLE_EOF_CHECK, NULL));) {
        line++;
        bool is_truncated;
        json_t *rows = encode_case(tokenizer, item, &is_truncated, &error);
        cr_expect(begins_each_row(json_member(item, "tokens"), rows), "%s, line %d", name, line);
        cr_expect_eq(is_truncated, json_is_true(json_member(item, "is_truncated")), "%s, line %d",
                     name, line);
        json_decref(rows);
        json_decref(item);
    }
    cr_expect(line > 0 && feof(file));
    fclose(file);
}

/* clang-format off */
Test(answers, bert) { expect_answers("bert"); }
Test(answers, added_tokens) { expect_answers("added"); }
Test(answers, merged_delimiters) { expect_answers("merged_delimiters"); }
Test(answers, roberta) { expect_answers("roberta"); }
Test(answers, prefix_space_and_template) { expect_answers("prefix_space"); }
Test(answers, split_before_bytes) { expect_answers("split_bytes"); }
Test(answers, bpe_with_unknown_characters) { expect_answers("unknown_bpe"); }
Test(answers, bpe_that_fuses_them) { expect_answers("fused_bpe"); }
Test(answers, xlm_roberta) { expect_answers("xlm_roberta"); }
Test(answers, metaspace_before_the_first_word) { expect_answers("metaspace_first"); }
Test(answers, bert_from_vocab_txt) { expect_answers("vocab_bert"); }
Test(answers, mpnet_from_vocab_txt) { expect_answers("vocab_mpnet"); }
Test(answers, bert_whose_config_disagrees) { expect_answers("overridden_bert"); }
Test(answers, roberta_whose_config_disagrees) { expect_answers("overridden_roberta"); }
/* clang-format on */

static void expect_traits(const char *name)
{
    const struct tokenizer_traits *traits = tokenizer_traits(tokenizer);
    json_t *expected =
        json_load_file(source_path("tests/data/tokenizers/%s/traits.json", name).text, 0, NULL);
    json_t *found =
        json_pack("{sb si sb sb}", "pads_left", traits->pads_left, "padding_id", traits->padding_id,
                  "gives_token_types", traits->gives_token_types, "gives_mask", traits->gives_mask);
    cr_expect(json_equal(found, expected), "%s", name);
    json_decref(found);
    json_decref(expected);
}

Test(answers, each_class_is_followed)
{
    glob_t folders;
    cr_assert_eq(glob(source_path("tests/data/tokenizers/classes/*").text, 0, NULL, &folders), 0);
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        const char *name =
            strstr(folders.gl_pathv[i], "/tokenizers/classes/") + strlen("/tokenizers/");
        expect_answers(name);
        expect_traits(name);
    }
    globfree(&folders);
}

Test(answers, max_length_is_the_configs_if_real)
{
    open_fixture("overridden_bert");
    cr_expect_eq(tokenizer_traits(tokenizer)->max_length, 512);
    open_fixture("vocab_bert");
    cr_expect_eq(tokenizer_traits(tokenizer)->max_length, 64);
    open_fixture("vocab_mpnet");
    cr_expect_eq(tokenizer_traits(tokenizer)->max_length, INT64_MAX);
    open_fixture("bert");
    cr_expect_eq(tokenizer_traits(tokenizer)->max_length, INT64_MAX);
}

Test(answers, invalid_utf8_is_refused_with_its_place)
{
    open_fixture("bert");
    const char *const texts[] = {"a b\xFF", "a b\xC3", "a b\xC0\x80", "a b\xED\xA0\x80",
                                 "a b\xF4\x90\x80\x80"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        struct span text = {texts[i], strlen(texts[i])};
        cr_expect_not(tokenizer_encode(tokenizer, (struct span){0}, &text, 3, &encoding, &error));
        cr_expect_eq(error.code, ERROR_INVALID_ARGUMENT);
        cr_expect(strstr(error.message, "second text is not valid UTF-8, at byte 3"), "%s",
                  error.message);
    }
}

Test(answers, the_special_tokens_must_fit)
{
    open_fixture("bert");
    cr_expect_not(tokenizer_encode(tokenizer, (struct span){"a", 1}, NULL, 1, &encoding, &error));
    cr_expect_eq(error.code, ERROR_INVALID_ARGUMENT);
    cr_assert(tokenizer_encode(tokenizer, (struct span){"a", 1}, NULL, 2, &encoding, &error));
    cr_expect(encoding.token_count == 2 && encoding.is_truncated);
}

/* Encodes 1 MiB of repeats in 256 KiB of memory. */
static bool encode_repeats(const char *name, const char *unit)
{
    enum {
        TEXT_BYTES = 1024 * 1024
    };
    static char bytes[TEXT_BYTES];
    size_t unit_bytes = strlen(unit);
    for (size_t i = 0; i < TEXT_BYTES; i++) {
        bytes[i] = unit[i % unit_bytes];
    }
    open_fixture(name);
    host_memory()->limit_bytes = host_memory()->used_bytes + TEXT_BYTES / 4;
    struct span text = {bytes, TEXT_BYTES - TEXT_BYTES % unit_bytes};
    return tokenizer_encode(tokenizer, text, NULL, 64, &encoding, &error);
}

Test(answers, truncation_spares_the_memory_of_a_long_text)
{
    const char *const names[] = {"bert",          "roberta",        "split_bytes",
                                 "xlm_roberta",   "classes/llama2", "classes/gemma3_model",
                                 "classes/siglip"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        cr_assert(encode_repeats(names[i], "the lamp, "), "%s", error.message);
        cr_expect(encoding.token_count == 64 && encoding.is_truncated);
    }
    cr_expect(encode_repeats("bert", "东京"), "%s", error.message);
}

Test(answers, one_long_word_counts_against_the_memory_limit)
{
    cr_expect_not(encode_repeats("roberta", "a"));
    cr_expect_eq(error.code, ERROR_ALLOCATION_FAILED);
}
