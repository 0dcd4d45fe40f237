/* What the attention kernels of every back end work from. Sizes and strides count elements. */
#pragma once

#include "kernels/geometry.h"

enum {
    ATTENTION_MAX_MASKS = 2,
    UNLIMITED_KEYS = INT32_MAX
};

/* What a mask does to each scaled score, going by its own element at that place. */
enum mask_kind {
    MASK_NONE,
    MASK_ADDS,  /* an additive bias: the score gains the element times `number` */
    MASK_KEEPS, /* where the BOOL element is false, the score becomes `number` */
    MASK_HIDES, /* the same where it is true */
};

struct mask_rule {
    enum mask_kind kind;
    float number;
};

/* The strides of a [sequences, heads, rows, columns] tensor. Only a mask's columns may be apart. */
struct head_strides {
    int64_t sequence;
    int64_t head;
    int64_t row;
    int64_t column;
};

struct attention_geometry {
    int64_t sequence_count;
    int64_t head_count;
    int64_t key_head_count;   /* it divides head_count: neighbouring heads share keys and values */
    int64_t head_width;       /* of queries and keys */
    int64_t value_width;      /* of values and of the output */
    int64_t query_count;      /* in a sequence; in the longest, if they are packed */
    int64_t key_count;        /* likewise */
    int64_t packed_row_count; /* 0 unless they are packed */
    struct head_strides query;
    struct head_strides key;
    struct head_strides value;
    struct head_strides output;

    /* A query sees the keys from this many positions before its own to this many after. */
    int64_t keys_before;
    int64_t keys_after;
    int64_t bias_reach;   /* a head's bias by distance has twice this many elements, and one */
    int64_t bucket_count; /* of each row's own bias, or 0 */
    struct mask_rule mask_rules[ATTENTION_MAX_MASKS];
    struct head_strides masks[ATTENTION_MAX_MASKS];
    float scale;
    int32_t keeps_nan; /* see attention_args. It is this wide so that geometries have no padding */
};

/* Floats have the back end's type. OP_ATTENTION says which may be NULL. */
struct attention_operands {
    const void *query;
    const void *key;
    const void *value;
    const int64_t *offsets;
    const int64_t *key_counts;
    const int64_t *positions;
    const void *distance_bias;
    const int64_t *buckets;
    const void *masks[ATTENTION_MAX_MASKS];
    void *output;
};

struct key_range {
    int64_t first;
    int64_t end;
};

/* How many of a sequence's keys lie before a position. Without `positions`, a key's is its index.
 */
HOST_DEVICE_INLINE int64_t count_keys_before(const int64_t *positions, int64_t key_count,
                                             int64_t position)
{
    if (!positions) {
        return position < 0 ? 0 : position < key_count ? position : key_count;
    }
    int64_t low = 0;
    for (int64_t high = key_count; low < high;) {
        int64_t middle = low + (high - low) / 2;
        bool is_before = positions[middle] < position;
        low = is_before ? middle + 1 : low;
        high = is_before ? high : middle;
    }
    return low;
}

/* The keys that causality and the window leave to a query. All count from the sequence's start. */
HOST_DEVICE_INLINE struct key_range visible_keys(const struct attention_geometry *geometry,
                                                 const int64_t *positions, int64_t key_count,
                                                 int64_t query)
{
    int64_t position = positions ? positions[query] : query;
    struct key_range range = {0, key_count};
    if (geometry->keys_before != UNLIMITED_KEYS) {
        range.first = count_keys_before(positions, key_count, position - geometry->keys_before);
    }
    if (geometry->keys_after != UNLIMITED_KEYS) {
        range.end = count_keys_before(positions, key_count, position + geometry->keys_after + 1);
    }
    return range;
}

HOST_DEVICE_INLINE int64_t head_offset(const struct head_strides *strides, int64_t sequence,
                                       int64_t head, int64_t row)
{
    return sequence * strides->sequence + head * strides->head + row * strides->row;
}

/* The elements of the bias by distance that a score gains. The second is -1 without buckets. */
struct bias_places {
    int64_t first;
    int64_t second;
};

/* `query` and `key` are packed rows. */
HOST_DEVICE_INLINE struct bias_places find_bias_places(const struct attention_geometry *geometry,
                                                       const struct attention_operands *operands,
                                                       int64_t head, int64_t query, int64_t key)
{
    int64_t reach = geometry->bias_reach;
    int64_t distance = operands->positions[key] - operands->positions[query];
    int64_t place = reach + (distance < -reach ? -reach : distance < reach ? distance : reach);
    struct bias_places places = {head * (2 * reach + 1) + place, -1};
    if (operands->buckets) {
        int64_t query_row = head * geometry->packed_row_count + query;
        int64_t key_row = (geometry->head_count + head) * geometry->packed_row_count + key;
        places.first = query_row * geometry->bucket_count + operands->buckets[place];
        places.second = key_row * geometry->bucket_count + operands->buckets[place];
    }
    return places;
}
