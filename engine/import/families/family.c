#include "engine/import/families/family.h"

#include "engine/core/allocate.h"

#include <string.h>

static const char *const resnet_submodules[] = {
    "*relu",     "*relu[0-9]",        "*act[0-9]",           "maxpool",
    "avgpool",   "global_pool",       "global_pool.pool",    "conv1.[25]",
    "layer*.aa", "layer*.downsample", "layer*.downsample.0", "fc",
    "head",      "layer[0-9]",        "layer*.skip_add*",    "layer*.add_relu.*",
    NULL,
};

static const char *const transformers_resnet_submodules[] = {
    "*.activation", "*.shortcut", "*pooler", "classifier", "classifier.[01]", NULL,
};

/* timm puts an Identity in the place of each layer that a variant lacks. */
static const char *const vit_submodules[] = {
    "*norm",     "norm_pre", "*.ls[12]", "*.mlp.act",  "*.mlp.[124]", "pre_logits", "head",
    "head_dist", "fc",       "heads",    "heads.head", "heads.act",   NULL,
};

static const char *const transformers_submodules[] = {
    "*_act_fn",   "*activation", "*activation_fn", "pooler*", "classifier*", "pre_classifier",
    "qa_outputs", "cls*",        "lm_head*",       "vocab_*", "decoder*",    NULL,
};

static const struct family families[] = {
    {
        .name = "ResNet",
        .build = build_resnet,
        .spelling = SPELLING_TORCHVISION,
        .weightless_submodules = resnet_submodules,
        .telling_names = {"layer1.0.conv1.weight", "layer1.0.bn2.weight"},
    },
    {
        .name = "ResNet",
        .build = build_resnet,
        .spelling = SPELLING_TRANSFORMERS,
        .weightless_submodules = transformers_resnet_submodules,
        .telling_names = {"embedder.embedder.convolution.weight",
                          "encoder.stages.0.layers.0.layer.0.convolution.weight"},
        .backbones = {"resnet."},
    },
    {
        .name = "ViT",
        .build = build_vit,
        .spelling = SPELLING_TORCHVISION,
        .weightless_submodules = vit_submodules,
        .telling_names = {"class_token", "encoder.pos_embedding"},
    },
    {
        .name = "ViT",
        .build = build_vit,
        .spelling = SPELLING_TIMM,
        .weightless_submodules = vit_submodules,
        .telling_names = {"patch_embed.proj.weight", "blocks.0.attn.qkv.weight"},
    },
    {
        .name = "ViT",
        .build = build_vit,
        .spelling = SPELLING_TRANSFORMERS,
        .weightless_submodules = transformers_submodules,
        .telling_names = {"embeddings.cls_token",
                          "encoder.layer.0.attention.attention.query.weight"},
        .backbones = {"vit."},
    },
    {
        .name = "ViT",
        .build = build_vit,
        .spelling = SPELLING_TRANSFORMERS_5,
        .weightless_submodules = transformers_submodules,
        .telling_names = {"embeddings.cls_token", "layers.0.attention.q_proj.weight"},
        .backbones = {"vit."},
    },
    {
        .name = "BERT",
        .build = build_bert,
        .spelling = SPELLING_TRANSFORMERS,
        .weightless_submodules = transformers_submodules,
        .telling_names = {"embeddings.word_embeddings.weight",
                          "encoder.layer.0.attention.self.query.weight"},
        .backbones = {"bert.", "roberta."},
    },
    {
        .name = "DistilBERT",
        .build = build_bert,
        .spelling = SPELLING_DISTILBERT,
        .weightless_submodules = transformers_submodules,
        .telling_names = {"embeddings.word_embeddings.weight",
                          "transformer.layer.0.attention.q_lin.weight"},
        .backbones = {"distilbert."},
    },
    {
        .name = "MPNet",
        .build = build_bert,
        .spelling = SPELLING_MPNET,
        .weightless_submodules = transformers_submodules,
        .telling_names = {"encoder.relative_attention_bias.weight",
                          "encoder.layer.0.attention.attn.q.weight"},
        .backbones = {"mpnet."},
    },
};

/* True when the first `length` bytes of `name` end with `parts`, whole. */
static bool ends_with_parts(const char *name, size_t length, const char *parts)
{
    size_t parts_length = strlen(parts);
    if (parts_length > length) {
        return false;
    }
    size_t start = length - parts_length;
    return memcmp(name + start, parts, parts_length) == 0 && (start == 0 || name[start - 1] == '.');
}

const struct family *family_recognise(const struct weights *weights, const char *name,
                                      size_t *prefix_length)
{
    size_t length = strlen(name);
    for (const struct family *family = families; family < families + COUNT_OF(families); family++) {
        if (!ends_with_parts(name, length, family->telling_names[0])) {
            continue;
        }
        *prefix_length = length - strlen(family->telling_names[0]);
        struct weights siblings = weights_under(weights, name, *prefix_length);
        if (weights_find(&siblings, family->telling_names[1])) {
            return family;
        }
    }
    return NULL;
}

const char *family_backbone_before(const struct family *family, const char *name, size_t length)
{
    for (const char *const *backbone = family->backbones; *backbone; backbone++) {
        if (ends_with_parts(name, length, *backbone)) {
            return *backbone;
        }
    }
    return "";
}
