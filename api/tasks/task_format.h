/* The wire formats that take images or text. Each reads a request into a prediction, and writes the
 * reply from its results. A row in server/http/route_rows.h gives a format its path. */
#pragma once

#include "api/tasks/tei/tei_defaults.h"
#include "api/tensor_json/json_writer.h"
#include "api/wire/multipart.h"
#include "engine/prep/prediction.h"

/* The handler creates it, and releases its JSON and its predictions. */
struct task_request {
    const struct task_format *format;
    const struct tei_defaults *defaults;
    const char *id;
    const char *model_name;
    struct upload body; /* borrowed until the reply is written */
    json_t *root;       /* the body, if it is JSON */
    json_t *options;    /* at first the URL's query, as request_options.h keeps it */
    bool may_truncate;  /* as task_read_text_options() has found */
    struct prediction prediction;
    struct prediction label_texts; /* what a text tower embeds, to classify the images by */
    void *settings; /* what `read` leaves for `write`: the format's settings_bytes, at first zero */
};

struct task_format {
    /* A format whose JSON body may name the model says which models can answer, and what errors
     * call such a model. Both are NULL if the path names the model. */
    bool (*fits)(const struct prep *prep);
    const char *model_kind;
    /* NULL, or it hands the request to another format, and the fields below are unset. */
    const struct task_format *(*choose)(const struct prep *prep, const json_t *root);

    bool takes_query; /* otherwise an option in the URL's query is refused */
    size_t settings_bytes;
    bool (*read)(struct task_request *request, const struct prep *prep, struct error *error);
    /* May be NULL. It gets each item that has just run, and may replace the item's outputs. */
    bool (*reduce)(const struct task_request *request, struct prediction_item *item,
                   struct error *error);
    /* It may change the items' outputs in place. */
    void (*write)(const struct task_request *request, struct json_writer *json);
};
