/* Flash attention on tensor cores. A block takes 64 queries of one head of one sequence, 16 for
 * each warp, and keys and values stream through shared memory in chunks. No block spans two
 * sequences, as a weight of 0 would not keep the other's NaN out. */
#include "kernels/cuda/common/attention_scores.cuh"
#include "kernels/cuda/common/dispatch.cuh"
#include "kernels/cuda/common/divisor.cuh"
#include "kernels/cuda/common/tensor_cores.cuh"

namespace tensor_core_attention
{

constexpr int WARP_QUERIES = 16;
constexpr int WARP_COUNT = 4;
constexpr int BLOCK_QUERIES = WARP_COUNT * WARP_QUERIES;
constexpr int BLOCK_THREADS = WARP_COUNT * WARP_THREADS;
constexpr int NARROW_HEAD = 64;
constexpr int WIDE_HEAD = 128;

/* A product's sums are 16 queries by 8 columns. A lane has two neighbours in each of two rows. */
constexpr int SUM_COLUMNS = 8;
constexpr int LANE_ROWS = 2;
constexpr int LANES_PER_ROW = 4;

/* Narrower heads are filled up to WIDTH with zeros. A piece is 16 bytes. */
template <typename Element, int WIDTH> struct tiling {
    using T = Element;
    static constexpr int PIECE_ELEMENTS = WIDE_LANES<T>;
    static constexpr int ROW_PIECES = WIDTH / PIECE_ELEMENTS;
    static constexpr int PITCH = WIDTH + PIECE_ELEMENTS; /* puts neighbouring rows in other banks */
    static constexpr int DEPTH_STEPS = ROW_PIECES / 2;
    static constexpr int OUTPUT_TILES = WIDTH / SUM_COLUMNS;

    /* These keep a block within the 48 KiB that every GPU gives unasked. */
    static constexpr int CHUNK_KEYS = ROW_PIECES > 16 ? 16 : 32;
    static constexpr int STAGE_COUNT = ROW_PIECES > 8 ? 2 : 4;
    static constexpr int RESIDENT_BLOCKS = ROW_PIECES > 16 ? 2 : ROW_PIECES > 8 ? 3 : 4;
    static constexpr int SCORE_TILES = CHUNK_KEYS / SUM_COLUMNS;

    using queries = pack<words<4>, DEPTH_STEPS>;
    using scores = pack<floats<4>, SCORE_TILES>;
    using sums = pack<floats<4>, OUTPUT_TILES>;

    struct chunk {
        T keys[CHUNK_KEYS * PITCH];
        T values[CHUNK_KEYS * PITCH];
    };

    struct shared {
        chunk stages[STAGE_COUNT];
        row_range warp_keys[WARP_COUNT];
        floats<4> adjusted[SCORE_TILES][BLOCK_THREADS]; /* exists only with a bias or a mask */
    };
};

struct block_layout {
    attention_geometry geometry;
    int64_t item_count; /* [sequence unless packed, slot, head] */
    divisor head_count;
    divisor slot_count;
    divisor heads_per_key_head;
    bool adjusts_scores;
};

template <int COUNT, typename Visit> DEVICE_INLINE void unroll(Visit visit)
{
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        visit(i);
    }
}

DEVICE_INLINE int lane_index()
{
    return static_cast<int>(threadIdx.x % WARP_THREADS);
}

/* The column of a lane's `cell`, from 0 to 3, in the sums of the `tile`th product. */
DEVICE_INLINE int cell_column(int tile, int cell)
{
    return tile * SUM_COLUMNS + lane_index() % LANES_PER_ROW * 2 + cell % 2;
}

/* The rows of one sequence, and those among them that a block takes. */
struct block_rows {
    int sequence_start;
    int sequence_end;
    int key_count;
    int first_query;
};

/* Each packed sequence gets one slot more than its rows reach, so that its first slot follows from
 * its offset alone. The rows before and after all sequences count as two more, with no keys. */
