#include "engine/import/families/text/disentangled_attention.h"

#include "kernels/cpu/cpu_kernels.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

/* The products that pos_att_type may name, in the order of OP_ATTENTION's two biases. */
enum {
    CONTENT_TO_POSITION,
    POSITION_TO_CONTENT,
    PRODUCT_COUNT
};

struct disentangled {
    bool has_product[PRODUCT_COUNT];
    bool shares_projections;
    int64_t bucket_count;
    const float *embeddings; /* [buckets, width] */
    struct value *buckets;   /* for each distance, as OP_ATTENTION takes them */
};

/* The option is a list, or a string with "|" between its words. */
static bool lists_word(struct json_field option, const char *word)
{
    if (!json_is_array(option.value)) {
        return strcasestr(json_as_string(option, ""), word) != NULL;
    }
    bool is_listed = false;
    JSON_FOR_EACH (item, option) {
        is_listed |= json_is_text(item.value, word);
    }
    return is_listed;
}

/* Near distances have a bucket each, and the buckets of farther ones grow geometrically. This
 * rounds to fp32 as the library does, since that decides the bucket at an edge. */
static int64_t log_bucket(int64_t distance, int64_t span, int64_t farthest)
{
    int64_t near = span / 2;
    if (distance <= near) {
        return distance;
    }
    float whole = logf((float)((double)(farthest - 1) / (double)near));
    return near + (int64_t)ceilf(logf((float)distance / (float)near) / whole * (float)(near - 1));
}

/* There are `span` buckets on each side. They count the query's distance after the key. */
static struct value *build_buckets(struct importer *importer, int64_t span, int64_t farthest,
                                   bool is_logarithmic)
{
    if (is_logarithmic && (span < 4 || farthest <= span / 2 + 1)) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "config.json's %" PRId64 " position_buckets cannot cover %" PRId64 " positions",
               span, farthest);
        return NULL;
    }
    int64_t reach = span / 2;
    while (reach < MAX_UNLEARNED_POSITIONS &&
           (is_logarithmic ? log_bucket(reach, span, farthest) : reach) < span) {
        reach++;
    }
    struct value *table = build_constant(&importer->builder, DTYPE_INT64, SHAPE(2 * reach + 1));
    for (int64_t distance = 0; table && distance <= reach; distance++) {
        int64_t *buckets = tensor_data(&table->constant);
        int64_t bucket = is_logarithmic ? log_bucket(distance, span, farthest) : distance;
        buckets[reach - distance] = MIN(span + bucket, 2 * span - 1);
        buckets[reach + distance] = MAX(span - bucket, 0);
    }
    return table;
}

/* Returns the elements of a weight of just that shape, or NULL after a failure. */
static const float *take_numbers(struct importer *importer, const char *layer, const char *part,
                                 struct shape shape)
{
    struct name name = name_of("%s.%s", layer, part);
    struct value *weight = take_weight(importer, name.text, shape.rank);
    if (weight && !shape_equal(&weight->constant.shape, &shape)) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the weight %s has shape %s, where config.json makes it %s", name.text,
               shape_text(&weight->constant.shape).text, shape_text(&shape).text);
    }
    return weight && !has_failed(importer) ? tensor_data(&weight->constant) : NULL;
}

/* NEON's kernels are checked only by a back end, and the baseline's use the same instructions. */
static const struct cpu_kernels *trusted_kernels(void)
{
#ifdef __aarch64__
    return cpu_kernels_supported(1);
#else
    return cpu_kernels_supported(0);
#endif
}

static const float *read_embeddings(const struct transformer *transformer, int64_t count)
{
    struct importer *importer = transformer->importer;
    int64_t width = transformer->width;
    const float *table =
        take_numbers(importer, in_backbone(importer, "encoder.rel_embeddings").text, "weight",
                     SHAPE(count, width));
    if (!lists_word(config_option(importer, "norm_rel_ebd"), "layer_norm")) {
        return table;
    }
    struct name norm = in_backbone(importer, "encoder.LayerNorm");
    const float *weight = take_numbers(importer, norm.text, "weight", SHAPE(width));
    const float *bias = take_numbers(importer, norm.text, "bias", SHAPE(width));
    float *normalised = SCRATCH_NEW(importer, float, (size_t)(count * width));
    if (normalised) {
        trusted_kernels()->layer_norm(table, NULL, weight, bias, normalised, count, width,
                                      (float)transformer->epsilon, 1);
    }
    return normalised;
}

/* Writes the embeddings' keys or queries, scaled, as [heads, buckets, head width]. They depend on
 * weights alone, but would take the reference operators minutes to fold. */
