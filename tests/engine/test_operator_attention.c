/* OP_ATTENTION in each of its forms, with each of its arguments. */
#include "engine/core/allocate.h"
#include "tests/engine/operands.h"

#include <criterion/criterion.h>
#include <math.h>

/* A GPU's tensor cores take only the second. */
static const int64_t narrow_heads[] = {5, 8};

Test(attention_operator, attention_over_whole_rows)
{
    const int64_t lengths[] = {1, 5, 6, 17, 64, 75};
    const int64_t head_widths[] = {1, 8, 26, 64};
    for (size_t i = 0; i < COUNT_OF(lengths) * COUNT_OF(head_widths); i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        int64_t head_count = random_between(1, 3);
        int64_t width = head_count * head_widths[i / COUNT_OF(lengths)];
        struct shape shape = SHAPE(random_between(1, 2), lengths[i % COUNT_OF(lengths)], 3 * width);
        struct value *parts[3];
        struct value *x = trial_input(&trial, shape, 2);
        for (int part = 0; part < 3; part++) {
            parts[part] = emit_fixed_slice(builder, x, -1, part * width, (part + 1) * width);
        }
        trial_check(&trial,
                    BUILD(builder, OP_ATTENTION,
                          (union op_args){.attention.head_count = head_count}, parts[0], parts[1],
                          parts[2]),
                    "attention");
    }
}

Test(attention_operator, one_long_head_is_shared_between_threads)
{
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *x = trial_input(&trial, SHAPE(1, 131, 128), 1);
    trial_check(&trial,
                BUILD(builder, OP_ATTENTION, (union op_args){.attention.head_count = 1}, x, x, x),
                "one head");
}

Test(attention_operator, attention_over_packed_sequences)
{
    /* A full sequence, one with a row that is no key, one with no keys, an empty one, spare rows.
     */
    const int64_t offsets[] = {0, 37, 45, 46, 46, 47};
    const int64_t key_counts[] = {37, 7, 0, 0, 1};
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    trial.max_sequence_length = 40;
    struct value *query = trial_input(&trial, SHAPE(52, 24), 2);
    struct value *key = trial_input(&trial, SHAPE(52, 24), 2);
    struct value *value = trial_input(&trial, SHAPE(52, 24), 2);
    struct value *starts = trial_integers(&trial, offsets, COUNT_OF(offsets));
    struct value *counts = trial_integers(&trial, key_counts, COUNT_OF(key_counts));
    trial_check(&trial,
                BUILD(builder, OP_ATTENTION, (union op_args){.attention.head_count = 3}, query, key,
                      value, starts, counts),
                "packed attention");
}

Test(attention_operator, keys_and_values_of_other_lengths_heads_and_widths)
{
    for (int has_head_axis = 0; has_head_axis < 2; has_head_axis++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *parts[3];
        const int64_t sizes[][3] = {{4, 9, 8}, {2, 70, 8}, {2, 70, 72}}; /* heads, tokens, width */
        for (int i = 0; i < 3; i++) {
            const int64_t *size = sizes[i];
            parts[i] = has_head_axis
                           ? randomly_permuted_input(&trial, SHAPE(2, size[0], size[1], size[2]))
                           : trial_input(&trial, SHAPE(2, size[1], size[0] * size[2]), 1);
        }
        union op_args args = {.attention = {has_head_axis ? 0 : 4, 2, .scale = 0.9F}};
        trial_check(&trial, build_node(builder, OP_ATTENTION, args, parts, 3), "grouped heads");
    }
}

static const struct attention_args limits[] = {
    {.is_causal = true}, {.window = 1}, {.window = 20}, {.window = 20, .is_causal = true}};

Test(attention_operator, causality_and_windows)
{
    /* With fewer keys than queries, a window leaves the last queries none. */
    const int64_t lengths[][2] = {{150, 150}, {7, 40}, {90, 5}};
    for (size_t i = 0; i < COUNT_OF(limits) * COUNT_OF(lengths) * COUNT_OF(narrow_heads); i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        const int64_t *length = lengths[i / COUNT_OF(limits) % COUNT_OF(lengths)];
        int64_t width = narrow_heads[i / COUNT_OF(limits) / COUNT_OF(lengths)];
        struct value *query = trial_input(&trial, SHAPE(2, 1, length[0], width), 2);
        struct value *key = trial_input(&trial, SHAPE(2, 1, length[1], width), 2);
        union op_args args = {.attention = limits[i % COUNT_OF(limits)]};
        trial_check(&trial, BUILD(builder, OP_ATTENTION, args, query, key, key), "a window");
    }
}

