/* The heads that transformers puts on a text encoder. */
#include "engine/import/families/transformer/text_heads.h"

#include "engine/import/families/sentence/sentence_modules.h"
#include "engine/import/families/sentence/sentence_pooling.h"
#include "engine/import/families/transformer/vocabulary_head.h"
#include "engine/import/files/trainer_run.h"
#include "engine/import/own_heads/own_head.h"
#include "engine/import/signature.h"

const char *const text_encoder_classes[] = {
    "Model",
    "ForMaskedLM",
    "ForPreTraining",
    "ForNextSentencePrediction",
    "ForSequenceClassification",
    "ForTokenClassification",
    "ForQuestionAnswering",
    NULL,
};

struct encoded {
    struct importer *importer;
    const struct transformer *transformer;
    const struct text_encoder *encoder;
    struct value *tokens;
    struct name pooler; /* with the backbone's prefix; empty if the family has none */
    bool has_pooler;
    bool has_sequence_head;
    bool is_head_stated; /* a file names the class */
    const char *classifier;
    const char *answer_layer;
};

static struct value *take_pooled_token(const struct encoded *encoded, const char *layer)
{
    struct builder *builder = &encoded->importer->builder;
    build_name_layer(builder, "%s", layer);
    return emit_lookup(builder, encoded->tokens, encoded->transformer->packed[PACKED_FIRST_ROWS]);
}

/* Applies a linear layer and an activation to each sequence's first token. */
static struct value *summarise(const struct encoded *encoded, const char *layer,
                               struct activation activation)
{
    struct value *x =
        build_linear_layer(encoded->importer, take_pooled_token(encoded, layer), layer);
    return emit_activation(&encoded->importer->builder, x, activation);
}

static struct value *apply_pooler(const struct encoded *encoded)
{
    return summarise(encoded, encoded->pooler.text, (struct activation){.kind = ACTIVATION_TANH});
}

static struct value *finish_head(const struct encoded *encoded, struct value *x, const char *layer,
                                 bool has_bias)
{
    x = build_head_transform(encoded->transformer, &encoded->encoder->transform, x);
    return build_linear_layer_with(encoded->importer, x, layer, has_bias);
}

static void build_bare(const struct encoded *encoded)
{
    if (build_pair_scores(encoded->transformer, encoded->tokens)) {
        return;
    }
    declare_per_token_output(encoded->importer, "last_hidden_state", encoded->tokens);
    if (encoded->has_pooler) {
        declare_output(encoded->importer, "pooler_output", apply_pooler(encoded));
    }
    build_sentence_embedding(encoded->transformer, encoded->tokens);
}

static struct value *apply_sequence_head(const struct encoded *encoded)
{
    const struct text_encoder *encoder = encoded->encoder;
    struct activation activation = {.kind = encoder->sequence_head.activation};
    const char *key = encoder->sequence_head.activation_key;
    activation =
        key ? option_activation(config_option(encoded->importer, key), activation) : activation;
    return summarise(encoded, encoder->sequence_head.hidden, activation);
}

static bool pools_by_mean(const struct encoded *encoded)
{
    const char *key = encoded->encoder->sequence_head.pooling_key;
    return key && json_as_choice(config_option(encoded->importer, key), STRINGS("cls", "mean"),
                                 ERROR_UNSUPPORTED_OPERATION, 0) == 1;
}

static void classify_sequences(const struct encoded *encoded)
{
    struct importer *importer = encoded->importer;
    const struct text_encoder *encoder = encoded->encoder;
    struct text_tables *text = &importer->definition->text;
    if (encoder->classifies_last_token) {
        text->pooled_token = POOLS_LAST_WORD;
        text->padding_id = json_as_integer(config_option(importer, "pad_token_id"), -1);
    }
    text->needs_first_token = encoder->sequence_head.needs_first_token;
    const char *output = encoded->classifier;
    struct value *x;
    if (encoder->pooler && !encoded->has_sequence_head) {
        x = apply_pooler(encoded);
    } else if (encoder->sequence_head.hidden) {
        x = apply_sequence_head(encoded);
        output = encoder->sequence_head.output;
    } else {
        x = pools_by_mean(encoded)
                ? pool_packed_tokens(encoded->transformer, encoded->tokens, ROWS_MEAN)
                : take_pooled_token(encoded, output);
    }
    if (is_own_head(importer, output)) {
        x = build_head_transform(encoded->transformer, &encoder->transform, x);
        x = build_transformers_classifier(importer, x, output, encoded->is_head_stated);
    } else {
        x = finish_head(encoded, x, output, !encoder->classifies_last_token);
    }
    declare_output(importer, "logits", x);
}

static void classify_tokens(const struct encoded *encoded)
{
    bool has_bias =
        !encoded->encoder->classifies_last_token ||
        json_as_flag(config_option(encoded->importer, "token_classification_bias"), true);
    declare_per_token_output(encoded->importer, "logits",
                             finish_head(encoded, encoded->tokens, encoded->classifier, has_bias));
}

