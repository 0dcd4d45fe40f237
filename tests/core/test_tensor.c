#include "engine/core/allocate.h"
#include "engine/core/tensor.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

Test(tensor, layouts_are_checked_against_their_storage)
{
    const struct {
        struct tensor tensor;
        bool fits;
    } cases[] = {
        {{.shape = SHAPE(2, 3), .strides = {3, 1}}, true},
        {{.shape = SHAPE(2, 3), .strides = {3, 1}, .offset = 1}, false},
        {{.shape = SHAPE(1000, 6), .strides = {0, 1}}, true},
        {{.shape = SHAPE(0, 3), .strides = {3, 1}, .offset = 6}, true},
        {{.shape = SHAPE(2), .strides = {-1}, .offset = 1}, false},
        {{.shape = SHAPE(2), .strides = {1}, .offset = -1}, false},
        {{.shape = SHAPE(-2), .strides = {1}}, false},
        {{.shape = SHAPE(5), .strides = {INT64_C(1) << 62}}, false},
        {{.shape = SHAPE(2), .strides = {1}, .offset = INT64_MAX}, false},
        {{.shape = SHAPE(INT64_C(1) << 32, INT64_C(1) << 32)}, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error = {0};
        cr_expect_eq(tensor_check_layout(&cases[i].tensor, 6, &error), cases[i].fits, "%zu", i);
        cr_expect_eq(error.code, cases[i].fits ? ERROR_NONE : ERROR_INVALID_LAYOUT);
    }
}

Test(tensor, a_transposed_half_tensor_becomes_dense_fp32)
{
    /* As torch.tensor([1, -2.5, 65504, 2**-24, inf, 0]).half() holds them. */
    const uint16_t halves[] = {0x3c00, 0xc100, 0x7bff, 0x0001, 0x7c00, 0x0000};
    const float transposed[] = {1, 0x1p-24F, -2.5F, INFINITY, 65504, 0};
    struct error error;
    struct tensor source;
    cr_assert(TENSOR_CREATE(&source, DTYPE_FP16, SHAPE(3, 2), "a test", &error));
    memcpy(tensor_data(&source), halves, sizeof halves);
    source.strides[0] = 1;
    source.strides[1] = 3;

    struct tensor dense;
    cr_assert(tensor_to_dense_fp32(&source, &dense, &error));
    for (size_t i = 0; i < COUNT_OF(transposed); i++) {
        cr_expect_eq(((float *)tensor_data(&dense))[i], transposed[i]);
    }
    tensor_release(&dense);
    tensor_release(&source);
}

Test(tensor, an_overflowing_shape_allocates_nothing)
{
    struct error error;
    struct tensor tensor;
    cr_assert_not(TENSOR_CREATE(&tensor, DTYPE_FP32, SHAPE(INT64_MAX, 2), "a test", &error));
    cr_assert_eq(error.code, ERROR_INVALID_DIMENSION);
}

/* Each value comes back as itself, and a tie between neighbours goes to the even one. */
Test(tensor, every_16_bit_float_is_written_as_the_nearest)
{
    for (enum dtype dtype = DTYPE_FP16; dtype <= DTYPE_BF16; dtype++) {
        uint16_t infinity = dtype == DTYPE_FP16 ? 0x7c00 : 0x7f80;
        int wrong_count = 0;
        for (uint16_t bits = 0; bits < infinity; bits++) {
            uint16_t next = bits + 1;
            double value = dtype_read_double(dtype, &bits);
            double above = next < infinity
                               ? dtype_read_double(dtype, &next)
                               : 2 * value - dtype_read_double(dtype, &(uint16_t){bits - 1});
            float tie = (float)((value + above) / 2);
            uint16_t written[4];
            dtype_write_float(dtype, &written[0], (float)-value);
            dtype_write_float(dtype, &written[1], nextafterf(tie, 0));
            dtype_write_float(dtype, &written[2], tie);
            dtype_write_float(dtype, &written[3], nextafterf(tie, INFINITY));
            wrong_count += written[0] != (bits | 0x8000) || written[1] != bits ||
                           written[2] != (next & ~1) || written[3] != next;
        }
        cr_expect_eq(wrong_count, 0, "%s", dtype_name(dtype));
        cr_expect(isnan(dtype_round_float(dtype, NAN)));
    }
}
