/* Pooling and padding of channels-last images. */
#include "tests/cuda/kernels/variants.h"

#include <math.h>

/* A view of [batch, spatial..., channels] as [batch, channels, spatial...], or the reverse. */
static struct tensor move_channels(const struct tensor *tensor, bool to_front)
{
    int rank = tensor->shape.rank;
    union op_args args = {.permute.rank = rank};
    for (int axis = 1; axis < rank; axis++) {
        args.permute.axes[axis] = 1 + (axis - 1 + (to_front ? rank - 2 : 1)) % (rank - 1);
    }
    return EVALUATE(OP_PERMUTE, args, tensor);
}

static struct tensor evaluate_channels_last(enum op_kind op, union op_args args,
                                            const struct operand *image)
{
    struct tensor input = move_channels(&image->host, true);
    struct tensor output = EVALUATE(op, args, &input);
    struct tensor pixels = move_channels(&output, false);
    return EVALUATE(OP_COPY, args, &pixels);
}

/* Only the window's padding counts for a pad, and none of it for an adaptive pool. */
static struct spatial_geometry space_between(const struct shape *input, const struct shape *output,
                                             const struct window *window)
{
    struct spatial_geometry space = {.batch = input->dims[0],
                                     .channels = input->dims[input->rank - 1]};
    for (int slot = 0; slot < SPATIAL_AXES; slot++) {
        space.axes[slot] = (struct spatial_axis){1, 1, 1, 1, 1, 0, 0};
    }
    for (int axis = 0; axis < window->rank; axis++) {
        space.axes[SPATIAL_AXES - window->rank + axis] = (struct spatial_axis){
            input->dims[axis + 1],  output->dims[axis + 1], window->size[axis],
            window->stride[axis],   window->dilation[axis], window->pad_before[axis],
            window->pad_after[axis]};
    }
    return space;
}

static struct operand image_with_extremes(struct shape shape)
{
    struct operand image = random_operand(shape, 3);
    int64_t count = shape_element_count(&shape);
    set_element(&image, 0, -INFINITY);
    set_element(&image, count / 2 + 1, NAN);
    set_element(&image, count - 1, INFINITY);
    return image;
}

static void check_pool(struct shape shape, enum op_kind op, union op_args args,
                       const char *aligned_kernel)
{
    bool is_adaptive = op == OP_ADAPTIVE_POOL;
    struct window window = is_adaptive ? (struct window){.rank = shape.rank - 2} : args.pool.window;
    for (bool is_first = true; next_variant(); is_first = false) {
        struct operand image = image_with_extremes(shape);
        struct tensor expected = evaluate_channels_last(op, args, &image);
        struct operand output = blank_operand(expected.shape);
        struct pool_geometry pool = {
            .space = space_between(&shape, &expected.shape, &window),
            .is_max = (is_adaptive ? args.adaptive_pool.kind : args.pool.kind) == POOL_MAX,
            .is_adaptive = is_adaptive,
            .counts_padding = !is_adaptive && args.pool.counts_padding,
            .divisor = is_adaptive ? 0 : args.pool.divisor,
        };
        ASSERT_LAUNCHED(launch_pool(variant_launch(), &pool, image.data, output.data));
        assert_close(&output, &expected);
        if (is_first) {
            assert_kernel_was(aligned_kernel);
        }
    }
}

static void check_window(struct shape shape, struct pool_args pool, const char *aligned_kernel)
{
    check_pool(shape, OP_POOL, (union op_args){.pool = pool}, aligned_kernel);
}

static void check_adaptive(struct shape shape, struct adaptive_pool_args pool,
                           const char *aligned_kernel)
{
    check_pool(shape, OP_ADAPTIVE_POOL, (union op_args){.adaptive_pool = pool}, aligned_kernel);
}

static struct window square_window(int rank, int64_t size, int64_t stride, int64_t dilation,
                                   int64_t pad)
{
    struct window window = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        window.size[axis] = size;
        window.stride[axis] = stride;
        window.dilation[axis] = dilation;
        window.pad_before[axis] = window.pad_after[axis] = pad;
    }
    return window;
}

