/* Runs one check of a kernel in every variant:
 *
 *     while (next_variant()) { make tensors, launch, and compare }
 *
 * For each element type, that is once in each order of warps, and then once for each tensor with
 * that tensor alone off 16-byte alignment. Each tensor ends where its own allocation does. All that
 * is made here lasts until the next variant, and each function fails the test on an error. */
#pragma once

#include "engine/graph/ops/op_table.h"
#include "kernels/cuda/cuda_kernels.h"

#include <criterion/criterion.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define ASSERT_LAUNCHED(call) cr_assert_eq((call), cudaSuccess, "%s", variant_name())

bool next_variant(void);
bool variant_is_aligned(void);
struct launch variant_launch(void);
const char *variant_name(void);

/* Dense elements of one type, and the same values in FP32 for the reference. */
struct operand {
    struct tensor host;
    enum element_type type;
    char *data;
};

/* Spread evenly from -magnitude to magnitude. */
struct operand random_operand(struct shape shape, float magnitude);
struct operand random_operand_of(enum element_type type, struct shape shape, float magnitude);

/* For an output: all a value that no test expects. */
struct operand blank_operand(struct shape shape);

/* Rounds the value to the operand's type. */
void set_element(const struct operand *operand, int64_t index, float value);
float get_element(const struct operand *operand, int64_t index);
void *element_address(const struct operand *operand, int64_t index);

struct tensor integer_vector(const int64_t *values, int64_t count);

/* The reference's output, for `input_count` inputs. */
struct tensor evaluate(enum op_kind op, union op_args args, size_t input_count,
                       const struct tensor *const *inputs);

#define EVALUATE(op, args, ...)                                                \
    evaluate((op), (args), COUNT_OF(((const struct tensor *[]){__VA_ARGS__})), \
             (const struct tensor *[]){__VA_ARGS__})

/* Compares in memory order. Each element must be within its type's rounding of an fp32-accurate
 * result, and NaNs and infinities must be the same. */
void assert_close(const struct operand *actual, const struct tensor *expected);

/* The same for a weighted mean of numbers up to 1, whose weights were rounded to the type. */
void assert_close_mean(const struct operand *actual, const struct tensor *expected);

/* The kernel last launched has this in its name. */
void assert_kernel_was(const char *name);
