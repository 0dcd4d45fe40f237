#include "engine/import/aten/survey.h"

#include "engine/checkpoint/named.h"
#include "engine/core/text/patterns.h"
#include "engine/import/aten/lowering_table.h"

#include <search.h>
#include <string.h>

enum {
    MAX_GRAPH_DEPTH = 16
};

/* These two look into nested lists. `is_read` is by variable index. */
static void mark_read(bool *is_read, struct aten_list list)
{
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i].type == ATEN_VARIABLE) {
            is_read[list.items[i].variable->index] = true;
        }
        mark_read(is_read, aten_as_list(&list.items[i]));
    }
}

static bool is_any_read(const bool *is_read, struct aten_list list)
{
    bool is_found = false;
    for (size_t i = 0; !is_found && i < list.count; i++) {
        is_found = list.items[i].type == ATEN_VARIABLE
                       ? is_read[list.items[i].variable->index]
                       : is_any_read(is_read, aten_as_list(&list.items[i]));
    }
    return is_found;
}

static bool has_effect(const struct aten_call *call)
{
    struct found_operator found = aten_find_operator(call->name);
    bool is_custom = !found.row && !starts_with(call->name, "aten."); /* it may write anywhere */
    bool has_one = is_custom || found.writes_in_place || strstr(call->name, "higher_order.") ||
                   strstr(call->name, "._functional_assert_") ||
                   (found.row && strstr(call->name, "._assert_"));
    for (size_t i = 0; !has_one && i < call->arguments.count; i++) {
        const char *name = call->arguments.items[i].name;
        has_one = name && strcmp(name, "out") == 0;
    }
    return has_one;
}

bool *aten_find_live_calls(struct aten *aten, const struct aten_graph *graph)
{
    bool *is_read = SCRATCH(aten, bool, graph->variable_count);
    bool *is_live = SCRATCH(aten, bool, graph->call_count);
    if (!is_read || !is_live) {
        return NULL;
    }
    mark_read(is_read, graph->outputs);
    for (size_t n = graph->call_count; n-- > 0;) {
        is_live[n] = is_any_read(is_read, graph->calls[n].results) || has_effect(&graph->calls[n]);
        if (is_live[n]) {
            mark_read(is_read, graph->calls[n].arguments);
        }
    }
    return is_live;
}

/* The first call of each operator and overload that Brine lacks. */
struct missing {
    const struct aten_call **calls;
    size_t count;
    void *set; /* the same, as a tsearch() tree */
};

static int compare_operators(const void *left, const void *right)
{
    const struct aten_call *first = left;
    const struct aten_call *second = right;
    int order = strcmp(first->name, second->name);
    return order ? order : strcmp(first->overload, second->overload);
}

static void add_missing(struct aten *aten, struct missing *missing, const struct aten_call *call)
{
    const struct aten_call **first = tsearch(call, &missing->set, compare_operators);
    if (!first) {
        BUILD_FAIL(aten->ir, ERROR_ALLOCATION_FAILED, "cannot allocate the graph's names");
    } else if (*first == call &&
               build_check(aten->ir, REGION_GROW(&aten->scratch, missing->calls, missing->count,
                                                 aten->ir->error))) {
        missing->calls[missing->count++] = call;
    }
}

static void collect_missing(struct aten *aten, const struct aten_graph *graph,
                            struct missing *missing, int depth)
{
    if (depth > MAX_GRAPH_DEPTH) {
        UNSUPPORTED(aten->ir, "graphs are nested more than %d deep", MAX_GRAPH_DEPTH);
    }
    const bool *is_live = aten_find_live_calls(aten, graph);
    for (size_t n = 0; !aten->ir->failed && n < graph->call_count; n++) {
        const struct aten_call *call = &graph->calls[n];
        if (is_live[n] && !aten_find_operator(call->name).row) {
            add_missing(aten, missing, call);
        }
        for (size_t i = 0; is_live[n] && i < call->arguments.count; i++) {
            if (call->arguments.items[i].type == ATEN_GRAPH) {
                collect_missing(aten, call->arguments.items[i].graph, missing, depth + 1);
            }
        }
    }
}

void aten_refuse_missing_operators(struct aten *aten, const struct aten_graph *graph)
{
    struct missing missing = {0};
    collect_missing(aten, graph, &missing, 0);
    tree_release(missing.set);
    if (missing.count == 0 || aten->ir->failed) {
        return;
    }
    UNSUPPORTED(aten->ir, "the graph has %zu operator%s that Brine does not run:", missing.count,
                missing.count > 1 ? "s" : "");
    aten->ir->error->remedy.kind = REMEDY_DECOMPOSING;
    for (size_t i = 0; i < missing.count; i++) {
        error_append(aten->ir->error, "%s %s", i ? "," : "",
                     aten_call_title(missing.calls[i]).text);
    }
}