DEVICE_INLINE block_rows find_rows(const attention_geometry &geometry,
                                   const attention_operands &operands, int slot)
{
    if (!operands.offsets) {
        return {0, static_cast<int>(geometry.query_count), static_cast<int>(geometry.key_count),
                slot * BLOCK_QUERIES};
    }
    int count = static_cast<int>(geometry.sequence_count);
    auto start_of = [&](int sequence) {
        return static_cast<int>(sequence < 0       ? 0
                                : sequence > count ? geometry.packed_row_count
                                                   : operands.offsets[sequence]);
    };
    auto first_slot = [&](int sequence) {
        return start_of(sequence) / BLOCK_QUERIES + sequence + 1;
    };
    int sequence = -1;
    for (int last = lesser(count, slot - 1); sequence < last;) {
        int middle = sequence + (last - sequence + 1) / 2;
        bool has_begun = first_slot(middle) <= slot;
        sequence = has_begun ? middle : sequence;
        last = has_begun ? last : middle - 1;
    }
    bool has_keys = sequence >= 0 && sequence < count;
    return {start_of(sequence), start_of(sequence + 1),
            has_keys ? static_cast<int>(operands.key_counts[sequence]) : 0,
            start_of(sequence) + (slot - first_slot(sequence)) * BLOCK_QUERIES};
}

DEVICE_INLINE row_range find_visible(const attention_geometry &geometry,
                                     const attention_operands &operands, block_rows rows, int query)
{
    int start = rows.sequence_start;
    if (query >= rows.sequence_end) {
        return {0, 0};
    }
    key_range keys =
        visible_keys(&geometry, operands.positions ? operands.positions + start : nullptr,
                     rows.key_count, query - start);
    return {start + static_cast<int>(keys.first), start + static_cast<int>(keys.end)};
}

/* Empty ranges add nothing. */
DEVICE_INLINE row_range join_in_warp(const pack<row_range, LANE_ROWS> &ranges)
{
    row_range all = {INT32_MAX, 0};
    unroll<LANE_ROWS>([&](int row) {
        row_range range = ranges.lanes[row];
        if (range.first < range.end) {
            all = {lesser(all.first, range.first), greater(all.end, range.end)};
        }
    });
    return {warp_minimum(all.first), -warp_minimum(-all.end)};
}

template <typename Tiling, typename T>
DEVICE_INLINE typename Tiling::queries load_queries(const T *own_row, int64_t stride, int row_count,
                                                    int width)
{
    constexpr int WORD_ELEMENTS = sizeof(uint32_t) / sizeof(T);
    return make_pack<Tiling::DEPTH_STEPS>([&](int step) {
        return make_pack<4>([&](int word) {
            int row = word % LANE_ROWS * WARP_QUERIES / LANE_ROWS;
            int column = (2 * step + word / LANE_ROWS) * Tiling::PIECE_ELEMENTS +
                         lane_index() % LANES_PER_ROW * WORD_ELEMENTS;
            return row < row_count && column < width
                       ? cast_bits<uint32_t>(load<WORD_ELEMENTS>(own_row + row * stride + column))
                       : 0;
        });
    });
}

template <typename Tiling, typename T>
DEVICE_INLINE void start_rows(T *target, const T *first, int64_t stride, int row_count, int width)
{
    constexpr int ROW_STEP = BLOCK_THREADS / Tiling::ROW_PIECES;
    unsigned thread = pinned(threadIdx.x);
    int column = static_cast<int>(thread % Tiling::ROW_PIECES) * Tiling::PIECE_ELEMENTS;
    unroll<Tiling::CHUNK_KEYS / ROW_STEP>([&](int turn) {
        int row = static_cast<int>(thread / Tiling::ROW_PIECES) + turn * ROW_STEP;
        bool exists = row < row_count && column < width;
        start_copy(target + row * Tiling::PITCH + column,
                   exists ? first + row * stride + column : first, exists);
    });
}

