#include "engine/import/families/sentence/sentence_pooling.h"

#include "engine/core/allocate.h"

#include <math.h>

enum {
    TOKEN_AXIS = 1 /* of padded tokens */
};

static struct value *reduce_tokens(struct builder *builder, enum reduction kind, struct value *x)
{
    return BUILD(builder, OP_REDUCE, ((union op_args){.reduce = {kind, TOKEN_AXIS, TOKEN_AXIS}}),
                 x);
}

/* `places` is INT64 [batch, 1, 1]. */
static struct value *take_tokens(struct builder *builder, struct value *tokens,
                                 struct value *places)
{
    return BUILD(builder, OP_TAKE, (union op_args){.indexed.axis = TOKEN_AXIS}, tokens, places);
}

/* Counts from 1 at each sequence's first unmasked token, and gives 0 for those not pooled. */
static struct value *number_tokens(const struct module_chain *chain)
{
    struct builder *builder = chain->builder;
    struct value *mask = chain->mask;
    struct value *one = emit_integer(builder, 1);
    struct value *length = emit_size(builder, mask, TOKEN_AXIS);
    struct value *places = emit_reshape(builder, emit_range(builder, length), SIZES(length, one));
    struct value *first = reduce_tokens(builder, REDUCTION_ARGMAX, mask);
    return emit_multiply(builder, chain->pooled_mask,
                         emit_add(builder, emit_subtract(builder, places, first), one));
}

/* Gives [batch, 1, width]. */
static struct value *pool_padded(const struct module_chain *chain, struct value *tokens,
                                 enum row_pooling kind)
{
    struct builder *builder = chain->builder;
    struct value *mask = chain->pooled_mask;
    if (kind == ROWS_MAX) {
        struct value *kept = emit_where(builder, emit_cast(builder, mask, DTYPE_BOOL), tokens,
                                        emit_float(builder, -INFINITY));
        return reduce_tokens(builder, REDUCTION_MAX, kept);
    }
    struct value *weights = kind == ROWS_WEIGHTED_MEAN ? number_tokens(chain) : mask;
    tokens = emit_multiply(builder, tokens, emit_cast(builder, weights, DTYPE_FP32));
    if (kind == ROWS_LAST) {
        return take_tokens(builder, tokens,
                           reduce_tokens(builder, REDUCTION_ARGMAX, number_tokens(chain)));
    }
    struct value *sums = reduce_tokens(builder, REDUCTION_SUM, tokens);
    if (kind == ROWS_SUM) {
        return sums;
    }
    struct value *total =
        emit_binary(builder, FUNCTION_MAXIMUM, reduce_tokens(builder, REDUCTION_SUM, weights),
                    emit_integer(builder, 1));
    total = emit_cast(builder, total, DTYPE_FP32);
    return emit_divide(builder, sums,
                       kind == ROWS_SUM_OVER_ROOT ? emit_unary(builder, FUNCTION_SQRT, total)
                                                  : total);
}

struct value *pool_packed_tokens(const struct transformer *transformer, struct value *tokens,
                                 enum row_pooling kind)
{
    struct value *const *packed = transformer->packed;
    return BUILD(&transformer->importer->builder, OP_POOL_ROWS,
                 (union op_args){.row_pooling = kind}, tokens, packed[PACKED_OFFSETS],
                 packed[PACKED_KEY_COUNTS], packed[PACKED_COLUMNS]);
}

struct value *pool_tokens(const struct module_chain *chain, struct value *tokens,
                          enum row_pooling kind)
{
    if (chain->transformer) {
        return pool_packed_tokens(chain->transformer, tokens, kind);
    }
    return emit_select(chain->builder, pool_padded(chain, tokens, kind), TOKEN_AXIS, 0);
}

/* The library takes the first token that is neither masked nor left out with the prompt. A masked
 * token 0 is packed after the others; a sequence that only fills the batch has the first row 0. */
static struct value *pool_first(const struct module_chain *chain, struct value *tokens)
{
    struct builder *builder = chain->builder;
    if (!chain->transformer) {
        struct value *first = reduce_tokens(builder, REDUCTION_ARGMAX, chain->pooled_mask);
        return emit_select(builder, take_tokens(builder, tokens, first), TOKEN_AXIS, 0);
    }
    struct value *const *packed = chain->transformer->packed;
    struct value *starts = emit_fixed_slice(builder, packed[PACKED_OFFSETS], 0, 0, -1);
    struct value *rows = emit_binary(builder, FUNCTION_MINIMUM, starts, packed[PACKED_FIRST_ROWS]);
    if (chain->importer->files->sentence.pools_without_prompt) {
        /* Token 0's column is minus the count of the prompt's tokens. */
        rows = emit_subtract(
            builder, rows,
            BUILD(builder, OP_TAKE, NO_ARGS, packed[PACKED_COLUMNS], packed[PACKED_FIRST_ROWS]));
    }
    return emit_lookup(builder, tokens, rows);
}

