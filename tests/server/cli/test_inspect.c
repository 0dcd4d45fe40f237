#include "tests/server/harness/client.h"
#include "tests/server/harness/program.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(inspect, .fini = scratch_remove);

#define SAMPLE(name) (SOURCE_DIR "/tests/data/checkpoints/" name)

/* Lasts until the next call. */
static const json_t *output_json(const struct outcome *outcome, int status)
{
    static json_t *document;
    json_decref(document);
    cr_assert_eq(outcome->status, status, "%s%s", outcome->output, outcome->errors);
    document = json_loads(outcome->output, JSON_REJECT_DUPLICATES, NULL);
    cr_assert_not_null(document, "%s", outcome->output);
    return document;
}

/* A copy of a legacy file, which has no checksum, with some bytes replaced by as many others. */
static struct path patched_checkpoint(const char *old_bytes, const char *new_bytes)
{
    size_t size_bytes;
    char *content = read_file(SAMPLE("legacy_views.pth"), &size_bytes);
    size_t length = strlen(old_bytes);
    char *place = memmem(content, size_bytes, old_bytes, length);
    cr_assert(place && length == strlen(new_bytes));
    memmove(place, new_bytes, length); /* NOLINT(clang-analyzer-core.NonNullParamChecker) */
    struct path path = scratch_path("patched.pth");
    write_file(path.text, content, size_bytes);
    free(content);
    return path;
}

Test(inspect, shows_the_model_that_would_be_served)
{
    const json_t *model =
        json_object_get(output_json(RUN("inspect", DIGITS_FOLDER, "--json"), 0), "model");
    cr_expect_str_eq(text_at(model, "name"), "digits");
    expect_json(json_object_get(model, "inputs"),
                "[{'name': 'input', 'datatype': 'FP32', 'shape': [-1, 1, 8, 8]}]");
    expect_json(json_object_get(model, "label_count"), "10");

    const struct outcome *outcome = RUN("inspect", DIGITS_FOLDER);
    cr_expect_eq(outcome->status, 0);
    expect_contains(outcome->output, "[32, 16, 3, 3]");
    expect_contains(outcome->output, "Output:  output FP32 [-1, 10]\nLabels:  10\n");
}

Test(inspect, lists_tensors_as_pytorch_sees_them_when_there_is_no_model)
{
    const json_t *document =
        output_json(RUN("inspect", "--json", "--stats", SAMPLE("views.pt")), 0);
    json_t *expected = json_load_file(SAMPLE("views.pt.expected.json"), 0, NULL);
    const json_t *wanted_tensors = json_object_get(expected, "tensors");
    const json_t *tensors = json_object_get(document, "tensors");
    cr_assert_eq(json_array_size(tensors), 5);
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const char *key;
        json_t *wanted;
        json_object_foreach(json_array_get(wanted_tensors, i), key, wanted)
        {
            const json_t *actual = json_object_get(json_array_get(tensors, i), key);
            bool is_close = json_is_real(wanted) &&
                            fabs(json_number_value(actual) - json_number_value(wanted)) < 1e-9;
            cr_expect(is_close || json_equal(actual, wanted), "%s of tensor %zu", key, i);
        }
    }
    json_decref(expected);
    cr_expect_str_not_empty(text_at(json_object_get(document, "model"), "code"));
    expect_contains(RUN("inspect", SAMPLE("views.pt"))->output, "No model can be served: ");
}

Test(inspect, lists_tensors_when_a_side_file_is_bad)
{
    const struct {
        const char *file_name, *content, *words;
    } faults[] = {
        {"brine.json", "{\"weights\": ", "brine.json is not valid JSON"},
        {"brine.json", "{\"heads\": 2}", "unknown key \"heads\""},
        {"brine.json", "{\"weights\": \"../other.pt\"}", "not a path"},
        {"config.json", "[]", "config.json must hold a JSON object"},
        {"labels.txt", "caf\xE9", "labels.txt: it is not UTF-8"},
    };
    cr_assert_eq(symlink(SAMPLE("views.pt"), scratch_path("model/model.pt").text), 0);
    struct path folder = scratch_path("model");
    for (size_t i = 0; i < sizeof faults / sizeof faults[0]; i++) {
        struct path file = scratch_path("model/%s", faults[i].file_name);
        write_text(file.text, faults[i].content);
        const json_t *document = output_json(RUN("inspect", folder.text, "--json"), 0);
        cr_expect_eq(json_array_size(json_object_get(document, "tensors")), 5);
        expect_error_object(json_object_get(document, "model"), "invalid_argument",
                            faults[i].words);
        cr_assert_eq(unlink(file.text), 0);
    }
}

