/* What a request may cost once its model is ready, counted in calls and bytes. */
#include "engine/core/allocate.h"
#include "engine/serving/batching/batch.h"
#include "tests/cuda/backend/prepared.h"
#include "tests/import/model_folder.h"

#include <jansson.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WIDTH = 16, /* of the fixtures */
    FIXTURE_POSITION_COUNT = 24,
    POSITION_COUNT = 22 * FIXTURE_POSITION_COUNT,
    CLIENT_COUNT = 64,
    REQUESTS_PER_CLIENT = 40,
};

static void count_without_computing(void)
{
    CONFIGURE(skips_compilation, true);
    CONFIGURE(checks_only, true);
}

TestSuite(waste, .init = count_without_computing, .fini = scratch_remove, .timeout = 300);

static void declare_zeros(json_t *header, const char *name, struct shape shape, size_t *size_bytes)
{
    json_t *dims = json_array();
    for (int axis = 0; axis < shape.rank; axis++) {
        json_array_append_new(dims, json_integer(shape.dims[axis]));
    }
    size_t start = *size_bytes;
    *size_bytes += (size_t)shape_element_count(&shape) * sizeof(float);
    json_object_set_new(header, name,
                        json_pack("{s:s, s:o, s:[I, I]}", "dtype", "F32", "shape", dims,
                                  "data_offsets", (json_int_t)start, (json_int_t)*size_bytes));
}

/* A fixture with BERT-base's twelve layers and over 512 positions. Its width decides no count. */
static struct path make_bert_base(const char *fixture_name)
{
    struct path folder = copy_fixture(fixture_name);
    struct path weights = path_in(folder, "model.safetensors");
    struct error error;
    struct checkpoint *small = checkpoint_open(weights.text, &error);
    cr_assert_not_null(small, "%s", error.message);
    json_t *header = json_object();
    size_t size_bytes = 0;
    for (size_t i = 0; i < small->tensor_count; i++) {
        const char *name = small->tensors[i].name;
        struct shape shape = small->tensors[i].tensor.shape;
        shape.dims[0] = strstr(name, "position_embeddings") ? POSITION_COUNT : shape.dims[0];
        const char *layer = strstr(name, "layer.0.");
        for (int number = 0; layer && number < 12; number++) {
            char copy[200];
            snprintf(copy, sizeof copy, "%.*slayer.%d.%s", (int)(layer - name), name, number,
                     layer + strlen("layer.0."));
            declare_zeros(header, copy, shape, &size_bytes);
        }
        if (!strstr(name, "layer.")) {
            declare_zeros(header, name, shape, &size_bytes);
        }
    }
    uint64_t header_bytes = json_dumpb(header, NULL, 0, 0);
    char *file = calloc(sizeof header_bytes + header_bytes + size_bytes, 1);
    memcpy(file, &header_bytes, sizeof header_bytes);
    json_dumpb(header, file + sizeof header_bytes, header_bytes, 0);
    write_file(weights.text, file, sizeof header_bytes + header_bytes + size_bytes);
    free(file);
    json_decref(header);
    checkpoint_destroy(small);
    update_json(folder, "config.json",
                "{'num_hidden_layers': 12, 'max_position_embeddings': 528, "
                "'num_attention_heads': 2}");
    return folder;
}

static void post_semaphore(struct inference *inference)
{
    sem_post(inference->context);
}

/* Through the queue, on any thread. */
static bool send_zeros(struct inference inference, enum dtype dtype, struct shape shape)
{
    sem_t done;
    sem_init(&done, 0, 0);
    inference.model = prepared.served.model;
    inference.on_done = post_semaphore;
    inference.context = &done;
    if (!TENSOR_CREATE(inference.inputs, dtype, shape, "a test", &inference.error)) {
        return false;
    }
    memset(tensor_data(inference.inputs), 0, tensor_size_bytes(inference.inputs));
    bool ok = scheduler_submit(prepared.served.scheduler, &inference) && sem_wait(&done) == 0 &&
              inference.outputs;
    bundle_release(inference.outputs);
    tensor_release(inference.inputs);
    return ok;
}

