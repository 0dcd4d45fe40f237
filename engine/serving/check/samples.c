#include "engine/serving/check/samples.h"

#include "engine/core/allocate.h"
#include "engine/serving/check/comparison.h"
#include "engine/serving/model.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    TENSOR_SAMPLE_COUNT = 5,
    SMALL_TENSOR_SAMPLE_COUNT = 2,
    SMALL_TEXT_LENGTH = 70,
};

/* These lengths end at odd places in the kernels' tiles. */
static const int64_t text_lengths[MAX_SAMPLES] = {512, 203, 70, 29, 11, 5, 2};

/* erand48()'s state. */
struct random {
    unsigned short state[3];
};

static struct random random_from(uint64_t seed)
{
    uint64_t bits = (seed + 1) * 0x9e3779b97f4a7c15;
    return (struct random){
        {(unsigned short)(bits >> 16), (unsigned short)(bits >> 32), (unsigned short)(bits >> 48)}};
}

static int64_t random_below(struct random *random, int64_t count)
{
    return (int64_t)(erand48(random->state) * (double)count);
}

static bool make_text(const struct model *model, int64_t length, struct random *random,
                      struct tensor *inputs, struct error *error)
{
    const struct text_tables *tables = &model->definition->text;
    bool has_types = model->definition->signature.input_count > TEXT_TOKEN_TYPE_IDS;
    struct shape shape = SHAPE(1, length);
    if (!TENSOR_CREATE(&inputs[TEXT_INPUT_IDS], DTYPE_INT64, shape, "a sample", error) ||
        (has_types &&
         !TENSOR_CREATE(&inputs[TEXT_TOKEN_TYPE_IDS], DTYPE_INT64, shape, "a sample", error))) {
        return false;
    }
    for (int64_t i = 0; i < length; i++) {
        ((int64_t *)tensor_data(&inputs[TEXT_INPUT_IDS]))[i] =
            random_below(random, tables->vocabulary_size);
        if (has_types) {
            ((int64_t *)tensor_data(&inputs[TEXT_TOKEN_TYPE_IDS]))[i] =
                tables->token_type_count > 1 && i > length / 2;
        }
    }
    return true;
}

/* Waves of several sizes under a little noise. To a trained network, all plain noise looks alike.
 */
static void draw_image(const struct tensor *pixels, struct random *random)
{
    const int64_t *dims = pixels->shape.dims;
    uint8_t *pixel = tensor_data(pixels);
    for (int64_t plane = 0; plane < dims[0] * dims[1]; plane++) {
        double base = 64 + 128 * erand48(random->state);
        double pitches[4];
        for (size_t i = 0; i < COUNT_OF(pitches); i++) {
            pitches[i] = (erand48(random->state) - 0.5) * (i < 2 ? 0.1 : 0.8);
        }
        for (int64_t y = 0; y < dims[2]; y++) {
            for (int64_t x = 0; x < dims[3]; x++) {
                *pixel++ =
                    (uint8_t)(base + 32 * sin(pitches[0] * (double)x + pitches[1] * (double)y) +
                              20 * sin(pitches[2] * (double)x) * cos(pitches[3] * (double)y) +
                              20 * (erand48(random->state) - 0.5));
            }
        }
    }
}

static void draw_floats(const struct tensor *tensor, bool is_positive, struct random *random)
{
    float *values = tensor_data(tensor);
    double centre = is_positive ? 0.55 : erand48(random->state) - 0.5;
    double width = is_positive ? 0.9 : 3;
    for (int64_t i = shape_element_count(&tensor->shape); i-- > 0;) {
        values[i] = (float)(centre + width * (erand48(random->state) - 0.5));
    }
}

/* The first integer is the range's greatest, so a model that accepts one sample accepts them all.
 * It also leaves a mask something to attend to. */
static void draw_integers(const struct tensor *tensor, struct integer_range range,
                          struct random *random)
{
    size_t element_bytes = dtype_size_bytes(tensor->dtype);
    for (int64_t i = 0; i < shape_element_count(&tensor->shape); i++) {
        int64_t value =
            range.least + (i == 0 ? range.count - 1 : random_below(random, range.count));
        memcpy((char *)tensor_data(tensor) + (size_t)i * element_bytes, &value, element_bytes);
    }
}

static void draw_tensors(const struct samples *samples, struct sample *sample)
{
    const struct model *model = samples->model;
    struct random random = random_from((uint64_t)(sample - samples->items));
    for (size_t i = 0; i < model->definition->signature.input_count; i++) {
        const struct tensor *input = &sample->request.inputs[i];
        if (!input->buffer) {
            continue;
        }
        if (sample->pixels.buffer) {
            draw_image(&sample->pixels, &random);
            pixel_table_expand(prep_pixel_table(model->prep), &sample->pixels, tensor_data(input));
        } else if (input->dtype == DTYPE_FP32) {
            draw_floats(input, samples->has_positive_floats, &random);
        } else {
            draw_integers(input, samples->ranges[i], &random);
        }
    }
}

