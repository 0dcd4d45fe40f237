/* The expected texts are the library's: see tests/data/tokenizers/decoded.py. */
#include "engine/json/json_reader.h"
#include "tests/import/model_folder.h"
#include "tests/text/folder.h"

#include <criterion/criterion.h>
#include <stdio.h>

enum {
    MAX_ID_COUNT = 256
};

TestSuite(decoding, .fini = scratch_remove);

static struct error error;

/* A copy of a fixture's tokenizer.json with this decoder, which it takes. */
static struct tokenizer *open_with(const char *name, json_t *decoder)
{
    json_t *document = json_load_file(
        source_path("tests/data/tokenizers/%s/tokenizer.json", name).text, JSON_ALLOW_NUL, NULL);
    json_object_set_new(document, "decoder", decoder);
    cr_assert_eq(json_dump_file(document, scratch_path("tokenizer.json").text, 0), 0);
    json_decref(document);
    struct tokenizer *tokenizer = tokenizer_from_folder(scratch_path("%s", "").text, &error);
    cr_assert(tokenizer, "%s", error.message);
    return tokenizer;
}

/* A case is the ids, their text, and their text without the special tokens. */
static void expect_texts(const struct tokenizer *tokenizer, const json_t *recorded, int line)
{
    int32_t ids[MAX_ID_COUNT];
    size_t count = json_array_size(json_array_get(recorded, 0));
    cr_assert_leq(count, MAX_ID_COUNT);
    for (size_t i = 0; i < count; i++) {
        ids[i] = (int32_t)json_integer_value(json_array_get(json_array_get(recorded, 0), i));
    }
    struct region region = {0};
    for (size_t skips_special = 0; skips_special <= 1; skips_special++) {
        struct span expected = json_span(json_array_get(recorded, 1 + skips_special));
        struct span text;
        cr_assert(tokenizer_decode(tokenizer, ids, count, skips_special, &region, &text, &error),
                  "line %d: %s", line, error.message);
        if (!span_equals(text, expected)) {
            cr_expect_fail("line %d: \"%s\" is not \"%s\"", line, text.bytes, expected.bytes);
        }
    }
    region_release(&region);
}

Test(decoding, each_decoder_gives_the_librarys_text)
{
    FILE *file = fopen(source_path("tests/data/tokenizers/decoded.jsonl").text, "r");
    cr_assert(file);
    int line = 0;
    for (json_t *item; (item = json_loadf(file, JSON_ALLOW_NUL | JSON_DISABLE_EOF_CHECK, NULL));) {
        struct tokenizer *tokenizer = open_with(json_span(json_member(item, "tokenizer")).bytes,
                                                json_incref(json_object_get(item, "decoder")));
        const json_t *cases = json_member(item, "cases");
        line++;
        for (size_t i = 0; i < json_array_size(cases); i++) {
            expect_texts(tokenizer, json_array_get(cases, i), line);
        }
        tokenizer_destroy(tokenizer);
        json_decref(item);
    }
    fclose(file);
    cr_expect_gt(line, 0);
}

static void expect_undecodable(struct tokenizer *tokenizer, const char *words)
{
    struct region region = {0};
    struct span text;
    cr_assert_not(tokenizer_decode(tokenizer, (int32_t[]){9, 9}, 2, true, &region, &text, &error));
    cr_expect_eq(error.code, ERROR_UNSUPPORTED_OPERATION);
    cr_expect(strstr(error.message, words), "%s", error.message);
    region_release(&region);
    tokenizer_destroy(tokenizer);
}

Test(decoding, what_brine_lacks_fails_only_the_decoding)
{
    expect_undecodable(open_with("bert", json_pack("{s:s}", "type", "CTC")), "\"CTC\"");
    expect_undecodable(open_with("bert", json_pack("{s:s, s:{s:s}, s:s}", "type", "Replace",
                                                   "pattern", "Regex", "a+", "content", "")),
                       "regular expression");
    expect_undecodable(
        tokenizer_from_folder(source_path("tests/data/tokenizers/vocab_bert").text, &error),
        "no tokenizer.json");
}
