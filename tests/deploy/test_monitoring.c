/* Every metric, label and label value in the dashboard and the alert rules is in a live scrape. */
#include "engine/core/text/patterns.h"
#include "engine/core/text/text_buffer.h"
#include "tests/server/harness/metrics.h"
#include "tests/server/harness/program.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static char *page;

/* What is known of one query so far. */
struct query {
    char labels[16384]; /* those of all its metrics' series, as `,name="value"` */
    char unknown[512];  /* the names that the scrape lacks, each after a space */
    size_t metric_count;
};

static void start(void)
{
    SERVE(DIGITS_FOLDER);
    page = strdup(scrape()->body);
    server_stop();
}

static void stop(void)
{
    free(page);
}

TestSuite(monitoring, .init = start, .fini = stop);

/* Prometheus itself adds `job`, `instance` and the metric `up`. A GPU's metrics have only their
 * heading here, and so none of their own labels. */
static bool read_labels(const char *metric_name, char *labels, size_t capacity_bytes)
{
    char start_of_series[160];
    char heading[160];
    snprintf(start_of_series, sizeof start_of_series, "\n%s{", metric_name);
    snprintf(heading, sizeof heading, "# TYPE %s ", metric_name);
    text_append(labels, capacity_bytes, ",job=\"\",instance=\"\"");
    for (const char *series = page; (series = strstr(series, start_of_series));) {
        series += strlen(start_of_series);
        text_append(labels, capacity_bytes, ",%.*s", (int)strcspn(series, "}"), series);
    }
    const char *type = strstr(page, heading);
    return strstr(page, start_of_series) || strcmp(metric_name, "up") == 0 ||
           (type && !starts_with(type + strlen(heading), "histogram"));
}

/* `label` begins with a name, and perhaps a value that must match too. */
static void check_label(struct query *query, const char *labels, const char *label)
{
    size_t length = strspn(label, NAME_LETTERS);
    bool has_value = starts_with(label + length, "=\"");
    length += has_value ? strcspn(label + length + 2, "\"") + 3 : 0;
    char wanted[160];
    snprintf(wanted, sizeof wanted, ",%.*s%s", (int)length, label, has_value ? "" : "=");
    if (!strstr(labels, wanted)) {
        APPEND(query->unknown, " %.*s", (int)length, label);
    }
}

/* `list` is at the bracket before labels with commas between them. Returns its end. */
static const char *check_labels(struct query *query, const char *labels, const char *list)
{
    while (*list && !strchr(")}", *list)) {
        list += 1 + strspn(list + 1, " \n");
        if (*list != ')') {
            check_label(query, labels, list);
        }
        list += strcspn(list, ",)}");
    }
    return list;
}

static const char *check_metric(struct query *query, const char *name, const char *rest)
{
    char labels[sizeof query->labels] = "";
    if (!read_labels(name, labels, sizeof labels)) {
        APPEND(query->unknown, " %s", name);
    }
    APPEND(query->labels, "%s", labels);
    query->metric_count++;
    return *rest == '{' ? check_labels(query, labels, rest) : rest;
}

/* The labels that a query groups by may come before the metrics that have them, so this reads the
 * text twice. Any other word is a metric, unless it is a number, an operator or a function. */
static void check_expression(struct query *query, const char *text)
{
    static const char *const groupings[] = {"by", "without", "on", "ignoring", "group_*", NULL};
    static const char *const operators[] = {"and", "or",  "unless", "sum", "min",
                                            "max", "avg", "[0-9]*", "__*", NULL};
    for (int reads_groups = 0; reads_groups <= 1; reads_groups++) {
        for (const char *rest = text; *(rest += strcspn(rest, NAME_LETTERS));) {
            char word[128];
            size_t length = strspn(rest, NAME_LETTERS);
            snprintf(word, sizeof word, "%.*s", (int)length, rest);
            rest += length + strspn(rest + length, " \n");
            if (matches_any(word, groupings)) {
                rest = reads_groups ? check_labels(query, query->labels, rest)
                                    : rest + strcspn(rest, ")");
            } else if (*rest != '(' && !matches_any(word, operators)) {
                rest = reads_groups ? rest + (*rest == '{' ? strcspn(rest, "}") : 0)
                                    : check_metric(query, word, rest);
            }
        }
    }
}

/* Each label in `caption` follows `mark`. */
static struct query check_query(const char *expression, const char *caption, const char *mark)
{
    struct query query = {0};
    check_expression(&query, expression);
    while ((caption = strstr(caption, mark))) {
        check_label(&query, query.labels, caption += strlen(mark));
    }
    return query;
}

static void expect_known(const char *expression, const char *caption, const char *mark)
{
    struct query query = check_query(expression, caption, mark);
    cr_expect(query.metric_count > 0 && !query.unknown[0], "the scrape lacks%s, in %s",
              query.unknown, expression);
}

Test(monitoring, a_misspelt_metric_label_or_value_is_found)
{
    struct query query = check_query(
        "sum by (model, device) (rate(nv_inference_request_failure{reason=\"LATE\", phase=~\"a\"}"
        "[$__rate_interval])) / on () brine_tokens > 0.5 or brine_batch_size",
        "{{version}} {{le}}", "{{");
    cr_expect_str_eq(query.unknown,
                     " reason=\"LATE\" phase brine_tokens brine_batch_size device le", "%s",
                     query.unknown);
}

Test(monitoring, the_dashboard_names_only_what_is_scraped)
{
    json_t *dashboard = json_load_file(source_path("deploy/monitoring/dashboard.json").text,
                                       JSON_REJECT_DUPLICATES, NULL);
    size_t query_count = 0;
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(dashboard, "panels"), index, item)
    {
        const json_t *targets = json_object_get(item, "targets");
        for (size_t i = 0; i < json_array_size(targets); i++, query_count++) {
            const json_t *target = json_array_get(targets, i);
            expect_known(text_at(target, "expr"), text_at(target, "legendFormat"), "{{");
        }
        /* Grafana moves the panels of a collapsed row into it, where this would miss them. */
        cr_expect_eq(json_array_size(json_object_get(item, "panels")), 0);
    }
    cr_expect_gt(query_count, 0);
    json_array_foreach(json_object_get(json_object_get(dashboard, "templating"), "list"), index,
                       item)
    {
        if (strcmp(text_at(item, "type"), "query") == 0) {
            const char *call = text_at(item, "query"); /* label_values(SERIES, LABEL) */
            const char *label = strrchr(call, ',');
            char *series = strndup(call, (size_t)(label - call));
            expect_known(series, label, ", ");
            free(series);
        }
    }
    json_decref(dashboard);
}

Test(monitoring, the_alert_rules_name_only_what_is_scraped)
{
    char *rules = read_file(source_path("deploy/monitoring/alerts.yaml").text, NULL);
    size_t rule_count = 0;
    for (const char *rule = rules; (rule = strstr(rule, " expr: ")); rule_count++) {
        rule += strlen(" expr: ");
        char *expression = strndup(rule, strcspn(rule, ":")); /* up to the next key's end */
        *strrchr(expression, '\n') = '\0';
        const char *next = strstr(rule, "- alert: ");
        char *annotations = strndup(rule, next ? (size_t)(next - rule) : strlen(rule));
        expect_known(expression, annotations, "$labels.");
        free(annotations);
        free(expression);
    }
    cr_expect_gt(rule_count, 0);
    free(rules);
}