static bool make_tensors(const struct samples *samples, struct sample *sample, struct error *error)
{
    const struct model *model = samples->model;
    const struct model_definition *definition = model->definition;
    int64_t row_count = model->buckets.count > 0 ? model->buckets.items[0].row_count : 0;
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        if (definition->signature.inputs[i].is_optional) {
            continue;
        }
        struct shape shape = model_usual_shape(model, i);
        shape.dims[0] = row_count > 0 ? row_count : shape.dims[0];
        if (!TENSOR_CREATE(&sample->request.inputs[i], definition->signature.inputs[i].dtype, shape,
                           "a sample", error) ||
            (prep_pixel_table(model->prep) &&
             !TENSOR_CREATE(&sample->pixels, DTYPE_UINT8, shape, "a sample", error))) {
            return false;
        }
    }
    draw_tensors(samples, sample);
    return true;
}

static bool create(struct samples *samples, struct model *model, bool is_small, struct error *error)
{
    *samples = (struct samples){.model = model};
    for (size_t i = 0; i < MAX_MODEL_INPUTS; i++) {
        samples->ranges[i].count = 1;
    }
    bool is_text = model_packs_tokens(model->definition);
    const struct bucket_list *buckets = &model->buckets;
    int64_t longest = is_text ? text_longest_sequence(&model->definition->text) : 0;
    if (is_text && buckets->count > 0) {
        const struct bucket *largest = &buckets->items[buckets->count - 1];
        longest = MIN(longest, largest->row_count - largest->sequence_count);
    }
    longest = is_small ? MIN(longest, SMALL_TEXT_LENGTH) : longest;
    size_t tensor_count = is_small ? SMALL_TENSOR_SAMPLE_COUNT : TENSOR_SAMPLE_COUNT;
    for (size_t i = 0; i < (is_text ? MAX_SAMPLES : tensor_count); i++) {
        if (is_text && i > 0 && text_lengths[i] >= longest) {
            continue;
        }
        struct sample *sample = &samples->items[samples->count++];
        sample->request.model = model;
        struct random random = random_from(i);
        if (!(is_text ? make_text(model, MIN(text_lengths[i], longest), &random,
                                  sample->request.inputs, error)
                      : make_tensors(samples, sample, error)) ||
            !batch_admit(&sample->request, error)) {
            return false;
        }
    }
    return true;
}

bool samples_create(struct samples *samples, struct model *model, struct error *error)
{
    return create(samples, model, false, error);
}

bool samples_create_small(struct samples *samples, struct model *model, struct error *error)
{
    return create(samples, model, true, error);
}

static bool answer(const struct samples *samples, struct sample *sample,
                   struct reference *reference, struct error *error)
{
    struct inference *request = &sample->request;
    if (!model_packs_tokens(samples->model->definition)) {
        draw_tensors(samples, sample);
    }
    bundle_release(request->outputs);
    request->outputs = NULL;
    bool ok = batch_run_trial(request, reference->runner, &reference->worker, NULL, NULL);
    if (!ok) {
        *error = request->error;
    }
    return ok;
}

static bool has_finite_answer(const struct sample *sample)
{
    const struct bundle *outputs = sample->request.outputs;
    bool is_finite = true;
    for (size_t o = 0; o < outputs->output_count; o++) {
        const struct tensor *output = &outputs->outputs[o];
        int64_t count = output->dtype == DTYPE_FP32 ? shape_element_count(&output->shape) : 0;
        for (int64_t i = 0; i < count; i++) {
            is_finite &= isfinite(((const float *)tensor_data(output))[i]) != 0;
        }
    }
    return is_finite;
}

static int64_t most_value_count(const struct tensor_signature *input)
{
    if (input->dtype == DTYPE_BOOL || strstr(input->name, "mask")) {
        return 2;
    }
    return dtype_size_bytes(input->dtype) == 1 ? 100 : 1000;
}

/* Widens each input's integers for as long as the model takes them. */
static bool find_ranges(struct samples *samples, struct reference *reference, struct error *error)
{
    const struct model_signature *signature = &samples->model->definition->signature;
    struct sample *first = samples->items;
    if (!answer(samples, first, reference, error)) {
        for (size_t i = 0; i < signature->input_count; i++) {
            samples->ranges[i].least = 1;
        }
        if (error->code != ERROR_INVALID_ARGUMENT || !answer(samples, first, reference, error)) {
            return false;
        }
    }
    samples->has_positive_floats = !has_finite_answer(first);
    for (size_t i = 0; i < signature->input_count; i++) {
        struct integer_range *range = &samples->ranges[i];
        bool is_taken = signature->inputs[i].dtype != DTYPE_FP32;
        for (int64_t count = 2;
             is_taken && range->least + count <= most_value_count(&signature->inputs[i]);
             count = count < 10 ? 10 : 10 * count) {
            int64_t taken_count = range->count;
            range->count = count;
            is_taken = answer(samples, first, reference, error);
            range->count = is_taken ? count : taken_count;
        }
    }
    return true;
}

