#include "engine/import/companions.h"

#include "engine/checkpoint/byte_range.h"
#include "engine/import/folder.h"
#include "engine/import/options.h"
#include "engine/import/patterns.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

/* A pickle names its classes, and Python source its imports, near the start. */
enum {
    SEARCHED_BYTES = 16 * 1024
};

static const char *const data_files[] = {
    "*.pkl",  "*.pickle", "*.joblib", "*.sav",    "*.save",
    "*.dill", "*.skops",  "*.gz",     "*.np[yz]", NULL,
};

/* scaler.pt is usually a trainer's gradient scaler, so only its content counts. */
static const char *const files_of_either_kind[] = {"scaler.*", NULL};

static const char *const scaler_names[] = {
    "*scaler*",        "*normali[sz]*", "*standardi[sz]*", "*preprocess*",
    "*vectori[sz]er*", "*calibrat*",    "*norm_stats*",    "mean[._]*",
    "std[._]*",        "*_mean.*",      "*_std.*",         NULL,
};

/* Those of the libraries, such as preprocessor_config.json, have readers of their own. */
static const char *const scalers_in_text[] = {
    "*scaler*.json",           "*scaler*.y*ml",   "*norm_stats*.json",
    "*normali[sz]ation*.json", "*mean_std*.json", NULL,
};

/* scikit-learn's modules whose classes change a row's values. A LabelEncoder only names classes. */
static const char *const transformer_modules[] = {
    "sklearn.preprocessing._data",
    "sklearn.preprocessing.data",
    "sklearn.preprocessing._encoders",
    "sklearn.preprocessing._polynomial",
    "sklearn.preprocessing._discret",
    "sklearn.preprocessing._function",
    "sklearn.pipeline",
    "sklearn.compose",
    "sklearn.decomposition",
    "sklearn.impute",
    "sklearn.feature_",
    NULL,
};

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

#define SAGEMAKER_HANDLER "code/inference.py"
#define TORCHSERVE_MANIFEST "MAR-INF/MANIFEST.json"

struct survey {
    struct importer *importer;
    struct region scratch;
};

static const char *join(struct survey *survey, const char *prefix, const char *name)
{
    struct builder *builder = &survey->importer->builder;
    const char *path = builder->failed
                           ? NULL
                           : region_format(&survey->scratch, builder->error, "%s%s", prefix, name);
    builder->failed = !path;
    return path ? path : "";
}

/* What cannot be read mentions nothing. */
static bool mentions_any(const char *path, const char *const *words)
{
    char head[SEARCHED_BYTES];
    struct byte_range file;
    struct error ignored;
    if (!is_file(path) || !byte_range_open(path, &file, &ignored)) {
        return false;
    }
    size_t size_bytes = (size_t)MIN(file.size_bytes, sizeof head);
    bool is_read = byte_range_read(&file, 0, head, size_bytes, &ignored);
    byte_range_close(&file);
    for (; is_read && *words; words++) {
        if (memmem(head, size_bytes, *words, strlen(*words))) {
            return true;
        }
    }
    return false;
}

/* The weights whose stem begins the name, as churn.pt's does churn_scaler.pkl; or NULL. */
static const char *find_namesake(const struct folder *folder, const char *name)
{
    const char *found = NULL;
    for (size_t i = 0; i < folder->weights_count; i++) { /* longer stems come later */
        const char *stem = folder->weights[i].stem;
        if (starts_with(name, stem) && strchr("._-", name[strlen(stem)])) {
            found = folder->weights[i].name;
        }
    }
    return found;
}

static bool takes_plain_numbers(const struct model_definition *definition)
{
    const struct model_signature *signature = &definition->signature;
    for (size_t i = 0; i < signature->input_count; i++) {
        if (dtype_is_float(signature->inputs[i].dtype)) {
            return !model_takes_image(definition);
        }
    }
    return false;
}

static bool has_scaler_name(const char *file_name)
{
    struct name name = name_of("%s", file_name);
    for (char *letter = name.text; *letter; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    return matches_any(name.text, scalers_in_text) ||
           (matches_any(name.text, data_files) && matches_any(name.text, scaler_names));
}

/* Among several models, one that nothing ties to a model is taken for that of any model of plain
 * numbers. */
static void refuse_scaler(struct importer *importer, const char *path, bool is_own)
{
    const char *name = last_component(path);
    bool is_tabular = takes_plain_numbers(importer->definition);
    bool may_be_pickle = matches_any(name, data_files) || matches_any(name, files_of_either_kind);
    if (((is_own || is_tabular) && has_scaler_name(name)) ||
        (is_tabular && may_be_pickle && mentions_any(path, transformer_modules))) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "%s lies beside the weights, and Brine does not apply it, so the answers would be "
               "wrong. Make it a layer of the model and export that. Or apply it in the client, "
               "and put {\"ignore\": [\"%s\"]} in brine.json",
               name, name);
    }
}

