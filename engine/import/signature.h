/* Declares a model's inputs and outputs, and works out the outputs' shapes. */
#pragma once

#include "engine/graph/shape_walk.h"
#include "engine/import/importer.h"

/* Reads brine.json's input_shape. Returns false if there is none. */
bool stated_input_shape(struct importer *importer, struct shape *shape);

/* Declares a model's only input, which is FP32. `sample` is a shape that runs. */
void declare_input(struct importer *importer, const char *name, struct shape shape,
                   struct shape sample);

/* Declares [batch, channels, height, width] and returns its value. The last two may be
 * FREE_DIMENSION, and input_shape can then fix them. */
struct value *build_image_input(struct importer *importer, const char *name, int64_t channels,
                                int64_t height, int64_t width);

/* The same, for a model that may not run at the usual sample size. */
struct value *build_image_input_like(struct importer *importer, const char *name,
                                     struct shape shape, struct shape sample);

/* Declares a second input after the image, and returns its value: an optional INT64 mask, [batch,
 * height, width]. It may have any size. Without one, the graph gets ones of [batch, 1, 1]. */
struct value *build_pixel_mask_input(struct importer *importer, const char *name);

/* Declares that the model packs tokens, with definition->text's tables, and makes the graph's
 * inputs. */
void build_text_inputs(struct importer *importer, struct value *packed[PACKED_INPUT_COUNT]);

void declare_output(struct importer *importer, const char *name, struct value *value);
void declare_class_scores(struct importer *importer, const char *name, struct value *value);
void declare_per_token_output(struct importer *importer, const char *name, struct value *value);

/* Walks the graph with a shape for each of its inputs. If they do not fit, this returns false and
 * fills `cause`. Only a lack of memory fails the import. */
bool try_shapes(struct importer *importer, struct shape_walk *walk, const struct shape *shapes,
                struct error *cause);

/* Walks the graph with the definition's sample shapes. */
bool walk_sample(struct shape_walk *walk, const struct model_definition *definition,
                 struct error *error);

/* If the import has failed because of a shape, this makes that the checkpoint's fault. */
void blame_misfit_on_weights(struct importer *importer);

/* Checks that the layers fit together, and fills in the outputs' shapes. */
void complete_signature(struct importer *importer);
