#include "engine/graph/passes/passes.h"

#include "engine/core/allocate.h"
#include "engine/graph/passes/narrow_rows.h"
#include "engine/graph/passes/sweep.h"

#include <stdlib.h>

static bool drop_unread(struct graph *graph, struct error *error)
{
    bool *is_read = ALLOCATE(bool, graph->value_count, error);
    if (!is_read) {
        return false;
    }
    graph_drop_unread_nodes(graph, is_read);
    for (size_t id = 0; id < graph->value_count; id++) {
        if (!is_read[id]) {
            tensor_release(&graph->values[id]->constant);
        }
    }
    free(is_read);
    return true;
}

static bool run_sweep(struct graph *graph, rewrite_rule *rule, struct error *error)
{
    struct sweep sweep = {graph, graph_count_readers(graph, error), graph->value_count, error};
    bool ok = sweep.reader_counts != NULL;
    for (size_t n = 0; ok && n < graph->node_count; n++) {
        ok = rule(&sweep, graph->nodes[n]);
    }
    free(sweep.reader_counts);
    return ok && drop_unread(graph, error);
}

bool graph_optimise(struct graph *graph, struct error *error)
{
    rewrite_rule *const rules[] = {fold_constants,   merge_projections, fold_batch_norm,
                                   fold_layer_scale, fuse_epilogue,     fuse_norm_residual};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (!run_sweep(graph, rules[i], error)) {
            return false;
        }
    }
    return graph_narrow_rows(graph, error) && drop_unread(graph, error);
}
