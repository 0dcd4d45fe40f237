/* Flash attention in fp32 arithmetic: the softmax is kept up to date as tiles of keys go by, so no
 * scores reach memory. Packed sequences count as one long one, so a tile of queries may span
 * several and short ones waste no threads. */
#include "kernels/cuda/common/attention_scores.cuh"
#include "kernels/cuda/common/dispatch.cuh"
#include "kernels/cuda/common/divisor.cuh"
#include "kernels/cuda/common/row_groups.cuh"

/* Each thread has a square of 4 by 4 of the scores, and one of the output. */
constexpr int SQUARE_SIDE = 4;
constexpr int TILE_QUERIES = 32;
constexpr int TILE_KEYS = 64;
constexpr int TILE_COLUMNS = TILE_KEYS;
constexpr int THREADS_PER_QUERY = TILE_KEYS / SQUARE_SIDE;
constexpr int ATTENTION_THREADS = TILE_QUERIES / SQUARE_SIDE * THREADS_PER_QUERY;
constexpr int TILE_PITCH = TILE_COLUMNS + SQUARE_SIDE; /* puts neighbouring rows in other banks */

/* Marks a masked key's weight. A weight of 0 would not do, as 0 times another sequence's NaN is a
 * NaN. */
constexpr float MASKED_WEIGHT = -1;

using square = pack<floats<SQUARE_SIDE>, SQUARE_SIDE>;

struct attention_tiles {
    float queries[TILE_QUERIES * TILE_PITCH];
    float keys_then_values[TILE_KEYS * TILE_PITCH];
    float weights[TILE_QUERIES * TILE_PITCH];
    row_range ranges[TILE_QUERIES];
};

struct attention_layout {
    attention_geometry geometry;
    int64_t item_count; /* [sequence, head, tile of queries, tile of the values' columns] */
    divisor column_tile_count;
    divisor query_tile_count;
    divisor head_count;
    divisor heads_per_key_head;
    int query_count; /* all the rows, if sequences are packed */
};

/* The packed sequence that holds a row, or -1. */
DEVICE_INLINE int find_sequence(const int64_t *offsets, int sequence_count, int row)
{
    if (row < offsets[0] || row >= offsets[sequence_count]) {
        return -1;
    }
    return static_cast<int>(count_keys_before(offsets, sequence_count, row + 1)) - 1;
}

DEVICE_INLINE row_range find_keys(const attention_layout &layout,
                                  const attention_operands &operands, int row)
{
    int64_t first_row = 0;
    int64_t key_count = layout.geometry.key_count;
    if (row >= layout.query_count) {
        return {0, 0};
    }
    if (operands.offsets) {
        int sequence =
            find_sequence(operands.offsets, static_cast<int>(layout.geometry.sequence_count), row);
        if (sequence < 0) {
            return {0, 0};
        }
        first_row = operands.offsets[sequence];
        key_count = operands.key_counts[sequence];
    }
    key_range keys = visible_keys(&layout.geometry,
                                  operands.positions ? operands.positions + first_row : nullptr,
                                  key_count, row - first_row);
    return {static_cast<int>(first_row + keys.first), static_cast<int>(first_row + keys.end)};
}

DEVICE_INLINE row_range join_ranges(const row_range *ranges)
{
    row_range all = {INT32_MAX, 0};
#pragma unroll 4
    for (int i = 0; i < TILE_QUERIES; i++) {
        if (ranges[i].first < ranges[i].end) {
            all = {lesser(all.first, ranges[i].first), greater(all.end, ranges[i].end)};
        }
    }
    return all;
}

/* Fills a tile from `row_count` rows of `width` elements, and the rest of it with zeros. */
template <int TILE_ROWS, typename T>
DEVICE_INLINE void load_tile(float *tile, const T *first, int64_t stride, int row_count, int width)
{
    int column = static_cast<int>(threadIdx.x) % TILE_COLUMNS;
#pragma unroll 8
    for (int row = static_cast<int>(threadIdx.x) / TILE_COLUMNS; row < TILE_ROWS;
         row += ATTENTION_THREADS / TILE_COLUMNS) {
        bool exists = row < row_count && column < width;
        tile[row * TILE_PITCH + column] = exists ? float(first[row * stride + column]) : 0;
    }
}

DEVICE_INLINE square load_square(const float *first, int row_step)
{
    return make_pack<SQUARE_SIDE>(
        [&](int row) { return load<SQUARE_SIDE>(first + row * row_step * TILE_PITCH); });
}

template <typename Visit> DEVICE_INLINE void for_each_side(Visit visit)
{
#pragma unroll
    for (int i = 0; i < SQUARE_SIDE; i++) {
        visit(i);
    }
}

