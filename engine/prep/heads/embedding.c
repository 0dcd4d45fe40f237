/* The output is one vector for each item. */
#include "engine/prep/heads/embedding.h"

#include "engine/core/allocate.h"
#include "engine/prep/stages.h"

#include <math.h>
#include <sys/param.h>

static const char *load_embedding(struct prep *prep, struct prep_source source, struct error *error)
{
    (void)error;
    int64_t kept_count =
        sentence_settings_of(source.files, source.definition)->kept_dimension_count;
    if (kept_count > 0) {
        prep->kept_width = MIN(prep->width, kept_count);
    }
    if (prep->definition->whole) {
        prep->output_places[prep->output_count++] = 0; /* see MATCHED_EMBEDDING */
    }
    return "embeddings";
}

const struct head embedding_head = {
    .name = "embedding", .reads_vectors = true, .load = load_embedding};

void embedding_scale_to_unit_length(float *vector, size_t count)
{
    double square_sum = 0;
    for (size_t i = 0; i < count; i++) {
        square_sum += (double)vector[i] * vector[i];
    }
    for (size_t i = 0; square_sum > 0 && i < count; i++) {
        vector[i] = (float)(vector[i] / sqrt(square_sum));
    }
}

size_t embedding_shorten(const struct prep *prep, float *vector, size_t wanted_count)
{
    if (wanted_count == 0) {
        return (size_t)prep->kept_width;
    }
    if (wanted_count < (size_t)prep->width) {
        embedding_scale_to_unit_length(vector, wanted_count);
    }
    return wanted_count;
}

static const char *load_sparse(struct prep *prep, struct prep_source source, struct error *error)
{
    (void)error;
    int64_t stated = sentence_settings_of(source.files, source.definition)->max_active_count;
    prep->max_active_count = stated > 0 ? stated : prep->width;
    return "sparse embeddings";
}

const struct head sparse_head = {
    .name = "sparse_embedding",
    .reads_vectors = true,
    .load = load_sparse,
};

/* These bits are in the order of the sizes, with NaN above all. */
static uint32_t magnitude_bits(float number)
{
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits & INT32_MAX;
}

static int64_t count_above(const float *vector, int64_t width, uint32_t bound)
{
    int64_t count = 0;
    for (int64_t i = 0; i < width; i++) {
        count += magnitude_bits(vector[i]) > bound;
    }
    return count;
}

/* The least magnitude that no more than `most_count` of the numbers exceed. */
static uint32_t find_bound(const float *vector, int64_t width, int64_t most_count)
{
    uint32_t low = 0;
    for (uint32_t high = INT32_MAX; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (count_above(vector, width, middle) <= most_count) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

bool embedding_drop_zeros(const struct prep *prep, struct prediction_item *item,
                          struct error *error)
{
    const float *vector = item_floats(item, 0);
    int64_t active_count = count_above(vector, prep->width, 0);
    int64_t count = MIN(active_count, prep->max_active_count);
    uint32_t bound = count < active_count ? find_bound(vector, prep->width, count) : 0;
    const struct tensor layouts[] = {
        [SPARSE_INDICES] = tensor_layout(DTYPE_INT32, SHAPE(count)),
        [SPARSE_VALUES] = tensor_layout(DTYPE_FP32, SHAPE(count)),
    };
    struct bundle *kept = bundle_create(host_memory(), layouts, COUNT_OF(layouts), error);
    if (!kept) {
        return false;
    }
    int32_t *indices = tensor_data(&kept->outputs[SPARSE_INDICES]);
    float *values = tensor_data(&kept->outputs[SPARSE_VALUES]);
    int64_t tie_count = count - count_above(vector, prep->width, bound);
    for (int32_t i = 0; i < prep->width; i++) {
        uint32_t magnitude = magnitude_bits(vector[i]);
        if (magnitude > bound || (magnitude == bound && tie_count-- > 0)) {
            *indices++ = i;
            *values++ = vector[i];
        }
    }
    bundle_release(item->outputs);
    item->outputs = kept;
    return true;
}