template <typename Tiling, typename T>
DEVICE_INLINE typename Tiling::scores score_chunk(const typename Tiling::queries &queries,
                                                  const T *keys)
{
    const T *own_row = keys + (lane_index() / 16 * 8 + lane_index() % 8) * Tiling::PITCH +
                       lane_index() / 8 % 2 * Tiling::PIECE_ELEMENTS;
    typename Tiling::scores scores{};
    unroll<Tiling::DEPTH_STEPS>([&](int step) {
        auto left = make_pack<4>([&](int word) { return pinned(queries.lanes[step].lanes[word]); });
        unroll<Tiling::SCORE_TILES / 2>([&](int pair) {
            words<4> two_tiles = load_matrices<false>(own_row + pair * 16 * Tiling::PITCH +
                                                      2 * step * Tiling::PIECE_ELEMENTS);
            unroll<2>([&](int i) {
                multiply_whole_tiles<T>(scores.lanes[2 * pair + i], left,
                                        {{two_tiles.lanes[2 * i], two_tiles.lanes[2 * i + 1]}});
            });
        });
    });
    return scores;
}

template <typename Tiling, typename T>
DEVICE_INLINE void add_16_bit_values(const typename Tiling::scores &weights, const T *values,
                                     floats<LANE_ROWS> corrections, typename Tiling::sums &sums)
{
    unroll<Tiling::OUTPUT_TILES>([&](int tile) {
        unroll<4>([&](int cell) { sums.lanes[tile].lanes[cell] *= corrections.lanes[cell / 2]; });
    });
    const T *own_row = values + lane_index() % 16 * Tiling::PITCH + lane_index() / 16 * SUM_COLUMNS;
    unroll<Tiling::SCORE_TILES / 2>([&](int step) {
        words<4> left = make_pack<4>([&](int word) {
            const float *pair = &weights.lanes[2 * step + word / 2].lanes[word % 2 * 2];
            return cast_bits<uint32_t>(round_pair<T>(pair[0], pair[1]));
        });
        unroll<Tiling::OUTPUT_TILES / 2>([&](int pair) {
            words<4> two_tiles =
                load_matrices<true>(own_row + step * 16 * Tiling::PITCH + pair * 2 * SUM_COLUMNS);
            unroll<2>([&](int i) {
                multiply_tiles<T>(sums.lanes[2 * pair + i], left,
                                  {{two_tiles.lanes[2 * i], two_tiles.lanes[2 * i + 1]}});
            });
        });
    });
}

/* The keys are taken in the order in which the lanes already hold their weights. Tensor cores round
 * sums towards zero, which would add up over a long sequence, so each chunk is summed apart. */
template <typename Tiling>
DEVICE_INLINE void add_fp32_values(const typename Tiling::scores &weights, const float *values,
                                   floats<LANE_ROWS> corrections, typename Tiling::sums &sums)
{
    const float *own = values + cell_column(0, 0) * Tiling::PITCH + lane_index() / LANES_PER_ROW;
    unroll<Tiling::OUTPUT_TILES>([&](int tile) {
        floats<4> terms{};
        unroll<Tiling::SCORE_TILES>([&](int step) {
            words<4> left = make_pack<4>([&](int word) {
                return cast_bits<uint32_t>(weights.lanes[step].lanes[word % 2 * 2 + word / 2]);
            });
            words<2> right = make_pack<2>([&](int key) {
                return cast_bits<uint32_t>(
                    own[(step * SUM_COLUMNS + key) * Tiling::PITCH + tile * SUM_COLUMNS]);
            });
            multiply_whole_tiles<float>(terms, left, right);
        });
        unroll<4>([&](int cell) {
            float &sum = sums.lanes[tile].lanes[cell];
            sum = fmaf(sum, corrections.lanes[cell / 2], terms.lanes[cell]);
        });
    });
}

template <typename Combine> DEVICE_INLINE float reduce_row(float value, Combine combine)
{
    value = combine(value, __shfl_xor_sync(0xFFFFFFFF, value, 1));
    return combine(value, __shfl_xor_sync(0xFFFFFFFF, value, 2));
}

