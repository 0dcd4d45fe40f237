#include "engine/graph/axes.h"
#include "tests/cuda/kernels/variants.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PART_COUNT
};

/* The strides are those between rows, each of which holds all heads side by side. */
struct sizes {
    int64_t head_count;
    int64_t head_width;
    int64_t row_count;
    int64_t sequence_count;
    int64_t max_length;
    int64_t query_stride;
    int64_t key_stride;
    int64_t value_stride;
    int64_t bias_reach;
};

/* The pointers are NULL unless the sequences are packed. */
struct attention_case {
    struct sizes sizes;
    const int64_t *offsets;
    const int64_t *key_counts;
    const int64_t *columns; /* if there is a bias */
};

static struct tensor expected_of(const struct attention_case *test, const struct operand *parts,
                                 const struct operand *bias)
{
    const struct sizes *sizes = &test->sizes;
    int64_t count = sizes->sequence_count;
    struct tensor views[PART_COUNT];
    for (int part = 0; part < PART_COUNT; part++) {
        const struct tensor *rows = &parts[part].host;
        views[part] =
            narrow_view(rows, rows->shape.rank - 1, 0, sizes->head_count * sizes->head_width);
    }
    union op_args args = {.attention.head_count = sizes->head_count};
    if (!test->offsets) {
        return EVALUATE(OP_ATTENTION, args, &views[QUERY], &views[KEY], &views[VALUE], NULL, NULL,
                        NULL, NULL, NULL, NULL, NULL);
    }
    struct tensor offsets = integer_vector(test->offsets, count + 1);
    struct tensor key_counts = integer_vector(test->key_counts, count);
    struct tensor columns =
        test->columns ? integer_vector(test->columns, sizes->row_count) : offsets;
    return EVALUATE(OP_ATTENTION, args, &views[QUERY], &views[KEY], &views[VALUE], &offsets,
                    &key_counts, test->columns ? &columns : NULL,
                    test->columns ? &bias->host : NULL, NULL, NULL, NULL);
}

/* Keys and values that no query attends to must not matter, even if they are NaN. */
static void spoil_masked_rows(const struct attention_case *test, const struct operand *part)
{
    for (int64_t sequence = 0; test->offsets && sequence < test->sizes.sequence_count; sequence++) {
        for (int64_t row = test->offsets[sequence] + test->key_counts[sequence];
             row < test->offsets[sequence + 1]; row++) {
            set_element(part, row * part->host.shape.dims[1], NAN);
        }
    }
}

static struct attention_geometry geometry_of(const struct attention_case *test)
{
    const struct sizes *sizes = &test->sizes;
    int64_t width = sizes->head_width;
    int64_t rows = test->offsets ? 0 : sizes->max_length;
    int64_t output_stride = sizes->head_count * width;
    return (struct attention_geometry){
        .sequence_count = sizes->sequence_count,
        .head_count = sizes->head_count,
        .key_head_count = sizes->head_count,
        .head_width = width,
        .value_width = width,
        .query_count = sizes->max_length,
        .key_count = sizes->max_length,
        .packed_row_count = test->offsets ? sizes->row_count : 0,
        .query = {rows * sizes->query_stride, width, sizes->query_stride, 1},
        .key = {rows * sizes->key_stride, width, sizes->key_stride, 1},
        .value = {rows * sizes->value_stride, width, sizes->value_stride, 1},
        .output = {rows * output_stride, width, output_stride, 1},
        .keys_before = UNLIMITED_KEYS,
        .keys_after = UNLIMITED_KEYS,
        .bias_reach = sizes->bias_reach,
        .scale = 1 / sqrtf((float)width),
    };
}

