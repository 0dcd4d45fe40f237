#include "engine/import/families/convolutional/classifiers.h"

#include "engine/import/own_heads/own_head.h"
#include "engine/import/signature.h"

#include <ctype.h>
#include <string.h>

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

/* Whether the classifier has the library's steps, of which the last may be missing or be several.
 */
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
        if (i != last && (has_weights != is_one_layer || has_weights != needs_weights)) {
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

/* A list in brine.json may be of the whole classifier, or of what replaced its last layer. */
static bool is_listed_whole(struct importer *importer, const struct classifier *classifier)
{
    struct name last = child_name(classifier, count_steps(classifier) - 1);
    bool ends_with_one_layer = has_weight(importer, name_of("%s.weight", last.text).text);
    return own_head_replaces_classifier(importer) &&
           (own_head_fits(importer, classifier->name) || !has_layer(importer, last.text) ||
            (ends_with_one_layer && !own_head_fits(importer, last.text)));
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
    if (!flattens_by_itself(classifier) || importer->own_head->is_beside_backbone) {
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
        !importer->own_head->is_cut && !own_head_takes_map(importer) &&
        !has_submodule(submodules, classifier->sibling)) {
        REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                    "the weights are those of %s, but the state dict lists no submodule "
                    "\"%s\", so the class is another. If it computes the same, give the "
                    "\"architecture\" in brine.json. If it pools the features by itself, list "
                    "that pool and the later layers as \"head\" there. Otherwise export it, "
                    "and serve model.pt2",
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
        return;
    }
    adopt_pickled_head(importer, name);
    if (has_own_steps(importer, classifier) && !is_listed_whole(importer, classifier)) {
        declare_sequential_output(importer, features, classifier);
    } else {
        declare_class_scores(importer, "output", build_own_head(importer, features, name));
    }
}

struct classifier find_replaced_holder(struct importer *importer, struct classifier classifier)
{
    struct weights held = weights_under(&importer->weights, "head.", strlen("head."));
    if (strcmp(classifier.name, "head.fc") != 0 || held.count == 0 ||
        !isdigit((unsigned char)*weights_name_at(&held, 0))) {
        return classifier;
    }
    importer->own_head->takes_map = true;
    return (struct classifier){.name = "head"};
}

void declare_transformers_outputs(struct importer *importer, struct model_class chosen,
                                  struct value *last_hidden_state, struct value *pooler_output,
                                  const char *classifier)
{
    if (model_class_ends_with(chosen, "ForImageClassification") ||
        has_layer(importer, "classifier")) {
        struct value *flat = emit_flatten(&importer->builder, pooler_output, 1, -1);
        /* Some classes have a Flatten before that layer, and both are then replaced together. */
        bool is_whole =
            own_head_replaces_classifier(importer) ||
            !has_weight(importer, name_of("%s.weight", classifier).text) ||
            weights_under(&importer->weights, "classifier.", strlen("classifier.")).count > 2;
        declare_class_scores(
            importer, "logits",
            build_transformers_classifier(importer, flat, is_whole ? "classifier" : classifier,
                                          model_class_ends_with(chosen, "ForImageClassification")));
    } else {
        declare_output(importer, "last_hidden_state", last_hidden_state);
        declare_output(importer, "pooler_output", pooler_output);
    }
}
