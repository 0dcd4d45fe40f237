#include "tests/fuzz/support/requests.h"

#include "engine/serving/signature_check.h"
#include "tests/fuzz/target.h"

const struct model_signature signatures[SIGNATURE_COUNT] = {
    [TEXT_MODEL] =
        {
            .inputs = {{"ids", DTYPE_INT64, .shape = {2, {-1, -1}}},
                       {"mask", DTYPE_INT64, .shape = {2, {-1, -1}}, .is_optional = true}},
            .input_count = 2,
            .outputs = {{"scores", DTYPE_FP32, .shape = {3, {-1, -1, 2}}, .is_per_token = true}},
            .output_count = 1,
        },
    {
        .inputs = {{"pixels", DTYPE_FP32, .shape = {2, {-1, 3}}},
                   {"flags", DTYPE_BOOL, .shape = {1, {-1}}, .is_optional = true}},
        .input_count = 2,
        .outputs = {{"scores", DTYPE_FP32, .shape = {2, {-1, 2}}},
                    {"classes", DTYPE_INT64, .shape = {1, {-1}}}},
        .output_count = 2,
    },
    {
        .inputs = {{"pixels", DTYPE_FP32, .shape = {2, {-1, 3}}, .accepts_other_shapes = true}},
        .input_count = 1,
        .outputs = {{"scores", DTYPE_FP32, .shape = {2, {-1, 2}}}},
        .output_count = 1,
    },
};

void require_sound(const struct infer_request *request, const struct model_signature *signature)
{
    struct error error;
    for (size_t i = 0; i < signature->input_count; i++) {
        const struct tensor *input = &request->inputs[i];
        REQUIRE(input->buffer || signature->inputs[i].is_optional);
        if (input->buffer) {
            REQUIRE(input->dtype == signature->inputs[i].dtype);
            REQUIRE(signature_check_shape(&signature->inputs[i], &input->shape, &error));
            REQUIRE(tensor_is_contiguous(input));
            REQUIRE(tensor_size_bytes(input) <= input->buffer->size_bytes);
        }
    }
    REQUIRE(request->output_count > 0 && request->output_count <= signature->output_count);
    for (size_t i = 0; i < request->output_count; i++) {
        REQUIRE(request->outputs[i].index < signature->output_count);
    }
}
