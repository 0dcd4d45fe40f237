#include "engine/prep/chat/chat_layout.h"
#include "engine/prep/stages.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* A part's most tokens, padding included. This bounds the memory of a run, and how long others
     * queue behind one. */
    MAX_PART_TOKENS = 4096
};

static const char *load(struct prep *prep, struct prep_source source, struct error *error)
{
    if (!text_inputs_read(&prep->text, source.files, source.definition, error)) {
        return NULL;
    }
    return region_format(&source.definition->region, error, "text of up to %" PRId64 " tokens",
                         prep->text.max_token_count);
}

static bool cuts_start(const struct prediction *prediction)
{
    return prediction->cut == CUT_AS_SAVED
               ? tokenizer_traits(prediction->prep->text.tokenizer)->cuts_start
               : prediction->cut == CUT_START;
}

static bool encode_after_prompt(const struct prediction *prediction, struct span first,
                                const struct span *second, int64_t max_token_count,
                                struct encoding *encoding, struct error *error)
{
    const struct tokenizer *tokenizer = prediction->prep->text.tokenizer;
    if (!cancellation_allows(prediction->cancellation, error)) {
        return false;
    }
    if (prediction->prompt.chat_layout) {
        return chat_layout_encode(prediction->prompt.chat_layout, tokenizer, first, second,
                                  max_token_count, encoding, error);
    }
    struct span prompt = prediction->prompt.text;
    struct buffer *joined = NULL;
    if (prompt.size_bytes > 0) {
        size_t size_bytes = prompt.size_bytes + first.size_bytes;
        joined = BUFFER_CREATE(host_memory(), size_bytes, "a text with its prompt", error);
        if (!joined) {
            return false;
        }
        memcpy(mempcpy(joined->data, prompt.bytes, prompt.size_bytes), first.bytes,
               first.size_bytes);
        first = (struct span){joined->data, size_bytes};
    }
    bool is_encoded = (cuts_start(prediction) ? tokenizer_encode_ends : tokenizer_encode)(
        tokenizer, first, second, max_token_count, encoding, error);
    buffer_release(joined);
    return is_encoded;
}

static bool count_item(struct prediction *prediction, const struct prediction_item *item,
                       struct error *error)
{
    const struct text_inputs *inputs = &prediction->prep->text;
    if (item->encoding.is_truncated && inputs->has_no_limit) {
        return FAIL(error, ERROR_TOO_LARGE,
                    "it has over %" PRId64 " tokens, and no file says where to cut it: set "
                    "model_max_length in tokenizer_config.json, or a static embedding's truncation "
                    "in tokenizer.json",
                    inputs->max_token_count);
    }
    const struct prompt *prompt = &prediction->prompt;
    if (item->encoding.is_truncated && cuts_start(prediction) &&
        (prompt->chat_layout || prompt->unpooled_token_count > 0)) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "it has over %" PRId64 " tokens, and cannot lose its start, as the model %s",
                    inputs->max_token_count,
                    prompt->chat_layout ? "has a chat template" : "pools without its prompt");
    }
    prediction->token_count += item->encoding.token_count;
    prediction->truncated_count += item->encoding.is_truncated;
    return (int64_t)item->encoding.token_count > prediction->prompt.unpooled_token_count ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "the text has no tokens");
}

bool prediction_add_text(struct prediction *prediction, struct span first,
                         const struct span *second, struct error *error)
{
    struct prediction_item *item = prediction_add_item(prediction, error);
    if (!item) {
        return false;
    }
    item->text = first;
    return encode_after_prompt(prediction, first, second, prediction->prep->text.max_token_count,
                               &item->encoding, error) &&
           count_item(prediction, item, error);
}

/* Adds an item that has only some of the tokens of `whole`'s text 0 or 1. */
static bool add_part(struct prediction *prediction, const struct encoding *whole, size_t text,
                     struct token_range kept, struct span content, struct error *error)
{
    struct prediction_item *item = prediction_add_item(prediction, error);
    if (!item) {
        return false;
    }
    item->text = content;
    return encoding_cut(whole, text, kept, &item->encoding, error) &&
           count_item(prediction, item, error);
}

static bool add_premise(struct prediction *prediction, struct encoding *whole, struct span premise,
                        struct error *error)
{
    size_t most = (size_t)prediction->prep->text.max_token_count;
    size_t other_count = whole->token_count - whole->texts[0].count;
    whole->is_truncated = whole->token_count > most;
    if (whole->is_truncated && other_count >= most) {
        return FAIL(error, ERROR_TOO_LARGE,
                    "the hypothesis leaves the text no room in the model's %zu tokens", most);
    }
    struct token_range kept = {0, MIN(whole->texts[0].count, most - other_count)};
    kept.start = cuts_start(prediction) ? whole->texts[0].count - kept.count : 0;
    return add_part(prediction, whole, 0, kept, premise, error);
}

bool prediction_add_premise(struct prediction *prediction, struct span premise,
                            struct span hypothesis, struct error *error)
{
    /* At twice the length, neither text is cut before the most that it could keep. */
    int64_t length = 2 * prediction->prep->text.max_token_count;
    struct encoding whole = {0};
    bool is_added = encode_after_prompt(prediction, premise, &hypothesis, length, &whole, error) &&
                    add_premise(prediction, &whole, premise, error);
    encoding_release(&whole);
    return is_added;
}

