/* Allocations fail in this process: in loads, and from a request's body to its reply. */
#include "api/oip/infer_reply.h"
#include "engine/serving/model.h"
#include "tests/faults/subject.h"
#include "tests/faults/sweep.h"
#include "tests/serving/rig.h"

#include <string.h>

enum {
    BATCH_SIZE = 3
};

struct job {
    struct infer_request request;
    struct inference inference;
    struct reply_body reply;
    bool is_going_well;
};

static const struct subject *subject;
static struct job jobs[BATCH_SIZE];
static size_t job_count;
static sem_t answered;

/* What the model was like when no allocation failed. */
static struct batching batching;
static struct tensor_signature first_input;
static size_t label_count;

TestSuite(engine, .fini = rig_stop, .timeout = SWEEP_HANG_SECONDS);

static void post_answered(struct inference *inference)
{
    (void)inference;
    sem_post(&answered);
}

static bool parse_and_submit(struct job *job, struct model *model)
{
    *job = (struct job){.inference = {.model = model, .on_done = post_answered}};
    struct error *error = &job->inference.error;
    struct infer_body body;
    if (!infer_body_frame(&body, subject->request, strlen(subject->request), NULL, error) ||
        !infer_request_parse(&job->request, &body, &model->definition->signature, error)) {
        return false;
    }
    memcpy(job->inference.inputs, job->request.inputs, sizeof job->inference.inputs);
    return scheduler_submit(rig.scheduler, &job->inference);
}

static bool write_reply(struct job *job, const struct model *model)
{
    struct infer_result result = {model->name, model->version, &model->definition->signature,
                                  &job->request, .outputs = job->inference.outputs};
    return result.outputs && infer_reply_write(&job->reply, &result, &job->inference.error);
}

/* Sends job_count requests as one batch. False, with the error, if any of them fails. */
static bool send_requests(struct error *error)
{
    struct model *model = repository_acquire(rig.repository, "m", NULL, error);
    if (!model) {
        return false;
    }
    model->batching.max_queue_delay_us = ENDLESS_DELAY_US;
    size_t submitted_count = 0;
    for (size_t i = 0; i < job_count; i++) {
        jobs[i].is_going_well = parse_and_submit(&jobs[i], model);
        submitted_count += jobs[i].is_going_well;
    }
    scheduler_hurry(rig.scheduler, model);
    while (submitted_count > 0) {
        submitted_count -= sem_wait(&answered) == 0;
    }
    bool are_all_answered = true;
    for (size_t i = 0; i < job_count; i++) {
        jobs[i].is_going_well = jobs[i].is_going_well && write_reply(&jobs[i], model);
        if (!jobs[i].is_going_well) {
            *error = jobs[i].inference.error;
            are_all_answered = false;
        }
    }
    model_release(model);
    return are_all_answered;
}

static void check_replies(void)
{
    for (struct job *job = jobs; job < jobs + job_count; job++) {
        if (job->is_going_well) {
            expect_subject_reply(subject, byte_builder_data(&job->reply.json),
                                 job->reply.json.length);
        } else {
            cr_expect_eq(job->inference.error.code, ERROR_ALLOCATION_FAILED, "%s: %s",
                         sweep_round(), job->inference.error.message);
        }
        infer_request_release(&job->request);
        reply_body_release(&job->reply);
        bundle_release(job->inference.outputs);
    }
}

static void expect_still_serving(void)
{
    struct error error;
    cr_assert(send_requests(&error), "%s: afterwards, %s", sweep_round(), error.message);
    check_replies();
    scheduler_release_arenas(rig.scheduler);
}

static void start(const char *name, size_t request_count)
{
    subject = subject_put(name);
    job_count = request_count;
    sem_init(&answered, 0, 0);
    RIG_START(0);
    struct error error;
    struct model *model = repository_acquire(rig.repository, "m", NULL, &error);
    batching = model->batching;
    first_input = model->definition->signature.inputs[0];
    label_count = model->definition->label_count;
    model_release(model);
}

