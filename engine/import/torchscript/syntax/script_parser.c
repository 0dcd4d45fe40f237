/* A recursive descent over one file. The first failure stands, and every token after it is the end.
 */
#include "engine/checkpoint/bounds.h"
#include "engine/checkpoint/named.h"
#include "engine/import/torchscript/syntax/script_lexer.h"
#include "engine/import/torchscript/syntax/syntax.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_SYNTAX_DEPTH = 200,
    MAX_SYNTAX_BYTES = 256 * MEBIBYTE,
    MAX_QUALIFIED_NAME_BYTES = 1024,
};

struct variable {
    const char *name;
    size_t slot;
};

struct parser {
    struct script_library *library;
    const struct script_source *source;
    struct script_lexer lexer;
    struct lexeme token;
    int depth;
    struct definition *function; /* the one being parsed, or NULL */
    void *variables;             /* its own, as a tsearch() tree */
    struct syntax placeholder;   /* stands for any node after a failure */
    bool failed;
    struct error *error;
};

static bool check(struct parser *parser, bool outcome)
{
    if (!outcome) {
        parser->failed = true;
        parser->token = (struct lexeme){LEXEME_END, "", .line = parser->token.line};
    }
    return outcome;
}

static void refuse(struct parser *parser, const char *problem)
{
    if (!parser->failed) {
        RAISE(parser->error, ERROR_INVALID_CHECKPOINT, "Brine cannot read this TorchScript: %s",
              problem);
        blame_source_line(parser->error, parser->source, parser->token.line);
        check(parser, false);
    }
}

static void *allocate(struct parser *parser, size_t size_bytes)
{
    struct region *region = &parser->library->region;
    if (region->used_bytes > MAX_SYNTAX_BYTES) {
        refuse(parser, "the source is too large");
    }
    void *bytes = parser->failed ? NULL : REGION_NEW(region, char, size_bytes, parser->error);
    check(parser, bytes != NULL);
    return bytes;
}

#define APPEND(parser, array, count, item)                                                    \
    do {                                                                                      \
        if (!(parser)->failed && check(parser, REGION_GROW(&(parser)->library->region, array, \
                                                           count, (parser)->error))) {        \
            (array)[(count)++] = (item);                                                      \
        }                                                                                     \
    } while (false)

static void advance(struct parser *parser)
{
    if (!parser->failed) {
        parser->token = lexer_next(&parser->lexer);
    }
}

static bool starts_statement(const struct parser *parser)
{
    return parser->token.indent >= 0;
}

static bool is_at(const struct parser *parser, const char *text)
{
    return parser->token.length == strlen(text) &&
           memcmp(parser->token.start, text, parser->token.length) == 0;
}

static bool accept_keyword(struct parser *parser, const char *text)
{
    bool is_there = is_at(parser, text);
    if (is_there) {
        advance(parser);
    }
    return is_there;
}

/* The same, within a statement. */
static bool accept(struct parser *parser, const char *text)
{
    return !starts_statement(parser) && accept_keyword(parser, text);
}

static void expect(struct parser *parser, const char *text)
{
    if (!accept(parser, text)) {
        refuse(parser, "a bracket, colon or keyword is missing");
    }
}

static const char *join_names(struct parser *parser, const char *outer, struct lexeme name)
{
    size_t outer_length = strlen(outer);
    if (outer_length + name.length > MAX_QUALIFIED_NAME_BYTES) {
        refuse(parser, "a name is too long");
    }
    char *text = allocate(parser, outer_length + name.length + 2);
    if (!text) {
        return "";
    }
    char *end = stpcpy(stpcpy(text, outer), outer_length > 0 ? "." : "");
    memcpy(end, name.start, name.length);
    return text;
}

/* The next token, after `outer` and a dot if that is not empty. */
static const char *parse_name(struct parser *parser, const char *outer)
{
    if (parser->token.kind != LEXEME_NAME) {
        refuse(parser, "a name is missing");
    }
    const char *name = join_names(parser, outer, parser->token);
    advance(parser);
    return name;
}

static struct syntax *new_node(struct parser *parser, enum syntax_kind kind)
{
    struct syntax *node = allocate(parser, sizeof *node);
    node = node ? node : &parser->placeholder;
    *node = (struct syntax){kind, parser->token.line, .text = ""};
    return node;
}

static struct syntax *add_child(struct parser *parser, struct syntax *node, struct syntax *child)
{
    APPEND(parser, node->children, node->child_count, child);
    return node;
}

static void descend(struct parser *parser)
{
    if (++parser->depth > MAX_SYNTAX_DEPTH) {
        refuse(parser, "it is nested too deeply");
    }
}

