/* What /predictions does for one task: the options that it takes, the items that an input becomes,
 * and the answer to each input. Each task has a file here, and a row in api/tasks/predictions.c. */
#pragma once

#include "api/tasks/task_format.h"

enum {
    MAX_ITEM_COUNT = 16 * 1024 /* in one request */
};

/* An image, a text or a pair of texts, as the client sent it. */
struct task_input {
    enum input_kind kind;
    struct span content; /* an image's lasts only while it is being added */
    struct span pair;    /* `bytes` is NULL if there is none */
    size_t first_item;   /* in the prediction */
    size_t item_count;
};

struct answer_request {
    struct task_request *task;
    struct prediction *prediction; /* the task's */
    const struct answer_format *format;
    void *settings; /* the format's settings_bytes, at first zero */
    struct task_input *inputs;
    size_t input_count;
    bool is_list;
    bool are_instances;
    bool may_truncate;
    size_t text_bytes; /* counting a text each time it is tokenized */
};

struct answer_format {
    enum output_kind output;
    enum input_kind only_for; /* left zeroed, it applies to images and texts alike */
    const char *chosen_by;    /* an option without which the format does not apply, or NULL */
    bool is_torchserves;      /* it applies only to a model that follows TorchServe's handler */

    const char *text_key;            /* the name of a text, if that is not "text" */
    const char *pair_key;            /* the name of a second text; NULL if it takes none */
    const char *const *option_names; /* ends with NULL; may be NULL */
    size_t settings_bytes;

    /* May be NULL. An option from a query or a form is a string: see request_options.h. */
    bool (*read_options)(struct answer_request *request, struct json_field options);
    /* If it is NULL, each input becomes one item. */
    bool (*add_input)(struct answer_request *request, const struct task_input *input,
                      struct error *error);
    /* May be NULL. It gets each item that has just run, and may put smaller outputs in place of
     * the item's, so that a request never holds the large ones of all its items. */
    bool (*reduce)(const struct answer_request *request, struct prediction_item *item,
                   struct error *error);
    /* Writes one JSON value. `items` are the input's own, whose outputs it may change. */
    void (*write)(const struct answer_request *request, const struct task_input *input,
                  const struct prediction_item *items, struct json_writer *json);
};

/* Counts texts that are about to be tokenized, and their items, against a request's limits. */
bool answer_count_texts(struct answer_request *request, size_t size_bytes, size_t item_count,
                        struct error *error);
