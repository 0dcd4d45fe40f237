/* The expressions that pick a message's text: names, strings, subscripts and a few filters. */
#include "engine/core/allocate.h"
#include "engine/core/text/utf8.h"
#include "engine/prep/chat/jinja_reader.h"

#include <ctype.h>

enum {
    MAX_DEPTH = 32,
    MAX_QUOTED_BYTES = 40,
};

/* In the order that their messages have. */
enum role {
    ROLE_OF_SYSTEM,
    ROLE_OF_USER,
    ROLE_OF_QUERY,
    ROLE_OF_DOCUMENT,
};

static const char *const role_names[] = {"system", "user", "query", "document"};

static const struct jinja_value undefined = {.type = JINJA_UNDEFINED};

void jinja_refuse(struct jinja_reader *reader)
{
    if (!reader->has_failed) {
        struct span place = span_first(reader->rest, MAX_QUOTED_BYTES);
        span_split(&(struct span){place.bytes, place.size_bytes}, SPAN("\n"), &place);
        RAISE(reader->error, ERROR_UNSUPPORTED_OPERATION,
              "the chat template does more than arrange the messages' texts, near \"%.*s\", and "
              "Brine runs no other Jinja",
              (int)utf8_valid_bytes(place), place.bytes);
    }
    reader->has_failed = true;
}

static struct jinja_value refused(struct jinja_reader *reader)
{
    jinja_refuse(reader);
    return undefined;
}

static void skip_spaces(struct jinja_reader *reader)
{
    while (reader->rest.size_bytes > 0 && isspace(*span_unsigned(reader->rest))) {
        reader->rest = span_after(reader->rest, 1);
    }
}

bool jinja_take(struct jinja_reader *reader, const char *symbol)
{
    skip_spaces(reader);
    return !reader->has_failed && span_skip(&reader->rest, span_of(symbol));
}

void jinja_expect(struct jinja_reader *reader, const char *symbol)
{
    if (!jinja_take(reader, symbol)) {
        jinja_refuse(reader);
    }
}

struct span jinja_take_name(struct jinja_reader *reader)
{
    skip_spaces(reader);
    const uint8_t *bytes = span_unsigned(reader->rest);
    size_t size_bytes = 0;
    while (size_bytes < reader->rest.size_bytes &&
           (isalnum(bytes[size_bytes]) || bytes[size_bytes] == '_')) {
        size_bytes++;
    }
    if (size_bytes == 0) {
        jinja_refuse(reader);
    }
    struct span name = span_first(reader->rest, size_bytes);
    reader->rest = span_after(reader->rest, size_bytes);
    return name;
}

static struct jinja_value fixed_text(struct span text)
{
    return (struct jinja_value){JINJA_TEXT, .text = {PIECE_FIXED, text}};
}

static bool is_string(struct jinja_value value, const char *text)
{
    return value.type == JINJA_TEXT && value.text.kind == PIECE_FIXED &&
           span_equals(value.text.fixed_text, span_of(text));
}

bool jinja_is_true(struct jinja_reader *reader, struct jinja_value value)
{
    if (value.type > JINJA_TEXT || value.text.kind != PIECE_FIXED) {
        jinja_refuse(reader);
    }
    return value.flag || value.text.fixed_text.size_bytes > 0;
}

/* Reads from just after the opening quote. */
static struct jinja_value read_string(struct jinja_reader *reader, char quote)
{
    static const char escapes[] = "nt\\'\"";
    static const char meanings[] = "\n\t\\'\"";
    const char *start = reader->rest.bytes;
    const char *end = start;
    while (end < span_end(reader->rest) && *end != quote) {
        end += *end == '\\' && end + 1 < span_end(reader->rest) ? 2 : 1;
    }
    char *text = REGION_NEW(reader->region, char, (size_t)(end - start) + 1, reader->error);
    reader->has_failed |= !text;
    size_t size_bytes = 0;
    for (const char *next = start; text && next < end; next++) {
        const char *escape = NULL;
        if (*next == '\\' &&
            (++next == end || !(escape = memchr(escapes, *next, sizeof escapes - 1)))) {
            return refused(reader);
        }
        text[size_bytes++] = *(escape ? meanings + (escape - escapes) : next);
    }
    reader->rest = span_between(end, span_end(reader->rest));
    jinja_expect(reader, (const char[]){quote, '\0'});
    return fixed_text(span_at(text, size_bytes));
}

