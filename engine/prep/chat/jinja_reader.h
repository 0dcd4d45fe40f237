/* What chat_template.c, which reads a template's text and tags, shares with jinja_expression.c. A
 * reader keeps its first failure, and later calls return harmless values. */
#pragma once

#include "engine/prep/chat/chat_template.h"

enum jinja_type {
    JINJA_UNDEFINED,
    JINJA_FLAG,
    JINJA_TEXT,
    JINJA_MESSAGE_LIST,
    JINJA_MESSAGE_STREAM, /* a filter's result, which takes no index */
    JINJA_CONTENT_STREAM,
    JINJA_MESSAGE,
    JINJA_PART_LIST,
    JINJA_PART,
};

struct jinja_value {
    enum jinja_type type;
    bool flag;
    unsigned roles;         /* a bit for each message that it holds, or is a part of */
    struct chat_piece text; /* the request's texts cannot be joined to others */
};

enum {
    MAX_JINJA_VARIABLES = 32
};

struct jinja_reader {
    struct span rest;
    struct conversation conversation;
    struct region *region;
    struct error *error;
    bool has_failed;
    int depth; /* of the expression being read */
    struct {
        struct span name;
        struct jinja_value value;
    } variables[MAX_JINJA_VARIABLES];
    size_t variable_count;
};

/* Fails, and quotes the place in the template. */
void jinja_refuse(struct jinja_reader *reader);

/* Each passes over white space first. The second refuses anything but `symbol`. */
bool jinja_take(struct jinja_reader *reader, const char *symbol);
void jinja_expect(struct jinja_reader *reader, const char *symbol);
struct span jinja_take_name(struct jinja_reader *reader);

struct jinja_value jinja_evaluate(struct jinja_reader *reader);

/* Refuses a value whose truth depends on the request. */
bool jinja_is_true(struct jinja_reader *reader, struct jinja_value value);
