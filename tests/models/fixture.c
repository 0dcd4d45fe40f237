#include "tests/models/fixture.h"

#include "engine/serving/signature_check.h"
#include "tests/support/compare.h"

#include <criterion/criterion.h>
#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FIXTURES = 1024
};

/* One recorded request. Its tensors are named NUMBER.input.NAME and NUMBER.output.NAME. */
struct recording {
    const struct checkpoint *file;
    int number;
};

struct criterion_test_params fixture_parameters(void)
{
    static struct fixture fixtures[MAX_FIXTURES];
    struct dirent **entries;
    int entry_count =
        scandir(source_path("tests/data/models/served").text, &entries, NULL, alphasort);
    if (entry_count <= 2 || entry_count > MAX_FIXTURES) {
        abort(); /* no test is running yet that could fail */
    }
    size_t count = 0;
    for (int i = 0; i < entry_count; i++) {
        if (entries[i]->d_name[0] != '.') {
            snprintf(fixtures[count++].name, sizeof fixtures->name, "%.63s", entries[i]->d_name);
        }
        free(entries[i]);
    }
    free(entries);
    return cr_make_param_array(struct fixture, fixtures, count);
}

static const struct tensor *find_recorded(struct recording recording, const char *role,
                                          const char *name)
{
    char full_name[128];
    snprintf(full_name, sizeof full_name, "%d.%s.%s", recording.number, role, name);
    for (size_t i = 0; i < recording.file->tensor_count; i++) {
        if (strcmp(recording.file->tensors[i].name, full_name) == 0) {
            return &recording.file->tensors[i].tensor;
        }
    }
    return NULL;
}

static void check_declared_shape(const struct tensor_signature *output, const struct shape *shape)
{
    cr_assert(shape_fits_declared(shape, &output->shape), "%s is declared as %s, but is %s",
              output->name, shape_text(&output->shape).text, shape_text(shape).text);
}

/* Integers, truth values, NaNs and infinities must be exactly as expected. Values at masked
 * positions are unspecified, so they are only required to be finite. */
static double compare_output(const char *name, const struct tensor *actual,
                             const struct tensor *expected, const struct tensor *mask)
{
    cr_assert(shape_equal(&actual->shape, &expected->shape), "%s: expected shape %s, got %s", name,
              shape_text(&expected->shape).text, shape_text(&actual->shape).text);
    cr_assert_eq(actual->dtype, expected->dtype, "%s has another dtype", name);
    if (actual->dtype != DTYPE_FP32) {
        cr_assert_arr_eq(tensor_data(actual), tensor_data(expected), tensor_size_bytes(actual),
                         "%s differs", name);
        return 0;
    }
    size_t count = (size_t)shape_element_count(&actual->shape);
    float *kept_actual = calloc(count, sizeof(float));
    float *kept_expected = calloc(count, sizeof(float));
    cr_assert(kept_actual && kept_expected);
    const float *actual_values = tensor_data(actual);
    const float *expected_values = tensor_data(expected);
    size_t values_per_token = mask ? count / (size_t)shape_element_count(&mask->shape) : count;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(actual_values[i]) || !isfinite(expected_values[i])) {
            cr_assert(isnan(expected_values[i]) ? isnan(actual_values[i])
                                                : actual_values[i] == expected_values[i],
                      "element %zu of %s is %g, not %g", i, name, actual_values[i],
                      expected_values[i]);
        } else if (!mask || ((const int64_t *)tensor_data(mask))[i / values_per_token]) {
            kept_actual[i] = actual_values[i];
            kept_expected[i] = expected_values[i];
        }
    }
    double error = relative_l2_error(kept_actual, kept_expected, count);
    free(kept_actual);
    free(kept_expected);
    return error;
}

struct checkpoint *fixture_read_recording(const char *name)
{
    struct error error;
    struct checkpoint *recorded = checkpoint_open(
        source_path("tests/data/models/expected/%s.safetensors", name).text, &error);
    cr_assert_not_null(recorded, "%s", error.message);
    return recorded;
}

void fixture_open(struct served_fixture *fixture, const struct backend_set *backends,
                  const char *name, const char *model_path)
{
    struct error error;
    fixture->recorded = fixture_read_recording(name);
    fixture->scheduler = scheduler_create(backends, (struct queue_limits){1024, SIZE_MAX}, &error);
    cr_assert_not_null(fixture->scheduler, "%s", error.message);
    fixture->path = source_path("tests/data/models/served/%s", name);
    fixture->source = (struct source){name, .path = model_path ? model_path : fixture->path.text};
    struct repository_options options = {.sources = &fixture->source, .source_count = 1};
    fixture->repository = repository_create(fixture->scheduler, &options, &error);
    cr_assert_not_null(fixture->repository, "%s", error.message);
    fixture->model = NULL;
}

bool fixture_load(struct served_fixture *fixture, struct error *error)
{
    if (repository_start_next(fixture->repository, error)) {
        fixture->model = repository_acquire(fixture->repository, fixture->source.name, NULL, error);
    }
    return fixture->model != NULL;
}

