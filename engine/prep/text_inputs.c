#include "engine/prep/text_inputs.h"

#include "engine/core/text/patterns.h"
#include "engine/import/families/family.h"
#include "engine/json/json_reader.h"
#include "engine/model/size_rules.h"
#include "engine/prep/chat/chat_layout.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* This bounds one request's work for an exported program whose files give no limit. */
    MAX_UNLIMITED_TOKEN_COUNT = 8192
};

static const char *const field_names[FIELD_COUNT] = {
    [FIELD_ID] = "input_ids",
    [FIELD_MASK] = "attention_mask",
    [FIELD_TYPE] = "token_type_ids",
    [FIELD_POOLING_MASK] = POOLING_MASK_NAME,
};

static bool has_input(const struct model_definition *definition, enum token_field field)
{
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        if (strcmp(definition->signature.inputs[i].name, field_names[field]) == 0) {
            return true;
        }
    }
    return false;
}

static void read_packed(struct text_inputs *inputs, const struct text_tables *tables)
{
    inputs->fields[TEXT_INPUT_IDS] = FIELD_ID;
    inputs->fields[TEXT_ATTENTION_MASK] = FIELD_MASK;
    inputs->fields[TEXT_TOKEN_TYPE_IDS] = FIELD_TYPE;
    inputs->max_token_count = text_longest_sequence(tables);
    inputs->padding_id = tables->counts_positions_after_padding ? tables->padding_id : 0;
    inputs->is_packed = true;
    inputs->can_skip_prompt = true;
    inputs->uses_token_types = tables->token_type_count > 1;
}

static bool find_field(const struct tensor_signature *input, enum token_field *field,
                       struct error *error)
{
    for (*field = 0; *field < FIELD_COUNT; ++*field) {
        enum dtype dtype = input->dtype;
        bool is_mask_type = *field == FIELD_MASK && (dtype == DTYPE_BOOL || dtype == DTYPE_FP32);
        if (strcmp(input->name, field_names[*field]) == 0 && input->shape.rank == 2 &&
            (dtype == DTYPE_INT64 || dtype == DTYPE_INT32 || is_mask_type)) {
            return true;
        }
    }
    return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "its input '%s' is %s %s, and a tokenizer gives only input_ids, attention_mask and "
                "token_type_ids, as integers [batch, tokens]",
                input->name, dtype_name(input->dtype), shape_text(&input->shape).text);
}

static void narrow_lengths(struct text_inputs *inputs, int64_t least, int64_t most)
{
    inputs->least_length = MAX(inputs->least_length, least);
    inputs->max_token_count = MIN(inputs->max_token_count, most);
}

/* Returns INT64_MAX if config.json does not say. */
static int64_t count_positions(const json_t *config)
{
    /* Families say this of their own types. */
    static const char *const numbered_after_padding[] = {"*roberta*", "longformer", NULL};
    int64_t count;
    if ((!json_read_integer(json_object_get(config, "max_position_embeddings"), &count) &&
         !json_read_integer(json_object_get(config, "n_positions"), &count)) ||
        count <= 2) {
        return INT64_MAX;
    }
    const char *type = json_string_value(json_object_get(config, "model_type"));
    const struct model_type *known = family_find_type(type);
    bool skips_two = known ? known->counts_positions_after_padding
                           : type && matches_any(type, numbered_after_padding);
    return skips_two ? count - 2 : count;
}

