#include "engine/serving/batching/token_packing.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* A request's inputs, each [batch, length]. The mask and the types may be NULL. */
struct token_grid {
    const int64_t *ids;
    const int64_t *mask;
    const int64_t *types;
    int64_t batch;
    int64_t length;
    int64_t unpooled_count;
};

static const int64_t *optional_values(const struct model_definition *definition,
                                      const struct tensor *request, size_t input)
{
    bool is_given = input < definition->signature.input_count && request[input].buffer;
    return is_given ? tensor_data(&request[input]) : NULL;
}

static bool check_input(const struct model_definition *definition, const struct tensor *request,
                        size_t input, int64_t value_count, struct error *error)
{
    const int64_t *values = optional_values(definition, request, input);
    if (!values) {
        return true;
    }
    const struct tensor_signature *inputs = definition->signature.inputs;
    const struct shape *shape = &request[TEXT_INPUT_IDS].shape;
    if (!shape_equal(&request[input].shape, shape)) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "input '%s' must have the shape of '%s': expected %s, got %s",
                    inputs[input].name, inputs[TEXT_INPUT_IDS].name, shape_text(shape).text,
                    shape_text(&request[input].shape).text);
    }
    int64_t count = shape_element_count(shape);
    for (int64_t i = 0; i < count; i++) {
        if (values[i] < 0 || values[i] >= value_count) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "input '%s' holds %" PRId64 " at [%" PRId64 ", %" PRId64
                        "], out of the range 0 to %" PRId64,
                        inputs[input].name, values[i], i / shape->dims[1], i % shape->dims[1],
                        value_count - 1);
        }
    }
    return true;
}

static bool is_attended(const struct token_grid *grid, int64_t index)
{
    return !grid->mask || grid->mask[index];
}

/* `start` is the index in the grid of the sequence's token 0, and the result is such an index. */
static int64_t find_pooled(const struct text_tables *tables, const struct token_grid *grid,
                           int64_t start)
{
    if (tables->pooled_token == POOLS_TOKEN_0 || tables->pooled_token == POOLS_LAST_COLUMN) {
        return tables->pooled_token == POOLS_TOKEN_0 ? start : start + grid->length - 1;
    }
    if (tables->pooled_token == POOLS_LAST_WORD) {
        int64_t last = start + grid->length - 1;
        while (last > start &&
               (!is_attended(grid, last) || grid->ids[last] == tables->padding_id)) {
            last--;
        }
        return last;
    }
    int64_t highest = start;
    for (int64_t index = start; index < start + grid->length; index++) {
        if (tables->pooled_token == POOLS_FIRST_EOS && grid->ids[index] == tables->eos_id) {
            return index;
        }
        highest = grid->ids[index] > grid->ids[highest] ? index : highest;
    }
    return tables->pooled_token == POOLS_HIGHEST_ID ? highest : start;
}

/* The pooled token runs even when masked, because heads read it. It is then a query, but no key. */
static void count_rows(const struct token_grid *grid, struct inference *inference)
{
    const struct text_tables *tables = &inference->model->definition->text;
    inference->token_count = 0;
    inference->longest_token_count = 0;
    for (int64_t start = 0; start < grid->batch * grid->length; start += grid->length) {
        int64_t count = !is_attended(grid, find_pooled(tables, grid, start));
        for (int64_t i = start; i < start + grid->length; i++) {
            count += is_attended(grid, i);
        }
        inference->token_count += count;
        inference->longest_token_count = MAX(inference->longest_token_count, count);
    }
}

static int64_t *packed_values(const struct packed_tokens *packed, int input)
{
    return tensor_data(&packed->inputs[input]);
}

static bool allocate_packed(struct packed_tokens *packed, int64_t row_count, int64_t sequence_count,
                            struct error *error)
{
    const int64_t lengths[PACKED_INPUT_COUNT] = {
        [PACKED_TOKEN_IDS] = row_count,       [PACKED_POSITIONS] = row_count,
        [PACKED_TOKEN_TYPES] = row_count,     [PACKED_OFFSETS] = sequence_count + 1,
        [PACKED_COLUMNS] = row_count,         [PACKED_KEY_COUNTS] = sequence_count,
        [PACKED_FIRST_ROWS] = sequence_count,
    };
    for (int input = 0; input < PACKED_INPUT_COUNT; input++) {
        struct tensor *tensor = &packed->inputs[input];
        if (!TENSOR_CREATE(tensor, DTYPE_INT64, SHAPE(lengths[input]), "packed tokens", error)) {
            return false;
        }
        memset(tensor_data(tensor), 0, tensor_size_bytes(tensor));
    }
    return TENSOR_CREATE(&packed->origins, DTYPE_INT64, SHAPE(row_count), "packed tokens", error);
}

