/* Tokenizers that are damaged, hostile, or beyond Brine. In the JSON here, ' stands for ". */
#include "tests/import/model_folder.h"
#include "tests/text/folder.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

static struct error error;

TestSuite(files, .fini = scratch_remove);

static struct path folder(void)
{
    return scratch_path("%s", "");
}

static struct tokenizer *open_changed(const char *fixture, const char *file_name,
                                      const char *changes)
{
    copy_file(source_path("tests/data/tokenizers/%s/tokenizer.json", fixture).text,
              scratch_path("tokenizer.json").text);
    write_text(scratch_path("tokenizer_config.json").text, "{}");
    update_json(folder(), file_name, changes);
    return tokenizer_from_folder(folder().text, &error);
}

static void expect_error(bool has_succeeded, enum error_code code, const char *words)
{
    cr_assert_not(has_succeeded, "expected \"%s\"", words);
    cr_expect(error.code == code && strstr(error.message, words), "expected \"%s\", got %s: %s",
              words, error_code_name(error.code), error.message);
}

static void expect_unsupported(const char *fixture, const char *changes, const char *words)
{
    expect_error(open_changed(fixture, "tokenizer.json", changes), ERROR_UNSUPPORTED_OPERATION,
                 words);
}

static void expect_damaged(const char *fixture, const char *changes, const char *words)
{
    expect_error(open_changed(fixture, "tokenizer.json", changes), ERROR_INVALID_ARGUMENT, words);
}

Test(files, a_missing_feature_is_refused_by_name)
{
    expect_unsupported("bert", "{'normalizer': {'type': 'Nmt'}}",
                       "tokenizer.json: normalizer: the type \"Nmt\" is not supported");
    expect_unsupported("bert", "{'pre_tokenizer': {'type': 'UnicodeScripts'}}", "UnicodeScripts");
    expect_unsupported("bert", "{'post_processor': {'type': 'Other'}}", "Other");
    expect_unsupported("bert", "{'model': {'type': 'WordLevel'}}", "WordLevel");
    expect_unsupported("bert", "{'normalizer': {'fold_width': true}}", "fold_width");
    expect_damaged("bert", "{'truncation': {'direction': 'Middle'}}", "truncation_side");
    expect_unsupported("roberta", "{'model': {'dropout': 0.1}}", "dropout");
    expect_unsupported("roberta", "{'model': {'continuing_subword_prefix': '##'}}",
                       "continuing_subword_prefix");
    expect_unsupported("xlm_roberta", "{'post_processor': {'single': []}}", "each text once");
    expect_unsupported("unknown_bpe", "{'pre_tokenizer': {'behavior': 'Twice'}}", "Twice");
    expect_error(open_changed("bert", "tokenizer_config.json", "{'split_special_tokens': true}"),
                 ERROR_UNSUPPORTED_OPERATION, "split_special_tokens");
}

Test(files, a_pattern_that_could_be_misread_is_refused)
{
    const char *const patterns[] = {"\\\\h", "(?m).",      "[a-z&&b]", "[[:alpha:]]", "a{1,2}+",
                                    "a{,2}", "\\\\p{Han}", "a*",       "(a"};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        char changes[128];
        snprintf(changes, sizeof changes, "{'pre_tokenizer': {'pattern': {'Regex': '%s'}}}",
                 patterns[i]);
        expect_unsupported("unknown_bpe", changes, "pattern");
    }
}

Test(files, damage_is_refused)
{
    expect_damaged("bert", "{'model': {'vocab': {'a': -1}}}",
                   "model.vocab: \"a\" must be a whole number");
    expect_damaged("bert", "{'model': {'vocab': {'a': 4294967296}}}",
                   "model.vocab: \"a\" must be a whole number");
    expect_damaged("bert", "{'model': {'unk_token': '?!'}}", "not in the vocabulary");
    expect_damaged("bert", "{'normalizer': {'lowercase': 1}}",
                   "normalizer: \"lowercase\" must be a boolean");
    expect_damaged("bert", "{'added_tokens': [{'id': 9999, 'content': '<x>'}]}", "has the id 9999");
    expect_damaged("roberta", "{'model': {'merges': ['a']}}", "merge 0 is not two tokens");
    expect_damaged("roberta", "{'model': {'merges': [['a', '']]}}", "merge 0 is not two tokens");
    expect_damaged("roberta", "{'model': {'merges': [['q', 'q']]}}", "not in the vocabulary");
    expect_damaged("roberta", "{'model': {'merges': ['q q']}}", "not in the vocabulary");
    expect_damaged("xlm_roberta", "{'model': {'unk_id': 9999}}", "unk_id is 9999");
    expect_damaged("xlm_roberta", "{'model': {'unk_id': 0, 'vocab': [['a']]}}", "its score");
    /* Not base64; empty; a trie past the end; a root whose children lie outside the trie. */
    const char *const maps[] = {"!", "", "AAABAAAAAAA=", "BAAAAAAAAAA="};
    for (size_t i = 0; i < sizeof maps / sizeof *maps; i++) {
        char changes[128];
        snprintf(changes, sizeof changes, "{'normalizer': {'precompiled_charsmap': '%s'}}",
                 maps[i]);
        expect_damaged("xlm_roberta", changes, "precompiled_charsmap is damaged");
    }
}