static bool read_exported(struct text_inputs *inputs, const json_t *config,
                          const struct model_definition *definition, struct error *error)
{
    inputs->max_token_count = INT64_MAX;
    inputs->uses_token_types = true;
    inputs->padding_id = NO_TOKEN;
    json_read_integer(json_object_get(config, "pad_token_id"), &inputs->padding_id);
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        const struct tensor_signature *input = &definition->signature.inputs[i];
        enum token_field field;
        if (!find_field(input, &field, error)) {
            return false;
        }
        inputs->fields[i] = field; /* names differ, so there are FIELD_COUNT at most */
        if (input->shape.dims[1] != FREE_DIMENSION) {
            narrow_lengths(inputs, input->shape.dims[1], input->shape.dims[1]);
        }
    }
    inputs->can_skip_prompt = has_input(definition, FIELD_POOLING_MASK);
    bool has_mask = has_input(definition, FIELD_MASK);
    if (inputs->least_length > 0 && !has_mask) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "it was exported for exactly %" PRId64 " tokens, and has no attention_mask to "
                    "hide padding with: export it with one, or with a free length",
                    inputs->least_length);
    }
    const struct size_rules *rules = definition->size_rules;
    for (size_t i = 0; rules && i < rules->axis_count; i++) {
        if (rules->axes[i].place.axis == 1) {
            narrow_lengths(inputs, has_mask ? rules->axes[i].least : 0, rules->axes[i].most);
        }
    }
    return true;
}

static void settle_limit(struct text_inputs *inputs, const struct sentence_settings *settings,
                         const json_t *config, int64_t trained_length)
{
    /* The caller of a program that takes one length would give the tokenizer that length. */
    if (inputs->least_length == inputs->max_token_count && settings->max_length == 0 &&
        !settings->has_modules_file) {
        return;
    }
    int64_t stated = settings->max_length > 0 ? settings->max_length
                                              : tokenizer_traits(inputs->tokenizer)->max_length;
    if (!inputs->is_packed && settings->max_length == 0 &&
        (settings->has_modules_file || stated == INT64_MAX)) {
        stated = MIN(stated, count_positions(config));
    }
    /* Rotary and relative positions set no limit, but a model is good only up to some length. */
    if (trained_length && settings->max_length == 0 &&
        (settings->has_modules_file || stated > INT32_MAX)) {
        stated = MIN(stated, trained_length);
    }
    inputs->max_token_count = MIN(inputs->max_token_count, stated);
    inputs->has_no_limit = (settings->is_static ? stated : inputs->max_token_count) > INT32_MAX;
    if (inputs->has_no_limit) {
        inputs->max_token_count = MAX_UNLIMITED_TOKEN_COUNT;
    }
}

static bool settle_padding(struct text_inputs *inputs, const struct sentence_settings *settings,
                           const struct text_tables *tables, struct error *error)
{
    const struct tokenizer_traits *traits = tokenizer_traits(inputs->tokenizer);
    if (tables->pooled_token == POOLS_LAST_COLUMN) {
        if (settings->has_modules_file && !settings->pads_to_max_length) {
            return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                        "sentence-transformers would pad each batch to its longest text, which "
                        "changes this model's embeddings. Add \"processing_kwargs\": {\"text\": "
                        "{\"padding\": \"max_length\"}} to %s",
                        settings->encoder_name);
        }
        /* The model was trained on texts of one length, and reads the padding at their end. */
        inputs->least_length = inputs->max_token_count;
        inputs->attends_to_padding = !traits->gives_mask;
        inputs->padding_id = NO_TOKEN;
    } else if (settings->pads_to_max_length &&
               (!traits->gives_mask || settings->pools_without_prompt)) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "processing_kwargs sets padding to max_length, which Brine does not follow %s",
                    traits->gives_mask ? "when include_prompt is false"
                                       : "when model_input_names lacks attention_mask");
    }
    /* Padding on the right changes nothing for a family, but on the left it moves the tokens. */
    if (settings->pads_to_max_length && !inputs->has_no_limit &&
        (traits->pads_left || !inputs->is_packed)) {
        inputs->least_length = MAX(inputs->least_length, inputs->max_token_count);
    }
    if (inputs->least_length <= 1) {
        return true;
    }
    inputs->pads_left = traits->pads_left;
    inputs->padding_id = traits->names_padding ? traits->padding_id : inputs->padding_id;
    return inputs->padding_id >= 0 ||
           FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "it needs texts padded to %" PRId64 " tokens, and its vocabulary has no pad_token: "
                "set the one that it was trained with in tokenizer_config.json",
                inputs->least_length);
}

