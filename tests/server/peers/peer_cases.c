#include "tests/server/peers/peer_cases.h"

#include "tests/support/files.h"

#include <criterion/criterion.h>
#include <string.h>

const json_t *peer_cases(void)
{
    static json_t *cases;
    if (!cases) {
        cases = json_load_file(source_path("tests/data/tasks/peer_cases.json").text, 0, NULL);
    }
    cr_assert_gt(json_array_size(cases), 0);
    return cases;
}

const json_t *peer_reply(const char *name)
{
    for (size_t i = 0; i < json_array_size(peer_cases()); i++) {
        const json_t *recorded = json_array_get(peer_cases(), i);
        if (strcmp(text_at(recorded, "name"), name) == 0) {
            return json_object_get(recorded, "reply");
        }
    }
    cr_assert_fail("no case is named %s", name);
    return NULL;
}

struct options parse_arguments(char **arguments)
{
    struct options options;
    struct error error;
    cr_assert(command_line_parse(&options, arguments, &error), "%s", error.message);
    return options;
}
