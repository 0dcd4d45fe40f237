/* The outputs are of no known task, so the client gets them all as they are. */
#include "engine/prep/stages.h"

static const char *load_tensors(struct prep *prep, struct prep_source source, struct error *error)
{
    (void)error;
    prep->output_count = source.definition->signature.output_count;
    for (size_t i = 0; i < prep->output_count; i++) {
        prep->output_places[i] = i;
    }
    return "its tensors";
}

const struct head tensors_head = {.name = "tensors", .load = load_tensors};
