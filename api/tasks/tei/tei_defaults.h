/* What the text routes do, where a request does not say, in a server that was started with
 * text-embeddings-inference's flags. Zeroed in any other. */
#pragma once

#include <stdbool.h>

struct tei_defaults {
    /* Then any 'model' is the one model, OpenAI's route scales vectors to length 1, and the model's
     * own default prompt and truncation_side are not used. */
    bool are_used;
    bool refuses_long_texts;
    const char *prompt_name; /* at most one of these two is not NULL */
    const char *prompt;
};
