#include "server/http/routes/text_model_choice.h"

#include "engine/core/text/patterns.h"

#include <stdio.h>

static bool is_bare_encoder(const struct prep *prep)
{
    return prep->input == TAKES_TEXT && prep->output == GIVES_TENSORS_ONLY;
}

#define BARE_ENCODER_ADVICE \
    "has no pooling or score, which sentence-transformers adds when it loads and saves a model"

/* A text model that was refused, or has no task, is likely the one that the client meant. */
static void explain_absence(const struct model_list *models, const struct task_format *format,
                            struct error *error)
{
    RAISE(error, ERROR_NOT_FOUND, "the server has no %s loaded", format->model_kind);
    for (size_t i = 0; i < models->count; i++) {
        const struct model *model = models->items[i];
        struct error refusal;
        const struct prep *prep = prep_for(model->prep, TAKES_TEXT);
        if (prep->definition->kind.takes == TAKES_TEXT && !prep_check(prep, &refusal)) {
            error_append(error, "; %s %s", model->name, refusal.message);
            return;
        }
        if (is_bare_encoder(prep)) {
            error_append(error, "; %s " BARE_ENCODER_ADVICE, model->name);
            return;
        }
    }
}

static const char *find_only_candidate(const struct model_list *models,
                                       const struct task_format *format, struct error *error)
{
    const char *name = NULL;
    size_t count = 0;
    RAISE(error, ERROR_INVALID_ARGUMENT, "'model' must name one of:");
    for (size_t i = 0; i < models->count; i++) {
        if (format->fits(prep_for(models->items[i]->prep, TAKES_TEXT))) {
            name = models->items[i]->name;
            error_append(error, "%s %s", count++ > 0 ? "," : "", name);
        }
    }
    if (count == 0) {
        explain_absence(models, format, error);
    }
    return count == 1 ? name : NULL;
}

bool choose_text_model(const struct call *call, const struct task_format *format, const char *asked,
                       struct model_reference *chosen, struct error *error)
{
    struct repository *repository = call->service->repository;
    *chosen = (struct model_reference){0};
    /* TEI serves one model, under whatever name a client gives. */
    if (asked && !call->service->options->tei.defaults.are_used) {
        snprintf(chosen->name, sizeof chosen->name, "%s", asked);
        return true;
    }
    if (!repository_has_started(repository)) {
        return FAIL(error, ERROR_INVALID_STATE, "the server is still loading its models");
    }
    struct model_list models;
    if (!repository_acquire_defaults(repository, &models, error)) {
        return false;
    }
    const char *name = find_only_candidate(&models, format, error);
    snprintf(chosen->name, sizeof chosen->name, "%s", name ? name : "");
    model_list_release(&models);
    return name != NULL;
}

const struct prep *find_task_prep(const struct model *model, const struct task_format *format,
                                  struct error *error)
{
    /* The formats that say which models fit all take text. */
    const struct prep *prep = format->fits ? prep_for(model->prep, TAKES_TEXT) : model->prep;
    if (!prep_check(prep, error)) {
        error_add_context(error, "%s", model->name);
        return NULL;
    }
    if (!format->fits || format->fits(prep)) {
        return prep;
    }
    RAISE(error, ERROR_UNSUPPORTED_OPERATION,
          "'%s' is not a %s: its input is %s and its output %s, at /predictions/%s%s", model->name,
          format->model_kind, prep_input_name(prep), prep_output_name(prep), model->name,
          is_bare_encoder(prep) ? ". It " BARE_ENCODER_ADVICE : "");
    return NULL;
}

void explain_unknown_model(const char *asked, struct error *error)
{
    if (error->code == ERROR_NOT_FOUND && starts_with(asked, "text-embedding-")) {
        error_append(error,
                     ". Give one of these to LlamaIndex's OpenAIEmbedding as model_name=, or "
                     "to LangChain's OpenAIEmbeddings as model=, with "
                     "check_embedding_ctx_length=False");
    }
}
