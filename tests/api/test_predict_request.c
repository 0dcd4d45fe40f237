#include "tests/api/fixtures.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(predict_request, .fini = release_request);

static const struct model_signature text_signature = {
    .inputs =
        {
            {"input_ids", DTYPE_INT64, .shape = {2, {-1, -1}}},
            {"attention_mask", DTYPE_INT64, .shape = {2, {-1, -1}}, .is_optional = true},
        },
    .input_count = 2,
};

static const struct model_signature image_signature = {
    .inputs =
        {
            {"image", DTYPE_FP32, .shape = {4, {-1, 1, 2, 3}}},
            {"scale", DTYPE_FP32, .is_optional = true},
        },
    .input_count = 2,
};

static bool parse_rows(const char *text)
{
    return parse_v1(&test_signature, false, text);
}

static bool parse_tokens(const char *text)
{
    return parse_v1(&text_signature, true, text);
}

static void expect_shape(size_t input, const char *expected)
{
    cr_expect_str_eq(shape_text(&request.inputs[input].shape).text, expected);
}

Test(predict_request, takes_rows_and_columns)
{
    static const char *const bodies[] = {
        "{'instances':[[1,2,3],[4,5e-1,'Infinity']]}",
        "\xef\xbb\xbf{'a':{'instances':['}']},\r\n'instances' : [ [1,2,3] ,\t[4,0.5,Infinity] ] }",
        "{'instances':[{'pixels':[1,2,3]},{'pix\\u0065ls':[4,0.5,Infinity]}],'inputs':null}",
        "{'signature_name':'inputs','inputs':[[1,2,3],[4,0.5,Infinity]]}",
        "{'inputs':{'pixels':[[1,2,3],[4,0.5,Infinity]]}}",
    };
    static const float expected[] = {1, 2, 3, 4, 0.5F, INFINITY};
    for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
        cr_assert(parse_rows(bodies[i]), "%s: %s", bodies[i], error.message);
        expect_input(INPUT_PIXELS, expected, sizeof expected);
        expect_shape(INPUT_PIXELS, "[2, 3]");
        cr_expect_eq(request.reply_form, i < 3 ? REPLY_PREDICTIONS : REPLY_OUTPUTS);
    }
}

Test(predict_request, gives_each_input_the_models_dtype)
{
    cr_assert(parse_rows("{'parameters':{'priority':1},'instances':["
                         "{'flags':true,'ids':[[9007199254740993]],'pixels':[1,2,3]},"
                         "{'pixels':[1,2,3],'ids':[[-2.0]],'flags':false}]}"),
              "%s", error.message);
    expect_input(INPUT_IDS, (int64_t[]){9007199254740993, -2}, 2 * sizeof(int64_t));
    expect_input(INPUT_FLAGS, (bool[]){true, false}, 2);
    cr_expect_eq(request.priority, 1);
}

Test(predict_request, a_row_may_merge_dimensions_but_not_reorder_them)
{
    cr_assert(parse_v1(&image_signature, false, "{'inputs':{'image':[[1,2,3,4,5,6]],'scale':2}}"));
    expect_shape(0, "[1, 1, 2, 3]");
    expect_shape(1, "[]");
    cr_assert(parse_v1(&image_signature, false, "{'instances':[[[1,2,3],[4,5,6]]]}"));
    expect_shape(0, "[1, 1, 2, 3]");
    expect_refusal(parse_v1(&image_signature, false, "{'instances':[[[1,2],[3,4],[5,6]]]}"),
                   ERROR_INVALID_DIMENSION, "expected [-1, 1, 2, 3], got [1, 3, 2]");
    expect_refusal(parse_v1(&image_signature, false, "{'instances':[[1,2]]}"),
                   ERROR_INVALID_DIMENSION, "got [1, 2]");
}

