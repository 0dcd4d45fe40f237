#include "engine/import/families/swin/window_attention.h"

#include <inttypes.h>
#include <math.h>

/* These are V2's. */
#define LARGEST_SCORE_SCALE 100.0
#define LARGEST_BIAS 16.0
#define COORDINATE_RANGE 8.0
#define LEAST_LENGTH 1e-12

int64_t swin_distance_index(const int64_t *window, int64_t query, int64_t key)
{
    int64_t width = window[COLUMNS];
    return (query / width - key / width + window[ROWS] - 1) * (2 * width - 1) + query % width -
           key % width + width - 1;
}

static int64_t count_distances(const int64_t *window)
{
    return (2 * window[ROWS] - 1) * (2 * window[COLUMNS] - 1);
}

static struct value *build_distances(struct builder *ir, const int64_t *window)
{
    int64_t area = window[ROWS] * window[COLUMNS];
    struct value *distances = build_constant(ir, DTYPE_INT64, SHAPE(1, area * area));
    int64_t *indices = distances ? tensor_data(&distances->constant) : NULL;
    for (int64_t i = 0; indices && i < area * area; i++) {
        indices[i] = swin_distance_index(window, i / area, i % area);
    }
    return distances;
}

/* V2's coordinates of each distance, [distances, 2], on a logarithmic scale. */
static struct value *build_coordinates(struct builder *ir, const struct swin_stage *stage)
{
    const int64_t *window = stage->window;
    struct value *table =
        build_constant(ir, DTYPE_FP32, SHAPE(count_distances(window), GRID_AXIS_COUNT));
    float *coordinates = table ? tensor_data(&table->constant) : NULL;
    for (int64_t i = 0; coordinates && i < count_distances(window); i++) {
        int64_t places[] = {i / (2 * window[COLUMNS] - 1), i % (2 * window[COLUMNS] - 1)};
        for (int axis = 0; axis < GRID_AXIS_COUNT; axis++) {
            int64_t side = stage->pretrained_window > 0 ? stage->pretrained_window : window[axis];
            double distance = (double)(places[axis] - window[axis] + 1) * COORDINATE_RANGE /
                              fmax((double)side - 1, 1);
            *coordinates++ =
                (float)copysign(log2(fabs(distance) + 1) / log2(COORDINATE_RANGE), distance);
        }
    }
    return table;
}

static struct value *take_part(const struct transformer *transformer, int layer, const char *part,
                               int rank)
{
    return take_weight(transformer->importer, transformer_part_name(transformer, layer, part).text,
                       rank);
}

/* V2 makes its table with a small MLP, which is folded as the graph is built. */
static struct value *compute_bias_table(const struct transformer *transformer, int layer)
{
    const struct window_attention *attention = transformer->context;
    const struct swin_names *names = attention->swin->names;
    struct importer *importer = transformer->importer;
    struct builder *ir = &importer->builder;
    struct value *x =
        names->coordinates
            ? emit_flatten(ir, take_part(transformer, layer, names->coordinates, 4), 0, 2)
            : build_coordinates(ir, attention->stage);
    struct name mlp = transformer_part_name(transformer, layer, names->bias_mlp);
    x = build_linear_layer(importer, x, name_of("%s.0", mlp.text).text);
    x = emit_activation(ir, x, (struct activation){.kind = ACTIVATION_RELU});
    x = build_linear_layer_with(importer, x, name_of("%s.2", mlp.text).text, false);
    x = emit_activation(ir, x, (struct activation){.kind = ACTIVATION_SIGMOID});
    return emit_multiply(ir, x, emit_float(ir, LARGEST_BIAS));
}