Test(inspect, statistics_stay_json_with_nan_and_infinity)
{
    static const char header[] =
        "{\"w\":{\"dtype\":\"F32\",\"shape\":[3],\"data_offsets\":[0,12]}}";
    static const float values[] = {NAN, -2, INFINITY};
    const uint64_t header_bytes = strlen(header);
    char content[256];
    char *end = mempcpy(content, &header_bytes, sizeof header_bytes);
    end = mempcpy(stpcpy(end, header), values, sizeof values);
    struct path path = scratch_path("w.safetensors");
    write_file(path.text, content, (size_t)(end - content));

    const json_t *document = output_json(RUN("inspect", path.text, "--json", "--stats"), 0);
    expect_json(json_object_get(document, "tensors"),
                "[{'name': 'w', 'dtype': 'FP32', 'shape': [3], 'stride': [1], 'offset': 0,"
                "  'path': 'w.safetensors', 'storage_size': 3, 'sum': 'NaN', 'min': -2.0,"
                "  'max': 'Infinity', 'nan_count': 1, 'first': ['NaN', -2.0, 'Infinity']}]");
    expect_contains(RUN("inspect", path.text, "--stats")->output, "-2   inf  1    nan -2 inf\n");
}

Test(inspect, names_from_the_file_stay_text)
{
    struct path path = patched_checkpoint("column", "\x1b[2J\n\xff");
    const struct outcome *outcome = RUN("inspect", path.text);
    expect_contains(outcome->output, "\\u001b[2J\\u000a\\xff");
    cr_expect_null(strchr(outcome->output, '\x1b'));
    const json_t *tensors =
        json_object_get(output_json(RUN("inspect", path.text, "--json"), 0), "tensors");
    cr_expect_str_eq(text_at(json_array_get(tensors, 3), "name"), "\x1b[2J\n\uFFFD");
}

static void expect_refusal(const char *path, const char *code, const char *words)
{
    expect_error_object(output_json(RUN("inspect", path, "--json"), 1), code, words);
}

Test(inspect, failures_are_error_objects)
{
    expect_refusal(SAMPLE("lfs_pointer.bin"), "invalid_checkpoint", "LFS");
    expect_refusal(SAMPLE("complex.pt"), "unsupported_operation", "complex");
    expect_refusal(patched_checkpoint("QK\x20K", "QK\x21K").text, "invalid_layout", "offset 33");
    expect_error_object(output_json(RUN("inspect", "--what", "--json"), 2), "invalid_argument",
                        "--what");
    expect_error_object(
        output_json(RUN("inspect", DIGITS_FOLDER, "--json", "--memory-limit=1K"), 1),
        "allocation_failed", "1 KiB");

    cr_assert_eq(symlink(DIGITS_FOLDER, scratch_path("models/one").text), 0);
    cr_assert_eq(symlink(DIGITS_FOLDER, scratch_path("models/two").text), 0);
    expect_refusal(scratch_path("models").text, "invalid_argument", "2 models");
}

Test(inspect, the_lines_that_export_a_model_can_be_copied)
{
    const char *lines = "\n\npython3 -c '\nimport ";
    expect_contains(RUN("inspect", SAMPLE("whole_custom_module.pt"))->output, lines);
    expect_contains(RUN("serve", "--port", "0", SAMPLE("whole_custom_module.pt"))->errors, lines);
}

Test(inspect, an_exported_program_shows_its_tensors_and_its_model)
{
    const char *output =
        RUN("inspect", SOURCE_DIR "/tests/data/models/served/exported_torch_2_10/model.pt2")
            ->output;
    expect_contains(output, "model/data/weights/weight_0");
    expect_contains(output, "exported program (PyTorch 2.10.0)");
    expect_contains(output, "Input:   mask BOOL [-1, -1]");
}