/* The results of modes that are switched on join in this order. */
static const struct pooling_mode {
    const char *name;
    const char *switch_key; /* older files switch a mode on by this key */
    enum row_pooling kind;
    bool takes_first;
} modes[] = {
    {"cls", "pooling_mode_cls_token", .takes_first = true},
    {"max", "pooling_mode_max_tokens", .kind = ROWS_MAX},
    {"mean", "pooling_mode_mean_tokens", .kind = ROWS_MEAN},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", .kind = ROWS_SUM_OVER_ROOT},
    {"weightedmean", "pooling_mode_weightedmean_tokens", .kind = ROWS_WEIGHTED_MEAN},
    {"lasttoken", "pooling_mode_lasttoken", .kind = ROWS_LAST},
};

/* Newer files name the modes, and older ones switch them on. Returns how many there are. */
static size_t read_mode_names(struct module_chain *chain, struct sentence_module module,
                              const char *names[COUNT_OF(modes)])
{
    names[0] = chain->importer->files->sentence.pooling_mode;
    if (names[0]) {
        add_note(chain->importer, "the pooling is %.40s, as text-embeddings-inference's would be",
                 names[0]);
        return 1;
    }
    if (!module.config) {
        DECLINE(chain, "the folder lacks %s/config.json", module.folder);
    }
    const json_t *named = json_object_get(module.config, "pooling_mode");
    size_t count = json_is_string(named) ? 1 : json_array_size(named);
    if (named && (count == 0 || count > COUNT_OF(modes))) {
        DECLINE(chain, "%s/config.json names no pooling mode, or too many", module.folder);
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        names[i] = json_span(json_is_string(named) ? named : json_array_get(named, i)).bytes;
    }
    for (size_t i = 0; !named && i < COUNT_OF(modes); i++) {
        if (module_read_flag(chain, module, modes[i].switch_key)) {
            names[count++] = modes[i].name;
        }
    }
    if (count == 0) {
        names[count++] = "mean";
    }
    return count;
}

static void build_pooling(struct module_chain *chain, struct sentence_module module)
{
    const char *names[COUNT_OF(modes)];
    size_t count = read_mode_names(chain, module, names);
    if (chain_find(chain, "sentence_embedding")) {
        DECLINE(chain, "modules.json pools the tokens twice");
    }
    const struct feature *tokens = chain_read_computed(chain, module, "token_embeddings");
    if (!tokens) {
        return;
    }
    struct value *parts[COUNT_OF(modes)];
    for (size_t i = 0; i < count; i++) {
        const struct pooling_mode *mode = FIND_NAMED(names[i], modes);
        if (!mode) {
            DECLINE(chain, "Brine lacks the pooling mode '%.40s'", names[i]);
            return;
        }
        parts[i] = mode->takes_first ? pool_first(chain, tokens->value)
                                     : pool_tokens(chain, tokens->value, mode->kind);
        chain->importer->definition->pooling = count == 1 ? mode->name : "concatenated";
    }
    chain_write(chain, "sentence_embedding",
                (struct feature){.value = emit_concat(chain->builder, parts, count, 1),
                                 .width = tokens->width * (int64_t)count});
}

static const char *const pooling_keys[] = {
    "pooling_mode", "pooling_mode_cls_token", "pooling_mode_max_tokens", "pooling_mode_mean_tokens",
    "pooling_mode_mean_sqrt_len_tokens", "pooling_mode_weightedmean_tokens",
    "pooling_mode_lasttoken", "include_prompt",
    /* These repeat the encoder's width. */
    "embedding_dimension", "word_embedding_dimension", NULL};

const struct module_kind pooling_module = {"Pooling", pooling_keys, false, build_pooling};

/* The length comes from the mean of the squares, since 16 bits might not hold their sum. */
struct value *build_unit_rows(struct builder *builder, struct value *x, int64_t width)
{
    struct value *power =
        emit_reduce(builder, REDUCTION_MEAN, emit_multiply(builder, x, x), 1U << 1);
    struct value *length = emit_multiply(builder, emit_unary(builder, FUNCTION_SQRT, power),
                                         build_filled(builder, SHAPE(1), sqrtf((float)width)));
    /* The length is repeated first, so that its lower bound and the division fuse, in fp32. */
    length = emit_expand(builder, length,
                         SIZES(emit_integer(builder, -1), emit_integer(builder, width)));
    length =
        emit_binary(builder, FUNCTION_MAXIMUM, length, build_filled(builder, SHAPE(1), 1e-12F));
    return emit_divide(builder, x, length);
}