template <typename Visit> DEVICE_INLINE void for_each_cell(Visit visit)
{
    for_each_side([&](int row) { for_each_side([&](int column) { visit(row, column); }); });
}

/* A thread's keys are THREADS_PER_QUERY apart. */
DEVICE_INLINE void add_scores(const float *queries, const float *keys, int depth, square &scores)
{
#pragma unroll 2
    for (int start = 0; start < depth; start += SQUARE_SIDE) {
        square left = load_square(queries + start, 1);
        square right = load_square(keys + start, THREADS_PER_QUERY);
        for_each_cell([&](int query, int key) {
            float &score = scores.lanes[query].lanes[key];
            for_each_side([&](int i) {
                score = fmaf(left.lanes[query].lanes[i], right.lanes[key].lanes[i], score);
            });
        });
    }
}

DEVICE_INLINE void add_values(const float *weights, const float *values, int key_count,
                              square &sums)
{
#pragma unroll 2
    for (int start = 0; start < key_count; start += SQUARE_SIDE) {
        square left = load_square(weights + start, 1);
        square right = load_square(values + start * TILE_PITCH, 1);
        for_each_cell([&](int query, int key) {
            float weight = left.lanes[query].lanes[key];
            for_each_side([&](int column) {
                float &sum = sums.lanes[query].lanes[column];
                sum = weight == MASKED_WEIGHT ? sum
                                              : fmaf(weight, right.lanes[key].lanes[column], sum);
            });
        });
    }
}

/* Writes the thread's weights for one query, and returns what its earlier sums must be scaled by.
 * A NaN is never the largest, but reaches the whole row through the total. */
DEVICE_INLINE float weigh_keys(const team_member &member, const floats<SQUARE_SIDE> &scores,
                               int first_key, row_range range, running_softmax &softmax,
                               float *weights)
{
    auto is_attended = [&](int i) {
        int key = first_key + i * THREADS_PER_QUERY;
        return key >= range.first && key < range.end;
    };
    float largest = softmax.largest;
    for_each_side(
        [&](int i) { largest = is_attended(i) ? fmaxf(largest, scores.lanes[i]) : largest; });
    largest = team_reduce(member, largest, [](float a, float b) { return fmaxf(a, b); });
    float shift = largest == -INFINITY ? 0 : largest;
    float correction = expf(softmax.largest - shift);
    softmax = {largest, softmax.total * correction};
    for_each_side([&](int i) {
        float weight = is_attended(i) ? expf(scores.lanes[i] - shift) : MASKED_WEIGHT;
        softmax.total += is_attended(i) ? weight : 0;
        weights[i * THREADS_PER_QUERY] = weight;
    });
    return correction;
}