static void append_row(struct packed_tokens *packed, const struct token_grid *grid, int64_t index,
                       int64_t position)
{
    int64_t row = packed->used_row_count++;
    packed_values(packed, PACKED_TOKEN_IDS)[row] = grid->ids[index];
    packed_values(packed, PACKED_POSITIONS)[row] = position;
    packed_values(packed, PACKED_TOKEN_TYPES)[row] = grid->types ? grid->types[index] : 0;
    packed_values(packed, PACKED_COLUMNS)[row] = index % grid->length - grid->unpooled_count;
    ((int64_t *)tensor_data(&packed->origins))[row] = index;
}

/* `counted` is how many tokens of the sequence have been numbered so far. */
static int64_t next_position(const struct text_tables *tables, int64_t id, int64_t *counted)
{
    if (!tables->counts_positions_after_padding) {
        return (*counted)++;
    }
    return id == tables->padding_id ? tables->padding_id : tables->padding_id + ++*counted;
}

static struct token_grid grid_of(const struct model_definition *definition,
                                 const struct tensor *request)
{
    return (struct token_grid){
        .ids = tensor_data(&request[TEXT_INPUT_IDS]),
        .mask = optional_values(definition, request, TEXT_ATTENTION_MASK),
        .types = optional_values(definition, request, TEXT_TOKEN_TYPE_IDS),
        .batch = request[TEXT_INPUT_IDS].shape.dims[0],
        .length = request[TEXT_INPUT_IDS].shape.dims[1],
    };
}

static bool has_positions_for(const struct text_tables *tables, const struct token_grid *grid)
{
    int64_t counted = 0;
    for (int64_t index = 0; index < grid->batch * grid->length; index++) {
        counted = index % grid->length ? counted : 0;
        if (next_position(tables, grid->ids[index], &counted) >= tables->position_count) {
            return false;
        }
    }
    return true;
}

static bool hides_first_token(const struct token_grid *grid)
{
    bool hides = false;
    for (int64_t index = 0; grid->mask && index < grid->batch * grid->length; index++) {
        hides |= grid->mask[index] && !grid->mask[index - index % grid->length];
    }
    return hides;
}

bool tokens_check(struct inference *inference, struct error *error)
{
    const struct model_definition *definition = inference->model->definition;
    const struct tensor *request = inference->inputs;
    const struct text_tables *tables = &definition->text;
    if (shape_element_count(&request[TEXT_INPUT_IDS].shape) == 0) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "input '%s' has shape %s, but a text model needs at least one token",
                    definition->signature.inputs[TEXT_INPUT_IDS].name,
                    shape_text(&request[TEXT_INPUT_IDS].shape).text);
    }
    if (!check_input(definition, request, TEXT_INPUT_IDS, tables->vocabulary_size, error) ||
        !check_input(definition, request, TEXT_ATTENTION_MASK, 2, error) ||
        !check_input(definition, request, TEXT_TOKEN_TYPE_IDS, tables->token_type_count, error)) {
        return false;
    }
    struct token_grid grid = grid_of(definition, request);
    if (!has_positions_for(tables, &grid)) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "input '%s' is too long: expected at most %" PRId64 " tokens, got %s",
                    definition->signature.inputs[TEXT_INPUT_IDS].name,
                    text_longest_sequence(tables), shape_text(&request[TEXT_INPUT_IDS].shape).text);
    }
    if (tables->needs_first_token && hides_first_token(&grid)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "input '%s' hides the first token of a text, which this model classifies: pad "
                    "on the right",
                    definition->signature.inputs[TEXT_ATTENTION_MASK].name);
    }
    count_rows(&grid, inference);
    return true;
}

/* `start` is the index in the grid of the sequence's token 0. */
static void append_sequence(struct packed_tokens *packed, const struct text_tables *tables,
                            const struct token_grid *grid, int64_t start)
{
    int64_t sequence = packed->used_sequence_count++;
    int64_t first_row = packed->used_row_count;
    int64_t counted = 0;
    int64_t pooled = find_pooled(tables, grid, start);
    int64_t pooled_position = 0;
    int64_t pooled_row = 0;
    for (int64_t index = start; index < start + grid->length; index++) {
        int64_t position = next_position(tables, grid->ids[index], &counted);
        if (index == pooled) {
            pooled_position = position;
            pooled_row = packed->used_row_count;
        }
        if (is_attended(grid, index)) {
            append_row(packed, grid, index, position);
        }
    }
    packed_values(packed, PACKED_KEY_COUNTS)[sequence] = packed->used_row_count - first_row;
    if (!is_attended(grid, pooled)) {
        pooled_row = packed->used_row_count;
        append_row(packed, grid, pooled, pooled_position);
    }
    packed_values(packed, PACKED_FIRST_ROWS)[sequence] = pooled_row;
    packed_values(packed, PACKED_OFFSETS)[sequence + 1] = packed->used_row_count;
}

