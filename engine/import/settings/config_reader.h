/* Finds a model's options in config.json and brine.json, for json_reader.h's typed reads. A failed
 * read is the importer's failure. */
#pragma once

#include "engine/import/importer.h"
#include "engine/json/json_reader.h"

/* `key` may lead into a nested object: "model_args.num_heads". */
struct json_field config_option(struct importer *importer, const char *key);

/* A positive integer in config.json. */
int64_t config_count(struct importer *importer, const char *key, int64_t fallback);

/* A setting that no front end asks for is reported as not applying to the model. */
struct json_field setting_option(struct importer *importer, enum setting setting);

/* The setting, or failing that `config_key` in config.json. */
struct json_field find_option(struct importer *importer, enum setting setting,
                              const char *config_key);

/* Reads an activation by the name that transformers or timm gives it. */
struct activation option_activation(struct json_field option, struct activation fallback);

/* Refuses a config.json that gives another size than the weights have. */
void check_config_size(struct importer *importer, const char *key, int64_t actual);
