/* At position 8,000, the last bit of a frequency moves an angle by 5e-4. So frequencies and angles
 * are rounded to fp32 at the same steps as in transformers. */
#include "engine/import/families/transformer/rotary.h"

#include "engine/core/text/patterns.h"

#include <inttypes.h>
#include <math.h>

/* A GPU may store floats in 16 bits, so a frequency is an integer with this many bits after the
 * point. Its product with any position fits in 63 bits. */
enum {
    FRACTION_BITS = 42
};

enum rope_type {
    ROPE_DEFAULT,
    ROPE_LINEAR,
    ROPE_DYNAMIC,
    ROPE_YARN,
    ROPE_LLAMA3,
    ROPE_NTK,
};

struct rope {
    struct importer *importer;
    struct rope_source source;
    int64_t head_width;
    double theta;
    float *frequencies; /* one for each pair */
    double amplitude;
};

struct rope_source usual_rope_source(struct importer *importer, double theta)
{
    struct json_field scaling = json_typed(config_option(importer, "rope_scaling"), JSON_OBJECT);
    return (struct rope_source){
        .parameters =
            json_object_size(scaling.value) ? scaling : config_option(importer, "rope_parameters"),
        .theta = json_as_number(config_option(importer, "rope_theta"), 1, theta),
    };
}

static struct json_field parameter(const struct rope *rope, const char *key)
{
    struct json_field field = json_get(rope->source.parameters, key);
    return rope->source.scaling.value ? json_or(json_get(rope->source.scaling, key), field) : field;
}

static double required_factor(const struct rope *rope, const char *key)
{
    return json_as_number(json_required(parameter(rope, key), JSON_REAL), 1, 1);
}

static double original_length(const struct rope *rope)
{
    const char *key = "original_max_position_embeddings";
    return json_as_number(json_or(config_option(rope->importer, key), parameter(rope, key)), 1,
                          (double)rope->importer->definition->text.trained_length);
}

/* The reciprocal of a pair's plain frequency. */
static float radian_length(const struct rope *rope, int64_t pair)
{
    float exponent = (float)(2 * pair) / (float)rope->head_width;
    return (float)pow((double)(float)rope->theta, (double)exponent);
}

static void set_frequencies(const struct rope *rope, double divisor)
{
    for (int64_t pair = 0; pair < rope->head_width / 2; pair++) {
        rope->frequencies[pair] = 1 / radian_length(rope, pair) / (float)divisor;
    }
}

/* Long waves are slowed by the factor, short ones are kept, and those between are blended. */
static void scale_as_llama3(const struct rope *rope)
{
    float factor = (float)required_factor(rope, "factor");
    double low = json_as_number(json_required(parameter(rope, "low_freq_factor"), JSON_REAL), 0, 1);
    double high = required_factor(rope, "high_freq_factor");
    double length = original_length(rope);
    for (int64_t pair = 0; pair < rope->head_width / 2; pair++) {
        float frequency = rope->frequencies[pair];
        float wavelength = 1 / frequency * (float)(2 * M_PI);
        float kept = (1 / wavelength * (float)length - (float)low) / (float)(high - low);
        if (wavelength > length / low) {
            rope->frequencies[pair] = frequency / factor;
        } else if (wavelength >= length / high) {
            rope->frequencies[pair] = (1 - kept) * frequency / factor + kept * frequency;
        }
    }
}

/* The pair that makes as many turns in the original length as the key says. */
static double pair_turning(const struct rope *rope, const char *key, double usual_turns)
{
    double turns = json_as_number(parameter(rope, key), 0, 0);
    return (double)rope->head_width *
           log(original_length(rope) / ((turns > 0 ? turns : usual_turns) * 2 * M_PI)) /
           (2 * log(rope->theta));
}

static void scale_as_yarn(struct rope *rope)
{
    double factor = json_as_number(parameter(rope, "factor"), 1,
                                   (double)rope->importer->definition->text.trained_length /
                                       original_length(rope));
    double growth = 0.1 * log(fmax(factor, 1));
    double above = json_as_number(parameter(rope, "mscale"), 0, 0);
    double below = json_as_number(parameter(rope, "mscale_all_dim"), 0, 0);
    rope->amplitude = json_as_number(
        parameter(rope, "attention_factor"), 0,
        above > 0 && below > 0 ? (growth * above + 1) / (growth * below + 1) : growth + 1);

    /* The library looks for this key only at the top of rope_parameters. */
    struct json_field top = usual_rope_source(rope->importer, 1).parameters;
    bool truncates =
        top.value != rope->source.parameters.value || json_as_flag(json_get(top, "truncate"), true);
    double first = pair_turning(rope, "beta_fast", 32);
    double last = pair_turning(rope, "beta_slow", 1);
    first = fmax(truncates ? floor(first) : first, 0);
    last = fmin(truncates ? ceil(last) : last, (double)rope->head_width - 1);
    float ramp_length = (float)(first == last ? 0.001 : last - first);
    for (int64_t pair = 0; pair < rope->head_width / 2; pair++) {
        float kept = 1 - fminf(fmaxf(((float)pair - (float)first) / ramp_length, 0), 1);
        float slowed = 1 / ((float)factor * radian_length(rope, pair));
        rope->frequencies[pair] = slowed * (1 - kept) + rope->frequencies[pair] * kept;
    }
}

