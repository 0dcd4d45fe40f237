#include "engine/serving/batching/buckets.h"

#include <sys/param.h>

static bool bucket_holds(const struct bucket *bucket, struct bucket size)
{
    int64_t filler_count = bucket->sequence_count - size.sequence_count;
    int64_t spare_count = bucket->row_count - size.row_count;
    return filler_count >= 0 && spare_count >= filler_count &&
           size.max_sequence_length <= bucket->max_sequence_length &&
           (bucket->sequence_count == 0 ||
            spare_count <= filler_count * bucket->max_sequence_length);
}

const struct bucket *bucket_list_find(const struct bucket_list *buckets, struct bucket size)
{
    for (size_t i = 0; i < buckets->count; i++) {
        if (bucket_holds(&buckets->items[i], size)) {
            return &buckets->items[i];
        }
    }
    return NULL;
}

struct bucket bucket_round_up(struct bucket size, bool is_filled)
{
    const int64_t least_length = is_filled ? LEAST_FILLER_LENGTH : 32;
    int64_t length = round_up_to_digits(MAX(size.max_sequence_length, least_length), 1);
    int64_t filler_count = is_filled ? 1 + howmany(size.row_count / 4, length) : 0;
    struct bucket bucket;
    do {
        bucket.sequence_count = round_up_to_digits(size.sequence_count + filler_count, 1);
        filler_count = is_filled ? bucket.sequence_count - size.sequence_count : 0;
        /* This adds under 4 rows, or else under an eighth on a GPU and a sixteenth on the CPU. */
        int digit_count = is_filled ? 4 : 5;
        bucket.row_count =
            round_up_to_digits(howmany(size.row_count + filler_count, 4), digit_count) * 4;
        bucket.max_sequence_length = MIN(length, bucket.row_count);
        filler_count++;
    } while (is_filled && !bucket_holds(&bucket, size));
    return bucket;
}