static bool add_windows(struct prediction *prediction, const struct encoding *whole,
                        struct span context, struct windowing windowing, struct error *error)
{
    size_t context_count = whole->texts[1].count;
    size_t other_count = whole->token_count - context_count;
    if (context_count == 0 || whole->texts[0].count == 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the %s has no tokens",
                    context_count == 0 ? "context" : "question");
    }
    size_t room = windowing.token_count - MIN(other_count, windowing.token_count);
    if (context_count > room && room <= windowing.overlap_count) {
        return FAIL(
            error, ERROR_TOO_LARGE,
            "the question leaves %zu of the %zu tokens of 'max_seq_len' to the context, and "
            "that must be more than the %zu of 'doc_stride'",
            room, windowing.token_count, windowing.overlap_count);
    }
    if (context_count > room && cuts_start(prediction)) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "the context needs several windows, which Brine does not make when the "
                    "tokenizer's truncation_side is left");
    }
    size_t step = room - MIN(windowing.overlap_count, room - 1);
    size_t count = 1 + (context_count > room ? howmany(context_count - room, step) : 0);
    if (count > windowing.max_window_count) {
        return FAIL(error, ERROR_TOO_LARGE,
                    "the context makes %zu windows, and the request has room for %zu: shorten it, "
                    "or lower 'doc_stride'",
                    count, windowing.max_window_count);
    }
    bool is_added = true;
    for (size_t i = 0; is_added && i < count; i++) {
        struct token_range kept = {i * step, MIN(room, context_count - i * step)};
        is_added = add_part(prediction, whole, 1, kept, context, error);
    }
    return is_added;
}

bool prediction_add_windows(struct prediction *prediction, struct span question,
                            struct span context, struct windowing windowing, struct error *error)
{
    struct encoding whole = {0};
    bool is_added = encode_after_prompt(prediction, question, &context, INT32_MAX, &whole, error) &&
                    add_windows(prediction, &whole, context, windowing, error);
    encoding_release(&whole);
    return is_added;
}

struct token *prediction_add_tokens(struct prediction *prediction, size_t token_count,
                                    struct error *error)
{
    int64_t most = prediction->prep->text.max_token_count;
    if (prediction->prompt.text.size_bytes > 0) {
        RAISE(error, ERROR_INVALID_ARGUMENT,
              "the prompt \"%.100s\" cannot go before token ids: send text instead",
              prediction->prompt.name);
        return NULL;
    }
    if (token_count == 0 || token_count > (size_t)most) {
        RAISE(error, ERROR_INVALID_DIMENSION, "expected 1 to %" PRId64 " token ids, got %zu", most,
              token_count);
        return NULL;
    }
    struct prediction_item *item = prediction_add_item(prediction, error);
    if (!item) {
        return NULL;
    }
    struct encoding *encoding = &item->encoding;
    size_t size_bytes = token_count * sizeof(struct token);
    encoding->buffer = BUFFER_CREATE(host_memory(), size_bytes, "token ids", error);
    if (!encoding->buffer) {
        return NULL;
    }
    encoding->tokens = memset(encoding->buffer->data, 0, size_bytes);
    encoding->token_count = token_count;
    prediction->token_count += token_count;
    return encoding->tokens;
}

/* An exported program may not ignore padding, so it gets none that it does not ask for. */
static struct shape choose_part(const struct prediction *prediction, struct batching batching)
{
    const struct text_inputs *inputs = &prediction->prep->text;
    struct prediction_item *const *waiting = prediction->order + prediction->done_count;
    int64_t length = text_inputs_row_length(inputs, &waiting[0]->encoding);
    int64_t most_count = (int64_t)(prediction->item_count - prediction->done_count);
    most_count = MIN(most_count, batching.max_batch_size);
    most_count = MIN(most_count, MIN(batching.max_batch_tokens, MAX_PART_TOKENS) / length);
    int64_t count = 1;
    while (count < most_count &&
           (inputs->is_packed ||
            text_inputs_row_length(inputs, &waiting[count]->encoding) == length)) {
        count++;
    }
    return SHAPE(count, length);
}

static bool make_part(struct prediction *prediction, struct batching batching,
                      struct tensor *inputs, struct error *error)
{
    const struct prep *prep = prediction->prep;
    const struct model_signature *signature = &prep->definition->signature;
    struct shape shape = choose_part(prediction, batching);
    for (size_t i = 0; i < signature->input_count; i++) {
        if (!TENSOR_CREATE(&inputs[i], signature->inputs[i].dtype, shape, "tokens", error)) {
            return false;
        }
    }
    prediction->running_count = (size_t)shape.dims[0];
    for (size_t row = 0; row < prediction->running_count; row++) {
        const struct prediction_item *item = prediction->order[prediction->done_count + row];
        text_inputs_fill_row(&prep->text, &item->encoding,
                             (size_t)prediction->prompt.unpooled_token_count, (int64_t)row, inputs,
                             signature->input_count);
    }
    return true;
}

const struct input_adapter text_adapter = {"text", "text", load, make_part, NULL};