/* A failure that was swallowed must not have cost the model its labels or a free dimension. */
static void expect_unchanged(struct repository *repository)
{
    struct error error;
    struct model *model = repository_acquire(repository, "m", NULL, &error);
    cr_assert_not_null(model, "%s: %s", sweep_round(), error.message);
    const struct model_definition *definition = model->definition;
    cr_expect(model->batching.max_batch_size == batching.max_batch_size &&
                  shape_equal(&definition->signature.inputs[0].shape, &first_input.shape) &&
                  definition->label_count == label_count,
              "%s: the model has changed", sweep_round());
    model_release(model);
}

static bool reload(struct error *error)
{
    return repository_load(rig.repository, "m", error);
}

static void check_reload(bool has_succeeded)
{
    (void)has_succeeded;
    expect_unchanged(rig.repository);
    expect_still_serving();
}

static void sweep_reload(const char *name, bool keeps_failing)
{
    start(name, 1);
    sweep_run((struct sweep){own_injector(), keeps_failing, reload, check_reload});
}

/* clang-format off */
Test(engine, reload_a_text_model) { sweep_reload("bert_sequence", false); }
Test(engine, reload_two_towers) { sweep_reload("siglip", false); }
Test(engine, reload_a_resnet_and_its_head) { sweep_reload("head_lightning", false); }
Test(engine, reload_a_pickled_sequential) { sweep_reload(DIGITS, false); }
Test(engine, reload_a_pickled_text_model) { sweep_reload("xlm_roberta_pickled", false); }
Test(engine, reload_with_an_adapter) { sweep_reload("adapter_vit", false); }
Test(engine, reload_a_run_of_adapters) { sweep_reload("lora_patterns", false); }
Test(engine, reload_shards) { sweep_reload("bert_sharded", false); }
Test(engine, reload_a_deflated_archive) { sweep_reload(DEFLATED_DIGITS, false); }
Test(engine, reload_a_triton_model) { sweep_reload(TRITON_DIGITS, false); }
Test(engine, reload_a_torchserve_archive) { sweep_reload(PACKED_DIGITS, false); }
Test(engine, reload_with_no_memory_left) { sweep_reload(DIGITS, true); }
/* clang-format on */

/* Ends with a new model, so that the next round has to plan again. */
static void check_requests(bool has_succeeded)
{
    (void)has_succeeded;
    check_replies();
    expect_still_serving();
    struct error error;
    cr_assert(reload(&error), "%s", error.message);
}

static void sweep_requests(const char *name)
{
    start(name, 1);
    sweep_run((struct sweep){own_injector(), false, send_requests, check_requests});
    job_count = BATCH_SIZE;
    sweep_run((struct sweep){own_injector(), false, send_requests, check_requests});
    sweep_run((struct sweep){own_injector(), true, send_requests, check_requests});
}

/* clang-format off */
Test(engine, request_a_text_model) { sweep_requests("bert_sequence"); }
Test(engine, request_a_tower) { sweep_requests("clip_pickled"); }
Test(engine, request_a_resnet) { sweep_requests("resnet_basic"); }
Test(engine, request_a_pickled_sequential) { sweep_requests(DIGITS); }
/* clang-format on */

static bool rescan_and_index(struct error *error)
{
    struct model_index index = {0};
    bool ok =
        repository_rescan(rig.repository, error) && repository_index(rig.repository, &index, error);
    ok = ok && (index.count == 1 || FAIL(error, ERROR_LOGIC, "%zu models are listed", index.count));
    region_release(&index.region);
    return ok;
}

Test(engine, a_rescan_takes_no_model_to_be_gone)
{
    start(DIGITS, 1);
    sweep_run((struct sweep){own_injector(), false, rescan_and_index, check_reload});
}

static struct repository *new_repository;
static struct path folder;

static bool start_up(struct error *error)
{
    static const struct source source = {.path = folder.text};
    struct repository_options options = {&source, .source_count = 1};
    new_repository = repository_create(rig.scheduler, &options, error);
    return new_repository && repository_start_next(new_repository, error);
}

static void check_start_up(bool has_succeeded)
{
    if (has_succeeded) {
        expect_unchanged(new_repository);
    }
    repository_destroy(new_repository);
    scheduler_release_arenas(rig.scheduler);
}

Test(engine, start_up)
{
    start("sequential_mlp", 1);
    folder = scratch_path("models");
    sweep_run((struct sweep){own_injector(), false, start_up, check_start_up});
}