static struct stand_in_transfers transfers_of(struct inference inference, enum dtype dtype,
                                              struct shape shape)
{
    struct stand_in_transfers before = stand_in_transfers();
    cr_assert(send_zeros(inference, dtype, shape));
    struct stand_in_transfers after = stand_in_transfers();
    return (struct stand_in_transfers){after.uploads - before.uploads,
                                       after.uploaded_bytes - before.uploaded_bytes,
                                       after.pageable_bytes - before.pageable_bytes,
                                       after.downloaded_bytes - before.downloaded_bytes};
}

Test(waste, an_embedding_takes_one_upload_and_downloads_only_itself)
{
    PREPARE("embedding_mean", .precision = PRECISION_FP16, .skips_self_check = true);
    size_t wanted = prepared.served.model->definition->kind.output_index;
    cr_assert_str_eq(prepared.served.model->definition->signature.outputs[wanted].name,
                     "sentence_embedding");
    struct stand_in_transfers transfers =
        transfers_of((struct inference){.unwanted_outputs = ~(UINT64_C(1) << wanted)}, DTYPE_INT64,
                     SHAPE(3, 11));
    cr_expect_eq(transfers.uploads, 1);
    cr_expect_eq(transfers.pageable_bytes, 0);
    cr_expect_eq(transfers.downloaded_bytes, (int64_t)sizeof(float[3][WIDTH]));
    prepared_close();
}

Test(waste, an_image_goes_up_once_as_its_levels_and_only_its_scores_come_back)
{
    PREPARE("resnet_basic", .precision = PRECISION_FP16, .skips_self_check = true);
    const struct model *model = prepared.served.model;
    struct shape shape = model->definition->sample_shapes[0];
    shape.dims[0] = 1;
    struct inference image = {.pixel_table = prep_pixel_table(model->prep)};
    cr_assert_not_null(image.pixel_table);
    struct stand_in_transfers transfers = transfers_of(image, DTYPE_UINT8, shape);
    cr_expect_eq(transfers.uploads, 1);
    cr_expect_eq(transfers.pageable_bytes, 0);
    cr_expect_eq(transfers.uploaded_bytes,
                 shape_element_count(&shape) + (int64_t)sizeof *image.pixel_table);
    cr_expect_eq(transfers.downloaded_bytes, model->prep->width * (int64_t)sizeof(float));
    prepared_close();
}

static int64_t count_launches(void)
{
    struct stand_in_work_done work = stand_in_work_done();
    return work.kernels + work.matmuls + work.convolutions + work.fused_attentions;
}

Test(waste, bert_base_is_at_most_90_launches)
{
    const char *const names[] = {"bert_sequence", "bert_bare"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct path folder = make_bert_base(names[i]);
        PREPARE(names[i], folder.text, PRECISION_FP16, .skips_self_check = true);
        int64_t before = count_launches();
        int64_t fused_before = stand_in_work_done().fused_attentions;
        cr_assert(send_zeros((struct inference){0}, DTYPE_INT64, SHAPE(1, 32)));
        cr_expect_leq(count_launches() - before, 90, "%s takes %ld", names[i],
                      (long)(count_launches() - before));
        cr_expect_geq(stand_in_work_done().fused_attentions - fused_before, 12);
        prepared_close();
    }
}

/* Every call that planning, compiling, capturing or growing an arena would make. */
static int64_t count_unwanted_calls(void)
{
    const char *const functions[] = {
        "cudaMalloc",
        "cudaFree",
        "cublasLtMatmulAlgoGetHeuristic",
        "cudnnBackendFinalize",
        "nvrtcCompileProgram",
        "cudaStreamBeginCapture",
    };
    int64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        count += stand_in_calls_to(functions[i]);
    }
    return count;
}

static void *send_texts(void *client)
{
    unsigned seed = *(unsigned *)client;
    bool ok = true;
    for (int i = 0; ok && i < REQUESTS_PER_CLIENT; i++) {
        int64_t longest = seed % 3 ? 512 : 20;
        struct shape shape = SHAPE(1, 5 + rand_r(&seed) % (longest - 4));
        ok = send_zeros((struct inference){.unwanted_outputs = 1}, DTYPE_INT64, shape);
    }
    return ok ? NULL : client;
}