/* Turns one row's scores into weights, and returns what its earlier sums must be scaled by. */
template <int TILES>
DEVICE_INLINE float weigh_row(pack<floats<4>, TILES> &scores, int row, running_softmax &softmax)
{
    auto score = [&](int i) -> float & { return scores.lanes[i / 2].lanes[2 * row + i % 2]; };
    float largest = softmax.largest;
    unroll<2 * TILES>([&](int i) { largest = fmaxf(largest, score(i)); });
    largest = reduce_row(largest, [](float a, float b) { return fmaxf(a, b); });
    float shift = largest == -INFINITY ? 0 : largest;
    float correction = __expf(softmax.largest - shift);
    softmax = {largest, softmax.total * correction};
    unroll<2 * TILES>([&](int i) {
        score(i) = __expf(score(i) - shift);
        softmax.total += score(i);
    });
    return correction;
}

/* A lane's two queries. */
struct lane_queries {
    head_place place;
    int first;
    pack<row_range, LANE_ROWS> keys;

    DEVICE_INLINE int row(int cell) const
    {
        return first + cell / 2 * WARP_QUERIES / LANE_ROWS;
    }

    DEVICE_INLINE bool sees(int cell, int key) const
    {
        return key >= keys.lanes[cell / 2].first && key < keys.lanes[cell / 2].end;
    }
};

/* The scores wait in shared memory, so that this loop need not be unrolled. */
template <typename Tiling>
DEVICE_INLINE void adjust_scores(const attention_geometry &geometry,
                                 const attention_operands &operands, const lane_queries &own,
                                 int first_key, typename Tiling::scores &scores)
{
    using T = typename Tiling::T;
    auto &adjusted = shared_items<typename Tiling::shared>()->adjusted;
    unroll<Tiling::SCORE_TILES>(
        [&](int tile) { adjusted[tile][threadIdx.x] = scores.lanes[tile]; });
    auto adjust_all = [&](auto kind) {
#pragma unroll 1
        for (int row = 0; row < LANE_ROWS; row++) {
            row_range seen = row == 0 ? own.keys.lanes[0] : own.keys.lanes[1];
            int query = static_cast<int>(pinned(own.row(2 * row)));
#pragma unroll 2
            for (int i = 0; i < 2 * Tiling::SCORE_TILES && seen.first < seen.end; i++) {
                /* The score of a key that is not seen is dropped later, so any key's will do. */
                int key =
                    lesser(greater(first_key + cell_column(i / 2, i), seen.first), seen.end - 1);
                float &score = adjusted[i / 2][threadIdx.x].lanes[2 * row + i % 2];
                score = adjust_score<T, kind>(geometry, operands, own.place, query, key, score);
            }
        }
    };
    if (operands.distance_bias) {
        adjust_all(std::integral_constant<adjustment, adjustment::BIAS>{});
    } else {
        adjust_all(std::integral_constant<adjustment, adjustment::MASKS>{});
    }
    unroll<Tiling::SCORE_TILES>(
        [&](int tile) { scores.lanes[tile] = adjusted[tile][threadIdx.x]; });
}

template <typename Tiling> struct lane_result {
    typename Tiling::sums sums;
    pack<running_softmax, LANE_ROWS> softmaxes;
};

template <typename Tiling>
DEVICE_INLINE void attend_to_chunk(const block_layout &layout, const attention_operands &operands,
                                   const lane_queries &own, const typename Tiling::queries &queries,
                                   const typename Tiling::chunk &chunk, int first_key,
                                   lane_result<Tiling> &result)
{
    auto scores = score_chunk<Tiling>(queries, chunk.keys);
    auto for_each_score = [&](auto visit) {
        unroll<4 * Tiling::SCORE_TILES>([&](int i) {
            visit(scores.lanes[i / 4].lanes[i % 4], i % 4, first_key + cell_column(i / 4, i % 4));
        });
    };
    for_each_score([&](float &score, int, int) { score *= layout.geometry.scale; });
    if (layout.adjusts_scores) {
        adjust_scores<Tiling>(layout.geometry, operands, own, first_key, scores);
    }
    int last_key = first_key + Tiling::CHUNK_KEYS - 1;
    if (!(own.sees(0, first_key) && own.sees(0, last_key) && own.sees(2, first_key) &&
          own.sees(2, last_key))) {
        for_each_score([&](float &score, int cell, int key) {
            score = own.sees(cell, key) ? score : -INFINITY;
        });
    }
    auto corrections = make_pack<LANE_ROWS>(
        [&](int row) { return weigh_row(scores, row, result.softmaxes.lanes[row]); });
    if constexpr (std::is_same_v<typename Tiling::T, float>) {
        add_fp32_values<Tiling>(scores, chunk.values, corrections, result.sums);
    } else {
        add_16_bit_values<Tiling>(scores, chunk.values, corrections, result.sums);
    }
}

