#include "engine/import/files/handler_files.h"

#include "engine/core/text/patterns.h"
#include "engine/import/files/neighbours.h"
#include "engine/import/files/side_file.h"
#include "engine/import/settings/config_reader.h"
#include "engine/import/torchserve/torchserve.h"

/* What TorchServe, Hugging Face's endpoints, SageMaker and Triton look for in the code they run. */
static const char *const handler_marks[] = {
    "ts.torch_handler",
    "def handle(data",
    "class EndpointHandler",
    "class PreTrainedPipeline",
    "def model_fn(",
    "class TritonPythonModel",
    NULL,
};

void handler_refuse(struct importer *importer, const char *name)
{
    if (!importer->definition->handler_refusal && !model_files_ignore(importer->files, name)) {
        importer->definition->handler_refusal =
            keep_text(importer,
                      "%.250s serves it with Python code of its own, which Brine does not run. If "
                      "that does only what the model's other files say, put {\"ignore\": "
                      "[\"%.250s\"]} in %s",
                      name, name, settings_file_name(importer->files).text);
    }
}

void handler_check_file(struct importer *importer, const char *path, const char *name)
{
    if (strcmp(name, "handler.py") == 0 ||
        (ends_with(name, ".py") && side_file_mentions(path, handler_marks))) {
        handler_refuse(importer, name);
    }
}

void handler_check_settings(struct importer *importer)
{
    if (json_object_size(config_option(importer, "custom_pipelines").value) > 0) {
        importer->definition->handler_refusal =
            "config.json has custom_pipelines, whose Python code Brine does not run. If that does "
            "only what the model's other files say, remove the key";
    }
    torchserve_check_code(importer);
}
