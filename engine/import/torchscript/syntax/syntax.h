/* TorchScript's source as PyTorch prints it: a subset of Python in which every operator is a call,
 * such as torch.add(x, 1), and every variable is assigned before it is read. */
#pragma once

#include "engine/checkpoint/jit/archived_script.h"
#include "engine/core/region.h"

/* Each comment names the fields that the kind uses, and then its children. */
enum syntax_kind {
    SYNTAX_INTEGER,   /* integer */
    SYNTAX_FLOAT,     /* real */
    SYNTAX_STRING,    /* text */
    SYNTAX_GLOBAL,    /* text: a name with all its dots, such as "ops.prim.dtype" or "None" */
    SYNTAX_LOCAL,     /* text; slot */
    SYNTAX_ATTRIBUTE, /* text; the object */
    SYNTAX_SUBSCRIPT, /* the container, and its indices */
    SYNTAX_CALL,      /* what is called, and the arguments */
    SYNTAX_KEYWORD,   /* text; the argument */
    SYNTAX_LIST,      /* the items */
    SYNTAX_TUPLE,     /* the items */
    SYNTAX_DICT,      /* each key, followed by its value */

    SYNTAX_BLOCK,  /* statements, which may be bare expressions */
    SYNTAX_ASSIGN, /* the target, the value */
    SYNTAX_RETURN, /* the value */
    SYNTAX_IF,     /* the condition, two blocks */
    SYNTAX_WHILE,  /* the condition, a block */
    SYNTAX_FOR,    /* the target, the count of a range(), a block */
    SYNTAX_WITH,   /* the context manager, a block, and perhaps a target */
};

struct syntax {
    enum syntax_kind kind;
    int line;
    const char *text;
    union {
        int64_t integer;
        double real;
        size_t slot; /* among its function's variables */
    };
    struct syntax **children;
    size_t child_count;
};

/* A function's parameter, or what a class declares: `name : type = value`. */
struct member {
    const char *name;
    const struct syntax *type; /* these two may be NULL */
    const struct syntax *value;
};

/* A class or a function. A method is a function whose name follows its class's. */
struct definition {
    const char *name;  /* "__torch__.model.Net.forward" */
    const char *title; /* the end of that, for messages: "Net.forward" */
    const struct script_source *source;
    struct member *members; /* a function's are its first variables too */
    size_t member_count;
    const struct syntax *body; /* NULL for a class */
    size_t variable_count;
    const char *base; /* of a class: "Module", "NamedTuple", "Enum" or "" */
};

/* A zeroed library is empty. */
struct script_library {
    struct region region;
    void *definitions; /* a tsearch() tree */
};

/* Adds the definitions of one file, which must outlive the library. */
bool library_parse(struct script_library *library, const struct script_source *source,
                   struct error *error);

/* NULL if there is none. */
const struct definition *library_find(const struct script_library *library, const char *name);

void library_release(struct script_library *library);

/* Puts the file's name, the line's number and the start of that line before the message. */
void blame_source_line(struct error *error, const struct script_source *source, int line);
