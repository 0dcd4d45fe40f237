#include "engine/serving/check/comparison.h"

#include <math.h>

void difference_add(struct difference *difference, double actual, double expected)
{
    difference->count++;
    if (isfinite(actual) && isfinite(expected)) {
        difference->squared_error += (actual - expected) * (actual - expected);
        difference->squared_norm += expected * expected;
    } else if (actual != expected && !(isnan(actual) && isnan(expected))) {
        difference->squared_error = INFINITY;
    }
}

static bool is_dense_fp32(const struct tensor *tensor)
{
    return tensor->dtype == DTYPE_FP32 && tensor_is_contiguous(tensor);
}

struct difference difference_of(const struct tensor *actual, const struct tensor *expected)
{
    struct difference difference = {0};
    int64_t count = shape_element_count(&expected->shape);
    if (!shape_equal(&actual->shape, &expected->shape)) {
        difference.squared_error = INFINITY;
    } else if (count > 0 && is_dense_fp32(actual) && is_dense_fp32(expected)) {
        const float *actual_values = tensor_data(actual);
        const float *expected_values = tensor_data(expected);
        for (int64_t i = 0; i < count; i++) {
            difference_add(&difference, actual_values[i], expected_values[i]);
        }
    } else if (count > 0) {
        int64_t index[MAX_RANK] = {0};
        do {
            difference_add(&difference,
                           dtype_read_double(actual->dtype, tensor_element(actual, index)),
                           dtype_read_double(expected->dtype, tensor_element(expected, index)));
        } while (shape_next_index(&expected->shape, index));
    }
    return difference;
}

double difference_error(struct difference difference, double typical_square)
{
    double squared_norm = fmax(difference.squared_norm, typical_square * (double)difference.count);
    return difference.squared_error == 0 ? 0 : sqrt(difference.squared_error / squared_norm);
}
