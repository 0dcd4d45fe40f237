#include "engine/backend/cpu/packed_weights.h"

#include "engine/backend/cpu/cpu_backend.h"
#include "engine/core/allocate.h"

#include <stdlib.h>

/* How a weight is packed depends on its GEMM's group count, and on whether it is kept transformed.
 * Convolutions that share a weight may differ in those, so each kind has its own packing. */
struct packing {
    int64_t group_count;
    bool is_transformed;
    struct buffer *panels;
    struct packing *next;
};

struct packed_weight {
    struct packing *packings;
    bool keeps_plain;
    const struct node *convolution; /* any one that reads it */
};

struct backend_weights {
    size_t value_count;
    struct packed_weight *by_value_id;
    bool stay_whole;
};

static bool pack_alike(const struct node *one, const struct node *other)
{
    return one->args.gemm.groups == other->args.gemm.groups &&
           has_unit_steps(&one->args.gemm.window) == has_unit_steps(&other->args.gemm.window);
}

struct backend_weights *packed_weights_create(struct backend *backend, struct graph *graph,
                                              struct error *error)
{
    size_t *reader_counts = graph_count_plain_readers(graph, error);
    struct backend_weights *weights = ALLOCATE(struct backend_weights, 1, error);
    struct packed_weight *by_value_id = ALLOCATE(struct packed_weight, graph->value_count, error);
    if (!reader_counts || !weights || !by_value_id) {
        free(reader_counts);
        free(weights);
        free(by_value_id);
        return NULL;
    }

    for (size_t id = 0; id < graph->value_count; id++) {
        by_value_id[id].keeps_plain =
            ((struct cpu_backend *)backend)->keeps_plain_weights || reader_counts[id] > 0;
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        const struct node *node = graph->nodes[n];
        if (node->op == OP_CONVOLUTION) {
            struct packed_weight *packed = &by_value_id[node->inputs[GEMM_WEIGHT]->id];
            packed->keeps_plain |= packed->convolution && !pack_alike(packed->convolution, node);
            packed->convolution = node;
        }
    }
    free(reader_counts);
    *weights = (struct backend_weights){graph->value_count, .by_value_id = by_value_id};
    return weights;
}

void packed_weights_destroy(struct backend_weights *weights)
{
    for (size_t id = 0; id < weights->value_count; id++) {
        for (struct packing *packing = weights->by_value_id[id].packings, *next; packing;
             packing = next) {
            next = packing->next;
            buffer_release(packing->panels);
            free(packing);
        }
    }
    free(weights->by_value_id);
    free(weights);
}

void packed_weights_keep_whole(struct backend_weights *weights)
{
    weights->stay_whole = true;
}

bool packed_weights_stay_whole(const struct backend_weights *weights)
{
    return weights->stay_whole;
}

const void *packed_weights_get(struct backend_weights *weights, const struct cpu_kernels *kernels,
                               const struct gemm_geometry *geometry, struct value *weight,
                               int thread_count, struct error *error)
{
    struct packed_weight *packed = &weights->by_value_id[weight->id];
    bool is_transformed = geometry->method == GEMM_BF16_WINOGRAD ||
                          geometry->method == GEMM_INT8_WINOGRAD ||
                          geometry->method == GEMM_INT8_WINOGRAD_NO_VNNI;
    for (const struct packing *packing = packed->packings; packing; packing = packing->next) {
        if (packing->group_count == geometry->group_count &&
            packing->is_transformed == is_transformed) {
            return packing->panels->data;
        }
    }
    struct buffer *panels = buffer_create_on_huge_pages(kernels->packed_weight_bytes(geometry),
                                                        "packed weights", HERE, error);
    struct packing *packing = panels ? ALLOCATE(struct packing, 1, error) : NULL;
    if (!packing) {
        buffer_release(panels);
        return NULL;
    }
    kernels->pack_weight(geometry, tensor_data(&weight->constant), panels->data, thread_count);
    *packing = (struct packing){geometry->group_count, is_transformed, panels, packed->packings};
    packed->packings = packing;
    if (!packed->keeps_plain) {
        tensor_release(&weight->constant);
    }
    return panels->data;
}