static void *insert(struct parser *parser, void *item, void **tree)
{
    void **found = parser->failed ? NULL : tsearch(item, tree, compare_named);
    if (!found && !parser->failed) {
        raise_allocation_failure(parser->error, HERE, host_memory()->device, sizeof item,
                                 "bookkeeping");
        check(parser, false);
    }
    return found ? *found : NULL;
}

static size_t declare_variable(struct parser *parser, const char *name)
{
    struct variable *fresh = allocate(parser, sizeof *fresh);
    if (!fresh) {
        return 0;
    }
    *fresh = (struct variable){name, parser->function->variable_count};
    const struct variable *variable = insert(parser, fresh, &parser->variables);
    parser->function->variable_count += variable == fresh;
    return variable ? variable->slot : 0;
}

static struct syntax *parse_expression(struct parser *parser);

static struct syntax *parse_number(struct parser *parser)
{
    struct lexeme token = parser->token;
    bool is_integer = strspn(token.start, "-0123456789") >= token.length;
    struct syntax *node = new_node(parser, is_integer ? SYNTAX_INTEGER : SYNTAX_FLOAT);
    char *end;
    errno = 0;
    if (is_integer) {
        node->integer = strtoll(token.start, &end, 10);
    } else {
        node->real = strtod(token.start, &end);
    }
    if (end != token.start + token.length || (is_integer && errno)) {
        refuse(parser, "a number is malformed or complex");
    }
    advance(parser);
    return node;
}

static struct syntax *parse_string(struct parser *parser)
{
    struct syntax *node = new_node(parser, SYNTAX_STRING);
    char *text = allocate(parser, parser->token.length);
    if (text) {
        lexeme_unquote(parser->token, text);
        node->text = text;
    }
    advance(parser);
    return node;
}

static struct syntax *parse_variable(struct parser *parser)
{
    struct syntax *node = new_node(parser, SYNTAX_GLOBAL);
    node->text = parse_name(parser, "");
    struct variable **local = tfind(&node->text, &parser->variables, compare_named);
    if (local) {
        node->kind = SYNTAX_LOCAL;
        node->slot = (*local)->slot;
    }
    while (!local && accept(parser, ".")) {
        node->text = parse_name(parser, node->text);
    }
    return node;
}

/* Adds items to `node` up to the closing bracket. Returns whether the last has a comma after it. */
static bool parse_items(struct parser *parser, struct syntax *node, const char *closer)
{
    bool has_comma = true;
    while (has_comma && !parser->failed && !is_at(parser, closer)) {
        struct syntax *item = parse_expression(parser);
        if (node->kind == SYNTAX_CALL && accept(parser, "=")) {
            const char *name = item->text;
            item = add_child(parser, new_node(parser, SYNTAX_KEYWORD), parse_expression(parser));
            item->text = name;
        }
        add_child(parser, node, item);
        if (node->kind == SYNTAX_DICT) {
            expect(parser, ":");
            add_child(parser, node, parse_expression(parser));
        }
        has_comma = accept(parser, ",");
    }
    expect(parser, closer);
    return has_comma;
}

static struct syntax *parse_atom(struct parser *parser)
{
    if (parser->token.kind == LEXEME_NUMBER || is_at(parser, "inf") || is_at(parser, "nan")) {
        return parse_number(parser);
    }
    if (parser->token.kind == LEXEME_STRING) {
        return parse_string(parser);
    }
    if (parser->token.kind == LEXEME_NAME) {
        return parse_variable(parser);
    }
    struct syntax *node = new_node(parser, SYNTAX_TUPLE);
    if (accept_keyword(parser, "(")) {
        bool is_tuple = parse_items(parser, node, ")") || node->child_count != 1;
        return is_tuple ? node : node->children[0];
    }
    if (accept_keyword(parser, "[")) {
        node->kind = SYNTAX_LIST;
        parse_items(parser, node, "]");
    } else if (accept_keyword(parser, "{")) {
        node->kind = SYNTAX_DICT;
        parse_items(parser, node, "}");
    } else {
        refuse(parser, "an expression is missing");
    }
    return node;
}

static struct syntax *parse_expression(struct parser *parser)
{
    int outer_depth = parser->depth;
    descend(parser);
    struct syntax *node = parse_atom(parser);
    for (;; descend(parser)) {
        if (accept(parser, ".")) {
            node = add_child(parser, new_node(parser, SYNTAX_ATTRIBUTE), node);
            node->text = parse_name(parser, "");
        } else if (accept(parser, "(")) {
            node = add_child(parser, new_node(parser, SYNTAX_CALL), node);
            parse_items(parser, node, ")");
        } else if (accept(parser, "[")) {
            node = add_child(parser, new_node(parser, SYNTAX_SUBSCRIPT), node);
            parse_items(parser, node, "]");
        } else {
            parser->depth = outer_depth;
            return node;
        }
    }
}

