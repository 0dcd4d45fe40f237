#include "engine/import/files/scaler_files.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/neighbours.h"
#include "engine/import/files/side_file.h"

#include <ctype.h>
#include <string.h>

static const char *const data_files[] = {
    "*.pkl",  "*.pickle", "*.joblib", "*.sav",    "*.save",
    "*.dill", "*.skops",  "*.gz",     "*.np[yz]", NULL,
};

/* These files may be named like a scaler, but they hold examples or records. */
static const char *const data_sets[] = {
    "*preprocessed*", "*normali[sz]ed*", "*standardi[sz]ed*",
    "*calibration_*", "*loss*",          "*.[ct]sv.gz",
    "*.tar.gz",       "*.json*.gz",      NULL,
};

/* These files may name scikit-learn's classes without holding an instance. */
static const char *const documents[] = {
    "*.py",  "*.pyc",  "*.ipynb", "*.md",   "*.rst",  "*.txt", "*.log",
    "*.out", "*.html", "*.json*", "*.y*ml", "*.toml", "*.pdf", NULL,
};

/* Scalers that have the extension of weights. A bare scaler.pt is usually a trainer's gradient
 * scaler. */
static const char *const scalers_as_weights[] = {"*[-_]scaler.*", "scaler[-_]*", NULL};
static const char *const gradient_scalers[] = {"*grad*", "*amp[-_]*", "*loss*", NULL};

static const char *const scaler_names[] = {
    "*scaler*",        "*normali[sz]*", "*standardi[sz]*", "*preprocess*",
    "*vectori[sz]er*", "*calibrat*",    "*norm_stats*",    "mean[._]*",
    "std[._]*",        "*_mean.*",      "*_std.*",         NULL,
};

/* Scalers in text files. The libraries' own files, such as preprocessor_config.json, are read
 * elsewhere. */
static const char *const scalers_in_text[] = {
    "*scaler*.json",
    "*scaler*.y*ml",
    "*scaler*.txt",
    "*scaler*.csv",
    "*norm_stats*.json",
    "*norm_params*.json",
    "*normali[sz]ation*.json",
    "*normali[sz]er*.json",
    "*mean_std*.json",
    "mean.json",
    "mean.txt",
    "mean.csv",
    "std.json",
    "std.txt",
    "std.csv",
    NULL,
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

static bool takes_plain_numbers(const struct model_definition *definition)
{
    const struct model_signature *signature = &definition->signature;
    for (size_t i = 0; i < signature->input_count; i++) {
        if (dtype_is_float(signature->inputs[i].dtype)) {
            return definition->kind.takes != TAKES_IMAGE;
        }
    }
    return false;
}

static struct name in_lower_case(const char *text)
{
    struct name name = name_of("%s", text);
    for (char *letter = name.text; *letter; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    return name;
}

bool scaler_has_data_extension(const char *file_name)
{
    return matches_any(file_name, data_files);
}

bool scaler_is_in_file(const struct model_definition *definition, const char *path, bool is_own)
{
    struct name name = in_lower_case(last_component(path));
    bool is_tabular = takes_plain_numbers(definition);
    bool has_name = matches_any(name.text, scalers_in_text) ||
                    (matches_any(name.text, data_files) && matches_any(name.text, scaler_names));
    if (has_name && !matches_any(name.text, data_sets) &&
        (is_tabular || (is_own && definition->kind.takes == TAKES_IMAGE))) {
        return true;
    }
    return is_tabular && !matches_any(name.text, documents) &&
           side_file_mentions(path, transformer_modules);
}

bool scaler_is_saved_as_weights(const struct importer *importer, const char *file_name)
{
    struct name name = in_lower_case(file_name);
    const char *own_name = importer->files->bare_name;
    return takes_plain_numbers(importer->definition) &&
           !(own_name && !strcmp(own_name, file_name)) &&
           matches_any(name.text, scalers_as_weights) && !matches_any(name.text, gradient_scalers);
}

void scaler_refuse(struct importer *importer, const char *name)
{
    if (!model_files_ignore(importer->files, name)) {
        REFUSE_WITH(
            importer, BY_SETTING("ignore", name), ERROR_UNSUPPORTED_OPERATION,
            "%s lies beside the weights, and Brine does not apply it, so the answers would be "
            "wrong. Give it to brine.export, or make it a layer of the model and export that. Or "
            "state it in \"columns\" or apply it in the client, and put {\"ignore\": [\"%s\"]} "
            "in %s",
            name, name, settings_file_name(importer->files).text);
    }
}
