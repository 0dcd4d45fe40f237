#include "engine/import/torchserve/model_yaml.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/text/text_buffer.h"
#include "engine/import/files/side_file.h"
#include "engine/model/model_definition.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

enum {
    MAX_YAML_BYTES = 64 * 1024, /* LibYAML's time grows with the square of the nesting */
    MAX_BATCH_SIZE = 1000 * 1000,
};

static const char *text_of(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static bool read_number(const char *key, const yaml_node_t *value, int64_t most, int64_t *number,
                        struct error *error)
{
    char *end;
    *number = strtoll(text_of(value), &end, 0);
    return (end != text_of(value) && !*end && *number >= 0 && *number <= most) ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "line %zu: %s must be a whole number from 0 to %" PRId64,
                value->start_mark.line + 1, key, most);
}

static bool read_settings(struct torchserve_model *model, yaml_document_t *document,
                          struct region *region, struct error *error)
{
    const yaml_node_t *root = yaml_document_get_root_node(document);
    if (!root || root->type != YAML_MAPPING_NODE) {
        return !root || FAIL(error, ERROR_INVALID_ARGUMENT, "it must hold lines of KEY: VALUE");
    }
    char passed[256] = "";
    bool ok = true;
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         ok && pair < root->data.mapping.pairs.top; pair++) {
        const char *key = text_of(yaml_document_get_node(document, pair->key));
        const yaml_node_t *value = yaml_document_get_node(document, pair->value);
        if (strcmp(key, "batchSize") == 0) {
            ok = read_number(key, value, MAX_BATCH_SIZE, &model->batch_size, error);
        } else if (strcmp(key, "maxBatchDelay") == 0) {
            ok = read_number(key, value, MAX_QUEUE_DELAY_US / 1000, &model->batch_delay_ms, error);
        } else {
            APPEND(passed, "%s%s", *passed ? ", " : "", key);
        }
    }
    return ok && (!*passed || (model->passed_keys = region_format(region, error, "%s", passed)));
}

static bool fail_to_parse(const yaml_parser_t *parser, struct error *error)
{
    if (parser->error != YAML_MEMORY_ERROR && parser->problem) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "bad YAML at line %zu: %s",
                    parser->problem_mark.line + 1, parser->problem);
    }
    RAISE(error, ERROR_ALLOCATION_FAILED, "cannot allocate memory on cpu:0 to read YAML");
    error_attribute(error, (struct device_id){DEVICE_CPU, 0});
    return false;
}

static bool parse(struct torchserve_model *model, struct span text, struct region *region,
                  struct error *error)
{
    yaml_parser_t parser;
    yaml_document_t document;
    if (text.size_bytes > MAX_YAML_BYTES) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "it is over %d bytes", MAX_YAML_BYTES);
    }
    if (!yaml_parser_initialize(&parser)) {
        return fail_to_parse(&parser, error);
    }
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.bytes, text.size_bytes);
    bool ok = yaml_parser_load(&parser, &document) || fail_to_parse(&parser, error);
    if (ok) {
        ok = read_settings(model, &document, region, error);
        yaml_document_delete(&document);
    }
    yaml_parser_delete(&parser);
    return ok;
}

bool model_yaml_read(struct torchserve_model *model, const char *path, struct region *region,
                     struct error *error)
{
    struct span text;
    if (!side_file_read_bytes(path, region, &text, error)) {
        return false;
    }
    bool is_read = parse(model, text, region, error);
    if (!is_read) {
        error_add_context(error, "%s", last_component(path));
    }
    return is_read;
}