static void refuse_handler(struct importer *importer, const char *name)
{
    if (!importer->definition->handler_refusal && !model_files_ignore(importer->files, name)) {
        importer->definition->handler_refusal =
            keep_text(importer,
                      "%.250s serves it with Python code of its own, which Brine does not run. If "
                      "that does only what the model's other files say, put {\"ignore\": "
                      "[\"%.250s\"]} in brine.json",
                      name, name);
    }
}

/* The libraries load only the adapter that lies at the top. */
static void refuse_inner_adapters(struct survey *survey, const struct folder *folder,
                                  const char *prefix)
{
    const struct model_files *files = survey->importer->files;
    for (size_t i = 0; !files->bare_name && i < folder->subfolder_count; i++) {
        const char *name = folder->subfolders[i];
        const char *path = join(survey, join(survey, prefix, name), "/adapter_config.json");
        if (name[strspn(name, "0123456789")] && is_file(path) && !model_files_ignore(files, name)) {
            REFUSE(survey->importer, ERROR_UNSUPPORTED_OPERATION,
                   "the folder %s holds an adapter. To apply it, move its files beside the "
                   "weights. To leave it out, put {\"ignore\": [\"%s\"]} in brine.json",
                   name, name);
        }
    }
}

static void survey_folder(struct survey *survey, const char *prefix)
{
    struct importer *importer = survey->importer;
    const struct model_files *files = importer->files;
    struct folder folder;
    if (has_failed(importer) ||
        !folder_read_if_able(&folder, prefix, &survey->scratch, importer->builder.error)) {
        importer->builder.failed = true;
        return;
    }
    for (size_t i = 0; i < folder.other_count && !has_failed(importer); i++) {
        const char *name = folder.others[i];
        const char *owner = files->prefixes.uses_general ? NULL : find_namesake(&folder, name);
        if ((owner && !have_one_stem(owner, files->bare_name)) || model_files_ignore(files, name)) {
            continue;
        }
        const char *path = join(survey, prefix, name);
        refuse_scaler(importer, path, owner || files->prefixes.uses_general);
        if (strcmp(name, "handler.py") == 0 ||
            (matches_any(name, (const char *const[]){"*.py", NULL}) &&
             mentions_any(path, handler_marks))) {
            refuse_handler(importer, name);
        }
    }
    if (is_file(join(survey, prefix, SAGEMAKER_HANDLER))) {
        refuse_handler(importer, SAGEMAKER_HANDLER);
    }
    refuse_inner_adapters(survey, &folder, prefix);
}

/* That of an archive that was unzipped. */
static void read_manifest(struct importer *importer)
{
    json_t *manifest = NULL;
    if (has_failed(importer) || !model_files_read_json(importer->files, TORCHSERVE_MANIFEST, 0,
                                                       &manifest, importer->builder.error)) {
        importer->builder.failed = true;
        return;
    }
    const char *handler =
        json_string_value(json_object_get(json_object_get(manifest, "model"), "handler"));
    if (handler && strcmp(handler, "image_classifier") == 0) {
        importer->definition->has_imagenet_statistics = true;
    } else if (handler) {
        refuse_handler(importer, handler);
    }
    json_decref(manifest);
}

void account_for_companions(struct importer *importer)
{
    struct survey survey = {.importer = importer};
    const struct side_prefixes *prefixes = &importer->files->prefixes;
    if (json_object_size(config_option(importer, "custom_pipelines").value) > 0) {
        importer->definition->handler_refusal =
            "config.json has custom_pipelines, whose Python code Brine does not run. If that does "
            "only what the model's other files say, remove the key";
    }
    if (!prefixes->general) {
        return;
    }
    read_manifest(importer);
    survey_folder(&survey, prefixes->general);
    if (prefixes->version && is_folder(prefixes->version)) {
        survey_folder(&survey, prefixes->version);
    }
    region_release(&survey.scratch);
}