struct bucket tokens_measure(const struct inference *batch)
{
    struct bucket size = {0};
    for (const struct inference *member = batch; member; member = member->next) {
        size.row_count += member->token_count;
        size.sequence_count += member->inputs[TEXT_INPUT_IDS].shape.dims[0];
        size.max_sequence_length = MAX(size.max_sequence_length, member->longest_token_count);
    }
    return size;
}

/* A filler sequence has tokens of id 0 and only one key, so its attention costs next to nothing. */
static void append_fillers(struct packed_tokens *packed, struct bucket bucket, bool is_filled)
{
    int64_t *offsets = packed_values(packed, PACKED_OFFSETS);
    for (int64_t sequence = packed->used_sequence_count; sequence < bucket.sequence_count;
         sequence++) {
        int64_t length =
            (bucket.row_count - offsets[sequence]) / (bucket.sequence_count - sequence);
        offsets[sequence + 1] = offsets[sequence] + (is_filled ? length : 0);
        packed_values(packed, PACKED_KEY_COUNTS)[sequence] = is_filled;
    }
}

bool tokens_pack(const struct inference *batch, struct bucket bucket, bool is_filled,
                 struct packed_tokens *packed, struct error *error)
{
    const struct model_definition *definition = batch->model->definition;
    *packed = (struct packed_tokens){0};
    if (!allocate_packed(packed, bucket.row_count, bucket.sequence_count, error)) {
        return false;
    }
    for (const struct inference *member = batch; member; member = member->next) {
        struct token_grid grid = grid_of(definition, member->inputs);
        grid.unpooled_count = member->unpooled_token_count;
        for (int64_t sequence = 0; sequence < grid.batch; sequence++) {
            append_sequence(packed, &definition->text, &grid, sequence * grid.length);
        }
    }
    append_fillers(packed, bucket, is_filled);
    return true;
}

static struct tensor unpacked_layout(const struct tensor *output, const struct shape *request,
                                     bool is_per_token)
{
    struct shape shape = *request;
    shape.rank = is_per_token ? 2 : 1;
    for (int axis = 1; axis < output->shape.rank; axis++) {
        shape.dims[shape.rank++] = output->shape.dims[axis];
    }
    return tensor_layout(output->dtype, shape);
}

/* Where one request lies among the packed rows and sequences. */
struct packed_place {
    int64_t first_row;
    int64_t first_sequence;
};

static void unpack_output(const struct inference *member, struct packed_place place,
                          const struct packed_tokens *packed, const struct tensor *rows,
                          bool is_per_token, const struct tensor *grid)
{
    const char *source = tensor_data(rows);
    char *target = tensor_data(grid);
    size_t row_bytes = tensor_size_bytes(rows) / (size_t)rows->shape.dims[0];
    if (!is_per_token) {
        memcpy(target, source + (size_t)place.first_sequence * row_bytes, tensor_size_bytes(grid));
        return;
    }
    if (member->token_count < shape_element_count(&member->inputs[TEXT_INPUT_IDS].shape)) {
        memset(target, 0, tensor_size_bytes(grid));
    }
    const int64_t *origins = tensor_data(&packed->origins);
    for (int64_t row = place.first_row; row < place.first_row + member->token_count; row++) {
        memcpy(target + (size_t)origins[row] * row_bytes, source + (size_t)row * row_bytes,
               row_bytes);
    }
}

bool tokens_unpack(struct inference *batch, const struct packed_tokens *packed,
                   const struct bundle *outputs, struct error *error)
{
    const struct tensor_signature *signatures = batch->model->definition->signature.outputs;
    struct packed_place place = {0};
    for (struct inference *member = batch; member; member = member->next) {
        const struct shape *shape = &member->inputs[TEXT_INPUT_IDS].shape;
        struct tensor layouts[MAX_MODEL_OUTPUTS];
        for (size_t i = 0; i < outputs->output_count; i++) {
            layouts[i] = inference_wants(member, i) ? unpacked_layout(&outputs->outputs[i], shape,
                                                                      signatures[i].is_per_token)
                                                    : bundle_omitted_layout();
        }
        member->outputs = bundle_create(host_memory(), layouts, outputs->output_count, error);
        if (!member->outputs) {
            return false;
        }
        for (size_t i = 0; i < outputs->output_count; i++) {
            if (inference_wants(member, i)) {
                unpack_output(member, place, packed, &outputs->outputs[i],
                              signatures[i].is_per_token, &member->outputs->outputs[i]);
            }
        }
        place.first_row += member->token_count;
        place.first_sequence += shape->dims[0];
    }
    return true;
}

void packed_tokens_release(struct packed_tokens *packed)
{
    tensors_release(packed->inputs, PACKED_INPUT_COUNT);
    tensor_release(&packed->origins);
}
