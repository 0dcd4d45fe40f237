/* A tokenizer.json, which then gets a text. */
#include "engine/prep/text/files/tokenizer_files.h"
#include "engine/prep/text/pipeline.h"
#include "tests/fuzz/target.h"
#include "tests/fuzz/tokenizers.h"

static const char sample[] =
    "\x01 The  keeper's lamp\r\n<mask> [MASK]<tag>  Sea Level, 1,207-- "
    "e\u0301 \uFB01\u2122 \u0130 \uD55C \u6771 \U0001F600 aaaaaaaaaaaaaaaa ";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct tokenizer_files files = {
        .document = json_loadb((const char *)data, size_bytes,
                               JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL),
        .class = &plain_tokenizer_class,
    };
    if (json_is_object(files.document)) {
        struct error error = {0};
        struct tokenizer *tokenizer = merge_added_tokens(&files, &error)
                                          ? tokenizer_read("tokenizer.json", files.document, &error)
                                          : NULL;
        if (tokenizer) {
            try_text(tokenizer, (struct span){sample, sizeof sample - 1});
        } else {
            require_refusal(&error);
        }
        tokenizer_destroy(tokenizer);
    }
    tokenizer_files_release(&files);
    require_no_buffers();
    return 0;
}
