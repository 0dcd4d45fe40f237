#include "engine/import/torchscript/builtins/builtins.h"

#include "engine/import/aten/lowering_table.h"
#include "engine/import/torchscript/dispatch/operator_calls.h"
#include "engine/import/torchscript/interpreter.h"

#include <string.h>

enum {
    STEPS_PER_SEARCH = 10
};

static bool is_in_domain(enum builtin_domain domain, struct datum first, struct datum second)
{
    switch (domain) {
    case ON_NUMBERS:
        return datum_is_number(first) && (second.kind == DATUM_NONE || datum_is_number(second));
    case ON_TENSOR:
        return first.kind == DATUM_TENSOR;
    case ON_COLLECTION:
        return datum_is_collection(first);
    case ON_NO_TENSOR:
        return first.kind != DATUM_TENSOR && second.kind != DATUM_TENSOR;
    default:
        return true;
    }
}

struct datum call_builtin(struct evaluation *evaluation, const char *name,
                          struct call_arguments arguments)
{
    static const struct builtin *const tables[] = {number_builtins, collection_builtins,
                                                   tensor_builtins};
    if (!spend_steps(evaluation, STEPS_PER_SEARCH)) {
        return (struct datum){0};
    }
    struct builtin_call call = {name, 0, arguments, argument_at(arguments, 0),
                                argument_at(arguments, 1)};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct builtin *row = tables[i]; row->names; row++) {
            if (is_in_domain(row->domain, call.first, call.second) &&
                aten_names_include(row->names, name, strlen(name))) {
                call.variant = row->variant;
                return row->call(evaluation, &call);
            }
        }
    }
    const struct definition *composite =
        library_find(evaluation->library, name_of("composites.%s", name).text);
    return composite ? call_function(evaluation, composite, arguments)
                     : call_operator(evaluation, name, arguments);
}
