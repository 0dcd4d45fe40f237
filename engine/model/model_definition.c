#include "engine/model/model_definition.h"

#include "engine/core/allocate.h"

#include <stdlib.h>

int64_t text_longest_sequence(const struct text_tables *tables)
{
    return tables->position_count -
           (tables->counts_positions_after_padding ? tables->padding_id + 1 : 0);
}

/* A family resizes its mask, so one element will do for each image. */
struct shape model_absent_mask_shape(const struct model_definition *definition,
                                     const struct shape *first)
{
    if (definition->kind.takes == TAKES_TEXT) {
        return *first;
    }
    return definition->is_exported ? SHAPE(first->dims[0], first->dims[2], first->dims[3])
                                   : SHAPE(first->dims[0], 1, 1);
}

bool shape_fits_declared(const struct shape *shape, const struct shape *declared)
{
    bool fits = declared->rank == shape->rank;
    for (int axis = 0; fits && axis < shape->rank; axis++) {
        fits = declared->dims[axis] == FREE_DIMENSION || declared->dims[axis] == shape->dims[axis];
    }
    return fits;
}

struct model_definition *model_definition_create(struct error *error)
{
    struct model_definition *definition = ALLOCATE(struct model_definition, 1, error);
    if (definition && !(definition->graph = graph_create(error))) {
        free(definition);
        return NULL;
    }
    return definition;
}

bool model_definition_add_note(struct model_definition *definition, const char *note,
                               struct error *error)
{
    if (note && definition->whole) {
        const char *tower = definition == definition->whole->towers[TEXT_TOWER] ? "text" : "image";
        definition = definition->whole;
        note = region_format(&definition->region, error, "%s tower: %s", tower, note);
    }
    if (!note ||
        !REGION_GROW(&definition->region, definition->notes, definition->note_count, error)) {
        return false;
    }
    definition->notes[definition->note_count++] = note;
    return true;
}

void model_definition_destroy(struct model_definition *definition)
{
    if (!definition) {
        return;
    }
    for (enum tower tower = 0; tower < TOWER_COUNT; tower++) {
        model_definition_destroy(definition->towers[tower]);
    }
    graph_destroy(definition->graph);
    region_release(&definition->region);
    free(definition);
}