static void scale_as_ntk(struct rope *rope)
{
    double factor = required_factor(rope, "factor");
    if (parameter(rope, "mixed_b").value) {
        JSON_REFUSE(parameter(rope, "mixed_b"), ERROR_UNSUPPORTED_OPERATION,
                    "Brine has only the fixed form of NTK scaling. Export the model");
    }
    rope->theta *= factor;
    set_frequencies(rope, pow(factor, 2.0 / (double)rope->head_width));
}

/* Past the trained length, the library's frequencies follow the longest text that it has seen. */
static void stop_at_trained_length(const struct rope *rope)
{
    struct text_tables *text = &rope->importer->definition->text;
    if (text->position_count > text->trained_length) {
        text->position_count = text->trained_length;
        add_note(rope->importer,
                 "takes at most %" PRId64 " tokens, as dynamic RoPE scaling makes the result of "
                 "a longer text depend on the others in its batch",
                 text->trained_length);
    }
}

static void compute_frequencies(struct rope *rope)
{
    struct json_field type = json_or(parameter(rope, "rope_type"), parameter(rope, "type"));
    const char *const *types = STRINGS("default", "linear", "dynamic", "yarn", "llama3",
                                       rope->source.takes_ntk ? "ntk" : NULL);
    struct json_field share = json_or(parameter(rope, "partial_rotary_factor"),
                                      config_option(rope->importer, "partial_rotary_factor"));
    if (json_as_number(share, 0, 1) != 1) {
        JSON_REFUSE(share, ERROR_UNSUPPORTED_OPERATION,
                    "Brine rotates only whole heads. Export the model");
    }
    set_frequencies(rope, 1);
    size_t chosen = json_as_choice(type, types, ERROR_UNSUPPORTED_OPERATION, ROPE_DEFAULT);
    if (chosen == ROPE_DYNAMIC || rope->source.is_dynamic) {
        stop_at_trained_length(rope);
    }
    switch (chosen) {
    case ROPE_LINEAR:
        set_frequencies(rope, required_factor(rope, "factor"));
        break;
    case ROPE_YARN:
        scale_as_yarn(rope);
        break;
    case ROPE_LLAMA3:
        scale_as_llama3(rope);
        break;
    case ROPE_NTK:
        scale_as_ntk(rope);
        break;
    default:
        break;
    }
}

/* Each wave has a chain of nodes to itself, which fuses, so no angle is ever stored. */
static struct value *build_wave(struct builder *builder, struct value *positions,
                                struct value *frequencies, enum function function, double amplitude)
{
    struct value *x =
        emit_cast(builder, emit_multiply(builder, positions, frequencies), DTYPE_FP32);
    x = emit_multiply(builder, x, emit_float(builder, ldexp(1, -FRACTION_BITS)));
    return emit_multiply(builder, emit_unary(builder, function, x), emit_float(builder, amplitude));
}

struct rotation build_rotation(struct importer *importer, struct rope_source source,
                               int64_t head_width, struct value *positions)
{
    struct builder *builder = &importer->builder;
    if (head_width % 2) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "rotary positions need heads of an even width, not %" PRId64, head_width);
    }
    source.parameters = json_typed(source.parameters, JSON_OBJECT);
    source.scaling = json_typed(source.scaling, JSON_OBJECT);
    int64_t pair_count = head_width / 2;
    struct rope rope = {importer, source, head_width, .amplitude = 1};
    rope.theta = json_as_number(parameter(&rope, "rope_theta"), 1, source.theta);
    rope.frequencies = SCRATCH_NEW(importer, float, (size_t)pair_count);
    struct value *frequencies = build_constant(builder, DTYPE_INT64, SHAPE(pair_count));
    if (!frequencies) {
        return (struct rotation){0};
    }
    compute_frequencies(&rope);
    for (int64_t pair = 0; pair < pair_count; pair++) {
        ((int64_t *)tensor_data(&frequencies->constant))[pair] =
            llround(ldexp(rope.frequencies[pair], FRACTION_BITS));
    }

    build_name_layer(builder, "the rotary positions");
    struct value *one = emit_integer(builder, 1);
    positions = emit_reshape(builder, positions, SIZES(emit_integer(builder, -1), one, one, one));
    struct value *cosines =
        build_wave(builder, positions, frequencies, FUNCTION_COS, rope.amplitude);
    struct value *sines = build_wave(builder, positions, frequencies, FUNCTION_SIN, rope.amplitude);
    struct value *negated = emit_multiply(builder, sines, emit_float(builder, -1));
    return (struct rotation){emit_concat(builder, (struct value *[]){cosines, sines}, 2, 2),
                             emit_concat(builder, (struct value *[]){negated, cosines}, 2, 2),
                             head_width};
}

struct value *rotate_heads(struct builder *builder, struct value *x,
                           const struct rotation *rotation)
{
    x = emit_reshape(builder, x,
                     SIZES(emit_size(builder, x, 0), emit_integer(builder, -1),
                           emit_integer(builder, 2),
                           emit_integer(builder, rotation->head_width / 2)));
    return emit_add(
        builder,
        emit_multiply(builder, emit_fixed_slice(builder, x, 2, 0, 1), rotation->of_first_half),
        emit_multiply(builder, emit_fixed_slice(builder, x, 2, 1, 2), rotation->of_second_half));
}
