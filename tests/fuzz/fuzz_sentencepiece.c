/* A SentencePiece model, as each class that reads one takes it, which then gets a text. */
#include "engine/core/allocate.h"
#include "engine/prep/text/files/tokenizer_files.h"
#include "engine/prep/text/pipeline.h"
#include "tests/fuzz/target.h"
#include "tests/fuzz/tokenizers.h"

static const char *const model_types[] = {"deberta-v2", "gemma", "mistral", "siglip",
                                          "xlm-roberta"};

static const char sample[] = "\x01 The  keeper's lamp\r\n</s> 1,207-- e\u0301 \uFB01\u2122 "
                             "\u0391\u03A3' \uFF76\uFF9E \U0001F600 aaaaaaaaaaaaaaaa ";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    for (size_t i = 0; i < COUNT_OF(model_types); i++) {
        struct error error = {0};
        struct tokenizer_files files = {
            .document_name = "tokenizer.model",
            .model_config = json_pack("{ss}", "model_type", model_types[i]),
        };
        bool is_read = tokenizer_class_choose(&files, &error) &&
                       describe_sentencepiece(&files, span_at(data, size_bytes), &error) &&
                       merge_added_tokens(&files, &error) && class_steps_build(&files, &error);
        struct tokenizer *tokenizer =
            is_read ? tokenizer_read(files.document_name, files.document, &error) : NULL;
        if (tokenizer) {
            try_text(tokenizer, SPAN(sample));
        } else {
            require_refusal(&error);
        }
        tokenizer_destroy(tokenizer);
        tokenizer_files_release(&files);
    }
    require_no_buffers();
    return 0;
}
