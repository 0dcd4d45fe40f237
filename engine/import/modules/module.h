/* Reads the attributes of a pickled nn.Module. One that is missing or malformed refuses the model,
 * and the call returns a harmless value. */
#pragma once

#include "engine/import/importer.h"
#include "engine/import/modules/input_search.h"

enum {
    MAX_MODULE_DEPTH = 32
};

/* What is known part of the way through a tree of modules. */
struct module_walk {
    struct importer *importer;
    struct shape_guesses guesses;
    int rank;            /* of the current value; 0 while it depends on the request */
    bool assumes_rank;   /* a layer was built for one rank of input only */
    bool is_in_training; /* a layer that then behaves differently was saved in training mode */
    size_t module_count;
};

struct module {
    struct module_walk *walk;
    const struct object *object;
    struct name title;                     /* "layer 0.3 (Conv2d)" */
    const struct layer_class *layer_class; /* NULL for a container */
    int spatial_rank;                      /* the 2 of Conv2d; 0 if the class has no such number */
    const char *saved_layer; /* if not NULL, its weights are the importer's that have this name */
};

/* Returns the dict of a module's children, or NULL if `object` is not a module. */
const struct object *module_children(const struct object *object);

/* True if Python code of the user's runs when the module is called. */
bool module_has_hooks(const struct object *object);

/* False when the attribute is None or absent. A file lacks those that PyTorch added later. */
bool module_has(const struct module *module, const char *attribute);

void refuse_attribute(const struct module *module, const char *attribute);

bool module_flag(const struct module *module, const char *attribute);
int64_t module_integer(const struct module *module, const char *attribute);
double module_number(const struct module *module, const char *attribute);
const char *module_text(const struct module *module, const char *attribute, const char *fallback);

/* Reads an axis, which may count from the end. */
int module_axis(const struct module *module, const char *attribute);

/* Reads one integer, or one for each spatial axis, none below `least`. */
void module_sizes(const struct module *module, const char *attribute, int64_t least,
                  int64_t sizes[MAX_SPATIAL_RANK]);

/* Reads a list of integers, or one. */
struct shape module_shape(const struct module *module, const char *attribute);

/* Returns a parameter or buffer as a constant, or NULL if it is None. */
struct value *module_optional_weight(const struct module *module, const char *name);

/* This weight must exist and have this rank. Returns NULL only after a failure. */
struct value *module_weight(const struct module *module, const char *name, int rank);

/* Records that a layer such as dropout was saved in training mode. It still runs as in eval(). */
void module_check_training_mode(const struct module *module);
