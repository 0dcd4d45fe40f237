#include "tests/api/fixtures.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(infer_request, .fini = release_request);

static const float one_two_three[] = {1, 2, 3};

#define BINARY_PIXELS \
    "{'name':'pixels','datatype':'%s','shape':%s,'parameters':{'binary_data_size':%s}}"

Test(infer_request, takes_any_key_order_nulls_and_unknown_keys)
{
    cr_assert(parse("\xef\xbb\xbf {'data':[9],'note':'\\'data\\':[ \\\\','outputs':null,'id':'é',\n"
                    " 'extra':[{'data':[8]}],'parameters':{'timeout':18446744073709551615},\n"
                    " 'inputs':[{'data' : [1,2,3],'parameters':null,'more':{'data':[7]},\n"
                    "            'shape':[1.0,3],'name':'pixels','datatype':'FP32'}]}\r\n"),
              "%s", error.message);
    expect_input(INPUT_PIXELS, one_two_three, sizeof one_two_three);
    cr_expect_null(request.inputs[INPUT_IDS].buffer);
    cr_expect_str_eq(json_string_value(request.id), "é");
    cr_expect_eq(request.output_count, 2);
}

Test(infer_request, gives_the_position_of_bad_json_after_and_inside_data)
{
    const enum error_code code = ERROR_INVALID_ARGUMENT;
    expect_refusal(parse("{'inputs':[{'data':[1,\n2,\n3] ?}]}"), code, "line 3, column 4");
    expect_refusal(parse("{'inputs':[{'data':[1,\n2,3}]}"), code, "line 2, column 4");
    expect_refusal(parse("{'inputs':[{'data':[1,\n2,3"), code, "line 2, column 4");
    expect_refusal(parse_pixels("FP32", "[1,3]", "[1,\n  x,3]"), code, "line 2, column 3");
}

Test(infer_request, refuses_every_truncation_and_survives_every_changed_byte)
{
    char body[] = "{\"id\":\"a\\\"\",\"inputs\":[{\"name\":\"pixels\",\"datatype\":\"FP32\","
                  "\"shape\":[2,3],\"data\":[[1,-2.5e1,\"NaN\"],[4,5,6]]}]}";
    size_t length = strlen(body);
    cr_assert(parse_bytes(body, length, NULL));
    for (size_t i = 0; i < length; i++) {
        cr_expect_not(parse_bytes(body, i, NULL));
        char original = body[i];
        for (int byte = 0; byte < 256; byte++) {
            body[i] = (char)byte;
            if (parse_bytes(body, length, NULL)) {
                cr_expect_eq(tensor_size_bytes(&request.inputs[INPUT_PIXELS]), 6 * sizeof(float));
            } else if (error.code == ERROR_ALLOCATION_FAILED) {
                cr_assert_fail("byte %d at %zu: %s", byte, i, error.message);
            }
        }
        body[i] = original;
    }
    release_request();
    cr_expect_eq(host_memory()->used_bytes, 0);
}

Test(infer_request, says_what_is_missing_or_mistyped)
{
    const enum error_code code = ERROR_INVALID_ARGUMENT;
    expect_refusal(parse_bytes("", 0, NULL), code, "no body");
    expect_refusal(parse("[1,2,3]"), code, "an array under 'inputs'");
    expect_refusal(parse("{'inputs':" PIXELS "}"), code, "must be an array, not an object");
    expect_refusal(parse("{'inputs':[]}"), code, "input 'pixels' is missing");
    expect_refusal(parse("{'inputs':[[1,2,3]]}"), code, "a string under 'name'");
    expect_refusal(parse("{'inputs':[{'name':'x'}]}"), code, "no input 'x'; it has 'pixels'");
    expect_refusal(parse("{'inputs':[" PIXELS "," PIXELS "]}"), code, "twice");
    expect_refusal(parse("{'inputs':[],'inputs':[" PIXELS "]}"), code, "duplicate");
    expect_refusal(parse("{'id':1,'inputs':[" PIXELS "]}"), code, "'id' must be a string");
    expect_refusal(parse_pixels("float", "[1,3]", "[1,2,3]"), code, "takes 'FP32'");
    expect_refusal(parse_pixels("BYTES", "[1,3]", "['a','b','c']"), code, "BYTES");
    expect_refusal(parse_pixels("FP32", "[1.5,3]", "[1,2,3]"), code, "dimension 0");
    expect_refusal(parse_pixels("FP32", "[1,3]", "null"), code, "either");
    expect_refusal(parse_pixels("FP32", "[1,3]", "'AAAA'"), code, "'data' must be an array");
}

