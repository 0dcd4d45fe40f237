#include "tests/faults/subject.h"

#include "api/wire/json_value.h"
#include "tests/faults/sweep.h"
#include "tests/server/harness/client.h"
#include "tests/serving/rig.h"
#include "tests/support/compare.h"
#include "tests/support/zip_edit.h"

#include <stdio.h>
#include <string.h>
#include <zip.h>

#define TUNED_PREFIX "lora_"

static struct subject current;

static void read_numbers(const json_t *array, float *values)
{
    cr_assert_leq(json_array_size(array), MAX_ANSWER_COUNT);
    for (size_t i = 0; i < json_array_size(array); i++) {
        values[i] = (float)json_number_value(json_array_get(array, i));
    }
}

static json_t *put_digits(void)
{
    const char *const file_names[] = {"model.pt", "brine.json", "labels.txt"};
    for (size_t i = 0; i < sizeof file_names / sizeof *file_names; i++) {
        copy_file(source_path("examples/digits/%s", file_names[i]).text,
                  scratch_path("models/m/%s", file_names[i]).text);
    }
    json_t *answer = json_load_file(source_path("examples/digits_expected.json").text, 0, NULL);
    current.answer_count = json_array_size(json_object_get(answer, "output"));
    read_numbers(json_object_get(answer, "output"), current.answer);
    json_decref(answer);
    return json_load_file(source_path("examples/digits_request.json").text, 0, NULL);
}

static void deflate_entries(struct path path)
{
    zip_t *zip = zip_open(path.text, 0, NULL);
    cr_assert_not_null(zip);
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip, 0); i++) {
        cr_assert_eq(zip_set_file_compression(zip, i, ZIP_CM_DEFLATE, 0), 0);
    }
    cr_assert_eq(zip_close(zip), 0);
}

static void lay_out_for_triton(void)
{
    struct path weights = scratch_path("models/m/model.pt");
    cr_assert_eq(rename(weights.text, scratch_path("models/m/1/model.pt").text), 0);
    write_text(scratch_path("models/m/brine.json").text,
               "{\"traffic\": {\"1\": 100}, \"ignore\": [\"notes.txt\"]}");
    write_text(
        scratch_path("models/m/config.pbtxt").text,
        "max_batch_size: 8\n"
        "input { name: 'input' data_type: TYPE_FP32 dims: [1, 8, 8] }\n"
        "output { name: 'output' data_type: TYPE_FP32 dims: 10 label_filename: 'labels.txt' }\n"
        "version_policy { all {} }\n"
        "instance_group { count: 2 }\n");
}

static void pack_for_torchserve(void)
{
    cr_assert_eq(remove(scratch_path("models/m/labels.txt").text), 0);
    write_text(scratch_path("models/m/index_to_name.json").text,
               "{\"object_type_names\": [\"a\", \"b\", \"c\", \"d\", \"e\", \"f\", \"g\", \"h\", "
               "\"i\", \"j\"]}");
    write_text(scratch_path("models/m/config.yaml").text, "batchSize: 7\nminWorkers: 1\n");
    write_text(scratch_path("models/m/own.py").text, "import torch\n");
    pack_archive(scratch_path("models/m"),
                 (const char *const[]){"model.pt", "brine.json", "index_to_name.json",
                                       "config.yaml", "own.py", NULL},
                 "'modelName': 'm', 'modelVersion': '1', 'serializedFile': 'model.pt', "
                 "'handler': 'own.py', 'configFile': 'config.yaml'");
}

static json_t *describe_input(const char *name, const struct tensor *tensor)
{
    json_t *data = json_array();
    const void *values = tensor_data(tensor);
    for (int64_t i = 0; i < shape_element_count(&tensor->shape); i++) {
        json_array_append_new(data, tensor->dtype == DTYPE_INT64
                                        ? json_integer(((const int64_t *)values)[i])
                                        : json_real(((const float *)values)[i]));
    }
    return json_pack("{s:s, s:s, s:o, s:o}", "name", name, "datatype", dtype_name(tensor->dtype),
                     "shape", json_from_integers(tensor->shape.dims, tensor->shape.rank), "data",
                     data);
}

