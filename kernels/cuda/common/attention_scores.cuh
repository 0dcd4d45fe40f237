/* What both attention kernels do to scores. */
#pragma once

#include "kernels/cuda/common/pack.cuh"

/* A range of keys, as rows of the packed tensor. */
struct row_range {
    int first;
    int end;
};

/* One query's softmax so far. The total is of this thread's keys alone. */
struct running_softmax {
    float largest;
    float total;
};

/* A query whose weights are all 0 gives zeros, unless it must give NaN. */
DEVICE_INLINE float softmax_divisor(const attention_geometry &geometry, float total, row_range keys)
{
    return total == 0 && !(geometry.keeps_nan && keys.first < keys.end) ? 1 : total;
}

/* One head of one sequence. */
struct head_place {
    int64_t sequence;
    int64_t head;
};

/* Only packed sequences have a bias by distance, and only the others have masks. */
enum class adjustment {
    NONE,
    BIAS,
    MASKS
};

/* A mask that was clamped to fp16 must still swamp its score, so that a row with every key masked
 * gets equal weights, as in PyTorch. */
template <typename T> DEVICE_INLINE float widen_mask(T mask)
{
    constexpr float SWAMPING_MASK = -0x1p100F;
    return std::is_same_v<T, __half> && float(mask) == -LARGEST_FP16 ? SWAMPING_MASK : float(mask);
}

/* Applies the bias or the masks to a scaled score. The query must see the key. */
template <typename T, adjustment KIND>
DEVICE_INLINE float adjust_score(const attention_geometry &geometry,
                                 const attention_operands &operands, head_place place, int query,
                                 int key, float score)
{
    if (KIND == adjustment::BIAS) {
        const T *bias = static_cast<const T *>(operands.distance_bias);
        bias_places places = find_bias_places(&geometry, &operands, place.head, query, key);
        score += float(bias[places.first]) + (places.second < 0 ? 0 : float(bias[places.second]));
    }
#pragma unroll
    for (int m = 0; KIND == adjustment::MASKS && m < ATTENTION_MAX_MASKS; m++) {
        mask_rule rule = geometry.mask_rules[m];
        if (rule.kind == MASK_NONE) {
            break;
        }
        int64_t index = head_offset(&geometry.masks[m], place.sequence, place.head, query) +
                        key * geometry.masks[m].column;
        if (rule.kind == MASK_ADDS) {
            score += widen_mask(static_cast<const T *>(operands.masks[m])[index]) * rule.number;
        } else if ((static_cast<const uint8_t *>(operands.masks[m])[index] != 0) ==
                   (rule.kind == MASK_HIDES)) {
            score = rule.number;
        }
    }
    return score;
}