Test(predict_request, refusals_name_their_cause)
{
    static const struct {
        const char *body;
        enum error_code code;
        const char *words;
    } cases[] = {
        {"[[1,2,3]]", ERROR_INVALID_ARGUMENT, "either 'instances' or 'inputs'"},
        {"{'instances':[1],'inputs':[1]}", ERROR_INVALID_ARGUMENT, "either 'instances' or"},
        {"{'instances':[1],'instances':[1]}", ERROR_INVALID_ARGUMENT, "duplicate"},
        {"{'\\u0069nstances':[1]}", ERROR_INVALID_ARGUMENT, "without escapes"},
        {"{'instances':{}}", ERROR_INVALID_ARGUMENT, "must be an array"},
        {"{'instances':[]}", ERROR_INVALID_DIMENSION, "no rows"},
        {"{'instances':[[]]}", ERROR_INVALID_DIMENSION, "expected [-1, 3], got [1, 0]"},
        {"{'instances':[[1,2,3],[1,2]]}", ERROR_INVALID_DIMENSION,
         "row 1 of input 'pixels': its shape is [2], but the rows before it have [3]"},
        {"{'instances':[[[1],[2,3]]]}", ERROR_INVALID_DIMENSION, "differ in length"},
        {"{'instances':[1,2,3]}", ERROR_INVALID_DIMENSION, "expected [-1, 3], got [3]"},
        {"{'instances':[[[[[[[[[1]]]]]]]]]}", ERROR_INVALID_DIMENSION, "more than 8 deep"},
        {"{'instances':[[1,2,3]\n[1,2,3]]}", ERROR_INVALID_ARGUMENT, "line 2, column 1"},
        {"{'instances':[[1,2,3],]}", ERROR_INVALID_ARGUMENT, "expected a number"},
        {"{'instances':['a cat']}", ERROR_INVALID_ARGUMENT, "expected a number"},
        {"{'instances':[[1,2,1e39]]}", ERROR_INVALID_ARGUMENT, "FP32 cannot hold"},
        {"{'instances':[{'b64':'AA=='}]}", ERROR_INVALID_ARGUMENT, "no input 'b64'; it has"},
        {"{'instances':[{'\\x':1}]}", ERROR_INVALID_ARGUMENT, "invalid escape"},
        {"{'instances':[{}]}", ERROR_INVALID_ARGUMENT, "expected an input's name"},
        {"{'instances':[{'flags':true}]}", ERROR_INVALID_ARGUMENT, "'pixels' is missing"},
        {"{'instances':[{'flags':true,'flags':true}]}", ERROR_INVALID_ARGUMENT, "twice"},
        {"{'instances':[[1,2,3],{'pixels':[1,2,3],'flags':true}]}", ERROR_INVALID_ARGUMENT,
         "do not all have input 'flags'"},
        {"{'inputs':{'pixels':[[1,2,3]],'ids':[[[1.5]]]}}", ERROR_INVALID_ARGUMENT,
         "INT64 cannot hold"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        expect_refusal(parse_rows(cases[i].body), cases[i].code, cases[i].words);
    }
}

Test(predict_request, a_body_cut_anywhere_is_refused)
{
    char body[] = "{'a':['\\''],'instances':[{'pixels':[1,2,3],'flags':true}]}";
    cr_assert(parse_rows(body), "%s", error.message);
    for (size_t length = strlen(body) - 1; length > 0; length--) {
        body[length] = '\0';
        expect_refusal(parse_rows(body), ERROR_INVALID_ARGUMENT, "bad JSON");
    }
}

static void expect_tokens(size_t input, const int64_t expected[6])
{
    expect_shape(input, "[2, 3]");
    cr_expect_arr_eq(tensor_data(&request.inputs[input]), expected, 6 * sizeof *expected);
}

Test(predict_request, rows_of_tokens_are_padded_and_masked)
{
    cr_assert(parse_tokens("{'instances':[[7],[8,0,9]]}"), "%s", error.message);
    expect_tokens(TEXT_INPUT_IDS, (int64_t[]){7, 0, 0, 8, 0, 9});
    expect_tokens(TEXT_ATTENTION_MASK, (int64_t[]){1, 0, 0, 1, 1, 1});
    cr_assert(
        parse_tokens("{'inputs':{'attention_mask':[[1,0,1],[1]],'input_ids':[[7,8,9],[5]]}}"));
    expect_tokens(TEXT_ATTENTION_MASK, (int64_t[]){1, 0, 1, 1, 0, 0});
    expect_refusal(
        parse_tokens("{'inputs':{'input_ids':[[7,8],[5,6]],'attention_mask':[[1,1],[1]]}}"),
        ERROR_INVALID_DIMENSION, "it has 1 tokens, but that row of another input has 2");
}

Test(predict_request, padding_is_bounded)
{
    char *body;
    size_t length;
    FILE *stream = open_memstream(&body, &length);
    fputs("{'instances':[[1", stream);
    for (int i = 0; i < 4000; i++) {
        fputs(i < 2000 ? ",1" : "],[1", stream);
    }
    fputs("]]}", stream);
    fclose(stream);
    expect_refusal(parse_tokens(body), ERROR_TOO_LARGE, "[2001, 2001]");
    cr_expect_eq(host_memory()->used_bytes, 0);
    free(body);
}