template <typename Tiling>
DEVICE_INLINE void store_result(const attention_geometry &geometry, void *outputs,
                                const lane_queries &own, int end_row,
                                const lane_result<Tiling> &result)
{
    unroll<LANE_ROWS>([&](int row) {
        float total =
            reduce_row(result.softmaxes.lanes[row].total, [](float a, float b) { return a + b; });
        float factor = __fdividef(1, softmax_divisor(geometry, total, own.keys.lanes[row]));
        auto *output =
            static_cast<typename Tiling::T *>(outputs) +
            head_offset(&geometry.output, own.place.sequence, own.place.head, own.row(2 * row));
        unroll<Tiling::OUTPUT_TILES>([&](int tile) {
            const float *pair = &result.sums.lanes[tile].lanes[2 * row];
            if (own.row(2 * row) < end_row && tile * SUM_COLUMNS < geometry.value_width) {
                store_floats(output + cell_column(tile, 0),
                             floats<2>{{pair[0] * factor, pair[1] * factor}});
            }
        });
    });
}

template <typename Tiling>
DEVICE_INLINE void attend_to_keys(const block_layout &layout, const attention_operands &operands,
                                  head_place place, block_rows rows)
{
    using T = typename Tiling::T;
    constexpr int CHUNK_KEYS = Tiling::CHUNK_KEYS;
    constexpr int STAGE_COUNT = Tiling::STAGE_COUNT;
    const attention_geometry &geometry = layout.geometry;
    auto &shared = *shared_items<typename Tiling::shared>();
    int warp = static_cast<int>(threadIdx.x) / WARP_THREADS;
    int head_width = static_cast<int>(geometry.head_width);

    lane_queries own = {
        place, rows.first_query + warp * WARP_QUERIES + lane_index() / LANES_PER_ROW, {}};
    auto queries = load_queries<Tiling>(
        static_cast<const T *>(operands.query) +
            head_offset(&geometry.query, place.sequence, place.head, own.first),
        geometry.query.row, rows.sequence_end - own.first, head_width);
    own.keys = make_pack<LANE_ROWS>(
        [&](int row) { return find_visible(geometry, operands, rows, own.row(2 * row)); });
    row_range warp_keys = join_in_warp(own.keys);
    if (lane_index() == 0) {
        shared.warp_keys[warp] = warp_keys;
    }
    __syncthreads();
    row_range all = join_in_warp({{shared.warp_keys[lane_index() % WARP_COUNT], {}}});
    int chunk_count = all.first < all.end ? (all.end - all.first - 1) / CHUNK_KEYS + 1 : 0;

    int64_t key_head = place.head;
    take_coordinate(key_head, layout.heads_per_key_head);
    const T *keys = static_cast<const T *>(operands.key) +
                    head_offset(&geometry.key, place.sequence, key_head, 0);
    const T *values = static_cast<const T *>(operands.value) +
                      head_offset(&geometry.value, place.sequence, key_head, 0);
    lane_result<Tiling> result = {{}, {{{-INFINITY, 0}, {-INFINITY, 0}}}};
    /* Each turn starts one chunk's copies, and works on a chunk that an earlier turn started. */
#pragma unroll 1
    for (int index = 1 - STAGE_COUNT; index < chunk_count; index++) {
        if (index >= 0) {
            await_copy_groups<STAGE_COUNT - 2>();
            __syncthreads();
        }
        if (int next = index + STAGE_COUNT - 1; next < chunk_count) {
            auto &stage = shared.stages[next % STAGE_COUNT];
            int first_key = all.first + next * CHUNK_KEYS;
            start_rows<Tiling>(stage.keys, keys + first_key * geometry.key.row, geometry.key.row,
                               all.end - first_key, head_width);
            start_rows<Tiling>(stage.values, values + first_key * geometry.value.row,
                               geometry.value.row, all.end - first_key,
                               static_cast<int>(geometry.value_width));
        }
        end_copy_group();
        int first_key = all.first + index * CHUNK_KEYS;
        if (index >= 0 && first_key < warp_keys.end && first_key + CHUNK_KEYS > warp_keys.first) {
            attend_to_chunk<Tiling>(layout, operands, own, queries,
                                    shared.stages[index % STAGE_COUNT], first_key, result);
        }
    }
    store_result(geometry, operands.output, own, rows.sequence_end, result);
    __syncthreads();
}

