/* Interprets a fused kernel one instruction at a time, over pieces that stay in the cache. */
#include "kernels/cpu/isa.h"
#include "kernels/cpu/loops.h"

#include <math.h>

/* A piece is part of one row, or as many whole rows as fit. */
enum {
    PIECE_ELEMENTS = 512
};

struct piece {
    struct loop_offsets start;
    int64_t row_count;
    int64_t width;
};

/* One thread's state. Each instruction's values for a piece are a dense run of floats or int64_t.
 */
struct interpreter {
    const struct fused_kernel *kernel;
    const void *const *inputs;
    struct loop inner;
    struct loop outer;
    struct piece last;                    /* the one that ran last */
    const void *values[MAX_INSTRUCTIONS]; /* in `registers`, or where a tensor has them already */
    _Alignas(floats) union {
        float floats[PIECE_ELEMENTS];
        int64_t integers[PIECE_ELEMENTS];
    } registers[MAX_INSTRUCTIONS];
};

#define FOR_EACH_ELEMENT for (int64_t i = 0; i < count; i++)

#define LOAD_BY(step, type, value_type)                                    \
    FOR_EACH_ELEMENT {                                                     \
        ((value_type *)row)[i] = ((const type *)data)[first + i * (step)]; \
    }

/* The compiler makes vector code of the two usual strides. */
#define LOAD(type, value_type)             \
    if (stride == 1) {                     \
        LOAD_BY(1, type, value_type);      \
    } else if (stride == 0) {              \
        LOAD_BY(0, type, value_type);      \
    } else {                               \
        LOAD_BY(stride, type, value_type); \
    }                                      \
    return

static inline void load_row(enum scalar_type type, const void *data, int64_t first, int64_t stride,
                            int64_t count, void *restrict row)
{
    switch (type) {
    case SCALAR_FLOAT:
        LOAD(float, float);
    case SCALAR_INT64:
        LOAD(int64_t, int64_t);
    case SCALAR_INT32:
        LOAD(int32_t, int64_t);
    case SCALAR_INT16:
        LOAD(int16_t, int64_t);
    case SCALAR_INT8: /* wrap_piece() restores the sign */
    case SCALAR_UINT8:
    case SCALAR_BOOL:
        LOAD(uint8_t, int64_t);
    }
}

/* True if the type's elements in memory are values as they are. */
static bool is_value_type(enum scalar_type type)
{
    return type == SCALAR_FLOAT || type == SCALAR_INT64;
}

static int64_t value_bytes(enum scalar_type type)
{
    return type == SCALAR_FLOAT ? sizeof(float) : sizeof(int64_t);
}

/* NOLINTBEGIN(clang-analyzer-core.*): it does not follow the calls that fill a piece. */
#define STORE(type)                                                     \
    FOR_EACH_ELEMENT {                                                  \
        ((type *)data)[first + i] = (type)((const int64_t *)values)[i]; \
    }                                                                   \
    return

static void store_piece(enum scalar_type type, void *data, int64_t first, int64_t count,
                        const void *restrict values)
{
    switch (type) {
    case SCALAR_FLOAT:
    case SCALAR_INT64:
        memcpy((char *)data + first * value_bytes(type), values,
               (size_t)(count * value_bytes(type)));
        return;
    case SCALAR_INT32:
        STORE(int32_t);
    case SCALAR_INT16:
        STORE(int16_t);
    case SCALAR_INT8:
    case SCALAR_UINT8:
    case SCALAR_BOOL:
        STORE(uint8_t);
    }
}

static void wrap_piece(enum scalar_type type, int64_t count, int64_t *values)
{
    static const struct {
        int64_t mask;
        int64_t sign_bit;
    } widths[] = {
        [SCALAR_INT32] = {UINT32_MAX, INT64_C(1) << 31},
        [SCALAR_INT16] = {UINT16_MAX, 1 << 15},
        [SCALAR_INT8] = {UINT8_MAX, 1 << 7},
        [SCALAR_UINT8] = {UINT8_MAX, 0},
    };
    if (type == SCALAR_BOOL) {
        FOR_EACH_ELEMENT {
            values[i] = values[i] != 0;
        }
    } else if (!is_value_type(type)) {
        int64_t sign_bit = widths[type].sign_bit;
        FOR_EACH_ELEMENT {
            values[i] = ((values[i] & widths[type].mask) ^ sign_bit) - sign_bit;
        }
    }
}
/* NOLINTEND(clang-analyzer-core.*) */

