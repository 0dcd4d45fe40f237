/* A model as read from its files: a graph, and what clients send to it and get back. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/model/model_kind.h"
#include "engine/model/towers.h"

enum {
    MAX_MODEL_INPUTS = 16,
    MAX_MODEL_OUTPUTS = 64,
    FREE_DIMENSION = -1
};

/* A text family's sentence_embedding as it was before a final Normalize module. */
#define UNNORMALISED_OUTPUT "unnormalized_embedding"

/* What to pass to torch.export so that an input takes other sizes. */
struct export_advice {
    const char *to_free_batch; /* NULL unless the model is an exported program */
    const char *to_free_all_axes;
    unsigned pinned_axes; /* a bit for each that was exported as free, but that the code fixed */
};

struct tensor_signature {
    const char *name;
    enum dtype dtype;   /* a run gives any float as FP32, which the reply converts */
    struct shape shape; /* FREE_DIMENSION where any size will do */
    bool is_optional;
    /* `shape` is only the usual one: take whatever shape the graph's operators accept. */
    bool accepts_other_shapes;
    bool is_per_token; /* a packed model's output that is [batch, tokens, ...] */
    struct export_advice export_advice;
    unsigned needed_inputs; /* a bit for each optional input without which an output is absent */
};

struct model_signature {
    struct tensor_signature inputs[MAX_MODEL_INPUTS];
    size_t input_count;
    struct tensor_signature outputs[MAX_MODEL_OUTPUTS];
    size_t output_count;
};

/* The signature of a model that packs tokens has these inputs, INT64 [batch, tokens]. The last is
 * left out when the model has no token types. */
enum {
    TEXT_INPUT_IDS,
    TEXT_ATTENTION_MASK,
    TEXT_TOKEN_TYPE_IDS
};

/* Its graph takes these INT64 inputs instead, always all of them, with the padding removed. Its
 * outputs are [rows, ...] where is_per_token, and otherwise [sequences, ...]. */
enum {
    PACKED_TOKEN_IDS,   /* [rows] */
    PACKED_POSITIONS,   /* [rows] */
    PACKED_TOKEN_TYPES, /* [rows] */
    /* [rows]: each token's index in its own sequence, counting masked ones. A prompt that pooling
     * leaves out has the negative ones. */
    PACKED_COLUMNS,
    PACKED_OFFSETS,    /* [sequences + 1], for OP_ATTENTION */
    PACKED_KEY_COUNTS, /* [sequences], for OP_ATTENTION */
    PACKED_FIRST_ROWS, /* [sequences]: the row of each sequence's pooled token, for heads */
    PACKED_INPUT_COUNT,
};

/* The token of each sequence that a model's head reads, whatever the mask says of it. */
enum pooled_token {
    POOLS_TOKEN_0,
    POOLS_LAST_COLUMN, /* SigLIP, whose texts are all padded to one length */
    POOLS_HIGHEST_ID,  /* the first of them */
    POOLS_FIRST_EOS,   /* or token 0, in a sequence that has no eos_id */
    POOLS_LAST_WORD,   /* the last that is neither masked nor the padding_id; or token 0 */
};

/* The sizes of a packed model's embedding tables, and how it numbers positions. */
struct text_tables {
    int64_t vocabulary_size;
    int64_t position_count;
    int64_t trained_length;   /* max_position_embeddings if no table limits the length; else 0 */
    int64_t token_type_count; /* 0 if it has none */
    /* RoBERTa: padding_id has position padding_id, and other tokens count up from the next. */
    bool counts_positions_after_padding;
    int64_t padding_id;
    enum pooled_token pooled_token;
    int64_t eos_id;
    bool needs_first_token; /* its result is not defined if token 0 is masked and others are not */
};

#define MAX_QUEUE_DELAY_US (INT64_C(3600) * 1000 * 1000 - 1)

/* How requests are joined. A number that is 0 leaves the server's default. */
struct batching {
    bool is_off;                /* no two requests share a run */
    int64_t max_batch_size;     /* in rows; a larger request runs alone */
    int64_t max_batch_tokens;   /* the same in tokens, for a packed model */
    int64_t max_queue_delay_us; /* how long a request may wait for others; under an hour */
    bool has_independent_rows;  /* the user says so, whatever the graph shows */
};

/* transformers' problem_type: how a classifier's scores are meant. */
enum problem {
    PROBLEM_SINGLE_LABEL,
    PROBLEM_MULTI_LABEL,
    PROBLEM_REGRESSION,
};

/* How torchvision prepares images for a model's published weights, if not in its usual way. */
struct published_recipe {
    int64_t resized_side;
    int64_t cropped_side; /* 0 if there is no such recipe */
    bool is_bicubic;
    bool uses_halves; /* as its mean and std */
};

struct model_definition {
    struct region region;     /* owns the strings and arrays below */
    const char *architecture; /* for people, such as "ResNet-50 (torchvision)" */
    struct graph *graph;      /* as built: no pass has run */
    struct model_kind kind;
    struct model_signature signature;
    struct text_tables text; /* for BATCHES_PACKED_TOKENS */
    struct batching batching;
    struct shape sample_shapes[MAX_MODEL_INPUTS]; /* for each input, a shape that runs */
    /* The graph was recorded from an example, which has the sample shapes. Nothing says which
     * values its inputs may hold. */
    bool is_exported;
    struct size_rules *size_rules; /* NULL if the signature says all about the sizes */
    const char **notes; /* each convention assumed and each group of weights passed over */
    size_t note_count;
    const char **labels;
    size_t label_count;
    const char *negative_label; /* what a single score is not the probability of; or NULL */
    enum problem problem;
    bool has_imagenet_statistics; /* every published model of its layout was trained with them */
    struct published_recipe published_recipe;
    bool follows_sentence_files; /* sentence-transformers would read its files for this model */
    const char *pooling;         /* its Pooling module's mode, such as "mean"; or NULL */
    const char *handler_refusal; /* names the custom code that bars images and text, or is NULL */

    /* A model with two towers owns them, and its own graph is empty. */
    struct model_definition *towers[TOWER_COUNT];
    struct match_rule match_rule;
    struct model_definition *whole; /* NULL unless this is a tower */
};

static inline bool model_has_towers(const struct model_definition *definition)
{
    return definition->kind.takes == TAKES_IMAGE_OR_TEXT;
}

static inline bool model_packs_tokens(const struct model_definition *definition)
{
    return definition->kind.batches == BATCHES_PACKED_TOKENS;
}

/* The most tokens that the position table can number. */
int64_t text_longest_sequence(const struct text_tables *tables);

/* The shape of the mask of ones that stands in for an absent last input, after such a first. */
struct shape model_absent_mask_shape(const struct model_definition *definition,
                                     const struct shape *first);

/* `declared` may have free dimensions. */
bool shape_fits_declared(const struct shape *shape, const struct shape *declared);

/* The result has an empty graph. */
struct model_definition *model_definition_create(struct error *error);

/* `note` lives in the definition's region. Fails if it is NULL, as after a failed allocation. A
 * tower's notes go to the whole model. */
bool model_definition_add_note(struct model_definition *definition, const char *note,
                               struct error *error);

/* Accepts NULL. */
void model_definition_destroy(struct model_definition *definition);