Test(infer_request, refuses_shapes_that_are_not_the_models)
{
    static const char *const shapes[] = {
        "[3]", "[1,4]", "[-1,3]", "[]", "[1,1,1,1,1,1,1,1,3]", "[4611686018427387904,3]",
    };
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        expect_refusal(parse_pixels("FP32", shapes[i], "[1,2,3]"), ERROR_INVALID_DIMENSION,
                       "pixels");
    }
    expect_refusal(parse_ids("INT64", "[4294967296,4294967296,1]", "[1]"), ERROR_INVALID_DIMENSION,
                   "ids");
}

Test(infer_request, takes_tensors_with_no_elements)
{
    cr_expect(parse_pixels("FP32", "[0,3]", "[]"), "%s", error.message);
    cr_expect(parse_ids("INT64", "[2,0,3]", "[]"), "%s", error.message);
    cr_expect(parse_ids("INT64", "[2,0,3]", "[[],[]]"), "%s", error.message);
    expect_refusal(parse_ids("INT64", "[2,0,3]", "[[],[],[]]"), ERROR_INVALID_DIMENSION, "nested");
    expect_refusal(parse_pixels("FP32", "[0,3]", "[1]"), ERROR_INVALID_ARGUMENT, "needs 0");
    expect_refusal(parse_ids("INT64", "[65536,0,65536]", "[]"), ERROR_INVALID_DIMENSION,
                   "too large for a tensor with no elements");
}

Test(infer_request, bounds_the_json_outside_data_only)
{
    cr_expect(parse("{'inputs':[{'name':'pixels','datatype':'FP32','shape':[1,3],"
                    "'data':[1,2,%100000d]}]}",
                    3));
    expect_refusal(parse("{'inputs':[" PIXELS "],'extra':[%100000d]}", 3), ERROR_TOO_LARGE,
                   "64 KiB");
    expect_refusal(parse("{'inputs':[" PIXELS "]}%100000s", "x"), ERROR_TOO_LARGE, "64 KiB");
}

Test(infer_request, chooses_outputs_and_their_forms)
{
    cr_assert(parse("{'inputs':[" PIXELS "],'parameters':{'binary_data_output':true},'outputs':["
                    "{'name':'classes'},{'name':'scores','parameters':{'binary_data':false}}]}"));
    cr_assert_eq(request.output_count, 2);
    cr_expect(request.outputs[0].index == 1 && request.outputs[0].is_binary);
    cr_expect(request.outputs[1].index == 0 && !request.outputs[1].is_binary);

    expect_refusal(parse("{'inputs':[" PIXELS "],'outputs':[{'name':'logits'}]}"),
                   ERROR_INVALID_OUTPUT, "it has 'scores', 'classes'");
    expect_refusal(parse("{'inputs':[" PIXELS "],'outputs':[{'name':'scores'},{'name':'scores'}]}"),
                   ERROR_INVALID_ARGUMENT, "twice");
    expect_refusal(
        parse("{'outputs':[{'name':'scores','parameters':{'shared_memory_region':'a'}}]}"),
        ERROR_UNSUPPORTED_OPERATION, "shared_memory_region");
}

Test(infer_request, mixes_binary_and_json_inputs)
{
    static const unsigned char binary[] = {0, 9, 0x00, 0x3c, 0x00, 0x40, 0x00, 0x42};
    cr_assert(parse_with_binary(
                  binary, sizeof binary,
                  "{'inputs':[{'name':'flags','datatype':'BOOL','shape':[2],"
                  "'parameters':{'binary_data_size':2}},"
                  "{'name':'ids','datatype':'INT32','shape':[1,1,1],'data':[5]}," BINARY_PIXELS
                  "]}",
                  "FP16", "[1,3]", "6"),
              "%s", error.message);
    expect_input(INPUT_FLAGS, (bool[]){false, true}, 2);
    expect_input(INPUT_IDS, (int64_t[]){5}, sizeof(int64_t));
    expect_input(INPUT_PIXELS, one_two_three, sizeof one_two_three);
}

static bool parse_binary_pixels(const char *datatype, const char *shape, const char *size)
{
    static const double elements[] = {1, 2, 1e300};
    return parse_with_binary(elements, sizeof elements, "{'inputs':[" BINARY_PIXELS "]}", datatype,
                             shape, size);
}