bool samples_answer(struct samples *samples, struct reference *reference, struct error *error)
{
    bool is_text = model_packs_tokens(samples->model->definition);
    if (!is_text && !samples->items->pixels.buffer && !find_ranges(samples, reference, error)) {
        return false;
    }
    for (size_t s = 0; s < samples->count; s++) {
        if (!answer(samples, &samples->items[s], reference, error)) {
            return false;
        }
        const struct bundle *outputs = samples->items[s].request.outputs;
        for (size_t o = 0; o < outputs->output_count; o++) {
            struct difference size = difference_of(&outputs->outputs[o], &outputs->outputs[o]);
            samples->typical_squares[o] +=
                size.squared_norm / (double)MAX(size.count, 1) / (double)samples->count;
        }
    }
    return true;
}

void samples_release(struct samples *samples)
{
    for (struct sample *sample = samples->items; sample < samples->items + samples->count;
         sample++) {
        tensors_release(sample->request.inputs, MAX_MODEL_INPUTS);
        tensor_release(&sample->pixels);
        bundle_release(sample->request.outputs);
    }
    samples->count = 0;
}

static int64_t rows_of(const struct sample *sample)
{
    return sample->request.token_count ? sample->request.token_count : sample->request.row_count;
}

/* Picks a sample other than `last` that fits in the rows, and is long enough that the remaining
 * slots could fill them. Failing that, it picks the longest that fits. */
static struct sample *choose_sample(struct samples *samples, const struct sample *last,
                                    int64_t row_count, int64_t slot_count, struct random *random)
{
    struct sample *choices[MAX_SAMPLES];
    int64_t count = 0;
    struct sample *longest = NULL;
    for (struct sample *sample = samples->items; sample < samples->items + samples->count;
         sample++) {
        if (rows_of(sample) > row_count) {
            continue;
        }
        longest = longest ? longest : sample;
        if (sample != last && rows_of(sample) * slot_count >= row_count) {
            choices[count++] = sample;
        }
    }
    return count > 0 ? choices[random_below(random, count)] : longest;
}

static void add_member(struct sample_batch *batch, struct sample *sample, bool sends_pixels)
{
    struct inference *member = &batch->members[batch->count];
    *member = sample->request;
    member->outputs = NULL;
    member->context = sample;
    if (sends_pixels && sample->pixels.buffer) {
        member->inputs[0] = sample->pixels;
        member->pixel_table = prep_pixel_table(member->model->prep);
    }
    if (batch->count++ > 0) {
        member[-1].next = member;
    }
}

/* How many samples a bucket takes. A text bucket keeps enough sequences back to pad any row count.
 */
static int64_t count_slots(const struct bucket *bucket)
{
    if (bucket->sequence_count == 0) {
        return MAX(bucket->row_count, 1);
    }
    return MAX(bucket->sequence_count - howmany(bucket->row_count, bucket->max_sequence_length), 1);
}

bool sample_batch_create(struct sample_batch *batch, struct samples *samples,
                         struct batch_recipe recipe, struct error *error)
{
    const struct bucket *bucket = recipe.bucket;
    int64_t slot_count = recipe.is_lone ? 1
                         : bucket       ? count_slots(bucket)
                                        : (int64_t)samples->count;
    *batch = (struct sample_batch){ALLOCATE(struct inference, (size_t)slot_count, error), 0};
    if (!batch->members) {
        return false;
    }
    struct random random = random_from(recipe.seed);
    bool is_sized = bucket && bucket->row_count > 0;
    int64_t row_count = is_sized ? bucket->row_count - bucket->sequence_count : 0;
    for (struct sample *sample = NULL; slot_count > 0; slot_count--) {
        sample = is_sized ? choose_sample(samples, sample, row_count, slot_count, &random)
                          : &samples->items[(recipe.seed + batch->count) % samples->count];
        if (!sample) {
            break;
        }
        add_member(batch, sample, recipe.sends_pixels);
        row_count -= rows_of(sample);
    }
    return true;
}

double sample_batch_error(const struct sample_batch *batch, const struct samples *samples,
                          size_t output)
{
    double worst = 0;
    for (const struct inference *member = batch->members; member < batch->members + batch->count;
         member++) {
        const struct sample *sample = member->context;
        struct difference difference = difference_of(&member->outputs->outputs[output],
                                                     &sample->request.outputs->outputs[output]);
        worst = fmax(worst, difference_error(difference, samples->typical_squares[output]));
    }
    return worst;
}

void sample_batch_release(struct sample_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        bundle_release(batch->members[i].outputs);
    }
    free(batch->members);
    *batch = (struct sample_batch){0};
}
