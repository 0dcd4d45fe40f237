/* The modules that read a language model's logits for the words of its vocabulary: SpladePooling
 * and LogitScore. Neither computes all the logits of all the tokens at once. */
#include "engine/import/families/sentence/sentence_pooling.h"
#include "engine/import/families/transformer/vocabulary_head.h"

#include <string.h>
#include <sys/param.h>

enum {
    /* The logits of so many words take about as much memory as a layer's MLP does. */
    SLICE_WORD_COUNT = 2048
};

/* With no weight, `hidden` is the logits themselves. */
static struct vocabulary_input find_words(const struct module_chain *chain,
                                          const struct feature *feature, struct value *rows)
{
    return feature->awaits_vocabulary_head
               ? build_vocabulary_input(chain->transformer, rows)
               : (struct vocabulary_input){.hidden = rows, .word_count = feature->width};
}

static struct value *build_logits(struct builder *builder, const struct vocabulary_input *words,
                                  int64_t start, int64_t end)
{
    return words->weight ? build_word_logits(builder, words, start, end)
                         : emit_fixed_slice(builder, words->hidden, -1, start, end);
}

static struct value *saturate(struct builder *builder, struct value *logits, bool takes_two_logs)
{
    struct value *x =
        emit_activation(builder, logits, (struct activation){.kind = ACTIVATION_RELU});
    x = emit_unary(builder, FUNCTION_LOG1P, x);
    return takes_two_logs ? emit_unary(builder, FUNCTION_LOG1P, x) : x;
}

/* True if the key holds `other`, and false if it is absent or holds `usual`. */
static bool chooses(struct module_chain *chain, struct sentence_module module, const char *key,
                    const char *usual, const char *other)
{
    const char *choice = module_read_string(chain, module, key, usual);
    if (strcmp(choice, usual) != 0 && strcmp(choice, other) != 0) {
        DECLINE(chain, "%s/config.json: \"%s\" must be %s or %s", module.folder, key, usual, other);
    }
    return strcmp(choice, other) == 0;
}

static void build_splade(struct module_chain *chain, struct sentence_module module)
{
    bool sums = chooses(chain, module, "pooling_strategy", "max", "sum");
    bool takes_two_logs = chooses(chain, module, "activation_function", "relu", "log1p_relu");
    if (chain_find(chain, "sentence_embedding") || chain->importer->files->sentence.token_width) {
        DECLINE(chain, "modules.json pools the tokens twice");
    }
    const struct feature *tokens = chain_read(chain, module, "token_embeddings");
    if (!tokens) {
        return;
    }
    struct builder *builder = chain->builder;
    struct vocabulary_input words = find_words(chain, tokens, tokens->value);
    size_t slice_count = (size_t)howmany(words.word_count, SLICE_WORD_COUNT);
    struct value **slices = SCRATCH_NEW(chain->importer, struct value *, slice_count);
    if (!slices) {
        return;
    }
    /* The saturation never decreases, so it can follow a maximum, and have fewer numbers to do. */
    for (size_t i = 0; i < slice_count; i++) {
        int64_t start = (int64_t)i * SLICE_WORD_COUNT;
        struct value *logits =
            build_logits(builder, &words, start, MIN(start + SLICE_WORD_COUNT, words.word_count));
        slices[i] = sums ? pool_tokens(chain, saturate(builder, logits, takes_two_logs), ROWS_SUM)
                         : pool_tokens(chain, logits, ROWS_MAX);
    }
    struct value *pooled = emit_concat(builder, slices, slice_count, 1);
    chain->importer->definition->pooling = "splade";
    pooled = sums ? pooled : saturate(builder, pooled, takes_two_logs);
    chain_write(chain, "sentence_embedding",
                (struct feature){.value = pooled, .width = words.word_count});
}

static const char *const splade_keys[] = {"pooling_strategy", "activation_function",
                                          /* These change no number. */
                                          "embedding_dimension", "word_embedding_dimension",
                                          "chunk_size", NULL};

const struct module_kind splade_module = {"SpladePooling", splade_keys, false, build_splade};

/* The library pads on the left and reads the last column, which is each text's last token. */
static void build_logit_score(struct module_chain *chain, struct sentence_module module)
{
    int64_t true_id = module_read_integer(chain, module, "true_token_id", -1);
    int64_t false_id = module_read_integer(chain, module, "false_token_id", -1);
    const struct feature *tokens = chain_read(
        chain, module, module_read_string(chain, module, "module_input_name", "causal_logits"));
    if (!tokens) {
        return;
    }
    if (!tokens->is_per_token || chain->importer->files->sentence.task != TASK_NEXT_WORD) {
        DECLINE(chain, "LogitScore needs the transformer_task text-generation");
        return;
    }
    struct builder *builder = chain->builder;
    struct vocabulary_input words =
        find_words(chain, tokens, pool_tokens(chain, tokens->value, ROWS_LAST));
    if (true_id < 0 || MAX(true_id, false_id) >= words.word_count) {
        DECLINE(chain, "%s/config.json must give a true_token_id, and only ids of the vocabulary",
                module.folder);
        return;
    }
    struct value *score = build_logits(builder, &words, true_id, true_id + 1);
    if (false_id >= 0) {
        score =
            emit_subtract(builder, score, build_logits(builder, &words, false_id, false_id + 1));
    }
    chain_write(chain, "scores", (struct feature){.value = score, .width = 1});
}

static const char *const logit_score_keys[] = {"true_token_id", "false_token_id",
                                               "module_input_name", NULL};

const struct module_kind logit_score_module = {"LogitScore", logit_score_keys, true,
                                               build_logit_score};
