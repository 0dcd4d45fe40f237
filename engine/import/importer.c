#include "engine/import/importer.h"

#include "engine/core/text/patterns.h"
#include "engine/import/adapters/adapter_layers.h"
#include "engine/import/adapters/weight_update.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool had_memory(const struct error *cause, struct error *error)
{
    if (cause->code == ERROR_ALLOCATION_FAILED) {
        *error = *cause;
    }
    return cause->code != ERROR_ALLOCATION_FAILED;
}

__attribute__((format(printf, 3, 0))) static const char *
format_text(struct builder *builder, struct region *region, const char *format, va_list arguments)
{
    const char *text =
        builder->failed ? NULL : region_format_list(region, builder->error, format, arguments);
    return build_check(builder, text != NULL) ? text : "";
}

const char *scratch_text(struct importer *importer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_text(&importer->builder, &importer->scratch, format, arguments);
    va_end(arguments);
    return text;
}

const char *keep_text(struct importer *importer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text =
        format_text(&importer->builder, &importer->definition->region, format, arguments);
    va_end(arguments);
    return text;
}

void add_note(struct importer *importer, const char *format, ...)
{
    struct builder *builder = &importer->builder;
    va_list arguments;
    va_start(arguments, format);
    const char *note = format_text(builder, &importer->definition->region, format, arguments);
    va_end(arguments);
    build_check(builder, !builder->failed &&
                             model_definition_add_note(importer->definition, note, builder->error));
}

struct name name_of(const char *format, ...)
{
    struct name name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

bool has_weight(const struct importer *importer, const char *name)
{
    return weights_find(&importer->weights, name) != NULL;
}

bool has_layer(const struct importer *importer, const char *layer)
{
    struct name prefix = name_of("%s.", layer);
    return weights_under(&importer->weights, prefix.text, strlen(prefix.text)).count > 0;
}

bool check_is_weight(struct importer *importer, const struct tensor *tensor, const char *name)
{
    if (!dtype_is_float(tensor->dtype)) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "the weight %s is %s, and Brine does not run quantized models: save the model with "
               "floating-point weights",
               name, dtype_name(tensor->dtype));
    } else if (shape_element_count(&tensor->shape) == 0 ||
               tensor_size_bytes(tensor) > tensor->buffer->size_bytes) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the weight %s of shape %s is a placeholder without values of its own: save the "
               "full, gathered weights",
               name, shape_text(&tensor->shape).text);
    }
    return !has_failed(importer);
}

static struct weight *find_checked(struct importer *importer, const char *name, int rank)
{
    struct weight *weight = weights_find(&importer->weights, name);
    if (!weight) {
        if (importer->files->adapter.checkpoint) {
            refuse_unsaved_weight(importer, name);
        }
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the weight %s is missing, so the file is incomplete or is a variant of %s that "
               "Brine does not run",
               name, importer->definition->architecture);
        return NULL;
    }
    if (check_is_weight(importer, weight->tensor, name) && weight->tensor->shape.rank != rank) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the weight %s has shape %s, but in %s it has %d dimensions", name,
               shape_text(&weight->tensor->shape).text, importer->definition->architecture, rank);
    }
    return has_failed(importer) ? NULL : weight;
}

struct shape weight_shape(struct importer *importer, const char *name, int rank)
{
    const struct weight *weight = find_checked(importer, name, rank);
    return weight ? weight->tensor->shape : (struct shape){rank, {1, 1, 1, 1, 1, 1, 1, 1}};
}

struct value *take_weight(struct importer *importer, const char *name, int rank)
{
    struct weight *weight = find_checked(importer, name, rank);
    if (!weight) {
        return NULL;
    }
    weight->is_accounted_for = true;
    return weight->update ? build_updated_weight(importer, weight)
                          : build_weight(&importer->builder, weight->tensor);
}

void pass_over(struct importer *importer, const char *const *patterns, const char *what)
{
    const char *example = NULL;
    size_t count = 0;
    for (size_t i = 0; i < importer->weights.count; i++) {
        struct weight *weight = &importer->weights.items[i];
        const char *name = weights_name_at(&importer->weights, i);
        if (!weight->is_accounted_for && matches_any(name, patterns)) {
            weight->is_accounted_for = true;
            example = example ? example : name;
            count++;
        }
    }
    if (example && what) {
        add_note(importer, "passed over %s: %.200s%s", what, example,
                 count > 1 ? name_of(" and %zu more", count - 1).text : "");
    }
}