Test(pool, takes_a_3x3_maximum_on_the_fast_path)
{
    for (int i = 0; i < 8; i++) {
        struct pool_args pool = {POOL_MAX, square_window(2, 3, 1 + i % 2, 1, i / 2 % 2),
                                 .rounds_up = i / 4};
        check_window(SHAPE(2, 6, 5, 8), pool, "max_pool_3x3");
    }
    struct pool_args padded = {POOL_MAX, .window = square_window(2, 3, 2, 1, 1)};
    check_window(SHAPE(1, 1, 2, 24), padded, "max_pool_3x3");
}

Test(pool, takes_the_maximum_of_any_window)
{
    struct pool_args pool = {POOL_MAX, .window = square_window(2, 3, 2, 2, 1)};
    check_window(SHAPE(2, 7, 8, 8), pool, "pool_windows");
    pool.window = square_window(2, 3, 2, 1, 1);
    check_window(SHAPE(2, 7, 8, 3), pool, "pool_windows");
    pool.window = square_window(3, 3, 2, 1, 1);
    check_window(SHAPE(1, 3, 4, 5, 8), pool, "pool_windows");
    pool.window = square_window(1, 2, 1, 1, 0);
    check_window(SHAPE(3, 101, 3), pool, "pool_windows");
}

Test(pool, averages_with_every_kind_of_divisor)
{
    for (int i = 0; i < 6; i++) {
        struct pool_args pool = {POOL_AVERAGE, square_window(2, 3, 2, 1, 1), .rounds_up = i % 2,
                                 .counts_padding = i / 2 == 1, .divisor = i / 2 == 2 ? 5 : 0};
        check_window(SHAPE(2, 6, 5, i % 3 ? 8 : 5), pool, "pool_windows");
    }
}

Test(pool, averages_whole_images_on_the_fast_path)
{
    struct adaptive_pool_args global = {POOL_AVERAGE, 2, .size = {1, 1}};
    check_adaptive(SHAPE(3, 7, 7, 24), global, "average_images");
    check_adaptive(SHAPE(2, 1, 1, 5), global, "average_images");
    check_adaptive(SHAPE(1, 13, 11, 8), global, "average_images");
    check_adaptive(SHAPE(1, 35, 31, 4), global, "average_images");

    struct pool_args whole = {POOL_AVERAGE, .window = square_window(2, 5, 5, 1, 1)};
    check_window(SHAPE(2, 3, 3, 8), whole, "average_images");
    check_window(SHAPE(2, 5, 5, 8), whole, "pool_windows"); /* misses the last row */
    whole.counts_padding = true;
    check_window(SHAPE(2, 3, 3, 8), whole, "pool_windows");
}

Test(pool, adapts_to_shrink_or_grow)
{
    for (enum pool_kind kind = POOL_MAX; kind <= POOL_AVERAGE; kind++) {
        check_adaptive(SHAPE(2, 7, 3, 8), (struct adaptive_pool_args){kind, 2, .size = {3, 5}},
                       "pool_windows");
        check_adaptive(SHAPE(1, 5, 4, 3, 3),
                       (struct adaptive_pool_args){kind, 3, .size = {2, 0, 1}}, "pool_windows");
    }
    check_adaptive(SHAPE(2, 9, 8), (struct adaptive_pool_args){POOL_MAX, 1, .size = {1}},
                   "pool_windows");
}

Test(pad, repeats_the_input_in_every_mode)
{
    const struct shape shapes[] = {SHAPE(2, 9, 3), SHAPE(2, 4, 5, 16), SHAPE(1, 4, 3, 5, 4)};
    for (size_t i = 0; i < 3 * COUNT_OF(shapes); i++) {
        struct shape shape = shapes[i / 3];
        struct pad_args pad = {(enum pad_mode)(i % 3), shape.rank - 2, {3, 0, 1}, {1, 2, 2}};
        struct window window = {.rank = pad.rank, .pad_before = {3, 0, 1}, .pad_after = {1, 2, 2}};
        while (next_variant()) {
            struct operand image = image_with_extremes(shape);
            struct tensor expected =
                evaluate_channels_last(OP_PAD, (union op_args){.pad = pad}, &image);
            struct operand output = blank_operand(expected.shape);
            struct spatial_geometry space = space_between(&shape, &expected.shape, &window);
            ASSERT_LAUNCHED(
                launch_pad(variant_launch(), &space, pad.mode, image.data, output.data));
            assert_close(&output, &expected);
        }
    }
}