/* Each adjustment has a kernel of its own, as the code for both would not fit in the registers. */
template <typename T, adjustment KIND>
KERNEL void attend(attention_layout layout, attention_operands operands)
{
    const attention_geometry &geometry = layout.geometry;
    attention_tiles &tiles = *shared_items<attention_tiles>();
    int head_width = static_cast<int>(geometry.head_width);
    int value_width = static_cast<int>(geometry.value_width);
    int rank = static_cast<int>(threadIdx.x) % THREADS_PER_QUERY;
    int own_query = static_cast<int>(threadIdx.x) / THREADS_PER_QUERY * SQUARE_SIDE;
    const team_member member = {0, rank, THREADS_PER_QUERY, false};
    float *own_weights = tiles.weights + own_query * TILE_PITCH;
#pragma unroll 1
    for (int64_t item = blockIdx.x; item < layout.item_count; item += gridDim.x) {
        head_place place = {item, 0};
        int first_column =
            static_cast<int>(take_coordinate(place.sequence, layout.column_tile_count)) *
            TILE_COLUMNS;
        int first_row = static_cast<int>(take_coordinate(place.sequence, layout.query_tile_count)) *
                        TILE_QUERIES;
        place.head = take_coordinate(place.sequence, layout.head_count);
        int64_t key_head = place.head;
        take_coordinate(key_head, layout.heads_per_key_head);
        int row_count = layout.query_count - first_row;
        const T *queries = static_cast<const T *>(operands.query) +
                           head_offset(&geometry.query, place.sequence, place.head, first_row);
        const T *keys = static_cast<const T *>(operands.key) +
                        head_offset(&geometry.key, place.sequence, key_head, 0);
        const T *values = static_cast<const T *>(operands.value) +
                          head_offset(&geometry.value, place.sequence, key_head, 0) + first_column;
        __syncthreads();
        if (threadIdx.x < TILE_QUERIES) {
            tiles.ranges[threadIdx.x] =
                find_keys(layout, operands, first_row + static_cast<int>(threadIdx.x));
        }
        __syncthreads();
        row_range all = join_ranges(tiles.ranges);
        square sums{};
        auto softmaxes = make_pack<SQUARE_SIDE>([](int) { return running_softmax{-INFINITY, 0}; });
#pragma unroll 1
        for (int first_key = all.first; first_key < all.end; first_key += TILE_KEYS) {
            int key_count = lesser(all.end - first_key, TILE_KEYS);
            square scores{};
#pragma unroll 1
            for (int start = 0; start < head_width; start += TILE_COLUMNS) {
                int depth = lesser(head_width - start, TILE_COLUMNS);
                if (first_key == all.first || head_width > TILE_COLUMNS) {
                    load_tile<TILE_QUERIES>(tiles.queries, queries + start, geometry.query.row,
                                            row_count, depth);
                }
                load_tile<TILE_KEYS>(tiles.keys_then_values,
                                     keys + first_key * geometry.key.row + start, geometry.key.row,
                                     key_count, depth);
                __syncthreads();
                add_scores(tiles.queries + own_query * TILE_PITCH,
                           tiles.keys_then_values + rank * TILE_PITCH, depth, scores);
                __syncthreads();
            }
            for_each_side([&](int row) {
                row_range range = tiles.ranges[own_query + row];
                floats<SQUARE_SIDE> scaled = make_pack<SQUARE_SIDE>([&](int i) {
                    int key = first_key + rank + i * THREADS_PER_QUERY;
                    float score = scores.lanes[row].lanes[i] * geometry.scale;
                    return KIND != adjustment::NONE && key >= range.first && key < range.end
                               ? adjust_score<T, KIND>(geometry, operands, place,
                                                       first_row + own_query + row, key, score)
                               : score;
                });
                float correction =
                    weigh_keys(member, scaled, first_key + rank, range, softmaxes.lanes[row],
                               own_weights + row * TILE_PITCH + rank);
                for_each_side([&](int column) { sums.lanes[row].lanes[column] *= correction; });
            });
            load_tile<TILE_KEYS>(tiles.keys_then_values, values + first_key * geometry.value.row,
                                 geometry.value.row, key_count, value_width - first_column);
            __syncthreads();
            add_values(own_weights, tiles.keys_then_values + rank * SQUARE_SIDE, key_count, sums);
            __syncthreads();
        }
        T *output =
            static_cast<T *>(operands.output) +
            head_offset(&geometry.output, place.sequence, place.head, first_row + own_query);
        for_each_side([&](int row) {
            float total = team_sum(member, softmaxes.lanes[row].total);
            row_range range = tiles.ranges[own_query + row];
            float divisor = softmax_divisor(geometry, total, range);
            for_each_side([&](int i) {
                int column = first_column + rank * SQUARE_SIDE + i;
                if (own_query + row < row_count && column < value_width) {
                    output[row * geometry.output.row + column] =
                        T(sums.lanes[row].lanes[i] / divisor);
                }
            });
        });
    }
}

cudaError_t launch_attention(struct launch launch, const attention_geometry *geometry,
                             const attention_operands *operands)
{
    int64_t query_count = operands->offsets ? geometry->packed_row_count : geometry->query_count;
    if (greater(query_count, geometry->key_count) > INT32_MAX - TILE_KEYS ||
        greater(geometry->head_width, geometry->value_width) > INT32_MAX / 2) {
        return cudaErrorInvalidValue;
    }
    int64_t column_tile_count = divide_up(geometry->value_width, TILE_COLUMNS);
    int64_t query_tile_count = divide_up(query_count, TILE_QUERIES);
    int64_t head_total = geometry->head_count * (operands->offsets ? 1 : geometry->sequence_count);
    attention_layout layout = {*geometry,
                               head_total * query_tile_count * column_tile_count,
                               make_divisor(column_tile_count),
                               make_divisor(query_tile_count),
                               make_divisor(geometry->head_count),
                               make_divisor(geometry->head_count / geometry->key_head_count),
                               static_cast<int>(query_count)};
    grid_shape grid = grid_of_threads(layout.item_count * ATTENTION_THREADS, ATTENTION_THREADS);
    grid.shared_bytes = sizeof(attention_tiles);
    return with_element(launch.type, [&](auto element) {
        using T = decltype(element);
        auto kernel = operands->distance_bias ? attend<T, adjustment::BIAS>
                      : operands->masks[0]    ? attend<T, adjustment::MASKS>
                                              : attend<T, adjustment::NONE>;
        return cast_and_enqueue("attend", kernel, grid, launch.stream, layout, *operands);
    });
}