bool text_inputs_read(struct text_inputs *inputs, const struct model_files *files,
                      struct model_definition *definition, struct error *error)
{
    const struct sentence_settings *settings = sentence_settings_of(files, definition);
    if (settings->fault.code != ERROR_NONE) {
        *error = settings->fault;
        return false;
    }
    if (model_packs_tokens(definition)) {
        read_packed(inputs, &definition->text);
    } else if (!read_exported(inputs, model_files_config(files), definition, error)) {
        return false;
    }
    if (definition->kind.gives == GIVES_LABELS && !settings->has_modules_file &&
        !chat_template_check_unneeded(files, error)) {
        return false;
    }
    inputs->tokenizer = tokenizer_create(files, settings, error);
    if (!inputs->tokenizer) {
        return false;
    }
    inputs->uses_token_types &= tokenizer_traits(inputs->tokenizer)->gives_token_types;
    settle_limit(inputs, settings, model_files_config(files), definition->text.trained_length);
    struct prompt usual;
    return settle_padding(inputs, settings, &definition->text, error) &&
           prompts_read(&inputs->prompts, settings, inputs->tokenizer, inputs->max_token_count,
                        &definition->region, error) &&
           prompts_lay_out_chats(&inputs->prompts, files, settings, inputs->tokenizer,
                                 &definition->region, error) &&
           text_inputs_find_prompt(inputs, NULL, &usual, error);
}

bool text_inputs_find_prompt(const struct text_inputs *inputs, const char *name,
                             struct prompt *prompt, struct error *error)
{
    return prompts_find(&inputs->prompts, name, prompt, error) &&
           (inputs->can_skip_prompt || prompt->unpooled_token_count == 0 ||
            FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                 "include_prompt is false, and the exported program pools by itself, so it cannot "
                 "leave out "
                 "the prompt \"%.100s\": export the encoder alone",
                 prompt->name));
}

int64_t text_inputs_row_length(const struct text_inputs *inputs, const struct encoding *encoding)
{
    return MAX((int64_t)encoding->token_count, inputs->least_length);
}

size_t text_inputs_first_place(const struct text_inputs *inputs, const struct encoding *encoding)
{
    int64_t lacking_count = inputs->least_length - (int64_t)encoding->token_count;
    return inputs->pads_left && lacking_count > 0 ? (size_t)lacking_count : 0;
}

static int64_t field_value(const struct text_inputs *inputs, const struct encoding *encoding,
                           size_t unpooled_count, size_t place, enum token_field field)
{
    size_t first_place = text_inputs_first_place(inputs, encoding);
    if (place < first_place || place - first_place >= encoding->token_count) {
        return field == FIELD_ID ? inputs->padding_id
                                 : field == FIELD_MASK && inputs->attends_to_padding;
    }
    const struct token *token = &encoding->tokens[place - first_place];
    if (field == FIELD_TYPE) {
        return inputs->uses_token_types ? token->type_id : 0;
    }
    if (field == FIELD_POOLING_MASK) {
        return place - first_place >= unpooled_count;
    }
    return field == FIELD_ID ? token->id : 1;
}

static void store(const struct tensor *tensor, int64_t index, int64_t value)
{
    void *elements = tensor_data(tensor);
    switch (tensor->dtype) {
    case DTYPE_INT64:
        ((int64_t *)elements)[index] = value;
        break;
    case DTYPE_INT32:
        ((int32_t *)elements)[index] = (int32_t)value;
        break;
    case DTYPE_FP32:
        ((float *)elements)[index] = (float)value;
        break;
    default:
        ((bool *)elements)[index] = value;
    }
}

void text_inputs_fill_row(const struct text_inputs *inputs, const struct encoding *encoding,
                          size_t unpooled_count, int64_t row, const struct tensor *tensors,
                          size_t tensor_count)
{
    for (size_t i = 0; i < tensor_count; i++) {
        int64_t length = tensors[i].shape.dims[1];
        for (int64_t place = 0; place < length; place++) {
            store(&tensors[i], row * length + place,
                  field_value(inputs, encoding, unpooled_count, (size_t)place, inputs->fields[i]));
        }
    }
}
