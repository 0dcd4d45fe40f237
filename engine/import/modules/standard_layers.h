/* The torch.nn layers that Brine runs from their pickled attributes. */
#pragma once

#include "engine/import/modules/module.h"

struct layer_class {
    const char *name; /* a shell pattern for what follows "torch.nn.modules." */
    struct value *(*build)(const struct module *module, struct value *x);
    enum pool_kind pool;
    bool is_log;
    struct activation activation;
    const char *alpha_attribute; /* these replace the activation's fields where they are set */
    const char *beta_attribute;
    /* Its constructor's, as Python writes them, if a head may have it. None stands for what the
     * weights show. */
    const char *parameters;
};

/* Takes a full name, such as "torch.nn.modules.conv.Conv2d". Returns NULL for an unknown class. */
const struct layer_class *find_layer_class(const char *class_name);

/* The same, for a name such as "Conv2d". */
const struct layer_class *find_named_layer_class(const char *name);

/* `module` has its layer_class, of which `name` is the name without a package. */
struct value *build_standard_layer(struct module *module, const char *name, struct value *x);
