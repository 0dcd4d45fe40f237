/* A LoRA adapter that peft saved: its settings and its tensors. */
#pragma once

#include "engine/checkpoint/checkpoint.h"

#define ADAPTER_CONFIG_FILE "adapter_config.json"
#define MERGING_ADVICE \
    "Load the model with peft, and save what merge_and_unload() returns in a new folder"

struct importer;
struct model_files;

/* What an initialisation took out of each base weight, to start the adapter from. */
enum removed_part {
    REMOVES_NOTHING,
    REMOVES_PRINCIPAL_PART, /* PiSSA */
    REMOVES_FIRST_COLUMNS,  /* OLoRA */
};

/* This is zeroed for a model with no adapter. */
struct adapter {
    struct json_t *config;
    const char *folder; /* that has the config; it ends with a slash */
    const char *tensors_path;
    struct checkpoint *checkpoint; /* NULL if the adapter was refused */
    double alpha;
    bool is_rank_stabilised;
    bool is_decomposed; /* DoRA */
    bool doubles_attention_output;
    enum removed_part removed_part;
    /* The ending of the class that it was trained in, or NULL if it does not say. Its task implies
     * one, but users give any task to a model that peft has none for. */
    const char *class_ending;
    bool is_class_stated;
};

/* Reads the settings. Any kind of adapter that cannot be merged is an error that names the setting.
 */
bool adapter_read(struct adapter *adapter, struct model_files *files, struct error *error);

/* Reads the tensors, if there is an adapter. */
bool adapter_open(struct adapter *adapter, struct error *error);

void adapter_release(struct adapter *adapter);

/* True if it has layers that were trained whole, as a classifier is. */
bool adapter_replaces_layers(const struct adapter *adapter);

/* Refuses the model if it has an adapter. */
void refuse_adapter(struct importer *importer, const char *kind_of_model);
