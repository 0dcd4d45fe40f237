#include "api/admin/metadata.h"
#include "api/wire/json_value.h"

static const char *const stage_names[STAGE_COUNT] = {
    [STAGE_INPUT] = "compute_input",
    [STAGE_INFER] = "compute_infer",
    [STAGE_OUTPUT] = "compute_output",
};

static json_t *with_count(json_t *object, const char *key, uint64_t count)
{
    return json_with_member(object, key, json_integer((json_int_t)count));
}

static json_t *with_duration(json_t *object, const char *key, struct duration_total total)
{
    json_t *duration = with_count(json_object(), "count", total.count);
    return json_with_member(object, key, with_count(duration, "ns", total.ns));
}

static json_t *with_stages(json_t *object, const struct duration_total *stages)
{
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        object = with_duration(object, stage_names[stage], stages[stage]);
    }
    return object;
}

static json_t *describe_requests(const struct statistics_snapshot *totals)
{
    json_t *object = with_duration(json_object(), "success", totals->successes);
    object = with_duration(object, "fail", totals->failures);
    object = with_duration(
        object, "queue",
        (struct duration_total){totals->successes.count, totals->phase_ns[PHASE_QUEUE]});
    object = with_stages(object, totals->stages);
    /* There is no cache, but perf_analyzer reads these without looking whether they are there. */
    object = with_duration(object, "cache_hit", (struct duration_total){0});
    return with_duration(object, "cache_miss", (struct duration_total){0});
}

static json_t *describe_batches(const struct statistics_snapshot *totals)
{
    json_t *array = json_array();
    for (size_t i = 0; i < totals->batch_size_count; i++) {
        const struct batch_size_totals *batches = &totals->by_batch_size[i];
        json_t *item = with_count(json_object(), "batch_size", (uint64_t)batches->batch_size);
        array = json_appended(array, with_stages(item, batches->stages));
    }
    return array;
}

static json_t *describe_model(const struct model *model)
{
    struct statistics_snapshot totals;
    statistics_read(model->statistics, &totals);
    json_t *object =
        json_pack("{s:o, s:s}", "name", json_from_text(model->name), "version", model->version);
    object = with_count(object, "last_inference", totals.last_inference_epoch_ms);
    object = with_count(object, "inference_count", totals.row_count);
    object = with_count(object, "execution_count", totals.run_count);
    object = json_with_member(object, "inference_stats", describe_requests(&totals));
    object = json_with_member(object, "batch_stats", describe_batches(&totals));
    object = json_with_member(object, "response_stats", json_object());
    return json_with_member(object, "memory_usage", json_array());
}

json_t *metadata_of_statistics(const struct model_list *models)
{
    json_t *array = json_array();
    for (size_t i = 0; i < models->count; i++) {
        array = json_appended(array, describe_model(models->items[i]));
    }
    return json_pack("{s:o}", "model_stats", array);
}