Test(infer_request, checks_binary_sizes_and_values)
{
    expect_refusal(parse_binary_pixels("FP64", "[1,3]", "24"), ERROR_INVALID_ARGUMENT,
                   "element 2 is 1e+300");
    expect_refusal(parse_binary_pixels("FP32", "[1,3]", "12"), ERROR_INVALID_ARGUMENT,
                   "ends with 12 bytes");
    expect_refusal(parse_binary_pixels("FP32", "[1,3]", "-12"), ERROR_INVALID_ARGUMENT, "-12");
    expect_refusal(parse_binary_pixels("FP32", "[3,3]", "36"), ERROR_BUFFER_TOO_SMALL, "24 bytes");
    cr_expect(error.expected_bytes == 36 && error.actual_bytes == 24);
    expect_refusal(parse_binary_pixels("FP32", "[1000000000000,3]", "24"), ERROR_BUFFER_TOO_SMALL,
                   "needs 3000000000000");
    expect_refusal(parse_bytes("{}", 2, "3"), ERROR_INVALID_ARGUMENT, JSON_LENGTH_HEADER);
    expect_refusal(parse_bytes("{}", 2, "-1"), ERROR_INVALID_ARGUMENT, JSON_LENGTH_HEADER);
}

Test(infer_request, sizes_a_raw_request_by_its_body)
{
    static const float elements[] = {1, 2, 3, 4, 5, 6};
    cr_assert(parse_bytes(elements, sizeof elements, "0"), "%s", error.message);
    cr_expect(shape_equal(&request.inputs[INPUT_PIXELS].shape, &SHAPE(2, 3)));
    expect_input(INPUT_PIXELS, elements, sizeof elements);
    cr_expect(request.output_count == 2 && request.outputs[1].is_binary);

    expect_refusal(parse_bytes(elements, 8, "0"), ERROR_BUFFER_TOO_SMALL, "has 2");
    expect_refusal(parse_bytes(elements, 16, "0"), ERROR_INVALID_ARGUMENT, "has 4");
}

static bool parse_with_parameters(const char *parameters)
{
    return parse("{'inputs':[" PIXELS "],'parameters':%s}", parameters);
}

Test(infer_request, reads_the_timeout_and_the_priority)
{
    cr_assert(parse_with_parameters("{'timeout':2500,'priority':1,'headers':'a','colour':3}"));
    cr_expect_eq(request.timeout_us, 2500);
    cr_expect_eq(request.priority, 1);
    expect_refusal(parse_with_parameters("{'timeout':-1}"), ERROR_INVALID_ARGUMENT,
                   "'timeout' is -1");
    expect_refusal(parse_with_parameters("{'timeout':0.5}"), ERROR_INVALID_ARGUMENT,
                   "'timeout' is 0.5");
    expect_refusal(parse_with_parameters("{'priority':'high'}"), ERROR_INVALID_ARGUMENT,
                   "'priority' must be a number");
}

Test(infer_request, refuses_parameters_that_it_would_not_honour)
{
    cr_expect(
        parse_with_parameters("{'sequence_id':0,'sequence_start':false,'sequence_end':null}"));
    expect_refusal(parse_with_parameters("{'sequence_id':7}"), ERROR_UNSUPPORTED_OPERATION,
                   "'sequence_id'");
    expect_refusal(parse_with_parameters("{'sequence_id':'a'}"), ERROR_UNSUPPORTED_OPERATION,
                   "'sequence_id'");
    expect_refusal(parse_with_parameters("{'sequence_end':true}"), ERROR_UNSUPPORTED_OPERATION,
                   "'sequence_end'");
    expect_refusal(parse_with_parameters("{'triton_x':1}"), ERROR_INVALID_ARGUMENT, "reserved");
    expect_refusal(parse_with_parameters("{'classification':1}"), ERROR_INVALID_ARGUMENT,
                   "an item of 'outputs'");
}

/* The copy into a GPU's staging is then the only one that the host makes. */
Test(infer_request, a_binary_tensor_stays_in_the_body)
{
    const char head[128] =
        "{\"inputs\":[{\"name\":\"pixels\",\"datatype\":\"FP32\",\"shape\":[100,3],"
        "\"parameters\":{\"binary_data_size\":1200}}]}";
    struct buffer *holder = BUFFER_CREATE(host_memory(), sizeof head + 1200, "a body", &error);
    cr_assert_not_null(holder);
    memset(holder->data, ' ', holder->size_bytes);
    memcpy(holder->data, head, strlen(head));
    struct infer_body body = {holder->data, holder->size_bytes, sizeof head, holder};
    cr_assert(infer_request_parse(&request, &body, &test_signature, &error), "%s", error.message);
    cr_expect_eq(tensor_data(&request.inputs[0]), (char *)holder->data + sizeof head);
    buffer_release(holder);
}
