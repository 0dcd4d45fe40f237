#include "engine/import/weights.h"

#include "engine/checkpoint/named.h"

#include <stdlib.h>
#include <string.h>

bool weights_index(struct weights *weights, const struct checkpoint *checkpoint,
                   struct region *region, struct error *error)
{
    *weights = (struct weights){
        .items = REGION_NEW(region, struct weight, checkpoint->tensor_count, error),
        .count = checkpoint->tensor_count,
    };
    if (!weights->items) {
        return false;
    }
    for (size_t i = 0; i < weights->count; i++) {
        weights->items[i].name = checkpoint->tensors[i].name;
        weights->items[i].tensor = &checkpoint->tensors[i].tensor;
        weights->items[i].saved_dtype = checkpoint->tensors[i].saved_dtype;
    }
    weights_sort(weights);
    return true;
}

void weights_sort(struct weights *weights)
{
    qsort(weights->items, weights->count, sizeof *weights->items, compare_named);
}

const char *weights_name_at(const struct weights *weights, size_t index)
{
    return weights->items[index].name + weights->prefix_length;
}

/* Counts the names that sort before the prefix, and optionally those that begin with it. */
static size_t count_before(const struct weights *weights, const char *prefix, size_t length,
                           bool counts_matches)
{
    size_t low = 0;
    size_t high = weights->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = strncmp(weights_name_at(weights, middle), prefix, length);
        if (order < 0 || (order == 0 && counts_matches)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

struct weights weights_under(const struct weights *weights, const char *prefix, size_t length)
{
    size_t first = count_before(weights, prefix, length, false);
    size_t end = count_before(weights, prefix, length, true);
    return (struct weights){weights->items + first, end - first, weights->prefix_length + length};
}

struct weight *weights_find(const struct weights *weights, const char *name)
{
    struct weights matches = weights_under(weights, name, strlen(name) + 1);
    return matches.count ? matches.items : NULL;
}
