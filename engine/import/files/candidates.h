/* Finds the model inside a checkpoint, which may also hold wrappers, optimizer state and other
 * models, and accounts for every tensor that cannot be the model's. */
#pragma once

#include "engine/import/own_heads/cut_backbones.h"

/* A model that was found in a checkpoint. It has a module, a family or both. */
struct candidate {
    const char *prefix;          /* before the names of its weights: "state_dict.module.", or "" */
    const struct object *module; /* when it was pickled whole */
    const struct family *family; /* when its weights' names are known */
    /* `prefix`, or a longer one when the family lies inside the pickled module. */
    const char *prefix_of_family;
    const char *backbone;   /* see struct importer */
    const char *stray_name; /* a tensor outside the model that may be part of what was trained */
    struct cut_backbone cut;
    const struct object *pickled_head; /* the model's classifier, if it was also saved whole */
    bool is_pickled_head;              /* of another candidate */
};

/* Chooses the one model among importer->weights, or the one that brine.json names. */
bool choose_candidate(struct importer *importer, struct candidate *chosen);

/* Call this after building the model, since its advice is of no use if the model itself is
 * refused. */
void refuse_stray_weight(struct importer *importer, const struct candidate *chosen);

/* True for the name of a tensor that training keeps beside a model, such as an optimizer's. */
bool is_training_state(const char *name);

/* Follows a prefix through dicts, lists and modules for as long as it names objects. Returns the
 * last one reached, and how much of the prefix led there. */
const struct object *follow_prefix(const struct object *object, const char *prefix, size_t *length);
