/* The source of a TorchScript module, in place of a fixture's: parsed, evaluated, planned and run.
 */
#include "engine/checkpoint/jit/archived_script.h"
#include "engine/import/files/model_files.h"
#include "tests/fuzz/models/checkpoints.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct error error = {0};
    struct checkpoint *checkpoint = checkpoint_open(
        SOURCE_DIR "/tests/data/models/served/torchscript_language/model.pt", &error);
    char *text = strndup((const char *)data, size_bytes);
    REQUIRE(checkpoint && text);
    struct script_source *first = checkpoint->script->sources;
    REQUIRE(strcmp(first->path, "code/__torch__.py") == 0);
    first->text = text;

    /* A stated shape spares the search for one, which is too slow to fuzz. */
    serve_files(&(struct model_files){
        .checkpoint = checkpoint,
        .script_usage.input_shape = SHAPE(2, size_bytes % 2 ? FREE_DIMENSION : 3, 4),
    });
    checkpoint_destroy(checkpoint);
    free(text);
    require_no_buffers();
    return 0;
}
