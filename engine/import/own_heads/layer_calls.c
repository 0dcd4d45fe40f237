#include "engine/import/own_heads/layer_calls.h"

#include "engine/core/text/patterns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WORD_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_."

enum {
    MAX_ARGUMENTS = 8
};

struct call_reader {
    struct importer *importer;
    const char *at;
};

/* The entries of a call's arguments. Those given by position have no key. */
struct arguments {
    struct object_entry items[MAX_ARGUMENTS];
    size_t count;
};

static bool skip(struct call_reader *reader, const char *text)
{
    reader->at += strspn(reader->at, " ");
    bool is_there = starts_with(reader->at, text);
    reader->at += is_there ? strlen(text) : 0;
    return is_there;
}

static const char *take_word(struct call_reader *reader)
{
    skip(reader, "");
    int length = (int)strspn(reader->at, WORD_BYTES);
    reader->at += length;
    return scratch_text(reader->importer, "%.*s", length, reader->at - length);
}

static struct object *new_object(struct call_reader *reader, struct object value)
{
    struct object *object = SCRATCH_NEW(reader->importer, struct object, 1);
    if (object) {
        *object = value;
    }
    return object;
}

static struct object *new_string(struct call_reader *reader, const char *text)
{
    return new_object(reader,
                      (struct object){OBJECT_STRING, .text = text, .text_bytes = strlen(text)});
}

static struct object *take_number(struct call_reader *reader)
{
    const char *start = reader->at;
    char *end;
    double number = strtod(start, &end);
    if (end == start || !isfinite(number)) {
        return NULL;
    }
    reader->at = end;
    bool is_whole = strspn(start, "+-0123456789") == (size_t)(end - start) && fabs(number) < 0x1p53;
    return new_object(reader, is_whole ? (struct object){OBJECT_INTEGER, .integer = (int64_t)number}
                                       : (struct object){OBJECT_FLOAT, .real = number});
}

/* These return NULL for what is not a literal. */
static struct object *take_scalar(struct call_reader *reader)
{
    if (skip(reader, "None")) {
        return new_object(reader, (struct object){.kind = OBJECT_NONE});
    }
    bool is_true = skip(reader, "True");
    if (is_true || skip(reader, "False")) {
        return new_object(reader, (struct object){OBJECT_BOOL, .integer = is_true});
    }
    const char *quote = skip(reader, "'") ? "'" : skip(reader, "\"") ? "\"" : NULL;
    if (!quote) {
        return take_number(reader);
    }
    const char *text = take_word(reader);
    return skip(reader, quote) ? new_string(reader, text) : NULL;
}

static struct object *take_literal(struct call_reader *reader)
{
    const char *end = skip(reader, "(") ? ")" : skip(reader, "[") ? "]" : NULL;
    if (!end) {
        return take_scalar(reader);
    }
    struct object list = {OBJECT_SEQUENCE,
                          .items = SCRATCH_NEW(reader->importer, struct object *, MAX_RANK)};
    for (bool has_comma = true; !skip(reader, end); has_comma = skip(reader, ",")) {
        struct object *item = has_comma && list.item_count < MAX_RANK ? take_scalar(reader) : NULL;
        if (!item || !list.items) {
            return NULL;
        }
        list.items[list.item_count++] = item;
    }
    return new_object(reader, list);
}

/* Reads up to the closing bracket. */
static bool take_arguments(struct call_reader *reader, struct arguments *arguments)
{
    for (bool has_comma = true; !skip(reader, ")"); has_comma = skip(reader, ",")) {
        if (!has_comma || arguments->count == MAX_ARGUMENTS) {
            return false;
        }
        struct object_entry *argument = &arguments->items[arguments->count++];
        const char *start = reader->at;
        const char *keyword = take_word(reader);
        if (skip(reader, "=")) {
            argument->key = new_string(reader, keyword);
        } else {
            reader->at = start;
        }
        argument->value = take_literal(reader);
        if (!argument->value) {
            return false;
        }
    }
    return !has_failed(reader->importer);
}

