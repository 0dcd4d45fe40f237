#include "engine/import/families/convolutional/classifiers.h"

#include "engine/import/families/submodules.h"
#include "engine/import/signature.h"

static struct name child_name(const struct classifier *classifier, int index)
{
    return name_of("%s.%d", classifier->name, index);
}

static int count_steps(const struct classifier *classifier)
{
    int count = 0;
    while (classifier->steps[count] != CLASSIFIER_END) {
        count++;
    }
    return count;
}

static bool is_stated(const struct importer *importer)
{
    return importer->files->settings.values[SETTING_ARCHITECTURE] != NULL;
}

/* Whether the classifier has the library's steps, of which the last may be missing. */
static bool has_own_steps(struct importer *importer, const struct classifier *classifier)
{
    int last = count_steps(classifier) - 1;
    if (last < 0 || has_submodule(importer->submodules, child_name(classifier, last + 1).text)) {
        return false;
    }
    bool has_hidden_layer = false;
    for (int i = 0; i <= last + 1; i++) {
        enum classifier_step step = classifier->steps[i];
        struct name child = child_name(classifier, i);
        bool has_weights = has_layer(importer, child.text);
        bool is_one_layer = has_weight(importer, name_of("%s.weight", child.text).text);
        bool needs_weights = step == CLASSIFIER_LINEAR || step == CLASSIFIER_LAYER_NORM;
        if (has_weights != is_one_layer || (i != last && has_weights != needs_weights)) {
            return false;
        }
        has_hidden_layer |= step == CLASSIFIER_LINEAR && i < last;
    }
    if (!has_hidden_layer || is_stated(importer)) {
        return true;
    }
    /* Only the list of submodules shows whether an activation follows the last hidden layer. */
    if (!has_layer(importer, child_name(classifier, last).text) &&
        !has_submodule(importer->submodules, child_name(classifier, last - 1).text)) {
        return false;
    }
    struct shape first = weight_shape(importer, name_of("%s.0.weight", classifier->name).text, 2);
    return classifier->is_own_width(first.dims[1], first.dims[0]);
}

static void declare_sequential_output(struct importer *importer, struct value *x,
                                      const struct classifier *classifier)
{
    int last = count_steps(classifier) - 1;
    for (int i = 0; i < last; i++) {
        struct name child = child_name(classifier, i);
        if (classifier->steps[i] == CLASSIFIER_LINEAR) {
            x = build_linear_layer(importer, x, child.text);
        } else if (classifier->steps[i] == CLASSIFIER_LAYER_NORM) {
            x = build_layer_norm_layer(importer, x, child.text, classifier->epsilon);
        } else if (classifier->steps[i] == CLASSIFIER_ACTIVATION) {
            x = emit_activation(&importer->builder, x, classifier->activation);
        }
    }
    declare_scores_or_features(importer, x, child_name(classifier, last).text);
}

static bool flattens_by_itself(const struct classifier *classifier)
{
    return classifier->steps[1] == CLASSIFIER_FLATTEN;
}

/* Where the classifier did the flattening, removing it leaves the pooled axes. */
static struct value *unflatten_if_bare(struct importer *importer, struct value *features,
                                       const struct classifier *classifier)
{
    struct builder *builder = &importer->builder;
    if (!flattens_by_itself(classifier)) {
        return features;
    }
    return emit_reshape(builder, features,
                        SIZES(emit_size(builder, features, 0), emit_size(builder, features, 1),
                              emit_integer(builder, 1), emit_integer(builder, 1)));
}

void declare_classifier_output(struct importer *importer, struct value *features,
                               const struct classifier *classifier)
{
    const struct submodules *submodules = importer->submodules;
    const char *name = classifier->name;
    if (classifier->sibling && submodules->names && !is_stated(importer) &&
        !has_submodule(submodules, classifier->sibling)) {
        REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                    "the weights are those of %s, but the state dict lists no submodule "
                    "\"%s\", so the class is another. If it computes the same, give the "
                    "\"architecture\" in brine.json. Otherwise export it, and serve "
                    "model.pt2",
                    importer->definition->architecture, classifier->sibling);
    }
    bool is_one_layer = has_weight(importer, name_of("%s.weight", name).text) ||
                        has_weight(importer, name_of("%s.bias", name).text);
    bool is_removed =
        !has_layer(importer, name) && !has_submodule(submodules, child_name(classifier, 0).text);
    if (is_one_layer || is_removed) {
        declare_scores_or_features(
            importer, is_removed ? unflatten_if_bare(importer, features, classifier) : features,
            name);
    } else if (has_own_steps(importer, classifier)) {
        declare_sequential_output(importer, features, classifier);
    } else {
        REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                    "the %s of this %s was replaced by several layers, and weights "
                    "do not tell what lies between them. Export the model, and serve "
                    "model.pt2",
                    name, importer->definition->architecture);
    }
}

void declare_transformers_outputs(struct importer *importer, struct model_class chosen,
                                  struct value *last_hidden_state, struct value *pooler_output,
                                  const char *classifier)
{
    if (model_class_ends_with(chosen, "ForImageClassification") ||
        has_layer(importer, "classifier")) {
        struct value *flat = emit_flatten(&importer->builder, pooler_output, 1, -1);
        declare_class_scores(importer, "logits", build_linear_layer(importer, flat, classifier));
    } else {
        declare_output(importer, "last_hidden_state", last_hidden_state);
        declare_output(importer, "pooler_output", pooler_output);
    }
}
