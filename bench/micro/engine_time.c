/* Times one model in the engine, with no HTTP. Prints a line of JSON for each input file. */
#include "engine/backend/cuda_module.h"
#include "engine/checkpoint/checkpoint.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/serving/repository/repository.h"
#include "engine/serving/signature_check.h"

#include <getopt.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: bench_engine_time [FLAG]... MODEL INPUTS.safetensors...\n"
    "  --device cpu|cuda     (cpu)\n"
    "  --precision NAME      fp32, tf32, fp16, bf16 or int8 (fp32)\n"
    "  --no-cuda-graphs\n"
    "  --no-fused-attention\n"
    "  --prepared            tune, check and capture every batch shape first, as the server does\n"
    "  --warm-ups N          untimed runs after the first; a GPU needs 2 to capture a graph (20)\n"
    "  --runs N              timed runs (50)\n"
    "  --outputs FOLDER      write I.safetensors for the Ith input file, from 0, with the outputs\n"
    "                        of its first and last runs as first.NAME and last.NAME\n";

enum {
    MAX_RUN_COUNT = 10000
};

struct options {
    bool uses_cuda;
    bool is_prepared;
    struct cuda_options cuda;
    int warm_up_count;
    int run_count;
    const char *output_folder;
};

struct engine {
    struct backend *backend;
    struct source source;
    struct scheduler *scheduler;
    struct repository *repository;
    struct model *model;
};

struct run {
    struct bundle *outputs;
    double engine_ms; /* without the copies */
    double wall_ms;
};

static bool parse_count(const char *text, int least, int *count)
{
    char *end;
    long number = strtol(text, &end, 10);
    *count = (int)number;
    return end != text && !*end && number >= least && number <= MAX_RUN_COUNT;
}

static bool set_option(struct options *options, int key, const char *value)
{
    switch (key) {
    case 'd':
        options->uses_cuda = strcmp(value, "cuda") == 0;
        return options->uses_cuda || strcmp(value, "cpu") == 0;
    case 'p':
        return precision_parse(value, &options->cuda.precision, &(struct error){0});
    case 'g':
        options->cuda.captures_graphs = false;
        return true;
    case 'a':
        options->cuda.fuses_attention = false;
        return true;
    case 'P':
        options->is_prepared = true;
        return true;
    case 'w':
        return parse_count(value, 0, &options->warm_up_count);
    case 'r':
        return parse_count(value, 1, &options->run_count);
    case 'o':
        options->output_folder = value;
        return true;
    default:
        return false;
    }
}

/* Leaves optind at the model's path. */
static bool parse_options(struct options *options, int argument_count, char **arguments)
{
    static const struct option flags[] = {
        {"device", required_argument, NULL, 'd'},
        {"precision", required_argument, NULL, 'p'},
        {"no-cuda-graphs", no_argument, NULL, 'g'},
        {"no-fused-attention", no_argument, NULL, 'a'},
        {"warm-ups", required_argument, NULL, 'w'},
        {"runs", required_argument, NULL, 'r'},
        {"outputs", required_argument, NULL, 'o'},
        {"prepared", no_argument, NULL, 'P'},
        {0},
    };
    int key;
    while ((key = getopt_long(argument_count, arguments, "", flags, NULL)) != -1) {
        if (!set_option(options, key, optarg)) {
            return false;
        }
    }
    return argument_count - optind >= 2;
}

static void print_error(const char *heading, const struct error *error)
{
    fprintf(stderr, "%s: %s: %s (%s:%d) %s\n", heading, error_code_name(error->code),
            error->message, error->location.file, error->location.line, error->source.message);
}

static void print_slow_path(const struct error *cause)
{
    print_error("slow path", cause);
}

static struct backend *open_backend(const struct options *options, struct error *error)
{
    if (options->uses_cuda) {
        return cuda_backend_create(&options->cuda, error);
    }
    struct backend *cpu = cpu_backend_create(host_cpu_count(), error);
    if (cpu && !cpu_backend_set_precision(cpu, options->cuda.precision, error)) {
        backend_destroy(cpu);
        return NULL;
    }
    return cpu;
}

