/* text-embeddings-inference's /info. */
#include "api/admin/peer_metadata.h"
#include "api/tasks/text_json.h"
#include "api/wire/request_options.h"
#include "engine/core/text/patterns.h"
#include "server/http/routes/text_model_choice.h"

extern const struct task_format own_task_format;

static bool choose_model(struct call *call, struct error *error)
{
    json_t *query = NULL;
    const char *asked = NULL;
    bool is_chosen = call_read_query(call, &query, error) &&
                     request_options_check(query, STRINGS("model"), "the query", error) &&
                     (!query || text_json_read_model(query, &asked, error)) &&
                     choose_text_model(call, &own_task_format, asked, &call->path_model, error);
    json_decref(query);
    return is_chosen;
}

static bool answer_info(struct call *call, struct error *error)
{
    const struct service *service = call->service;
    struct tei_limits limits = {
        .precision = service->options->precision,
        .max_request_count = service->options->max_queue_request_count,
        .tokenizer_thread_count = thread_pool_group_limit(service->pool),
        .truncates = !service->options->tei.defaults.refuses_long_texts,
    };
    struct model *model = choose_model(call, error) ? call_acquire_model(call, error) : NULL;
    bool is_answered =
        model && find_task_prep(model, &own_task_format, error) &&
        call_reply_json(call, metadata_for_tei(service->repository, model, limits), error);
    model_release(model);
    return is_answered;
}

const struct handler info_handler = {.answer = answer_info};
