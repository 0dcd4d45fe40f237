/* A few seeded requests, and the CPU's answer to each. A batch of any size is made by repeating
 * them, so a full batch can be checked for the price of these few on the CPU. */
#pragma once

#include "engine/serving/check/cpu_answers.h"

enum {
    MAX_SAMPLES = 7
};

struct sample {
    struct inference request; /* admitted; its outputs are the right answer, once that is known */
    struct tensor pixels;     /* the same input as 8-bit pixels, if the model takes images */
};

/* What an exported program's integers are drawn from. Nothing says which values it takes. */
struct integer_range {
    int64_t least;
    int64_t count;
};

struct samples {
    struct model *model;
    struct sample items[MAX_SAMPLES]; /* the longest first */
    size_t count;
    struct integer_range ranges[MAX_MODEL_INPUTS];
    bool has_positive_floats;
    double typical_squares[MAX_MODEL_OUTPUTS]; /* the mean square of each output's right answers */
};

/* Call samples_release() whether or not this succeeds. */
bool samples_create(struct samples *samples, struct model *model, struct error *error);

/* The same, with fewer or shorter samples. */
bool samples_create_small(struct samples *samples, struct model *model, struct error *error);

/* Makes the samples as varied as the model allows, and works out their answers. Fails with
 * ERROR_INVALID_ARGUMENT if the model takes none of them. */
bool samples_answer(struct samples *samples, struct reference *reference, struct error *error);

void samples_release(struct samples *samples);

/* A batch of samples. Each member's context is its sample. */
struct sample_batch {
    struct inference *members; /* linked in order */
    size_t count;
};

struct batch_recipe {
    const struct bucket *bucket; /* to fill; NULL for one of each sample */
    uint64_t seed;
    bool is_lone;
    bool sends_pixels;
};

/* Call sample_batch_release() whether or not this succeeds. */
bool sample_batch_create(struct sample_batch *batch, struct samples *samples,
                         struct batch_recipe recipe, struct error *error);

/* Returns the worst member's relative error in one output, after the batch has run. */
double sample_batch_error(const struct sample_batch *batch, const struct samples *samples,
                          size_t output);

void sample_batch_release(struct sample_batch *batch);