/* [1, heads, area, area] */
static struct value *build_bias(const struct transformer *transformer, int layer)
{
    const struct window_attention *attention = transformer->context;
    const struct swin *swin = attention->swin;
    struct builder *ir = &swin->importer->builder;
    const int64_t *window = attention->stage->window;
    struct value *table = swin->is_version_2
                              ? compute_bias_table(transformer, layer)
                              : take_part(transformer, layer, swin->names->bias_table, 2);
    if (value_sample_shape(ir, table).dims[0] != count_distances(window)) {
        REFUSE_WITH(
            swin->importer, BY_ASKING_FOR("input_shape"), ERROR_INVALID_CHECKPOINT,
            "the position biases of %s%d do not fit windows of %" PRId64 "x%" PRId64
            ". Serve the model in a folder with its config.json, or give the size that it was "
            "built for in brine.json, as in {\"input_shape\": [-1, 3, 256, 128]}",
            attention->stage->layers, layer, window[ROWS], window[COLUMNS]);
    }
    struct value *area = emit_integer(ir, attention->windows->area);
    return emit_reshape(ir, emit_take(ir, emit_transpose(ir, table, 0, 1), 1, attention->distances),
                        SIZES(emit_integer(ir, 1), emit_integer(ir, -1), area, area));
}

/* V2 has no bias for its keys. */
static void add_query_and_value_biases(const struct transformer *transformer, int layer,
                                       struct value *qkv[3])
{
    const struct swin_names *names =
        ((const struct window_attention *)transformer->context)->swin->names;
    struct builder *ir = &transformer->importer->builder;
    struct value *query_bias;
    struct value *value_bias;
    if (names->query_bias) {
        query_bias = take_part(transformer, layer, names->query_bias, 1);
        value_bias = take_part(transformer, layer, names->value_bias, 1);
    } else {
        struct name name = name_of("%sbias", transformer->layout.attention.joint_projection);
        struct value *joint = take_part(transformer, layer, name.text, 1);
        query_bias = emit_fixed_slice(ir, joint, 0, 0, transformer->width);
        value_bias = emit_fixed_slice(ir, joint, 0, 2 * transformer->width, INT64_MAX);
    }
    qkv[0] = emit_add(ir, qkv[0], query_bias);
    qkv[2] = emit_add(ir, qkv[2], value_bias);
}

/* Gives each head a length of 1, or of its element in `scales`. An RMS norm does that in one step.
 */
static struct value *scale_heads(const struct transformer *transformer, struct value *x,
                                 struct value *scales)
{
    struct builder *ir = &transformer->importer->builder;
    int64_t width = transformer_head_width(transformer);
    x = emit_unflatten(ir, x, -1,
                       SIZES(emit_integer(ir, transformer->head_count), emit_integer(ir, width)));
    x = BUILD(ir, OP_RMS_NORM,
              (union op_args){.epsilon = LEAST_LENGTH * LEAST_LENGTH / (double)width}, x,
              build_filled(ir, SHAPE(width), (float)(1 / sqrt((double)width))));
    return emit_flatten(ir, scales ? emit_multiply(ir, x, scales) : x, -2, -1);
}

/* V2's scores are cosines, multiplied by a learned scale for each head. */
static void prepare_cosines(const struct transformer *transformer, int layer, struct value *qkv[3])
{
    const struct swin *swin = ((const struct window_attention *)transformer->context)->swin;
    struct builder *ir = &transformer->importer->builder;
    if (swin->has_qkv_bias) {
        add_query_and_value_biases(transformer, layer, qkv);
    }
    struct value *scales =
        emit_clamp(ir, take_part(transformer, layer, swin->names->logit_scale, 3), NULL,
                   emit_float(ir, log(LARGEST_SCORE_SCALE)));
    scales = emit_along_axis(ir, emit_unary(ir, FUNCTION_EXP, scales), 0, 2);
    qkv[0] = scale_heads(transformer, qkv[0], scales);
    qkv[1] = scale_heads(transformer, qkv[1], NULL);
}

