#include "engine/import/families/transformer/text_encoder.h"

#include "engine/import/families/sentence/sentence_modules.h"
#include "engine/import/families/transformer/text_heads.h"
#include "engine/import/signature.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

/* With no table of positions, a model may be run past the length that it was trained at. */
enum {
    MOST_STRETCH = 4,
    LEAST_UNLEARNED_POSITIONS = 8192,
};

static struct shape table_shape(struct importer *importer, const char *table)
{
    return weight_shape(importer, backbone_weight(importer, table).text, 2);
}

static void read_padding_id(struct importer *importer, const struct text_encoder *encoder)
{
    struct text_tables *text = &importer->definition->text;
    text->counts_positions_after_padding = true;
    text->padding_id = encoder->padding_key
                           ? json_as_integer(config_option(importer, encoder->padding_key), 1)
                           : 1;
    if (text->padding_id < 0 || text->padding_id + 1 >= text->position_count) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "positions count on from pad_token_id, %" PRId64
               ", which leaves none among the %" PRId64 " that the weights have",
               text->padding_id, text->position_count);
    }
}

static void measure_tables(struct importer *importer, const struct text_encoder *encoder,
                           const struct embedding_layout *names)
{
    struct text_tables *text = &importer->definition->text;
    text->vocabulary_size = table_shape(importer, names->words).dims[0];
    if (names->positions) {
        text->position_count = table_shape(importer, names->positions).dims[0];
    } else {
        text->trained_length =
            config_count(importer, "max_position_embeddings", encoder->trained_length);
        text->position_count =
            MIN(MAX(MOST_STRETCH * text->trained_length, LEAST_UNLEARNED_POSITIONS),
                MAX_UNLEARNED_POSITIONS);
    }
    if (names->ignores_token_types) {
        text->token_type_count = 2;
    } else if (names->token_types) {
        text->token_type_count = table_shape(importer, names->token_types).dims[0];
    }
}

/* Drops a projection that this variant lacks. Returns the width after it. */
static int64_t settle_projection(struct importer *importer, const char **projection, int64_t width)
{
    if (*projection && has_layer(importer, in_backbone(importer, *projection).text)) {
        return table_shape(importer, *projection).dims[0];
    }
    *projection = NULL;
    return width;
}

static struct value *take_table(struct importer *importer, const char *table)
{
    return take_weight(importer, backbone_weight(importer, table).text, 2);
}

static struct value *build_embeddings(const struct transformer *transformer,
                                      const struct embedding_layout *names)
{
    struct importer *importer = transformer->importer;
    struct builder *builder = &importer->builder;
    build_name_layer(builder, "%sembeddings", importer->backbone);
    struct value *x = transformer_look_up(transformer, names->words, PACKED_TOKEN_IDS);
    if (names->scales_by_root_of_width) {
        x = emit_multiply(builder, x, emit_float(builder, sqrt((double)transformer->width)));
    }
    if (names->token_types) {
        x = emit_add(
            builder, x,
            names->ignores_token_types
                ? emit_select(builder, take_table(importer, names->token_types), 0, 0)
                : transformer_look_up(transformer, names->token_types, PACKED_TOKEN_TYPES));
    }
    if (names->positions) {
        x = emit_add(builder, x,
                     transformer_look_up(transformer, names->positions, PACKED_POSITIONS));
    }
    if (names->early_projection) {
        x = build_linear_layer_with(importer, x,
                                    in_backbone(importer, names->early_projection).text, false);
    }
    x = names->norm ? transformer_build_norm(transformer, x, names->norm) : x;
    return names->late_projection
               ? build_linear_layer(importer, x, in_backbone(importer, names->late_projection).text)
               : x;
}

void rotate_all_layers(struct transformer *transformer, struct rope_source source)
{
    transformer->rotations[FULL_ATTENTION] = transformer->rotations[SLIDING_ATTENTION] =
        build_rotation(transformer->importer, source, transformer_head_width(transformer),
                       transformer->packed[PACKED_POSITIONS]);
}

void rotate_layers(struct transformer *transformer, enum layer_type type, const char *theta_key,
                   double theta, struct json_field scaling)
{
    struct importer *importer = transformer->importer;
    struct json_field entries = json_typed(config_option(importer, "rope_parameters"), JSON_OBJECT);
    json_check_keys(entries, layer_type_names);
    /* The library merges it into parameters that already name their rope_type. */
    if (json_member(scaling.value, "type") && !json_member(scaling.value, "rope_type")) {
        JSON_REFUSE(scaling, ERROR_UNSUPPORTED_OPERATION,
                    "transformers 4 follows that and 5 does not. Rename \"type\" to \"rope_type\"");
    }
    struct rope_source source = {
        .parameters = json_get(entries, layer_type_names[type]),
        .scaling = scaling,
        .theta = json_as_number(config_option(importer, theta_key), 1, theta),
    };
    transformer->rotations[type] =
        build_rotation(importer, source, transformer_head_width(transformer),
                       transformer->packed[PACKED_POSITIONS]);
}

static struct transformer read_transformer(struct importer *importer, struct model_class chosen,
                                           int64_t width)
{
    const struct text_encoder *encoder = chosen.family->description;
    struct transformer transformer =
        transformer_begin(importer, encoder->layout, encoder->config, width);
    if (encoder->prepare) {
        encoder->prepare(&transformer);
    }
    struct name assumed = transformer_read_settings(&transformer);
    if (!config_has_model_type(importer)) {
        add_note(importer,
                 "assumed the published %s's settings, which weights do not record: %s%s"
                 "attention in both directions",
                 chosen.type->title, assumed.text,
                 chosen.type->counts_positions_after_padding ? "padding id 1, " : "");
    }
    build_text_inputs(importer, transformer.packed);
    if (encoder->configure) {
        encoder->configure(&transformer);
    }
    return transformer;
}

void text_encoder_build(struct importer *importer)
{
    follow_sentence_files(importer);
    struct model_class chosen = choose_model_class(importer);
    const struct text_encoder *encoder = chosen.family->description;
    if (encoder->has_spare_classifier && model_class_ends_with(chosen, "Model")) {
        adopt_sentence_files(importer);
    }
    importer->definition->architecture = chosen.type->title;
    struct embedding_layout embeddings = *encoder->embeddings;
    if (encoder->choose_embeddings) {
        encoder->choose_embeddings(importer, &embeddings);
    }
    measure_tables(importer, encoder, &embeddings);
    if (chosen.type->counts_positions_after_padding) {
        read_padding_id(importer, encoder);
    }
    int64_t width = table_shape(importer, embeddings.words).dims[1];
    width = settle_projection(importer, &embeddings.early_projection, width);
    width = settle_projection(importer, &embeddings.late_projection, width);

    struct transformer transformer = read_transformer(importer, chosen, width);
    struct value *tokens = build_embeddings(&transformer, &embeddings);
    tokens = (encoder->build_layers ? encoder->build_layers
                                    : transformer_build_layers)(&transformer, tokens);
    const char *head = build_text_head(&transformer, chosen, tokens);
    transformer_name_architecture(&transformer, name_of("%s %s", chosen.type->title, head).text);
}
