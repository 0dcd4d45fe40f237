#include "engine/import/families/family.h"

#include "engine/core/text/text_buffer.h"

#include <string.h>

#define FOR_EACH_FAMILY(ROW)              \
    ROW(torchvision_resnet_family)        \
    ROW(transformers_regnet_family)       \
    ROW(transformers_resnet_family)       \
    ROW(torchvision_regnet_family)        \
    ROW(timm_regnet_family)               \
    ROW(timm_regnet_v_family)             \
    ROW(torchvision_mobilenet_v2_family)  \
    ROW(torchvision_mobilenet_v3_family)  \
    ROW(torchvision_efficientnet_family)  \
    ROW(timm_efficientnet_family)         \
    ROW(transformers_mobilenet_v2_family) \
    ROW(transformers_efficientnet_family) \
    ROW(torchvision_convnext_family)      \
    ROW(timm_convnext_family)             \
    ROW(transformers_convnext_v2_family)  \
    ROW(transformers_convnext_family)     \
    ROW(densenet_family)                  \
    ROW(vgg_family)                       \
    ROW(torchvision_vit_family)           \
    ROW(timm_vit_family)                  \
    ROW(dinov2_with_registers_family)     \
    ROW(dinov2_family)                    \
    ROW(transformers_vit_family)          \
    ROW(transformers_5_vit_family)        \
    ROW(siglip_text_family)               \
    ROW(siglip_vision_family)             \
    ROW(clip_vision_family)               \
    ROW(clip_text_family)                 \
    ROW(torchvision_swin_family)          \
    ROW(timm_swin_family)                 \
    ROW(transformers_swin_family)         \
    ROW(transformers_5_swin_family)       \
    ROW(transformers_swin_2_family)       \
    ROW(detr_family)                      \
    ROW(rt_detr_family)                   \
    ROW(bert_family)                      \
    ROW(roberta_family)                   \
    ROW(distilbert_family)                \
    ROW(mpnet_family)                     \
    ROW(modernbert_family)                \
    ROW(deberta_family)                   \
    ROW(nomic_bert_family)                \
    ROW(nomic_bert_5_family)              \
    ROW(gte_family)                       \
    ROW(llama_family)                     \
    ROW(mistral_family)                   \
    ROW(qwen2_family)                     \
    ROW(qwen3_family)                     \
    ROW(gemma3_family)                    \
    ROW(electra_family)

#define DECLARE(name) extern const struct family name;
#define ADDRESS(name) &(name),

FOR_EACH_FAMILY(DECLARE)

const struct family *const families[] = {FOR_EACH_FAMILY(ADDRESS) NULL};

bool family_has_same_weights(const struct family *family, const struct family *other)
{
    return (family->same_weights_as ? family->same_weights_as : family) ==
           (other->same_weights_as ? other->same_weights_as : other);
}

/* True when the first `length` bytes of `name` end with `parts`, which begin after a dot. */
static bool ends_with_parts(const char *name, size_t length, const char *parts)
{
    if (!parts || strlen(parts) > length) {
        return false;
    }
    size_t start = length - strlen(parts);
    return memcmp(name + start, parts, strlen(parts)) == 0 &&
           (start == 0 || name[start - 1] == '.');
}

const struct family *family_recognise(const struct weights *weights, const char *name,
                                      size_t *prefix_length)
{
    size_t length = strlen(name);
    for (const struct family *const *row = families; *row; row++) {
        const char *const *telling_names = (*row)->telling_names;
        if (!ends_with_parts(name, length, telling_names[0])) {
            continue;
        }
        *prefix_length = length - strlen(telling_names[0]);
        struct weights siblings = weights_under(weights, name, *prefix_length);
        if (weights_find(&siblings, telling_names[1]) &&
            (!(*row)->fits || (*row)->fits(&siblings))) {
            return *row;
        }
    }
    return NULL;
}

const char *family_backbone_before(const struct family *family, const char *name, size_t length)
{
    for (const struct family *const *row = families; *row; row++) {
        const char *const backbones[] = {(*row)->backbone, (*row)->other_backbone};
        for (size_t i = 0; i < 2 && family_has_same_weights(*row, family); i++) {
            if (ends_with_parts(name, length, backbones[i])) {
                return backbones[i];
            }
        }
    }
    return "";
}

const struct model_type *family_find_type(const char *name)
{
    for (const struct family *const *row = families; name && *row; row++) {
        for (const struct model_type *type = (*row)->types; type && type->name; type++) {
            if (strcmp(type->name, name) == 0) {
                return type;
            }
        }
    }
    return NULL;
}

struct family_list family_list_names(void)
{
    struct family_list list = {""};
    for (const struct family *const *row = families; *row; row++) {
        if ((*row)->listed_as) {
            const char *separator = row[1] ? ", " : " and ";
            APPEND(list.text, "%s%s", *list.text ? separator : "", (*row)->listed_as);
        }
    }
    return list;
}