/* Returns whether the case suits the tensor cores, and so has run there too. */
static bool check_attention(struct attention_case test)
{
    bool has_used_tensor_cores = false;
    const struct sizes *sizes = &test.sizes;
    int64_t strides[] = {sizes->query_stride, sizes->key_stride, sizes->value_stride};
    struct attention_geometry geometry = geometry_of(&test);
    while (next_variant()) {
        struct operand parts[PART_COUNT];
        for (int part = 0; part < PART_COUNT; part++) {
            struct shape shape =
                test.offsets ? SHAPE(sizes->row_count, strides[part])
                             : SHAPE(sizes->sequence_count, sizes->max_length, strides[part]);
            parts[part] = random_operand(shape, part == VALUE ? 1 : 2);
        }
        spoil_masked_rows(&test, &parts[KEY]);
        spoil_masked_rows(&test, &parts[VALUE]);
        struct operand bias =
            random_operand(SHAPE(sizes->head_count, 2 * sizes->bias_reach + 1), 2);
        struct tensor expected = expected_of(&test, parts, &bias);
        struct operand output = blank_operand(expected.shape);
        struct attention_operands tensors = {
            parts[QUERY].data,
            parts[KEY].data,
            parts[VALUE].data,
            test.offsets,
            test.key_counts,
            test.columns,
            test.columns ? bias.data : NULL,
            .output = output.data,
        };
        ASSERT_LAUNCHED(launch_attention(variant_launch(), &geometry, &tensors));
        assert_close(&output, &expected);
        if (variant_is_aligned() && tensor_core_attention_suits(80, output.type, &geometry)) {
            output = blank_operand(expected.shape);
            tensors.output = output.data;
            ASSERT_LAUNCHED(launch_tensor_core_attention(variant_launch(), &geometry, &tensors));
            assert_close_mean(&output, &expected);
            has_used_tensor_cores = true;
        }
    }
    return has_used_tensor_cores;
}

Test(attention, matches_the_reference_on_sequences_of_one_length)
{
    /* heads, head width, rows, sequences, length, and the three strides */
    check_attention((struct attention_case){.sizes = {2, 8, 16, 2, 8, 48, 16, 24, 0}});
    check_attention((struct attention_case){.sizes = {2, 8, 6, 2, 3, 16, 17, 16, 0}});
    check_attention((struct attention_case){.sizes = {1, 4, 3, 3, 1, 4, 4, 4, 0}});
}

Test(attention, takes_sequences_and_heads_larger_than_its_tiles)
{
    check_attention((struct attention_case){.sizes = {1, 8, 150, 1, 150, 8, 8, 8, 0}});
    check_attention((struct attention_case){.sizes = {1, 200, 5, 1, 5, 200, 200, 200, 0}});
}

Test(attention, gives_zeros_for_packed_rows_with_no_key_or_in_no_sequence)
{
    const int64_t offsets[] = {0, 7, 7, 10, 15};
    const int64_t key_counts[] = {7, 0, 0, 2};
    check_attention(
        (struct attention_case){{1, 8, 15, 4, 7, 8, 8, 16, 0}, offsets, key_counts, NULL});
    check_attention(
        (struct attention_case){{2, 5, 18, 4, 7, 10, 11, 30, 0}, offsets, key_counts, NULL});
}

Test(attention, tensor_cores_take_aligned_heads_of_up_to_128)
{
    cr_expect(check_attention((struct attention_case){.sizes = {1, 64, 37, 1, 37, 64, 72, 64, 0}}));
    cr_expect(check_attention((struct attention_case){.sizes = {1, 72, 66, 1, 66, 72, 72, 72, 0}}));
    cr_expect(
        check_attention((struct attention_case){.sizes = {1, 128, 9, 1, 9, 128, 128, 128, 0}}));
    cr_expect_not(
        check_attention((struct attention_case){.sizes = {1, 136, 2, 1, 2, 136, 136, 136, 0}}));
}

Test(attention, packed_sequences_may_start_and_end_anywhere_in_a_tile)
{
    const int64_t offsets[] = {3, 64, 129, 130, 130, 200};
    const int64_t key_counts[] = {60, 65, 1, 0, 33};
    cr_expect(check_attention(
        (struct attention_case){{1, 8, 270, 5, 70, 8, 8, 8, 0}, offsets, key_counts, NULL}));
}

Test(attention, adds_a_bias_by_distance)
{
    check_attention((struct attention_case){{2, 8, 7, 2, 4, 16, 16, 16, 2},
                                            (int64_t[]){0, 4, 7},
                                            (int64_t[]){4, 2},
                                            (int64_t[]){0, 1, 2, 6, 1, 2, 0}});
}
