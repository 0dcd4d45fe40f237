/* A text model's tokenizer, and how tokens are laid out in its inputs. */
#pragma once

#include "engine/prep/prompts.h"

enum token_field {
    FIELD_ID,
    FIELD_MASK,
    FIELD_TYPE,
    FIELD_POOLING_MASK,
    FIELD_COUNT,
};

struct text_inputs {
    struct tokenizer *tokenizer;
    enum token_field fields[FIELD_COUNT]; /* of each input, in the signature's order */
    int64_t max_token_count;
    bool has_no_limit;    /* no file gives one, so a longer text is refused rather than cut */
    int64_t least_length; /* shorter texts are padded to it */
    int64_t padding_id;
    bool pads_left;          /* up to least_length */
    bool attends_to_padding; /* its tokenizer gives no mask */
    bool is_packed;          /* padding cannot change a result, and costs no computing */
    bool uses_token_types;
    bool can_skip_prompt; /* when it pools */
    struct prompts prompts;
};

/* The model must take text. `inputs` starts zeroed. Destroy its tokenizer after a failure too. */
bool text_inputs_read(struct text_inputs *inputs, const struct model_files *files,
                      struct model_definition *definition, struct error *error);

/* Fails for a name that the model lacks, or a prompt that it cannot take. NULL is the default. */
bool text_inputs_find_prompt(const struct text_inputs *inputs, const char *name,
                             struct prompt *prompt, struct error *error);

/* The text's count of tokens, with the padding that the model asks for. */
int64_t text_inputs_row_length(const struct text_inputs *inputs, const struct encoding *encoding);

/* Returns the place in its row of the text's first token. */
size_t text_inputs_first_place(const struct text_inputs *inputs, const struct encoding *encoding);

/* Writes one text, with its padding, into a row of each of the model's input tensors. */
void text_inputs_fill_row(const struct text_inputs *inputs, const struct encoding *encoding,
                          size_t unpooled_count, int64_t row, const struct tensor *tensors,
                          size_t tensor_count);