/* An expression, or a tuple with no brackets. */
static struct syntax *parse_expressions(struct parser *parser)
{
    struct syntax *first = parse_expression(parser);
    if (!accept(parser, ",")) {
        return first;
    }
    struct syntax *tuple = add_child(parser, new_node(parser, SYNTAX_TUPLE), first);
    for (bool has_comma = true; has_comma && !starts_statement(parser) && !is_at(parser, "=");) {
        add_child(parser, tuple, parse_expression(parser));
        has_comma = accept(parser, ",");
    }
    return tuple;
}

/* Makes variables of the new names in the target of an assignment. */
static struct syntax *declare_target(struct parser *parser, struct syntax *target)
{
    if (target->kind == SYNTAX_GLOBAL) {
        target->kind = SYNTAX_LOCAL;
        target->slot = declare_variable(parser, target->text);
    } else if (target->kind == SYNTAX_TUPLE) {
        for (size_t i = 0; i < target->child_count; i++) {
            declare_target(parser, target->children[i]);
        }
    } else if (target->kind != SYNTAX_LOCAL && target->kind != SYNTAX_ATTRIBUTE) {
        refuse(parser, "it assigns to something that is no variable");
    }
    return target;
}

/* Whether another line of the block follows, whose header was indented by `outer_indent`. */
static bool is_within(struct parser *parser, int outer_indent)
{
    if (!starts_statement(parser)) {
        refuse(parser, "the line goes on after its statement");
    }
    return parser->token.indent > outer_indent && parser->token.kind != LEXEME_END;
}

static struct syntax *parse_block(struct parser *parser, int outer_indent);

static struct syntax *parse_if(struct parser *parser, int indent)
{
    struct syntax *node = new_node(parser, SYNTAX_IF);
    add_child(parser, node, parse_expression(parser));
    add_child(parser, node, parse_block(parser, indent));
    bool has_else = parser->token.indent == indent && accept_keyword(parser, "else");
    return add_child(parser, node,
                     has_else ? parse_block(parser, indent) : new_node(parser, SYNTAX_BLOCK));
}

static struct syntax *parse_for(struct parser *parser, int indent)
{
    struct syntax *node = new_node(parser, SYNTAX_FOR);
    add_child(parser, node, declare_target(parser, parse_expression(parser)));
    expect(parser, "in");
    expect(parser, "range");
    add_child(parser, node, parse_atom(parser));
    return add_child(parser, node, parse_block(parser, indent));
}

static struct syntax *parse_with(struct parser *parser, int indent)
{
    struct syntax *node = new_node(parser, SYNTAX_WITH);
    add_child(parser, node, parse_expression(parser));
    struct syntax *target =
        accept(parser, "as") ? declare_target(parser, parse_expression(parser)) : NULL;
    add_child(parser, node, parse_block(parser, indent));
    return target ? add_child(parser, node, target) : node;
}

static struct syntax *parse_statement(struct parser *parser)
{
    int indent = parser->token.indent;
    if (accept_keyword(parser, "if")) {
        return parse_if(parser, indent);
    }
    if (accept_keyword(parser, "for")) {
        return parse_for(parser, indent);
    }
    if (accept_keyword(parser, "with")) {
        return parse_with(parser, indent);
    }
    struct syntax *node = new_node(parser, SYNTAX_BLOCK);
    if (accept_keyword(parser, "while")) {
        node->kind = SYNTAX_WHILE;
        add_child(parser, node, parse_expression(parser));
        add_child(parser, node, parse_block(parser, indent));
    } else if (accept_keyword(parser, "return")) {
        node->kind = SYNTAX_RETURN;
        add_child(parser, node, parse_expressions(parser));
    } else if (!accept_keyword(parser, "pass")) {
        struct syntax *target = parse_expressions(parser);
        if (accept(parser, ":")) {
            parse_expression(parser); /* its type */
        }
        if (!accept(parser, "=")) {
            return target;
        }
        node->kind = SYNTAX_ASSIGN;
        add_child(parser, node, declare_target(parser, target));
        add_child(parser, node, parse_expressions(parser));
    }
    return node;
}