static void expect_too_much_work(const char *changes, const char *words)
{
    struct tokenizer *tokenizer = open_changed("unknown_bpe", "tokenizer.json", changes);
    cr_assert(tokenizer, "%s", error.message);
    char bytes[4096];
    memset(bytes, 'a', sizeof bytes);
    bytes[sizeof bytes - 1] = '!';
    struct encoding encoding = {0};
    expect_error(tokenizer_encode(tokenizer, (struct span){bytes, sizeof bytes}, NULL, INT64_MAX,
                                  &encoding, &error),
                 ERROR_TOO_LARGE, words);
    encoding_release(&encoding);
    tokenizer_destroy(tokenizer);
}

Test(files, a_tokenizer_cannot_make_unbounded_work)
{
    expect_too_much_work("{'pre_tokenizer': {'pattern': {'Regex': '(a+)+$'}}}", "too much work");
    expect_too_much_work("{'pre_tokenizer': {'pattern': {'Regex': 'a+[bc]'}}}", "too much work");
    expect_too_much_work("{'normalizer': {'type': 'Replace', 'pattern': {'String': 'a'}, "
                         "'content': '0123456789012345678901234567890123456789'}}",
                         "times as long");
}

Test(files, a_default_that_contradicts_the_file_is_not_guessed)
{
    tokenizer_destroy(
        open_changed("bert", "tokenizer.json", "{'normalizer': {'lowercase': false}}"));
    update_json(folder(), "config.json", "{'model_type': 'bert'}");
    expect_error(tokenizer_from_folder(folder().text, &error), ERROR_INVALID_ARGUMENT,
                 "set do_lower_case in tokenizer_config.json");
}

Test(files, vocab_txt_needs_a_known_class_and_its_special_tokens)
{
    expect_error(tokenizer_from_folder(folder().text, &error), ERROR_NOT_FOUND, "vocab.txt");
    write_text(scratch_path("vocab.txt").text, "[UNK]\n[SEP]\n");
    update_json(folder(), "config.json", "{'model_type': 'bert'}");
    expect_error(tokenizer_from_folder(folder().text, &error), ERROR_INVALID_ARGUMENT, "[CLS]");
    update_json(folder(), "tokenizer_config.json", "{'tokenizer_class': 'BertJapaneseTokenizer'}");
    expect_error(tokenizer_from_folder(folder().text, &error), ERROR_UNSUPPORTED_OPERATION,
                 "BertJapaneseTokenizer");
}

Test(files, vocab_txt_may_come_from_windows)
{
    write_text(scratch_path("vocab.txt").text,
               "\xEF\xBB\xBF[UNK]\r\n[CLS]\r\n[SEP]\r\n\r\na\r\n##b");
    update_json(folder(), "config.json", "{'model_type': 'distilbert'}");
    struct tokenizer *tokenizer = tokenizer_from_folder(folder().text, &error);
    cr_assert(tokenizer, "%s", error.message);
    struct encoding encoding = {0};
    cr_assert(tokenizer_encode(tokenizer, (struct span){"Ab c", 4}, NULL, 9, &encoding, &error));
    const int32_t ids[] = {1, 4, 5, 0, 2};
    cr_assert_eq(encoding.token_count, 5);
    for (size_t i = 0; i < encoding.token_count; i++) {
        cr_expect_eq(encoding.tokens[i].id, ids[i]);
    }
    encoding_release(&encoding);
    tokenizer_destroy(tokenizer);
}

Test(files, a_damaged_sentencepiece_model_is_refused)
{
    update_json(folder(), "config.json", "{'model_type': 'deberta-v2'}");
    /* Text; a piece that is cut short; a piece that is not UTF-8; tiktoken's format. */
    const char *const contents[] = {"hello", "\x0A\x7F\x0A", "\x0A\x03\x0A\x01\xFF", "IQ== 0\n"};
    for (size_t i = 0; i < sizeof contents / sizeof *contents; i++) {
        write_text(scratch_path("spm.model").text, contents[i]);
        expect_error(tokenizer_from_folder(folder().text, &error), ERROR_INVALID_ARGUMENT,
                     "spm.model is damaged");
    }
}

Test(files, a_vocabulary_of_bytes_is_not_given_to_llamas_class)
{
    expect_error(open_changed("roberta", "tokenizer_config.json",
                              "{'tokenizer_class': 'LlamaTokenizerFast'}"),
                 ERROR_UNSUPPORTED_OPERATION, "set tokenizer_class to \"TokenizersBackend\"");
}

Test(files, vocab_json_needs_its_merges)
{
    update_json(folder(), "config.json", "{'model_type': 'qwen3'}");
    update_json(folder(), "vocab.json", "{'a': 0}");
    expect_error(tokenizer_from_folder(folder().text, &error), ERROR_INVALID_ARGUMENT,
                 "merges.txt");
}
