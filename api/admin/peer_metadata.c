#include "api/admin/peer_metadata.h"

#include "api/tasks/text_json.h"
#include "api/wire/json_value.h"
#include "engine/serving/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

json_t *metadata_for_openai(const struct repository *repository, const struct model *model)
{
    return json_pack("{s:o, s:s, s:I, s:s}", "id",
                     json_from_text(repository_full_name(repository, model->name)), "object",
                     "model", "created", (json_int_t)model->load_time, "owned_by", "brine");
}

static json_t *describe_labels(const struct prep *prep)
{
    json_t *labels = json_object();
    json_t *indices = json_object();
    for (int64_t i = 0; i < prep->width; i++) {
        char index_text[INDEX_TEXT_BYTES];
        json_t *label = json_from_text(class_name(prep->definition, (size_t)i, index_text));
        snprintf(index_text, sizeof index_text, "%zu", (size_t)i);
        indices = json_with_member(indices, label ? json_string_value(label) : "", json_integer(i));
        labels = json_with_member(labels, index_text, label);
    }
    return json_pack("{s:o, s:o}", "id2label", labels, "label2id", indices);
}

const char *tei_pooling_name(const struct prep *prep)
{
    const char *pooling = prep->definition->pooling;
    if (!pooling) {
        return "none";
    }
    return strcmp(pooling, "lasttoken") == 0 ? "last_token" : pooling;
}

static json_t *describe_type(const struct prep *prep)
{
    if (prep_classifies_text(prep)) {
        return json_pack("{s:o}", prep_can_rerank(prep) ? "reranker" : "classifier",
                         describe_labels(prep));
    }
    return json_pack("{s:{s:s}}", "embedding", "pooling", tei_pooling_name(prep));
}

static const char *dtype_of(const char *precision)
{
    static const char *const names[][2] = {
        {"fp32", "float32"}, {"fp16", "float16"}, {"bf16", "bfloat16"}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(precision, names[i][0]) == 0) {
            return names[i][1];
        }
    }
    return precision;
}

json_t *metadata_for_tei(const struct repository *repository, const struct model *model,
                         struct tei_limits limits)
{
    const struct prep *prep = prep_for(model->prep, TAKES_TEXT);
    const struct source *source = repository_named_source(repository, model->name);
    const struct hub_origin origin = source ? source->origin : (struct hub_origin){0};
    const char *served_name = repository_full_name(repository, model->name);
    struct batching batching = model_tower_of((struct model *)model, prep)->batching;
    return json_pack(
        "{s:o, s:s?, s:s, s:o, s:o, s:i, s:I, s:I, s:I, s:i, s:b, s:i, s:s, s:n, s:n}", "model_id",
        json_from_text(origin.id ? origin.id : served_name), "model_sha", origin.commit,
        "model_dtype", dtype_of(limits.precision), "served_model_name", json_from_text(served_name),
        "model_type", describe_type(prep), "max_concurrent_requests", limits.max_request_count,
        "max_input_length", (json_int_t)prep->text.max_token_count, "max_batch_tokens",
        (json_int_t)batching.max_batch_tokens, "max_batch_requests",
        (json_int_t)MAX(batching.max_batch_size, 1), "max_client_batch_size", MAX_TEXT_COUNT,
        "auto_truncate", limits.truncates, "tokenization_workers", limits.tokenizer_thread_count,
        "version", BRINE_VERSION, "sha", "docker_label");
}

/* Scripts wait for a worker that is READY, so a model is described as having one. */
json_t *metadata_for_torchserve(const struct model *model)
{
    char start_time[32];
    struct tm calendar;
    strftime(start_time, sizeof start_time, "%Y-%m-%dT%H:%M:%S.000Z",
             gmtime_r(&model->load_time, &calendar));
    json_t *worker = json_pack(
        "{s:o, s:s, s:s, s:b}", "id", json_sprintf("%llu", (unsigned long long)model->load_number),
        "startTime", start_time, "status", "READY", "gpu", model_device(model).kind != DEVICE_CPU);
    return json_pack("{s:o, s:o, s:o, s:s, s:i, s:i, s:I, s:I, s:[o]}", "modelName",
                     json_from_text(model->name), "modelVersion", json_from_text(model->version),
                     "modelUrl", json_from_text(model->file_name), "runtime", "brine", "minWorkers",
                     1, "maxWorkers", 1, "batchSize",
                     (json_int_t)MAX(model->batching.max_batch_size, 1), "maxBatchDelay",
                     (json_int_t)(model->batching.max_queue_delay_us / 1000), "workers", worker);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp((*(struct model *const *)left)->name, (*(struct model *const *)right)->name);
}

json_t *metadata_list_for_torchserve(struct model_list *models, size_t first, size_t most_count)
{
    qsort(models->items, models->count, sizeof *models->items, compare_names);
    json_t *items = json_array();
    size_t end = first;
    for (; end < models->count && end - first < most_count; end++) {
        const struct model *model = models->items[end];
        items =
            json_appended(items, json_pack("{s:o, s:o}", "modelName", json_from_text(model->name),
                                           "modelUrl", json_from_text(model->file_name)));
    }
    json_t *page = json_pack("{s:o}", "models", items);
    return end < models->count ? json_with_member(page, "nextPageToken", json_sprintf("%zu", end))
                               : page;
}