static void answer_questions(const struct encoded *encoded)
{
    struct importer *importer = encoded->importer;
    struct builder *builder = &importer->builder;
    struct name weight = name_of("%s.weight", encoded->answer_layer);
    struct shape shape = weight_shape(importer, weight.text, 2);
    if (shape.dims[0] != 2) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the weight %s has shape %s, but it must have a row for the answer's start and one "
               "for its end",
               weight.text, shape_text(&shape).text);
    }
    struct value *logits = finish_head(encoded, encoded->tokens, encoded->answer_layer, true);
    declare_per_token_output(importer, "start_logits", emit_select(builder, logits, 1, 0));
    declare_per_token_output(importer, "end_logits", emit_select(builder, logits, 1, 1));
}

enum text_head {
    HEAD_SEQUENCE,
    HEAD_TOKEN,
    HEAD_QUESTION_ANSWERING,
    HEAD_NONE,
};

static const struct {
    const char *class_ending;
    const char *title;
    void (*build)(const struct encoded *encoded);
    enum output_kind gives;
} heads[] = {
    [HEAD_SEQUENCE] = {"ForSequenceClassification", "for sequence classification",
                       classify_sequences, GIVES_LABELS},
    [HEAD_TOKEN] = {"ForTokenClassification", "for token classification", classify_tokens,
                    GIVES_ENTITIES},
    [HEAD_QUESTION_ANSWERING] = {"ForQuestionAnswering", "for question answering", answer_questions,
                                 GIVES_TENSORS_ONLY},
    [HEAD_NONE] = {NULL, "encoder", build_bare, GIVES_TENSORS_ONLY},
};

/* A Trainer records the class of each of transformers' own models. Any other may read the first
 * token as well as the pooler. */
static void refuse_own_class(struct importer *importer, struct model_class chosen)
{
    const struct model_files *files = importer->files;
    if (files->prefixes.checkpoint && !files->adapter.checkpoint &&
        !files->settings.values[SETTING_HEAD] &&
        trainer_has_saved_in(importer, files->prefixes.checkpoint)) {
        REFUSE_WITH(
            importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
            "the run trained a class of your own, and weights do not show what its "
            "classifier reads. Say so in brine.json, as in {\"head\": "
            "[\"last_hidden_state[:, 0]\", \"Linear\"]}, or with pooler_output first. If it "
            "scores each token, put {\"architecture\": \"%sForTokenClassification\"}",
            chosen.type->class_prefix);
    }
}

/* config.json often names the pre-training class that a fine-tuned model started from, so the
 * weights decide unless it names a head. */
static enum text_head find_head(const struct encoded *encoded, struct model_class chosen)
{
    struct importer *importer = encoded->importer;
    for (enum text_head head = 0; head < HEAD_NONE; head++) {
        if (model_class_ends_with(chosen, heads[head].class_ending)) {
            return head;
        }
    }
    if (has_layer(importer, "qa_outputs")) {
        return HEAD_QUESTION_ANSWERING;
    }
    if (encoded->encoder->has_spare_classifier && model_class_ends_with(chosen, "Model")) {
        pass_over(importer, STRINGS("classifier.*"), "the classifier, which this class lacks");
        return HEAD_NONE;
    }
    if (!has_layer(importer, encoded->classifier)) {
        return HEAD_NONE;
    }
    if (encoded->has_sequence_head ||
        (encoded->encoder->classifies_last_token && !has_weight(importer, "score.bias"))) {
        return HEAD_SEQUENCE;
    }
    if (encoded->encoder->transform.dense) {
        REFUSE_WITH(
            importer, BY_ASKING_FOR("architecture"), ERROR_INVALID_CHECKPOINT,
            "all of %s's heads have the same weights, and config.json names none. Give the "
            "class in brine.json, as in {\"architecture\": \"%sForSequenceClassification\"}",
            chosen.type->title, chosen.type->class_prefix);
    }
    refuse_own_class(importer, chosen);
    bool has_pooler = encoded->has_pooler;
    add_note(importer,
             "assumed that the classifier scores %s, as the model has %s pooler; a class name as "
             "the architecture in brine.json overrides that",
             has_pooler ? "whole sequences" : "each token", has_pooler ? "a" : "no");
    return has_pooler ? HEAD_SEQUENCE : HEAD_TOKEN;
}

const char *build_text_head(const struct transformer *transformer, struct model_class chosen,
                            struct value *tokens)
{
    struct importer *importer = transformer->importer;
    const struct text_encoder *encoder = chosen.family->description;
    struct encoded encoded = {importer, transformer, encoder, .tokens = tokens};
    encoded.classifier = encoder->classifier ? encoder->classifier : "classifier";
    encoded.answer_layer = encoder->answer_layer ? encoder->answer_layer : "qa_outputs";
    if (encoder->pooler) {
        encoded.pooler = in_backbone(importer, encoder->pooler);
        encoded.has_pooler = has_layer(importer, encoded.pooler.text);
    }
    encoded.has_sequence_head =
        encoder->sequence_head.hidden && has_layer(importer, encoder->sequence_head.hidden);
    enum text_head head = find_head(&encoded, chosen);
    encoded.is_head_stated = model_class_ends_with(chosen, heads[HEAD_SEQUENCE].class_ending);
    importer->definition->kind.gives = heads[head].gives;
    heads[head].build(&encoded);
    if (encoded.has_pooler) {
        pass_over(importer, STRINGS(name_of("%s.*", encoded.pooler.text).text),
                  "the pooler, which this head does not use");
    }
    pass_over(importer, encoder->pretraining_weights, "the pre-training head");
    return heads[head].title;
}
