/* A component is an object of tokenizer.json that has a "type": a normalizer, a model and so on. */
#pragma once

#include "engine/json/json_reader.h"

/* Brine adds these to a document, for what transformers takes from outside tokenizer.json. */
#define INFERRED_MERGES "inferred"      /* BPE's "merges", when a SentencePiece file lists none */
#define SCORE_SOURCE_KEY "brine_scores" /* how Unigram gets scores, if not from its own parser */
#define SCORES_FROM_PYTHON "python"
#define SCORES_IN_SENTENCEPIECE "sentencepiece"
#define RAW_CHARSMAP_KEY "brine_charsmap" /* "precompiled_charsmap" without the base64 */
#define SIGLIP_NORMALISER "BrineSiglip"

/* Evaluates to false. */
#define FAIL_UNSUPPORTED(error, format, ...) \
    FAIL((error), ERROR_UNSUPPORTED_OPERATION, format " is not supported", __VA_ARGS__)

/* The same, as the failure of a field's source. */
#define REFUSE_UNSUPPORTED(field, format, ...) \
    JSON_FAIL((field), ERROR_UNSUPPORTED_OPERATION, format " is not supported", __VA_ARGS__)

/* "" if the component has no type. */
static inline const char *component_type(const json_t *component)
{
    return json_span(json_object_get(component, "type")).bytes;
}

static inline bool component_is(const json_t *component, const char *type)
{
    return strcmp(component_type(component), type) == 0;
}

static inline bool component_refuse_type(struct json_field component)
{
    return REFUSE_UNSUPPORTED(component, "the type \"%.100s\"", component_type(component.value));
}

/* Refuses an option of a tracked component that was never read. */
static inline bool component_check_options(struct json_field component)
{
    json_ignore(component, "type");
    return json_check_all_read(component);
}

/* Reads a string that must be there. Empty after a failure. */
static inline struct span component_text(struct json_field component, const char *key)
{
    return json_span(json_required(json_get(component, key), JSON_STRING).value);
}

/* Reads a token's id, which must be there. */
static inline int32_t component_token_id(struct json_field id)
{
    return (int32_t)json_as_integer_in(json_required(id, JSON_REAL), 0, INT32_MAX, 0);
}
