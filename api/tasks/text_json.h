/* The JSON of the routes that take text. jansson's memory is not counted against the limit, so a
 * body is measured before it is parsed. */
#pragma once

#include "engine/json/json_reader.h"
#include "engine/prep/prediction.h"

enum {
    MAX_TEXT_BYTES = 8 * 1024 * 1024, /* of one request, in all */
    MAX_TEXT_COUNT = 2048,
};

bool text_check_size(size_t size_bytes, struct error *error);

/* To be released with json_decref(). Its numbers are reals. NULL on failure. */
json_t *text_json_parse(struct span body, struct error *error);

/* The same, but passes over some parts of the body, in order, which count against no limit. */
json_t *text_json_parse_without(struct span body, const struct span *omitted, size_t omitted_count,
                                struct error *error);

/* Refuses a list that is empty or longer than MAX_TEXT_COUNT. */
bool text_json_check_count(const json_t *list, const char *key, struct error *error);

/* Fails if a text has been cut. `preface` begins the message. */
bool text_json_check_whole(const struct prediction *prediction, const char *preface,
                           struct error *error);

/* Adds a string, which it borrows. `query` is NULL, or goes before it in a pair. */
bool text_json_add(struct prediction *prediction, const json_t *query, const json_t *text,
                   bool may_truncate, struct error *error);

/* The same, for one string or each of a list. An error begins with `noun` and the text's index. */
bool text_json_add_all(struct prediction *prediction, const json_t *query, const json_t *texts,
                       const char *noun, bool may_truncate, struct error *error);

/* Sets `name` to a borrowed string, or to NULL if the request names no model. Fails unless `root`
 * is an object. */
bool text_json_read_model(const json_t *root, const char **name, struct error *error);

/* Reads "truncation_direction". */
enum text_cut text_json_read_cut(struct json_field options, enum text_cut usual);

/* Gives the prediction the prompt that `options` name, or else the model's default. */
bool text_json_choose_prompt(struct prediction *prediction, const json_t *options,
                             struct error *error);
