/* The instructions of tensor_cores.cuh, as the PTX manual describes them. */
#include "tests/cuda/emulator/scheduler.h"

#include "kernels/cuda/common/tensor_cores.cuh"

#include <algorithm>
#include <deque>

namespace
{

constexpr int LANES_PER_ROW = 4;
constexpr int MATRIX_ROWS = 8;

/* A NULL target ends a group. */
struct pending_copy {
    void *target;
    const void *source; /* NULL for zeros */
};

std::deque<pending_copy> pending_copies[BLOCK_MAX_THREADS];

bool ends_group(const pending_copy &copy)
{
    return !copy.target;
}

template <typename T> const T &offer_of(const lane_offer *offers, unsigned lane)
{
    static_assert(sizeof(T) <= MAX_OFFER_BYTES);
    return *reinterpret_cast<const T *>(offers[lane].bytes);
}

template <typename T> float element_of(uint32_t word, int index)
{
    if constexpr (std::is_same_v<T, float>) {
        return cast_bits<float>(word & 0xFFFFE000);
    } else {
        return float(cast_bits<T>(static_cast<uint16_t>(word >> 16 * index)));
    }
}

} // namespace

/* The target holds NaN until the copy is awaited, so that reading or reusing it too early shows. */
void start_copy(void *target, const void *source, bool exists)
{
    require_alignment(target, WIDE_ACCESS_BYTES);
    require_alignment(source, WIDE_ACCESS_BYTES);
    memset(target, 0xFF, WIDE_ACCESS_BYTES);
    pending_copies[threadIdx.x].push_back({target, exists ? source : nullptr});
}

void end_copy_group()
{
    pending_copies[threadIdx.x].push_back({});
}

template <int LATEST_COUNT> void await_copy_groups()
{
    auto &copies = pending_copies[threadIdx.x];
    for (auto count = std::count_if(copies.begin(), copies.end(), ends_group); count > LATEST_COUNT;
         copies.pop_front()) {
        const char zeros[WIDE_ACCESS_BYTES] = {};
        const pending_copy &copy = copies.front();
        if (ends_group(copy)) {
            count--;
        } else {
            memcpy(copy.target, copy.source ? copy.source : zeros, WIDE_ACCESS_BYTES);
        }
    }
}

template void await_copy_groups<0>();
template void await_copy_groups<2>();

template <bool TRANSPOSES> words<4> load_matrices(const void *row)
{
    using elements = pack<uint16_t, WIDE_LANES<uint16_t>>;
    elements own = load<WIDE_LANES<uint16_t>>(static_cast<const uint16_t *>(row));
    const lane_offer *rows = offer_to_warp(&own, sizeof own, __LINE__);
    unsigned lane_row = threadIdx.x % WARP_THREADS / LANES_PER_ROW;
    unsigned column = threadIdx.x % LANES_PER_ROW * 2;
    return make_pack<4>([&](int matrix) {
        auto at = [&](unsigned i, unsigned j) -> uint32_t {
            return offer_of<elements>(rows, matrix * MATRIX_ROWS + (TRANSPOSES ? j : i))
                .lanes[TRANSPOSES ? i : j];
        };
        return at(lane_row, column) | at(lane_row, column + 1) << 16;
    });
}

template words<4> load_matrices<false>(const void *);
template words<4> load_matrices<true>(const void *);

template <typename T>
void multiply_tiles(floats<4> &sums, const words<4> &left, const words<2> &right)
{
    /* A lane's share of the depth, in its two rows of the left and its column of the right. */
    constexpr int WORD_ELEMENTS = sizeof(uint32_t) / sizeof(T);
    struct share {
        float rows[2][4];
        float column[4];
    } own = {};
    for (int k = 0; k < 2 * WORD_ELEMENTS; k++) {
        int piece = k / WORD_ELEMENTS;
        own.rows[0][k] = element_of<T>(left.lanes[2 * piece], k % WORD_ELEMENTS);
        own.rows[1][k] = element_of<T>(left.lanes[2 * piece + 1], k % WORD_ELEMENTS);
        own.column[k] = element_of<T>(right.lanes[piece], k % WORD_ELEMENTS);
    }
    const lane_offer *offers = offer_to_warp(&own, sizeof own, __LINE__);
    unsigned row_lane = threadIdx.x % WARP_THREADS / LANES_PER_ROW * LANES_PER_ROW;
    for (int cell = 0; cell < 4; cell++) {
        unsigned column_lane = (threadIdx.x % LANES_PER_ROW * 2 + cell % 2) * LANES_PER_ROW;
        float sum = sums.lanes[cell];
        for (unsigned place = 0; place < LANES_PER_ROW; place++) {
            const float *row = offer_of<share>(offers, row_lane + place).rows[cell / 2];
            const float *column = offer_of<share>(offers, column_lane + place).column;
            for (int k = 0; k < 2 * WORD_ELEMENTS; k++) {
                sum += row[k] * column[k];
            }
        }
        sums.lanes[cell] = sum;
    }
}

template void multiply_tiles<float>(floats<4> &, const words<4> &, const words<2> &);
template void multiply_tiles<__half>(floats<4> &, const words<4> &, const words<2> &);
template void multiply_tiles<__nv_bfloat16>(floats<4> &, const words<4> &, const words<2> &);

int warp_minimum(int value)
{
    const lane_offer *offers = offer_to_warp(&value, sizeof value, __LINE__);
    for (unsigned lane = 0; lane < WARP_THREADS; lane++) {
        value = std::min(value, offer_of<int>(offers, lane));
    }
    return value;
}