template <typename Tiling>
KERNEL_WITH_BOUNDS(BLOCK_THREADS, Tiling::RESIDENT_BLOCKS)
void attend_on_tensor_cores(block_layout layout, attention_operands operands)
{
#pragma unroll 1
    for (int64_t item = blockIdx.x; item < layout.item_count; item += gridDim.x) {
        head_place place = {item, 0};
        place.head = take_coordinate(place.sequence, layout.head_count);
        int slot = static_cast<int>(take_coordinate(place.sequence, layout.slot_count));
        block_rows rows = find_rows(layout.geometry, operands, slot);
        if (rows.first_query < rows.sequence_end) {
            attend_to_keys<Tiling>(layout, operands, place, rows);
        }
    }
}

template <typename Tiling>
cudaError_t enqueue(cudaStream_t stream, const block_layout &layout,
                    const attention_operands &operands)
{
    using shared = typename Tiling::shared;
    grid_shape grid = grid_of_threads(layout.item_count * BLOCK_THREADS, BLOCK_THREADS);
    grid.shared_bytes = layout.adjusts_scores ? sizeof(shared) : offsetof(shared, adjusted);
    return LAUNCH(attend_on_tensor_cores<Tiling>, grid, stream, layout, operands);
}

} // namespace tensor_core_attention

bool tensor_core_attention_suits(int compute_capability, element_type type,
                                 const attention_geometry *geometry)
{
    using namespace tensor_core_attention;
    bool suits = runs_sm80_code(compute_capability) && geometry->head_width > 0 &&
                 greater(geometry->head_width, geometry->value_width) <= WIDE_HEAD &&
                 geometry->value_width % SUM_COLUMNS == 0 &&
                 allows_wide_access(type, {}, {geometry->head_width});
    for (head_strides strides :
         {geometry->query, geometry->key, geometry->value, geometry->output}) {
        suits &= allows_wide_access(type, {}, {strides.sequence, strides.head, strides.row});
    }
    for (int64_t count : {geometry->query_count, geometry->key_count, geometry->packed_row_count,
                          geometry->sequence_count}) {
        suits &= count < INT32_MAX / 2;
    }
    return suits;
}

cudaError_t launch_tensor_core_attention(struct launch launch, const attention_geometry *geometry,
                                         const attention_operands *operands)
{
    using namespace tensor_core_attention;
    int64_t slot_count = operands->offsets ? geometry->packed_row_count / BLOCK_QUERIES +
                                                 geometry->sequence_count + 2
                                           : divide_up(geometry->query_count, BLOCK_QUERIES);
    int64_t head_total = geometry->head_count * (operands->offsets ? 1 : geometry->sequence_count);
    block_layout layout = {*geometry,
                           head_total * slot_count,
                           make_divisor(geometry->head_count),
                           make_divisor(slot_count),
                           make_divisor(geometry->head_count / geometry->key_head_count),
                           operands->distance_bias || operands->masks[0]};
    return with_element(launch.type, [&](auto element) {
        using T = decltype(element);
        return greater(geometry->head_width, geometry->value_width) <= NARROW_HEAD
                   ? enqueue<tiling<T, NARROW_HEAD>>(launch.stream, layout, *operands)
                   : enqueue<tiling<T, WIDE_HEAD>>(launch.stream, layout, *operands);
    });
}