static bool engine_load(struct engine *engine, const char *model_path, bool is_prepared,
                        struct error *error)
{
    engine->source = (struct source){"timed", .path = model_path};
    struct repository_options options = {
        .sources = &engine->source,
        .source_count = 1,
        .preparation = {is_prepared, is_prepared, host_cpu_count()}};
    engine->scheduler = scheduler_create(&(struct backend_set){{engine->backend}, 1},
                                         (struct queue_limits){1, SIZE_MAX}, error);
    if (engine->scheduler) {
        engine->repository = repository_create(engine->scheduler, &options, error);
    }
    if (engine->repository && repository_start_next(engine->repository, error)) {
        engine->model = repository_acquire(engine->repository, engine->source.name, NULL, error);
    }
    return engine->model != NULL;
}

/* Replaces `run`, releasing its outputs. */
static bool engine_run(const struct engine *engine, const struct tensor *inputs, struct run *run,
                       struct error *error)
{
    bundle_release(run->outputs);
    struct inference inference = {.model = engine->model};
    memcpy(inference.inputs, inputs, sizeof inference.inputs);
    uint64_t start_ns = host_monotonic_ns();
    bool ok = scheduler_run(engine->scheduler, 0, &inference);
    *run = (struct run){
        .outputs = inference.outputs,
        .engine_ms = (double)inference.times.compute_ns / 1e6,
        .wall_ms = (double)(host_monotonic_ns() - start_ns) / 1e6,
    };
    *error = inference.error;
    return ok;
}

static void engine_close(struct engine *engine)
{
    if (engine->scheduler) {
        scheduler_drain(engine->scheduler);
    }
    model_release(engine->model);
    repository_destroy(engine->repository);
    scheduler_destroy(engine->scheduler);
    backend_destroy(engine->backend);
}

static const struct tensor *find_tensor(const struct checkpoint *file, const char *name)
{
    for (size_t i = 0; i < file->tensor_count; i++) {
        if (strcmp(file->tensors[i].name, name) == 0) {
            return &file->tensors[i].tensor;
        }
    }
    return NULL;
}

/* Borrows the file's tensors, in the signature's order. */
static bool find_inputs(const struct model_signature *signature, const struct checkpoint *file,
                        struct tensor *inputs, struct error *error)
{
    for (size_t i = 0; i < signature->input_count; i++) {
        const struct tensor_signature *wanted = &signature->inputs[i];
        const struct tensor *input = find_tensor(file, wanted->name);
        if (!input && wanted->is_optional) {
            continue;
        }
        if (!input || input->dtype != wanted->dtype || !tensor_is_contiguous(input)) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "there is no row-major %s tensor named %s",
                        dtype_name(wanted->dtype), wanted->name);
        }
        if (!signature_check_shape(wanted, &input->shape, error)) {
            return false;
        }
        inputs[i] = *input;
    }
    return true;
}

/* Adds one run's outputs to a safetensors header, from *offset_bytes on. */
static bool describe_outputs(json_t *header, const char *prefix,
                             const struct model_signature *signature, const struct bundle *bundle,
                             json_int_t *offset_bytes)
{
    for (size_t i = 0; i < bundle->output_count; i++) {
        const struct tensor *output = &bundle->outputs[i];
        json_t *dims = json_array();
        for (int axis = 0; axis < output->shape.rank; axis++) {
            json_array_append_new(dims, json_integer(output->shape.dims[axis]));
        }
        json_int_t start_bytes = *offset_bytes;
        *offset_bytes += (json_int_t)tensor_size_bytes(output);
        json_t *entry = json_pack("{s:s, s:o, s:[I,I]}", "dtype", "F32", "shape", dims,
                                  "data_offsets", start_bytes, *offset_bytes);
        char name[256];
        snprintf(name, sizeof name, "%s.%s", prefix, signature->outputs[i].name);
        if (json_object_set_new(header, name, entry) != 0 || output->dtype != DTYPE_FP32) {
            return false;
        }
    }
    return true;
}

static bool write_elements(FILE *file, const struct bundle *bundle)
{
    for (size_t i = 0; i < bundle->output_count; i++) {
        size_t size_bytes = tensor_size_bytes(&bundle->outputs[i]);
        if (fwrite(tensor_data(&bundle->outputs[i]), 1, size_bytes, file) != size_bytes) {
            return false;
        }
    }
    return true;
}

