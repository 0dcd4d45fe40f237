#include "engine/prep/prediction.h"

#include "engine/core/allocate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* With padding. This bounds the memory of a run, and how long others queue behind one. */
    MAX_PART_TOKENS = 4096
};

bool prediction_begin(struct prediction *prediction, const struct prep *prep, size_t item_capacity,
                      struct error *error)
{
    prediction->prep = prep;
    prediction->items = ALLOCATE(struct prediction_item, item_capacity, error);
    prediction->order = ALLOCATE(struct prediction_item *, item_capacity, error);
    return prediction->items && prediction->order;
}

static struct prediction_item *add_item(struct prediction *prediction)
{
    struct prediction_item *item = &prediction->items[prediction->item_count];
    prediction->order[prediction->item_count++] = item;
    return item;
}

bool prediction_add_image(struct prediction *prediction, const void *file, size_t size_bytes,
                          struct error *error)
{
    add_item(prediction);
    return image_prepare(prediction->prep->recipe, file, size_bytes, prediction->cancellation,
                         &prediction->pixels, error);
}

static bool encode_after_prompt(const struct prediction *prediction, struct text first,
                                const struct text *second, struct encoding *encoding,
                                struct error *error)
{
    const struct text_inputs *inputs = &prediction->prep->text;
    struct text prompt = prediction->prompt.text;
    struct buffer *joined = NULL;
    if (prompt.size_bytes > 0) {
        size_t size_bytes = prompt.size_bytes + first.size_bytes;
        joined = BUFFER_CREATE(host_memory(), size_bytes, "a text with its prompt", error);
        if (!joined) {
            return false;
        }
        memcpy(mempcpy(joined->data, prompt.bytes, prompt.size_bytes), first.bytes,
               first.size_bytes);
        first = (struct text){joined->data, size_bytes};
    }
    bool is_encoded = tokenizer_encode(inputs->tokenizer, first, second, inputs->max_token_count,
                                       encoding, error);
    buffer_release(joined);
    return is_encoded;
}

bool prediction_add_text(struct prediction *prediction, struct text first,
                         const struct text *second, struct error *error)
{
    const struct text_inputs *inputs = &prediction->prep->text;
    struct prediction_item *item = add_item(prediction);
    item->text = first;
    if (!cancellation_allows(prediction->cancellation, error) ||
        !encode_after_prompt(prediction, first, second, &item->encoding, error)) {
        return false;
    }
    if (item->encoding.is_truncated && inputs->has_no_limit) {
        return FAIL(error, ERROR_TOO_LARGE,
                    "it has over %" PRId64 " tokens, and no file says where to cut it: set "
                    "model_max_length in tokenizer_config.json",
                    inputs->max_token_count);
    }
    prediction->token_count += item->encoding.token_count;
    prediction->truncated_count += item->encoding.is_truncated;
    return (int64_t)item->encoding.token_count > prediction->prompt.unpooled_token_count ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "the text has no tokens");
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
    struct encoding *encoding = &add_item(prediction)->encoding;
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

static int compare_lengths(const void *left_place, const void *right_place)
{
    const struct prediction_item *left = *(struct prediction_item *const *)left_place;
    const struct prediction_item *right = *(struct prediction_item *const *)right_place;
    if (left->encoding.token_count != right->encoding.token_count) {
        return left->encoding.token_count > right->encoding.token_count ? -1 : 1;
    }
    return (left > right) - (left < right);
}

static size_t result_count(const struct prep *prep, const struct prediction_item *item)
{
    return (size_t)prep->width * (prep->output == GIVES_ENTITIES ? item->encoding.token_count : 1);
}

static bool plan_parts(struct prediction *prediction, struct error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < prediction->item_count; i++) {
        count += result_count(prediction->prep, &prediction->items[i]);
    }
    prediction->results = BUFFER_CREATE(host_memory(), count * sizeof(float), "results", error);
    if (!prediction->results) {
        return false;
    }
    float *next = prediction->results->data;
    for (size_t i = 0; i < prediction->item_count; i++) {
        prediction->items[i].results = next;
        next += result_count(prediction->prep, &prediction->items[i]);
    }
    qsort(prediction->order, prediction->item_count, sizeof *prediction->order, compare_lengths);
    return true;
}

static int64_t padded_length(const struct text_inputs *inputs, const struct prediction_item *item)
{
    return MAX((int64_t)item->encoding.token_count, inputs->least_length);
}

/* An exported program may not ignore padding, so it gets none that it does not ask for. */
static struct shape choose_part(const struct prediction *prediction, struct batching batching)
{
    const struct text_inputs *inputs = &prediction->prep->text;
    struct prediction_item *const *waiting = prediction->order + prediction->done_count;
    int64_t length = padded_length(inputs, waiting[0]);
    int64_t most_count = (int64_t)(prediction->item_count - prediction->done_count);
    most_count = MIN(most_count, batching.max_batch_size);
    most_count = MIN(most_count, MIN(batching.max_batch_tokens, MAX_PART_TOKENS) / length);
    int64_t count = 1;
    while (count < most_count &&
           (inputs->is_packed || padded_length(inputs, waiting[count]) == length)) {
        count++;
    }
    return SHAPE(count, length);
}

bool prediction_next_part(struct prediction *prediction, struct batching batching,
                          struct tensor *inputs, struct error *error)
{
    const struct prep *prep = prediction->prep;
    if (!prediction->results && !plan_parts(prediction, error)) {
        return false;
    }
    if (prep->input == TAKES_IMAGE) {
        prediction->running_count = 1;
        inputs[0] = prediction->pixels;
        prediction->pixels.buffer = NULL;
        return true;
    }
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
        text_inputs_fill_row(&prep->text, &item->encoding, (int64_t)row, inputs,
                             signature->input_count);
    }
    return true;
}

bool prediction_take_part(struct prediction *prediction, const struct bundle *outputs,
                          struct error *error)
{
    const struct prep *prep = prediction->prep;
    struct prediction_item *const *running = prediction->order + prediction->done_count;
    const struct tensor *output = &outputs->outputs[prep->output_index];
    int64_t rows_of_item =
        prep->output == GIVES_ENTITIES ? padded_length(&prep->text, *running) : 1;
    size_t stride = (size_t)(rows_of_item * prep->width);
    if ((size_t)shape_element_count(&output->shape) != prediction->running_count * stride) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "the model's output has shape %s, which is not one row for each %s",
                    shape_text(&output->shape).text,
                    prep->output == GIVES_ENTITIES ? "token" : "input");
    }
    struct tensor dense;
    if (!tensor_to_dense_fp32(output, &dense, error)) {
        return false;
    }
    for (size_t row = 0; row < prediction->running_count; row++) {
        size_t padding_count = prep->output == GIVES_ENTITIES
                                   ? text_inputs_first_place(&prep->text, &running[row]->encoding)
                                   : 0;
        size_t start = row * stride + padding_count * (size_t)prep->width;
        memcpy(running[row]->results, (const float *)tensor_data(&dense) + start,
               result_count(prep, running[row]) * sizeof(float));
    }
    tensor_release(&dense);
    prediction->done_count += prediction->running_count;
    return true;
}

void prediction_release(struct prediction *prediction)
{
    for (size_t i = 0; i < prediction->item_count; i++) {
        encoding_release(&prediction->items[i].encoding);
    }
    free(prediction->items);
    free(prediction->order);
    tensor_release(&prediction->pixels);
    buffer_release(prediction->results);
    *prediction = (struct prediction){0};
}