static unsigned all_roles(struct conversation conversation)
{
    unsigned roles =
        conversation.is_pair ? 1U << ROLE_OF_QUERY | 1U << ROLE_OF_DOCUMENT : 1U << ROLE_OF_USER;
    return roles | (unsigned)(conversation.prompt.size_bytes > 0) << ROLE_OF_SYSTEM;
}

/* These names have a meaning to Jinja or transformers that is not followed here. */
static bool is_reserved(struct span name)
{
    static const char *const names[] = {"none",
                                        "None",
                                        "not",
                                        "self",
                                        "tools",
                                        "documents",
                                        "range",
                                        "dict",
                                        "lipsum",
                                        "cycler",
                                        "joiner",
                                        "namespace",
                                        "raise_exception",
                                        "strftime_now",
                                        "common_kwargs"};
    bool is_listed = isdigit(*span_unsigned(name)) || span_contains(name, SPAN("_token"));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        is_listed |= span_equals(name, span_of(names[i]));
    }
    return is_listed;
}

static struct jinja_value look_up(struct jinja_reader *reader, struct span name)
{
    bool is_true = span_equals(name, SPAN("true")) || span_equals(name, SPAN("True"));
    if (is_true || span_equals(name, SPAN("false")) || span_equals(name, SPAN("False"))) {
        return (struct jinja_value){JINJA_FLAG, .flag = is_true};
    }
    for (size_t i = reader->variable_count; i-- > 0;) {
        if (span_equals(name, reader->variables[i].name)) {
            return reader->variables[i].value;
        }
    }
    if (span_equals(name, SPAN("messages"))) {
        return (struct jinja_value){JINJA_MESSAGE_LIST, .roles = all_roles(reader->conversation)};
    }
    if (span_equals(name, SPAN("add_generation_prompt"))) {
        return (struct jinja_value){JINJA_FLAG,
                                    .flag = reader->conversation.adds_generation_prompt};
    }
    if (!reader->has_failed && is_reserved(name)) {
        reader->rest = span_between(name.bytes, span_end(reader->rest));
        jinja_refuse(reader);
    }
    return undefined;
}

static struct jinja_value text_of(const struct jinja_reader *reader, unsigned role_bit)
{
    if (role_bit == 1U << ROLE_OF_SYSTEM) {
        return fixed_text(reader->conversation.prompt);
    }
    enum piece_kind kind =
        role_bit == 1U << ROLE_OF_DOCUMENT ? PIECE_SECOND_TEXT : PIECE_FIRST_TEXT;
    return (struct jinja_value){JINJA_TEXT, .text.kind = kind};
}

static struct jinja_value content_of(const struct jinja_reader *reader, unsigned role_bit)
{
    return reader->conversation.has_typed_parts
               ? (struct jinja_value){JINJA_PART_LIST, .roles = role_bit}
               : text_of(reader, role_bit);
}

/* A negative index counts from the end. */
static struct jinja_value item_of(struct jinja_reader *reader, struct jinja_value items, int index)
{
    index += index < 0 ? __builtin_popcount(items.roles) : 0;
    unsigned roles = index < 0 ? 0 : items.roles;
    for (; index > 0; index--) {
        roles &= roles - 1;
    }
    unsigned role_bit = roles & -roles;
    switch (items.type) {
    case JINJA_MESSAGE_LIST:
    case JINJA_MESSAGE_STREAM:
        return roles ? (struct jinja_value){JINJA_MESSAGE, .roles = role_bit} : undefined;
    case JINJA_CONTENT_STREAM:
        return roles ? content_of(reader, role_bit) : undefined;
    case JINJA_PART_LIST:
        return roles ? (struct jinja_value){JINJA_PART, .roles = role_bit} : undefined;
    default:
        return refused(reader);
    }
}

static struct jinja_value member_of(struct jinja_reader *reader, struct jinja_value object,
                                    struct jinja_value key)
{
    if (object.type == JINJA_MESSAGE && is_string(key, "content")) {
        return content_of(reader, object.roles);
    }
    return object.type == JINJA_PART && is_string(key, "text") ? text_of(reader, object.roles)
                                                               : refused(reader);
}

