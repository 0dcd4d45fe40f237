/* Fails each allocation of a load and an encoding in turn. The files are tiny, to keep that short.
 */
#include "tests/faults/sweep.h"
#include "tests/import/model_folder.h"
#include "tests/text/folder.h"

#include <criterion/criterion.h>

static struct path folder;
static size_t expected_count;
static size_t token_count;
static bool decodes;

static void make_folder(void)
{
    folder = scratch_path("%s", "");
}

TestSuite(faults, .init = make_folder, .fini = scratch_remove, .timeout = SWEEP_HANG_SECONDS);

static bool load_and_encode(struct error *error)
{
    static const char bytes[] = "ab\u0301\u0323 ab";
    struct span text = {bytes, sizeof bytes - 1};
    struct encoding encoding = {0};
    struct tokenizer *tokenizer = tokenizer_from_folder(folder.text, error);
    bool is_encoded = tokenizer && tokenizer_encode(tokenizer, text, &text, 99, &encoding, error);
    struct region region = {0};
    is_encoded = is_encoded && (!decodes || tokenizer_decode(tokenizer, (int32_t[]){2, 3, 0}, 3,
                                                             true, &region, &text, error));
    region_release(&region);
    token_count = is_encoded ? encoding.token_count : 0;
    encoding_release(&encoding);
    tokenizer_destroy(tokenizer);
    return is_encoded;
}

static void check(bool has_succeeded)
{
    cr_expect_eq(token_count, has_succeeded ? expected_count : 0, "%s", sweep_round());
    cr_expect_eq(host_memory()->used_bytes, 0, "%s", sweep_round());
}

static void sweep(size_t count)
{
    expected_count = count;
    sweep_run((struct sweep){own_injector(), false, load_and_encode, check});
}

Test(faults, wordpiece_from_vocab_txt)
{
    write_text(scratch_path("vocab.txt").text, "[UNK]\n<s>\n</s>\na\n##b\n");
    update_json(folder, "tokenizer_config.json", "{'tokenizer_class': 'MPNetTokenizer'}");
    update_json(folder, "added_tokens.json", "{'X': 5}");
    sweep(12);
}

Test(faults, byte_level_bpe)
{
    decodes = true;
    update_json(folder, "tokenizer.json",
                "{'pre_tokenizer': {'type': 'ByteLevel', 'add_prefix_space': false}, "
                "'decoder': {'type': 'ByteLevel'}, "
                "'model': {'vocab': {'a': 0, 'b': 1, 'ab': 2}, 'merges': [['a', 'b']]}}");
    update_json(folder, "tokenizer_config.json",
                "{'added_tokens_decoder': {'3': {'content': 'X'}}}");
    sweep(4);
}

Test(faults, unigram_with_a_pattern)
{
    update_json(
        folder, "tokenizer.json",
        "{'normalizer': {'type': 'Replace', 'pattern': {'Regex': '[^ab]+'}, 'content': ' '},"
        "'pre_tokenizer': {'type': 'Metaspace', 'replacement': '_'}, "
        "'model': {'unk_id': 0, 'vocab': [['?', 0], ['_ab', -1]]}}");
    sweep(4);
}

Test(faults, bpe_from_sentencepiece)
{
    /* The pieces are "a", "b", "ab" and the control piece "<s>". */
    write_text(scratch_path("tokenizer.model").text,
               "\n\3\n\1a\n\3\n\1b\n\4\n\2ab\n\7\n\3<s>\30\3");
    update_json(folder, "tokenizer_config.json",
                "{'tokenizer_class': 'LlamaTokenizer', 'add_bos_token': true}");
    sweep(6);
}

Test(faults, bpe_from_vocab_json)
{
    update_json(folder, "vocab.json", "{'a': 0, 'b': 1, 'ab': 2}");
    write_text(scratch_path("merges.txt").text, "#version: 0.2\r\na b\r\n");
    update_json(folder, "config.json", "{'model_type': 'gpt2'}");
    sweep(4);
}
