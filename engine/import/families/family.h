/* The families of models that Brine can rebuild from weights alone, and how to tell them apart. */
#pragma once

#include "engine/import/importer.h"

#define FAMILY_NAMES \
    "ResNet, ResNeXt, Wide ResNet, ViT, BERT, RoBERTa, XLM-RoBERTa, DistilBERT and MPNet"

/* Whose names the weights have. timm's ResNets have torchvision's. */
enum spelling {
    SPELLING_TORCHVISION,
    SPELLING_TIMM,
    SPELLING_TRANSFORMERS,
    SPELLING_TRANSFORMERS_5, /* the state_dict() of a ViT; save_pretrained() writes the older one */
    SPELLING_DISTILBERT,
    SPELLING_MPNET,
};

struct family {
    const char *name;
    void (*build)(struct importer *importer, enum spelling spelling);
    enum spelling spelling;
    const char *telling_names[2]; /* the backbone has both */
    const char *backbones[3];     /* the prefixes that heads give the backbone; ends with NULL */
    /* Patterns for its library's submodules that have no weights, and for heads whose weights users
     * delete. */
    const char *const *weightless_submodules;
};

/* The family for which `name`, one of `weights`, is the first telling name, or NULL. Sets
 * `prefix_length` to the length of what precedes that. */
const struct family *family_recognise(const struct weights *weights, const char *name,
                                      size_t *prefix_length);

/* The backbone prefix that the first `length` bytes of `name` end with, or "". */
const char *family_backbone_before(const struct family *family, const char *name, size_t length);

void build_resnet(struct importer *importer, enum spelling spelling);
void build_vit(struct importer *importer, enum spelling spelling);
void build_bert(struct importer *importer, enum spelling spelling);

/* True if the ResNet whose weights' names begin with `prefix` has torchvision's stem. */
bool has_standard_stem(const struct importer *importer, const char *prefix);