/* Reads from just after the opening bracket. */
static struct jinja_value read_subscript(struct jinja_reader *reader, struct jinja_value value)
{
    if (value.type != JINJA_MESSAGE_LIST && value.type != JINJA_PART_LIST) {
        value = member_of(reader, value, jinja_evaluate(reader));
    } else {
        int sign = jinja_take(reader, "-") ? -1 : 1;
        struct span digit = jinja_take_name(reader);
        value = digit.size_bytes == 1 && isdigit(*span_unsigned(digit))
                    ? item_of(reader, value, sign * (*digit.bytes - '0'))
                    : refused(reader);
    }
    jinja_expect(reader, "]");
    return value;
}

static struct jinja_value read_primary(struct jinja_reader *reader)
{
    if (jinja_take(reader, "(")) {
        struct jinja_value value = jinja_evaluate(reader);
        jinja_expect(reader, ")");
        return value;
    }
    if (jinja_take(reader, "\"") || jinja_take(reader, "'")) {
        return read_string(reader, reader->rest.bytes[-1]);
    }
    return look_up(reader, jinja_take_name(reader));
}

/* The rest of selectattr("role", "eq", ROLE). */
static struct jinja_value select_role(struct jinja_reader *reader, struct jinja_value messages)
{
    struct jinja_value arguments[3];
    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        jinja_expect(reader, i == 0 ? "(" : ",");
        arguments[i] = jinja_evaluate(reader);
    }
    jinja_expect(reader, ")");
    struct jinja_value test = arguments[1];
    if (!is_string(arguments[0], "role") || arguments[2].text.kind != PIECE_FIXED ||
        !(is_string(test, "eq") || is_string(test, "equalto") || is_string(test, "=="))) {
        return refused(reader);
    }
    unsigned roles = 0;
    for (size_t role = 0; role < COUNT_OF(role_names); role++) {
        roles |= (unsigned)is_string(arguments[2], role_names[role]) << role;
    }
    return (struct jinja_value){JINJA_MESSAGE_STREAM, .roles = messages.roles & roles};
}

/* The rest of map(attribute="content"). */
static struct jinja_value map_to_contents(struct jinja_reader *reader, struct jinja_value messages)
{
    jinja_expect(reader, "(");
    jinja_expect(reader, "attribute");
    jinja_expect(reader, "=");
    bool is_content = is_string(jinja_evaluate(reader), "content");
    jinja_expect(reader, ")");
    return is_content ? (struct jinja_value){JINJA_CONTENT_STREAM, .roles = messages.roles}
                      : refused(reader);
}

/* The rest of default(FALLBACK) or default(FALLBACK, true). */
static struct jinja_value apply_default(struct jinja_reader *reader, struct jinja_value value)
{
    jinja_expect(reader, "(");
    struct jinja_value fallback = jinja_evaluate(reader);
    bool replaces_false = jinja_take(reader, ",") && jinja_is_true(reader, jinja_evaluate(reader));
    jinja_expect(reader, ")");
    return value.type == JINJA_UNDEFINED || (replaces_false && !jinja_is_true(reader, value))
               ? fallback
               : value;
}

static struct jinja_value apply_filter(struct jinja_reader *reader, struct jinja_value value)
{
    struct span name = jinja_take_name(reader);
    bool has_messages = value.type == JINJA_MESSAGE_LIST || value.type == JINJA_MESSAGE_STREAM;
    if (span_equals(name, SPAN("default"))) {
        return apply_default(reader, value);
    }
    if (span_equals(name, SPAN("first"))) {
        return item_of(reader, value, 0);
    }
    if (has_messages && span_equals(name, SPAN("selectattr"))) {
        return select_role(reader, value);
    }
    if (has_messages && span_equals(name, SPAN("map"))) {
        return map_to_contents(reader, value);
    }
    reader->rest = span_between(name.bytes, span_end(reader->rest));
    return refused(reader);
}

struct jinja_value jinja_evaluate(struct jinja_reader *reader)
{
    if (reader->depth == MAX_DEPTH) {
        return refused(reader);
    }
    reader->depth++;
    struct jinja_value value = read_primary(reader);
    for (bool is_member; (is_member = jinja_take(reader, ".")) || jinja_take(reader, "[");) {
        value = is_member ? member_of(reader, value, fixed_text(jinja_take_name(reader)))
                          : read_subscript(reader, value);
    }
    while (jinja_take(reader, "|")) {
        value = apply_filter(reader, value);
    }
    reader->depth--;
    return value;
}