/* The tokens return to their places before the last projection, which can then add the residual. */
static struct value *combine(const struct transformer *transformer, struct value *const given[3],
                             int layer)
{
    const struct window_attention *attention = transformer->context;
    const struct windows *windows = &attention->windows[layer % 2];
    struct builder *ir = &transformer->importer->builder;
    const char *name = ir->layer_name;
    struct value *qkv[] = {given[0], given[1], given[2]};
    struct attention_args args = {.head_count = transformer->head_count, .masks = {{MASK_ADDS, 1}}};
    if (attention->swin->is_version_2) {
        prepare_cosines(transformer, layer, qkv);
        args.scale = 1;
    }
    if (windows->strangers) {
        args.masks[1] = (struct mask_rule){MASK_ADDS, attention->swin->stranger_bias};
    }
    struct value *inputs[ATTENTION_INPUT_COUNT] = {
        qkv[0], qkv[1], qkv[2], [ATTENTION_MASKS] = build_bias(transformer, layer),
        windows->strangers};
    ir->layer_name = name;
    return windows_scatter(ir, windows,
                           build_node(ir, OP_ATTENTION, (union op_args){.attention = args}, inputs,
                                      ATTENTION_INPUT_COUNT));
}

static struct value *attend(const struct transformer *transformer, struct value *x, int layer)
{
    const struct window_attention *attention = transformer->context;
    x = windows_gather(&transformer->importer->builder, &attention->windows[layer % 2], x);
    return transformer_attend(transformer, (struct value *[]){x, x, x}, layer);
}

static void choose_shift(const struct window_attention *attention, struct window_cut *cut)
{
    struct builder *ir = &attention->swin->importer->builder;
    enum small_grid_rule rule = attention->swin->small_grid_rule;
    struct value *is_long[GRID_AXIS_COUNT];
    for (int axis = 0; axis < GRID_AXIS_COUNT; axis++) {
        struct value *window = emit_integer(ir, cut->window[axis]);
        is_long[axis] = emit_binary(ir, FUNCTION_LESS, window, cut->grid[axis]);
        if (rule == KEEPS_GRID_OF_ONE_WINDOW) {
            emit_require(ir, emit_binary(ir, FUNCTION_LESS_OR_EQUAL, window, cut->grid[axis]),
                         "the image is large enough to fill a window in every stage");
        }
    }
    if (rule == KEEPS_GRID_OF_ONE_WINDOW) {
        is_long[ROWS] = emit_binary(ir, FUNCTION_AND, is_long[ROWS], is_long[COLUMNS]);
        is_long[COLUMNS] = is_long[ROWS];
    }
    for (int axis = 0; axis < GRID_AXIS_COUNT; axis++) {
        if (!attention->stage->is_unshifted[axis]) {
            struct value *half = emit_integer(ir, cut->window[axis] / 2);
            cut->shift[axis] = rule == SHIFTS_ANY_GRID
                                   ? half
                                   : emit_where(ir, is_long[axis], half, emit_integer(ir, 0));
        }
    }
}

void window_attention_begin(struct window_attention *attention, struct transformer *transformer,
                            struct token_grid grid)
{
    struct builder *ir = &transformer->importer->builder;
    const int64_t *window = attention->stage->window;
    for (int axis = 0; axis < GRID_AXIS_COUNT; axis++) {
        if (window[axis] < 1 || window[axis] > MAX_WINDOW_SIDE) {
            UNSUPPORTED(ir,
                        "this Swin has windows of %" PRId64 "x%" PRId64
                        ", and Brine takes sides from 1 to %d",
                        window[ROWS], window[COLUMNS], MAX_WINDOW_SIDE);
        }
    }
    if (ir->failed) {
        return;
    }
    build_name_layer(ir, "the windows of %s*", attention->stage->layers);
    struct window_cut cut = {
        .grid = {grid.sizes[ROWS], grid.sizes[COLUMNS]},
        .window = {window[ROWS], window[COLUMNS]},
        .rolls_before_padding = attention->swin->rolls_before_padding,
    };
    struct value *batch_size = emit_size(ir, grid.tokens, 0);
    attention->windows[0] = windows_cut(ir, &cut, batch_size);
    choose_shift(attention, &cut);
    attention->windows[1] = windows_cut(ir, &cut, batch_size);
    attention->distances = build_distances(ir, window);
    transformer->attend = attend;
    transformer->combine = combine;
    transformer->context = attention;
}