/* A Trainer's output_dir with an adapter, whose base lies at the path that it records. */
static void put_adapter_run(const char *name)
{
    static const char *const file_names[][2] = {{"adapter_config.json", "config.json"},
                                                {"adapter_model.safetensors", "model.safetensors"}};
    for (size_t i = 0; i < 2; i++) {
        copy_file(source_path("tests/data/models/tuned/%s/%s", name, file_names[i][0]).text,
                  scratch_path("models/m/checkpoint-2/%s", file_names[i][0]).text);
        copy_file(
            source_path("tests/data/models/served/bert_pretraining/%s", file_names[i][1]).text,
            scratch_path("served/bert_pretraining/%s", file_names[i][1]).text);
    }
    write_text(scratch_path("models/m/checkpoint-2/trainer_state.json").text, "{}");
}

/* Of the outputs, only a pooler's may come besides the first. */
static json_t *put_fixture(const char *name)
{
    static const char input_prefix[] = "0.input.";
    static const char output_prefix[] = "0.output.";
    if (strstr(name, TUNED_PREFIX) == name) {
        put_adapter_run(name + strlen(TUNED_PREFIX));
    } else {
        rig_put("m", name);
    }
    struct checkpoint *recorded = fixture_read_recording(name);
    json_t *inputs = json_array();
    for (size_t i = 0; i < recorded->tensor_count; i++) {
        const char *full_name = recorded->tensors[i].name;
        const struct tensor *tensor = &recorded->tensors[i].tensor;
        if (strstr(full_name, input_prefix) == full_name) {
            json_array_append_new(inputs, describe_input(full_name + strlen(input_prefix), tensor));
        } else if (strcmp(full_name, "0.output.pooler_output") != 0 &&
                   strstr(full_name, output_prefix) == full_name) {
            cr_assert_leq(tensor_size_bytes(tensor), sizeof current.answer);
            current.answer_count = (size_t)shape_element_count(&tensor->shape);
            memcpy(current.answer, tensor_data(tensor), tensor_size_bytes(tensor));
        }
    }
    checkpoint_destroy(recorded);
    return json_pack("{s:o}", "inputs", inputs);
}

const struct subject *subject_put(const char *name)
{
    json_t *request = strstr(name, DIGITS) ? put_digits() : put_fixture(name);
    if (strcmp(name, DEFLATED_DIGITS) == 0) {
        deflate_entries(scratch_path("models/m/model.pt"));
    } else if (strcmp(name, TRITON_DIGITS) == 0) {
        lay_out_for_triton();
    } else if (strcmp(name, PACKED_DIGITS) == 0) {
        pack_for_torchserve();
    }
    json_object_set_new(request, "id", json_string(SUBJECT_REQUEST_ID));
    current.request = json_dumps(request, 0);
    json_decref(request);
    cr_assert_not_null(current.request);
    return &current;
}

void expect_subject_answer(const struct subject *subject, const json_t *numbers)
{
    float actual[MAX_ANSWER_COUNT];
    cr_assert_eq(json_array_size(numbers), subject->answer_count, "%s", sweep_round());
    read_numbers(numbers, actual);
    cr_assert_leq(relative_l2_error(actual, subject->answer, subject->answer_count), FP32_TOLERANCE,
                  "%s: a wrong answer", sweep_round());
}

void expect_subject_reply(const struct subject *subject, const char *text, size_t length)
{
    json_t *reply = json_loadb(text, length, 0, NULL);
    const json_t *output = json_array_get(json_object_get(reply, "outputs"), 0);
    bool is_whole = strcmp(text_at(reply, "id"), SUBJECT_REQUEST_ID) == 0 &&
                    strcmp(text_at(reply, "model_name"), "m") == 0 &&
                    strcmp(text_at(reply, "model_version"), "1") == 0 &&
                    strcmp(text_at(output, "datatype"), "FP32") == 0 &&
                    text_at(output, "name")[0] && json_object_get(output, "shape");
    cr_assert(is_whole, "%s: %.*s", sweep_round(), (int)length, text);
    expect_subject_answer(subject, json_object_get(output, "data"));
    json_decref(reply);
}