Test(attention_operator, packed_windows_go_by_positions)
{
    /* The second sequence has gaps, and its last row is a masked token 0, which is no key. */
    int64_t positions[100];
    for (int64_t row = 0; row < 100; row++) {
        positions[row] = row < 10 ? row : row == 99 ? 0 : (row - 9) * 3 / 2;
    }
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        trial.max_sequence_length = 90;
        struct value *query = trial_input(&trial, SHAPE(100, 16), 2);
        struct value *key = trial_input(&trial, SHAPE(100, 8), 2);
        union op_args args = {.attention = limits[i]};
        args.attention.head_count = 2;
        args.attention.key_head_count = 1;
        struct value *offsets = trial_integers(&trial, (int64_t[]){0, 10, 100}, 3);
        struct value *key_counts = trial_integers(&trial, (int64_t[]){10, 89}, 2);
        struct value *places = trial_integers(&trial, positions, COUNT_OF(positions));
        trial_check(&trial,
                    BUILD(builder, OP_ATTENTION, args, query, key, key, offsets, key_counts, places,
                          trial_weight(&trial, SHAPE(2, 7), 2)),
                    "a packed window");
    }
}

Test(attention_operator, buckets_pick_from_the_biases_of_the_query_and_the_key)
{
    const int64_t positions[] = {0, 1, 2, 5, 6, 9, 10, 1, 3, 4, 0};
    const int64_t buckets[] = {0, 0, 1, 2, 4, 3, 3};
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    trial.max_sequence_length = 7;
    struct value *x = trial_input(&trial, SHAPE(11, 24), 1);
    struct value *inputs[ATTENTION_INPUT_COUNT] = {x, x, x};
    inputs[ATTENTION_OFFSETS] = trial_integers(&trial, (int64_t[]){0, 7, 11}, 3);
    inputs[ATTENTION_KEY_COUNTS] = trial_integers(&trial, (int64_t[]){7, 3}, 2);
    inputs[ATTENTION_POSITIONS] = trial_integers(&trial, positions, COUNT_OF(positions));
    inputs[ATTENTION_DISTANCE_BIAS] = trial_input(&trial, SHAPE(6, 11, 5), 2);
    inputs[ATTENTION_BUCKETS] = trial_integers(&trial, buckets, COUNT_OF(buckets));
    union op_args args = {.attention.head_count = 3};
    trial_check(&trial, build_node(builder, OP_ATTENTION, args, inputs, COUNT_OF(inputs)),
                "buckets");
}

Test(attention_operator, masks_and_biases_broadcast_and_apply_in_order)
{
    const struct mask_rule rules[] = {
        {MASK_ADDS, 1.5F}, {MASK_KEEPS, -INFINITY}, {MASK_HIDES, -2}, {MASK_NONE, 0}};
    const struct shape scores = SHAPE(2, 3, 7, 19);
    for (size_t turn = 0; turn < 3 * COUNT_OF(rules) * COUNT_OF(narrow_heads); turn++) {
        size_t i = turn / COUNT_OF(narrow_heads);
        int64_t width = 3 * narrow_heads[turn % COUNT_OF(narrow_heads)];
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *inputs[ATTENTION_INPUT_COUNT] = {trial_input(&trial, SHAPE(2, 7, width), 2),
                                                       trial_input(&trial, SHAPE(2, 19, width), 2),
                                                       trial_input(&trial, SHAPE(2, 19, width), 2)};
        union op_args args = {
            .attention = {3, .window = i % 2 ? 6 : 0, .masks = {rules[i % 3], rules[i / 3]}}};
        for (int m = 0; m < ATTENTION_MAX_MASKS && args.attention.masks[m].kind; m++) {
            bool adds = args.attention.masks[m].kind == MASK_ADDS;
            inputs[ATTENTION_MASKS + m] = randomly_strided_input(
                &trial, adds ? DTYPE_FP32 : DTYPE_BOOL, randomly_narrowed(scores), 0, 1);
        }
        trial_check(&trial, build_node(builder, OP_ATTENTION, args, inputs, COUNT_OF(inputs)),
                    "masks");
    }
}

Test(attention_operator, a_query_with_every_key_masked_gives_zeros_or_nan)
{
    for (size_t i = 0; i < 2 * COUNT_OF(narrow_heads); i++) {
        bool keeps_nan = i % 2;
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x = trial_input(&trial, SHAPE(2, 5, 2 * narrow_heads[i / 2]), 1);
        struct value *is_kept = trial_typed_input(&trial, DTYPE_BOOL, SHAPE(2, 1, 1, 1), 1, 1);
        trial_set_last_input(&trial, 1, 0);
        union op_args args = {
            .attention = {2, .keeps_nan = keeps_nan, .masks = {{MASK_KEEPS, -INFINITY}}}};
        trial_check(
            &trial,
            BUILD(builder, OP_ATTENTION, args, x, x, x, NULL, NULL, NULL, NULL, NULL, is_kept),
            "a key mask");
    }
}