static bool write_outputs(const char *path, const struct model_signature *signature,
                          const struct bundle *first, const struct bundle *last,
                          struct error *error)
{
    json_t *header = json_object();
    json_int_t offset_bytes = 0;
    bool ok = describe_outputs(header, "first", signature, first, &offset_bytes) &&
              describe_outputs(header, "last", signature, last, &offset_bytes);
    uint64_t header_bytes = json_dumpb(header, NULL, 0, 0);
    FILE *file = ok ? fopen(path, "wb") : NULL;
    ok = file && fwrite(&header_bytes, sizeof header_bytes, 1, file) == 1 &&
         json_dumpf(header, file, 0) == 0 && write_elements(file, first) &&
         write_elements(file, last);
    if (file && fclose(file) != 0) {
        ok = false;
    }
    json_decref(header);
    return ok || FAIL(error, ERROR_IO, "cannot write FP32 outputs to %s", path);
}

static int compare_doubles(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static void print_spread(const char *name, double *times_ms, int count)
{
    qsort(times_ms, count, sizeof times_ms[0], compare_doubles);
    printf(", \"%s\": {\"median\": %.4f, \"p10\": %.4f, \"p90\": %.4f}", name, times_ms[count / 2],
           times_ms[count / 10], times_ms[count * 9 / 10]);
}

/* The first run of a shape takes the plain path, and the last every fast one. */
static bool measure(const struct engine *engine, const struct options *options,
                    const struct tensor *inputs, int file_index, struct error *error)
{
    static double engine_ms[MAX_RUN_COUNT];
    static double wall_ms[MAX_RUN_COUNT];
    struct run first = {0};
    struct run last = {0};
    bool ok = engine_run(engine, inputs, &first, error);
    for (int i = -options->warm_up_count; ok && i < options->run_count; i++) {
        backend_await_kernels(engine->backend);
        ok = engine_run(engine, inputs, &last, error);
        if (i >= 0) {
            engine_ms[i] = last.engine_ms;
            wall_ms[i] = last.wall_ms;
        }
    }
    if (ok && options->output_folder) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%d.safetensors", options->output_folder, file_index);
        ok = write_outputs(path, &engine->model->definition->signature, first.outputs, last.outputs,
                           error);
    }
    if (ok) {
        printf("{\"input\": %d, \"first_wall_ms\": %.4f", file_index, first.wall_ms);
        print_spread("engine_ms", engine_ms, options->run_count);
        print_spread("wall_ms", wall_ms, options->run_count);
        printf("}\n");
        fflush(stdout);
    }
    bundle_release(first.outputs);
    bundle_release(last.outputs);
    return ok;
}

/* Goes on past a file that fails. */
static bool measure_files(const struct engine *engine, const struct options *options, char **paths)
{
    const struct model_signature *signature = &engine->model->definition->signature;
    bool ok = true;
    for (int i = 0; paths[i]; i++) {
        struct error error;
        struct tensor inputs[MAX_MODEL_INPUTS] = {0};
        struct checkpoint *file = checkpoint_open(paths[i], &error);
        if (!file || !find_inputs(signature, file, inputs, &error) ||
            !measure(engine, options, inputs, i, &error)) {
            error_add_context(&error, "input %d", i);
            print_error("error", &error);
            ok = false;
        }
        checkpoint_destroy(file);
    }
    return ok;
}

int main(int argument_count, char **arguments)
{
    struct options options = {.cuda = cuda_default_options(), .warm_up_count = 20, .run_count = 50};
    options.cuda.on_slow_path = print_slow_path;
    options.cuda.kernel_cache_folder = getenv("BRINE_KERNEL_CACHE");
    if (!parse_options(&options, argument_count, arguments)) {
        fputs(usage, stderr);
        return 2;
    }

    struct error error;
    struct engine engine = {.backend = open_backend(&options, &error)};
    bool ok =
        engine.backend && engine_load(&engine, arguments[optind], options.is_prepared, &error);
    if (ok) {
        fprintf(stderr, "%s on %s\n", engine.model->definition->architecture,
                engine.backend->description);
        ok = measure_files(&engine, &options, arguments + optind + 1);
    } else {
        print_error("error", &error);
    }
    engine_close(&engine);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