static struct syntax *parse_block(struct parser *parser, int outer_indent)
{
    struct syntax *block = new_node(parser, SYNTAX_BLOCK);
    descend(parser);
    expect(parser, ":");
    while (is_within(parser, outer_indent)) {
        add_child(parser, block, parse_statement(parser));
    }
    parser->depth--;
    return block;
}

static void parse_member(struct parser *parser, struct definition *owner)
{
    struct member member = {.name = parse_expression(parser)->text};
    member.type = accept(parser, ":") ? parse_expression(parser) : NULL;
    member.value = accept(parser, "=") ? parse_expression(parser) : NULL;
    APPEND(parser, owner->members, owner->member_count, member);
}

/* NULL on failure. */
static struct definition *begin_definition(struct parser *parser, const char *outer,
                                           size_t module_length)
{
    const char *name = parse_name(parser, outer);
    struct definition *definition = allocate(parser, sizeof *definition);
    if (!definition) {
        return NULL;
    }
    *definition = (struct definition){name, name + module_length + (module_length > 0),
                                      parser->source, .base = ""};
    if (insert(parser, definition, &parser->library->definitions) != definition) {
        refuse(parser, "a name is defined twice");
    }
    return parser->failed ? NULL : definition;
}

static void parse_function(struct parser *parser, struct definition *function, int indent)
{
    expect(parser, "(");
    for (bool has_comma = true; has_comma && !is_at(parser, ")"); has_comma = accept(parser, ",")) {
        parse_member(parser, function);
    }
    expect(parser, ")");
    if (accept(parser, "->")) {
        parse_expression(parser);
    }
    parser->function = function;
    for (size_t i = 0; i < function->member_count; i++) {
        if (declare_variable(parser, function->members[i].name) != i) {
            refuse(parser, "two parameters have one name");
        }
    }
    function->body = parse_block(parser, indent);
    tree_release(parser->variables);
    parser->variables = NULL;
}

static void parse_class(struct parser *parser, struct definition *class, size_t module_length)
{
    if (accept(parser, "(")) {
        class->base = parse_expression(parser)->text;
        expect(parser, ")");
    }
    expect(parser, ":");
    while (is_within(parser, 0)) {
        int indent = parser->token.indent;
        if (accept_keyword(parser, "def")) {
            struct definition *method = begin_definition(parser, class->name, module_length);
            if (method) {
                parse_function(parser, method, indent);
            }
        } else if (!accept_keyword(parser, "pass")) {
            parse_member(parser, class);
        }
    }
}

/* "code/__torch__/model.py" holds the module "__torch__.model". */
static const char *name_module(struct parser *parser)
{
    const char *path = parser->source->path + strlen("code/");
    size_t length = strlen(path) - strlen(".py");
    char *name = allocate(parser, length + 1);
    for (size_t i = 0; name && i < length; i++) {
        name[i] = (char)(path[i] == '/' ? '.' : path[i]);
    }
    return name ? name : "";
}

bool library_parse(struct script_library *library, const struct script_source *source,
                   struct error *error)
{
    struct parser parser = {library, source, {source->text, .line = 1}, .error = error};
    advance(&parser);
    const char *module = name_module(&parser);
    while (is_within(&parser, -1)) {
        bool is_class = accept_keyword(&parser, "class");
        if (!is_class && !accept_keyword(&parser, "def")) {
            /* Before PyTorch 1.5, a file began with its version and its imports. */
            accept_keyword(&parser, "import");
            parse_expression(&parser);
            if (accept(&parser, "=")) {
                parse_expression(&parser);
            }
            continue;
        }
        struct definition *definition = begin_definition(&parser, module, strlen(module));
        if (definition && is_class) {
            parse_class(&parser, definition, strlen(module));
        } else if (definition) {
            parse_function(&parser, definition, 0);
        }
    }
    return !parser.failed;
}

const struct definition *library_find(const struct script_library *library, const char *name)
{
    struct definition **found = tfind(&name, &library->definitions, compare_named);
    return found ? *found : NULL;
}

void library_release(struct script_library *library)
{
    tree_release(library->definitions);
    region_release(&library->region);
}

void blame_source_line(struct error *error, const struct script_source *source, int line)
{
    enum {
        MAX_QUOTED_BYTES = 100
    };
    const char *text = source->text;
    for (int passed = 1; passed < line && strchr(text, '\n'); passed++) {
        text = strchr(text, '\n') + 1;
    }
    text += strspn(text, " \t");
    size_t length = strcspn(text, "\r\n");
    error_add_context(error, "%.200s, line %d (%.*s%s)", source->path, line,
                      (int)MIN(length, MAX_QUOTED_BYTES), text,
                      length > MAX_QUOTED_BYTES ? "..." : "");
}