static size_t find_parameter(const struct arguments *parameters, const char *keyword)
{
    size_t place = 0;
    while (place < parameters->count && strcmp(parameters->items[place].key->text, keyword) != 0) {
        place++;
    }
    return place;
}

/* Returns every parameter of the class, with its argument or else its default. */
static const struct object *bind(struct importer *importer, struct json_field entry,
                                 const struct layer_call *call, const struct arguments *given)
{
    const char *signature = call->layer_class->parameters;
    struct call_reader reader = {importer, scratch_text(importer, "%s)", signature)};
    struct arguments *bound = SCRATCH_NEW(importer, struct arguments, 1);
    if (!bound || !take_arguments(&reader, bound)) {
        return NULL;
    }
    bool is_given[MAX_ARGUMENTS] = {false};
    for (size_t i = 0; i < given->count; i++) {
        const struct object *key = given->items[i].key;
        size_t place = key ? find_parameter(bound, key->text) : i;
        if (place >= bound->count || is_given[place]) {
            JSON_REFUSE(entry, ERROR_INVALID_ARGUMENT, "those are not the arguments of %s(%s)",
                        call->class_name, signature);
            return NULL;
        }
        is_given[place] = true;
        bound->items[place].value = given->items[i].value;
    }
    return new_object(&reader, (struct object){OBJECT_DICT, .entries = bound->items,
                                               .entry_count = bound->count});
}

static const char *take_submodule(struct call_reader *reader)
{
    const char *start = reader->at;
    bool has_bracket = skip(reader, "(");
    const char *name = take_word(reader);
    if ((!has_bracket || skip(reader, ")")) && skip(reader, ":")) {
        return name;
    }
    reader->at = start;
    return "";
}

struct layer_call read_layer_call(struct importer *importer, struct json_field entry)
{
    struct call_reader reader = {importer, json_as_string(entry, "")};
    struct layer_call call = {.submodule = take_submodule(&reader)};
    if (skip(&reader, "?")) {
        JSON_REFUSE(entry, ERROR_INVALID_ARGUMENT,
                    "that is a blank. Replace each ? with the layer that the model has there, "
                    "such as ReLU, Dropout or LeakyReLU(0.2), or with Identity if it has none");
        return call;
    }
    const char *path = take_word(&reader);
    call.class_name = strrchr(path, '.') ? strrchr(path, '.') + 1 : path;
    /* On pooled features, the LayerNorm2d of torchvision and timm is a LayerNorm. */
    bool is_2d_norm = strcmp(call.class_name, "LayerNorm2d") == 0;
    call.layer_class = find_named_layer_class(is_2d_norm ? "LayerNorm" : call.class_name);
    struct arguments given = {0};
    if (!call.layer_class || !call.layer_class->parameters) {
        JSON_REFUSE(entry, ERROR_INVALID_ARGUMENT,
                    "a head can have no such layer. Write its class as in torch.nn, such as "
                    "Linear, BatchNorm1d, ReLU or LogSoftmax; docs/reference/models.md lists them");
    } else if ((skip(&reader, "(") && !take_arguments(&reader, &given)) || !skip(&reader, "") ||
               *reader.at) {
        JSON_REFUSE(entry, ERROR_INVALID_ARGUMENT,
                    "write one layer, with plain values as its arguments, such as LeakyReLU(0.2). "
                    "Sizes may be left out");
    } else if (is_2d_norm && given.count < 2 && !strstr(json_as_string(entry, ""), "eps")) {
        JSON_REFUSE(entry, ERROR_INVALID_ARGUMENT,
                    "its eps differs between libraries. State it, as in LayerNorm2d(eps=1e-6)");
    } else {
        call.attributes = bind(importer, entry, &call, &given);
    }
    return call;
}