Test(waste, every_run_of_mixed_texts_from_64_clients_replays_a_graph)
{
    struct path folder = make_bert_base("embedding_mean");
    PREPARE("embedding_mean", folder.text, PRECISION_FP16, .has_default_limits = true,
            .skips_self_check = true);
    int64_t unwanted_count = count_unwanted_calls();
    int64_t upload_count = stand_in_transfers().uploads;
    int64_t replay_count = stand_in_calls_to("cudaGraphLaunch");
    pthread_t clients[CLIENT_COUNT];
    unsigned seeds[CLIENT_COUNT];
    for (unsigned i = 0; i < CLIENT_COUNT; i++) {
        seeds[i] = i;
        cr_assert_eq(pthread_create(&clients[i], NULL, send_texts, &seeds[i]), 0);
    }
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        void *failure;
        pthread_join(clients[i], &failure);
        cr_expect_null(failure);
    }
    int64_t run_count = stand_in_transfers().uploads - upload_count;
    cr_expect_geq(run_count, REQUESTS_PER_CLIENT);
    cr_expect_eq(stand_in_calls_to("cudaGraphLaunch") - replay_count, run_count);
    cr_expect_eq(count_unwanted_calls(), unwanted_count);
    prepared_close();
}

Test(waste, no_batch_of_tensors_within_the_limit_is_planned_for_a_request)
{
    PREPARE("sequential_lenet", .has_default_limits = true, .skips_self_check = true);
    int64_t unwanted_count = count_unwanted_calls();
    struct shape shape = prepared.served.model->definition->sample_shapes[0];
    for (shape.dims[0] = 1; shape.dims[0] <= 128; shape.dims[0]++) {
        cr_assert(send_zeros((struct inference){0}, DTYPE_FP32, shape));
    }
    cr_expect_eq(count_unwanted_calls(), unwanted_count);
    prepared_close();
}

Test(waste, images_are_planned_at_the_size_that_their_recipe_makes)
{
    struct path folder = copy_fixture("resnet_basic");
    update_json(folder, "brine.json",
                "{'preprocessing': {'size': 48, 'crop': 40, 'mean': [0, 0, 0], 'std': [1, 1, 1]}}");
    PREPARE("resnet_basic", folder.text, PRECISION_FP16, .skips_self_check = true);
    int64_t unwanted_count = count_unwanted_calls();
    int64_t replay_count = stand_in_calls_to("cudaGraphLaunch");
    struct inference image = {.pixel_table = prep_pixel_table(prepared.served.model->prep)};
    cr_assert(send_zeros(image, DTYPE_UINT8, SHAPE(1, 3, 40, 40)));
    cr_expect_eq(stand_in_calls_to("cudaGraphLaunch"), replay_count + 1);
    cr_expect_eq(count_unwanted_calls(), unwanted_count);
    prepared_close();
}

static void expect_room(const struct bucket_list *buckets, struct bucket size)
{
    const struct bucket *bucket = bucket_list_find(buckets, size);
    struct bucket rounded = bucket_round_up(size, true);
    cr_assert(bucket && bucket_list_find(&(struct bucket_list){{rounded}, 1}, size),
              "%ld tokens in %ld texts", (long)size.row_count, (long)size.sequence_count);
    cr_assert(size.row_count < 2048 ||
              bucket->row_count < size.row_count * 13 / 10 + bucket->sequence_count);
}

Test(waste, every_batch_of_text_within_the_limits_has_a_bucket)
{
    const int64_t limits[][2] = {{128, 16384}, {4, 16384}, {512, 3000}, {32, 100}};
    struct model_definition definition = {.kind.batches = BATCHES_PACKED_TOKENS,
                                          .text = {.vocabulary_size = 9, .position_count = 512}};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct model model = {
            .definition = &definition,
            .batching = {.max_batch_size = limits[i][0], .max_batch_tokens = limits[i][1]}};
        batch_list_buckets(&model);
        for (int64_t texts = 1; texts <= limits[i][0]; texts += 1 + texts / 70) {
            for (int64_t tokens = texts; tokens <= limits[i][1] && tokens <= 512 * texts;
                 tokens += 1 + tokens / 60) {
                int64_t longest = tokens - texts + 1;
                expect_room(&model.buckets,
                            (struct bucket){tokens, texts, longest < 512 ? longest : 512});
            }
        }
    }
}