static inline uint32_t bits_of(float number)
{
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits)
{
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* In a sum with 2^13 times its own power of two, a number loses the 13 bits that fp16 lacks. */
static inline float round_to_fp16(float number)
{
    uint32_t power = bits_of(number) & bits_of(INFINITY);
    power = power < bits_of(0x1p-14F) ? bits_of(0x1p-14F) : power;
    power = power > bits_of(0x1p16F) ? bits_of(0x1p16F) : power;
    float addend = float_of(power) * 0x1p13F;
    float rounded = fabsf(number) + addend - addend;
    return copysignf(rounded > 65504 ? INFINITY : rounded, number);
}

static inline float round_to_bf16(float number)
{
    uint32_t bits = bits_of(number);
    return isnan(number) ? number : float_of((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
}

#define APPLY(function, expression, type, result_type)                 \
    case function:                                                     \
        FOR_EACH_ELEMENT {                                             \
            type a = ((const type *)left)[i];                          \
            __attribute__((unused)) type b = ((const type *)right)[i]; \
            __attribute__((unused)) type c = ((const type *)third)[i]; \
            ((result_type *)result)[i] = expression;                   \
        }                                                              \
        return;
#define APPLY_TO_FLOATS(function, expression) APPLY(function, expression, float, float)
#define APPLY_TO_TEST(function, expression) APPLY(function, expression, float, int64_t)
#define APPLY_TO_INTEGERS(function, expression) APPLY(function, expression, int64_t, int64_t)

static void apply_to_floats(const struct instruction *instruction, const float *left,
                            const float *right, const float *third, int64_t count,
                            void *restrict result)
{
    if (instruction->function == FUNCTION_CAST && instruction->type == SCALAR_BOOL) {
        FOR_EACH_ELEMENT {
            ((int64_t *)result)[i] = left[i] != 0;
        }
        return;
    }
    switch (instruction->function) {
        FLOAT_FUNCTIONS(APPLY_TO_FLOATS)
        FLOAT_TO_INTEGER_FUNCTIONS(APPLY_TO_TEST)
    default:
        activate_rows(instruction->activation, left, result, (struct rows){1, count, count});
    }
}

static void apply_to_integers(const struct instruction *instruction, const int64_t *left,
                              const int64_t *right, const int64_t *third, int64_t count,
                              void *restrict result)
{
    if (instruction->type == SCALAR_FLOAT) {
        FOR_EACH_ELEMENT {
            ((float *)result)[i] = (float)left[i];
        }
        return;
    }
    switch (instruction->function) {
        INTEGER_FUNCTIONS(APPLY_TO_INTEGERS)
    default:
        return;
    }
}

static void choose_piece(enum scalar_type type, const int64_t *conditions, const void *left,
                         const void *right, int64_t count, void *restrict result)
{
    if (type != SCALAR_FLOAT) {
        FOR_EACH_ELEMENT {
            ((int64_t *)result)[i] = ((const int64_t *)(conditions[i] ? left : right))[i];
        }
        return;
    }
    FOR_EACH_ELEMENT {
        float a =
            ((const float *)left)[i]; /* read whatever the condition, so that there is no branch */
        float b = ((const float *)right)[i];
        ((float *)result)[i] = conditions[i] ? a : b;
    }
}

static bool has_zero(const int64_t *values, int64_t count)
{
    bool is_found = false;
    FOR_EACH_ELEMENT {
        is_found |= values[i] == 0;
    }
    return is_found;
}

/* False if it meets a zero that it refuses. */
static bool apply(const struct interpreter *state, const struct instruction *instruction,
                  int64_t count, void *result)
{
    /* The first operand stands in for any that the function does not take. */
    int operand_count = function_operand_count(instruction->function);
    const void *a = state->values[instruction->operands[0]];
    const void *b = operand_count > 1 ? state->values[instruction->operands[1]] : a;
    const void *c = operand_count > 2 ? state->values[instruction->operands[2]] : a;
    if (instruction->function == FUNCTION_WHERE) {
        choose_piece(instruction->type, a, b, c, count, result);
    } else if (state->kernel->instructions[instruction->operands[0]].type == SCALAR_FLOAT) {
        apply_to_floats(instruction, a, b, c, count, result);
    } else {
        apply_to_integers(instruction, a, b, c, count, result);
        return !instruction_refuses_zero(instruction) || !has_zero(b, count);
    }
    return true;
}

/* A dense input is read where it lies. A constant, or an input that repeats from piece to piece,
 * such as a vector of channels, is still in its register. */
static const void *read_leaf(struct interpreter *state, int place, const struct piece *piece)
{
    const struct instruction *instruction = &state->kernel->instructions[place];
    enum scalar_type type = instruction->type;
    char *values = (char *)&state->registers[place];
    int input = instruction->input;
    const void *data = &instruction->integer_constant;
    int64_t first = 0;
    int64_t stride = 0;
    int64_t row_stride = 0;
    bool is_held = piece->row_count <= state->last.row_count && piece->width <= state->last.width;
    if (instruction->function == FUNCTION_CONSTANT) {
        type = type == SCALAR_FLOAT ? SCALAR_FLOAT : SCALAR_INT64;
    } else {
        data = state->inputs[input];
        first = piece->start.inputs[input];
        stride = state->inner.input_strides[input];
        row_stride = state->outer.input_strides[input];
        is_held &= first == state->last.start.inputs[input];
    }
    if (is_value_type(type) && stride == 1 &&
        (piece->row_count == 1 || row_stride == piece->width)) {
        return (const char *)data + first * value_bytes(type);
    }
    if (!is_held) {
        for (int64_t r = 0; r < piece->row_count; r++) {
            load_row(type, data, first + r * row_stride, stride, piece->width,
                     values + r * piece->width * value_bytes(type));
        }
        wrap_piece(type, piece->row_count * piece->width, (int64_t *)values);
    }
    return values;
}

/* False if an index is outside the table. */
static bool look_up(const struct interpreter *state, const struct instruction *instruction,
                    const struct piece *piece, float *result)
{
    int table = instruction->input;
    const int64_t *strides = state->inner.input_strides;
    const int64_t *row_strides = state->outer.input_strides;
    const int64_t *indices =
        (const int64_t *)state->inputs[table + 1] + piece->start.inputs[table + 1];
    int64_t run_length = strides[table + 1] == 0 ? piece->width : 1;
    for (int64_t r = 0; r < piece->row_count; r++) {
        for (int64_t i = 0; i < piece->width; i += run_length) {
            int64_t index = indices[r * row_strides[table + 1] + i * strides[table + 1]];
            if (index < 0 || index >= instruction->table.row_count) {
                return false;
            }
            int64_t first =
                piece->start.inputs[table] + r * row_strides[table] + i * strides[table];
            load_row(SCALAR_FLOAT, state->inputs[table],
                     first + index * instruction->table.row_stride, strides[table], run_length,
                     result + r * piece->width + i);
        }
    }
    return true;
}

static bool run_piece(struct interpreter *state, const struct piece *piece, void *output)
{
    int64_t count = piece->row_count * piece->width;
    int last = state->kernel->instruction_count - 1;
    enum scalar_type output_type = state->kernel->instructions[last].type;
    void *target = is_value_type(output_type)
                       ? (char *)output + piece->start.output * value_bytes(output_type)
                       : NULL;
    for (int place = 0; place <= last; place++) {
        const struct instruction *instruction = &state->kernel->instructions[place];
        if (instruction->function == FUNCTION_INPUT || instruction->function == FUNCTION_CONSTANT) {
            state->values[place] = read_leaf(state, place, piece);
            continue;
        }
        void *result = place == last && target ? target : &state->registers[place];
        if (instruction->function == FUNCTION_LOOKUP ? !look_up(state, instruction, piece, result)
                                                     : !apply(state, instruction, count, result)) {
            return false;
        }
        wrap_piece(instruction->type, count, result);
        state->values[place] = result;
    }
    if (state->values[last] != target) {
        store_piece(output_type, output, piece->start.output, count, state->values[last]);
    }
    state->last = *piece;
    return true;
}

struct fused_call {
    const struct fused_kernel *kernel;
    const struct elementwise_geometry *geometry;
    const void *const *inputs;
    void *output;
    int64_t piece_rows;
    int64_t row_piece_count;   /* along one row */
    int64_t plane_piece_count; /* in one plane */
    _Atomic bool has_failed;
};

static void run_pieces(void *context, struct claim claim)
{
    struct fused_call *call = context;
    const struct elementwise_geometry *geometry = call->geometry;
    struct interpreter state; /* too large to clear */
    state.kernel = call->kernel;
    state.inputs = call->inputs;
    state.inner = geometry->loops[geometry->loop_count - 1];
    state.outer = row_loop(geometry);
    state.last = (struct piece){0};
    for (int64_t index = claim.start; index < claim.end; index++) {
        int64_t plane = index / call->plane_piece_count;
        int64_t row = index % call->plane_piece_count / call->row_piece_count * call->piece_rows;
        int64_t column = index % call->row_piece_count * PIECE_ELEMENTS;
        struct piece piece = {locate(geometry, plane * state.outer.size + row, column),
                              lesser(call->piece_rows, state.outer.size - row),
                              lesser(PIECE_ELEMENTS, state.inner.size - column)};
        if (!run_piece(&state, &piece, call->output)) {
            call->has_failed = true;
            return;
        }
    }
}

bool FOR_ISA(fused_kernel)(const struct fused_kernel *fused_kernel,
                           const struct elementwise_geometry *geometry, const void *const *inputs,
                           void *output, int thread_count)
{
    int64_t width = geometry->loops[geometry->loop_count - 1].size;
    int64_t height = row_loop(geometry).size;
    struct fused_call call = {fused_kernel, geometry, inputs, .output = output};
    call.piece_rows = width < PIECE_ELEMENTS ? PIECE_ELEMENTS / width : 1;
    call.row_piece_count = divide_up(width, PIECE_ELEMENTS);
    call.plane_piece_count = divide_up(height, call.piece_rows) * call.row_piece_count;
    parallel_for(nest_row_count(geometry) / height * call.plane_piece_count, thread_count,
                 run_pieces, &call);
    return !call.has_failed;
}
