/* The v1 protocol. */
#include "engine/checkpoint/checkpoint.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/program.h"
#include "tests/support/compare.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#define MODELS SOURCE_DIR "/tests/data/models/"

enum {
    MAX_COMPARED_COUNT = 256
};

/* Takes the request. Returns the member of the reply under `key`. */
static const json_t *predict(const char *path, json_t *request, const char *key)
{
    char *body = json_dumps(request, 0);
    const struct response *response = FETCH(.path = path, .body = body);
    cr_assert_eq(response->status, 200, "%s", response->body);
    cr_expect_eq(json_object_size(response->json), 1);
    free(body);
    json_decref(request);
    return json_object_get(response->json, key);
}

/* Adds nested numbers to `values`, and returns the new count. */
static size_t flatten(const json_t *nested, float *values, size_t count)
{
    if (json_is_number(nested)) {
        cr_assert_lt(count, MAX_COMPARED_COUNT);
        values[count++] = (float)json_number_value(nested);
    }
    for (size_t i = 0; i < json_array_size(nested); i++) {
        count = flatten(json_array_get(nested, i), values, count);
    }
    return count;
}

static json_t *digit_rows(size_t count)
{
    const float *pixels = digit_pixels(1);
    json_t *row = json_array();
    for (size_t i = 0; i < DIGIT_PIXEL_COUNT; i++) {
        json_array_append_new(row, json_real(pixels[i]));
    }
    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append(rows, row);
    }
    json_decref(row);
    return rows;
}

static void expect_digit_rows(const json_t *rows, size_t count)
{
    cr_assert_eq(json_array_size(rows), count);
    for (size_t i = 0; i < count; i++) {
        float scores[MAX_COMPARED_COUNT];
        cr_assert_eq(flatten(json_array_get(rows, i), scores, 0), DIGIT_CLASS_COUNT);
        expect_digit_scores(scores);
    }
}

Test(predict, answers_instances_and_inputs)
{
    SERVE(DIGITS_FOLDER);
    for (size_t count = 1; count <= 1000; count *= 1000) {
        json_t *request = json_pack("{s:o}", "instances", digit_rows(count));
        expect_digit_rows(predict("/v1/models/digits:predict", request, "predictions"), count);
    }
    json_t *request = json_pack("{s:{s:o}}", "inputs", "input", digit_rows(2));
    expect_digit_rows(predict("/v1/models/digits/versions/1:predict", request, "outputs"), 2);
    server_stop();
}

Test(predict, lists_models_and_refuses_other_routes)
{
    SERVE(DIGITS_FOLDER);
    expect_json(FETCH(.path = "/")->json, "{'status': 'alive'}");
    expect_json(json_object_get(FETCH(.path = "/v1/models")->json, "models"), "['digits']");
    const json_t *model = FETCH(.path = "/v1/models/digits")->json;
    cr_expect_str_eq(text_at(model, "name"), "digits");
    expect_json(json_object_get(model, "ready"), "true");
    expect_error(FETCH(.path = "/v1/models/cats:predict", .body = "{}"), 404, "not_found",
                 "'cats'");
    expect_error(FETCH(.path = "/v1/models/digits:predict"), 405, "method_not_allowed", "POST");
    expect_error(FETCH(.path = "/v1/models/digits:predict", .body = "{\"instances\": [[1, 2]]}"),
                 400, "invalid_dimension", "expected [-1, 1, 8, 8], got [1, 2]");
    server_stop();
}

Test(predict, an_output_without_a_row_for_each_instance_is_refused)
{
    SERVE("mlp=" MODELS "served/sequential_mlp");
    const char *body = "{\"instances\": [1, 2, 3, 4, 5, 6]}";
    expect_error(FETCH(.path = "/v1/models/mlp:predict", .body = body), 400, "invalid_argument",
                 "not a row for each of 6 instances");
    server_stop();
}

/* One row of a tensor in PyTorch's recorded run of a padded batch. */
static const void *recorded_row(const struct checkpoint *recorded, const char *name, int64_t row)
{
    for (size_t i = 0; i < recorded->tensor_count; i++) {
        if (strcmp(recorded->tensors[i].name, name) == 0) {
            return tensor_element(&recorded->tensors[i].tensor, (int64_t[]){row, 0, 0});
        }
    }
    cr_assert_fail("no tensor %s", name);
    return NULL;
}

static json_t *tokens(const int64_t *values, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(array, json_integer(values[i]));
    }
    return array;
}

static void expect_values(const json_t *nested, const float *expected, size_t count)
{
    float actual[MAX_COMPARED_COUNT];
    cr_assert_eq(flatten(nested, actual, 0), count);
    cr_expect_leq(relative_l2_error(actual, expected, count), FP32_TOLERANCE);
}

Test(predict, rows_of_different_lengths_answer_as_pytorchs_padded_batch)
{
    enum {
        ROW_COUNT = 2,
        HIDDEN_SIZE = 16
    };
    static const size_t token_counts[ROW_COUNT] = {7, 4}; /* as in the recorded mask */
    struct error error;
    struct checkpoint *recorded = checkpoint_open(MODELS "expected/bert_bare.safetensors", &error);
    cr_assert_not_null(recorded, "%s", error.message);
    json_t *instances = json_array();
    for (int row = 0; row < ROW_COUNT; row++) {
        json_t *ids = tokens(recorded_row(recorded, "1.input.input_ids", row), token_counts[row]);
        json_t *types =
            tokens(recorded_row(recorded, "1.input.token_type_ids", row), token_counts[row]);
        json_array_append_new(instances,
                              json_pack("{s:o, s:o}", "input_ids", ids, "token_type_ids", types));
    }

    SERVE("bert=" MODELS "served/bert_bare");
    for (int is_by_row = 0; is_by_row <= 1; is_by_row++) {
        json_t *request = json_pack("{s:O}", is_by_row ? "instances" : "inputs", instances);
        const json_t *reply =
            predict("/v1/models/bert:predict", request, is_by_row ? "predictions" : "outputs");
        for (int row = 0; row < ROW_COUNT; row++) {
            const json_t *named = is_by_row ? json_array_get(reply, row) : reply;
            const json_t *states = json_object_get(named, "last_hidden_state");
            const json_t *pooled = json_object_get(named, "pooler_output");
            expect_values(is_by_row ? states : json_array_get(states, row),
                          recorded_row(recorded, "1.output.last_hidden_state", row),
                          token_counts[row] * HIDDEN_SIZE);
            expect_values(is_by_row ? pooled : json_array_get(pooled, row),
                          recorded_row(recorded, "1.output.pooler_output", row), HIDDEN_SIZE);
        }
    }
    server_stop();
    json_decref(instances);
    checkpoint_destroy(recorded);
}