static void project_embeddings(const struct transformer *transformer, const char *layer,
                               float *target)
{
    struct importer *importer = transformer->importer;
    const struct disentangled *settings = transformer->context;
    const struct cpu_kernels *kernels = trusted_kernels();
    int64_t head_width = transformer_head_width(transformer);
    int64_t output_count = transformer->head_count * head_width;
    const float *weight =
        take_numbers(importer, layer, "weight", SHAPE(output_count, transformer->width));
    const float *bias = take_numbers(importer, layer, "bias", SHAPE(output_count));
    struct matmul_geometry geometry = {1, settings->bucket_count, transformer->width, head_width,
                                       true};
    struct buffer *scratch =
        bias ? BUFFER_CREATE(host_memory(), kernels->matmul_scratch_bytes(&geometry, 1),
                             "projecting relative positions", importer->builder.error)
             : NULL;
    if (!build_check(&importer->builder, scratch != NULL)) {
        return;
    }
    for (int64_t first = 0; first < output_count; first += head_width) {
        kernels->matmul(&geometry, settings->embeddings, weight + first * transformer->width,
                        target, scratch->data, 1);
        for (int64_t i = 0; i < settings->bucket_count * head_width; i++, target++) {
            *target = (*target + bias[first + i % head_width]) * transformer->score_scale;
        }
    }
    buffer_release(scratch);
}

static struct value *attend_with_biases(const struct transformer *transformer,
                                        struct value *const qkv[3], int layer)
{
    struct builder *builder = &transformer->importer->builder;
    const struct disentangled *settings = transformer->context;
    int64_t head_count = transformer->head_count;
    int64_t head_width = transformer_head_width(transformer);
    static const char *const projections[][PRODUCT_COUNT] = {
        {"attention.self.pos_key_proj", "attention.self.pos_query_proj"},
        {"attention.self.key_proj", "attention.self.query_proj"},
    };
    struct value *table = build_filled(
        builder, SHAPE(PRODUCT_COUNT * head_count, settings->bucket_count, head_width), 0);
    struct value *heads[PRODUCT_COUNT];
    for (int product = 0; product < PRODUCT_COUNT; product++) {
        if (table && settings->has_product[product]) {
            const char *part = projections[settings->shares_projections][product];
            project_embeddings(
                transformer, transformer_part_name(transformer, layer, part).text,
                tensor_element(&table->constant, (int64_t[]){product * head_count, 0, 0}));
        }
        struct value *x =
            emit_reshape(builder, qkv[product],
                         SIZES(emit_integer(builder, -1), emit_integer(builder, head_count),
                               emit_integer(builder, head_width)));
        heads[product] =
            BUILD(builder, OP_PERMUTE, ((union op_args){.permute = {3, {1, 0, 2}}}), x);
    }
    struct value *biases = BUILD(builder, OP_MATMUL, (union op_args){.transposes_right = true},
                                 emit_concat(builder, heads, PRODUCT_COUNT, 0), table);
    struct value *const *packed = transformer->packed;
    union op_args args = {.attention = {head_count, .scale = transformer->score_scale}};
    return BUILD(builder, OP_ATTENTION, args, qkv[0], qkv[1], qkv[2], packed[PACKED_OFFSETS],
                 packed[PACKED_KEY_COUNTS], packed[PACKED_COLUMNS], biases, settings->buckets);
}

void disentangle_attention(struct transformer *transformer)
{
    struct importer *importer = transformer->importer;
    struct disentangled *settings = SCRATCH_NEW(importer, struct disentangled, 1);
    if (!settings) {
        return;
    }
    int term_count = 1;
    for (int product = 0; product < PRODUCT_COUNT; product++) {
        settings->has_product[product] = lists_word(config_option(importer, "pos_att_type"),
                                                    product == CONTENT_TO_POSITION ? "c2p" : "p2c");
        term_count += settings->has_product[product];
    }
    transformer->score_scale =
        (float)(1 / sqrt((double)(term_count * transformer_head_width(transformer))));
    if (!json_as_flag(config_option(importer, "relative_attention"), false)) {
        return;
    }
    int64_t farthest = json_as_integer(config_option(importer, "max_relative_positions"), -1);
    farthest = farthest < 1 ? config_count(importer, "max_position_embeddings", 512) : farthest;
    int64_t log_span = json_as_integer(config_option(importer, "position_buckets"), -1);
    int64_t span = log_span > 0 ? log_span : farthest;
    settings->shares_projections = json_as_flag(config_option(importer, "share_att_key"), false);
    settings->bucket_count = 2 * span;
    settings->embeddings = read_embeddings(transformer, settings->bucket_count);
    if (!has_failed(importer)) {
        settings->buckets = build_buckets(importer, span, farthest, log_span > 0);
        transformer->context = settings;
        transformer->combine = attend_with_biases;
    }
}