void fixture_close(struct served_fixture *fixture)
{
    scheduler_drain(fixture->scheduler);
    model_release(fixture->model);
    repository_destroy(fixture->repository);
    scheduler_destroy(fixture->scheduler);
    checkpoint_destroy(fixture->recorded);
}

static size_t count_recorded(struct recording recording)
{
    char prefix[16];
    size_t length = (size_t)snprintf(prefix, sizeof prefix, "%d.", recording.number);
    size_t count = 0;
    for (size_t i = 0; i < recording.file->tensor_count; i++) {
        count += strncmp(recording.file->tensors[i].name, prefix, length) == 0;
    }
    return count;
}

int fixture_request_count(const struct served_fixture *fixture)
{
    struct recording recording = {fixture->recorded, 0};
    while (count_recorded(recording) > 0) {
        recording.number++;
    }
    return recording.number;
}

static bool has_inputs_for(const struct inference *inference, const struct tensor_signature *output)
{
    bool has_all = true;
    for (size_t i = 0; i < MAX_MODEL_INPUTS; i++) {
        has_all &= !(output->needed_inputs >> i & 1) || inference->inputs[i].buffer;
    }
    return has_all;
}

void fixture_fill(const struct served_fixture *fixture, int number, struct inference *inference)
{
    struct recording recording = {fixture->recorded, number};
    const struct model_signature *signature = &fixture->model->definition->signature;
    *inference = (struct inference){.model = fixture->model};
    size_t used_count = 0;
    for (size_t i = 0; i < signature->input_count; i++) {
        const struct tensor *input = find_recorded(recording, "input", signature->inputs[i].name);
        cr_assert(input || signature->inputs[i].is_optional, "no %s", signature->inputs[i].name);
        if (input) {
            cr_assert_eq(input->dtype, signature->inputs[i].dtype);
            cr_assert(
                signature_check_shape(&signature->inputs[i], &input->shape, &inference->error),
                "%s", inference->error.message);
            inference->inputs[i] = *input;
            used_count++;
        }
    }
    for (size_t i = 0; i < signature->output_count; i++) {
        used_count += has_inputs_for(inference, &signature->outputs[i]);
    }
    cr_assert_eq(used_count, count_recorded(recording), "PyTorch has other inputs or outputs");
}

double fixture_judge(const struct served_fixture *fixture, int number, struct inference *inference)
{
    cr_assert_not_null(inference->outputs, "%s: %s", fixture->model->name,
                       inference->error.message);
    struct recording recording = {fixture->recorded, number};
    const struct model_signature *signature = &fixture->model->definition->signature;
    double worst = 0;
    for (size_t i = 0; i < signature->output_count; i++) {
        const struct tensor_signature *output = &signature->outputs[i];
        const struct tensor *expected = find_recorded(recording, "output", output->name);
        if (!expected && output->needed_inputs) {
            cr_assert_null(inference->outputs->outputs[i].buffer, "%s is given", output->name);
            continue;
        }
        cr_assert_not_null(expected, "PyTorch has no output named %s", output->name);
        if (!signature->inputs[0].accepts_other_shapes) {
            check_declared_shape(output, &expected->shape);
        }
        const struct tensor *mask =
            output->is_per_token ? find_recorded(recording, "input", "attention_mask") : NULL;
        const struct tensor *actual = &inference->outputs->outputs[i];
        worst = fmax(worst, compare_output(output->name, actual, expected, mask));
    }
    bundle_release(inference->outputs);
    inference->outputs = NULL;
    return worst;
}

double fixture_replay(const struct served_fixture *fixture, int number, size_t worker_number)
{
    struct inference inference;
    fixture_fill(fixture, number, &inference);
    scheduler_run(fixture->scheduler, worker_number, &inference);
    return fixture_judge(fixture, number, &inference);
}

double fixture_error(struct backend *backend, const char *name, const char *model_path)
{
    struct error error;
    struct served_fixture fixture;
    fixture_open(&fixture, &(struct backend_set){{backend}, 1}, name, model_path);
    cr_assert(fixture_load(&fixture, &error), "%s", error.message);
    int request_count = fixture_request_count(&fixture);
    cr_assert_geq(request_count, 2, "%s has too few requests", name);

    /* On a GPU, later runs take the fused kernels and then a captured graph. */
    int run_count = backend_device(backend).kind == DEVICE_CPU ? 1 : 3;
    double worst = 0;
    for (int run = 0; run < request_count * run_count; run++) {
        worst = fmax(worst, fixture_replay(&fixture, run / run_count, 0));
        backend_await_kernels(backend);
    }
    fixture_close(&fixture);
    return worst;
}

void fixture_check(struct backend *backend, const char *name, double tolerance)
{
    double error = fixture_error(backend, name, NULL);
    cr_assert_leq(error, tolerance, "%s is off by %g", name, error);
}
