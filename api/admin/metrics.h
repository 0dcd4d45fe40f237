/* The page that Prometheus scrapes. */
#pragma once

#include "engine/serving/repository/repository.h"

#define METRICS_MEDIA_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* A series with no labels. It is a counter if its name ends in "_total", and otherwise a gauge. */
struct plain_metric {
    const char *name;
    const char *help;
    uint64_t value;
};

struct metrics_subjects {
    const struct model_list *models;
    const struct model_index *index;
    const struct backend_set *backends;
    const struct plain_metric *plain_metrics;
    size_t plain_metric_count;
};

/* The caller frees the page, which takes no counted memory. NULL on failure. */
char *metrics_format(const struct metrics_subjects *subjects, struct error *error);
