#include "engine/prep/chat/chat_layout.h"

#include "engine/core/text/utf8.h"
#include "engine/import/files/side_file.h"
#include "engine/import/importer.h"
#include "engine/prep/chat/chat_template.h"

#include <string.h>
#include <sys/param.h>

enum {
    /* With this, a template cannot make a request's texts much longer than they are. */
    MAX_FIXED_BYTES = 16 * 1024,
    MAX_TEMPLATE_BYTES = 64 * 1024,
};

struct chat_layout {
    struct chat_pieces pieces;
    bool is_pair;
    int32_t *last_ids; /* those that follow the texts, whatever they are */
    size_t last_count;
};

static bool copy_template(const json_t *stated, struct region *region, struct span *template,
                          struct error *error)
{
    if (!json_is_string(stated)) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "modality_config has \"message\", but there is no chat_template.jinja, and no "
                    "string under chat_template in tokenizer_config.json");
    }
    const char *copy = region_format(region, error, "%s", json_string_value(stated));
    *template = span_of(copy ? copy : "");
    return copy != NULL;
}

static bool read_template(const struct model_files *files, const struct sentence_settings *settings,
                          struct region *region, struct span *template, struct error *error)
{
    const json_t *stated = json_member(settings->tokenizer_arguments, "chat_template");
    if (stated) {
        return copy_template(stated, region, template, error);
    }
    const char *path;
    if (!model_files_find(files, "chat_template.jinja", region, &path, error)) {
        return false;
    }
    if (path) {
        return side_file_read_bytes(path, region, template, error);
    }
    json_t *config = NULL;
    bool is_read = model_files_read_json(files, "tokenizer_config.json", 0, &config, error) &&
                   copy_template(json_object_get(config, "chat_template"), region, template, error);
    json_decref(config);
    return is_read;
}

bool chat_template_find(const struct model_files *files, const struct sentence_settings *settings,
                        struct region *region, struct span *template, struct error *error)
{
    return read_template(files, settings, region, template, error) &&
           ((template->size_bytes <= MAX_TEMPLATE_BYTES &&
             utf8_valid_bytes(*template) == template->size_bytes) ||
            FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                 "the chat template is not UTF-8 text of at most %d bytes", MAX_TEMPLATE_BYTES));
}

static bool quotes_role(struct span template, const char *role)
{
    bool is_quoted = false;
    for (const char *quote = "'\""; *quote; quote++) {
        struct name quoted = name_of("%c%s%c", *quote, role, *quote);
        is_quoted |=
            memmem(template.bytes, template.size_bytes, quoted.text, strlen(quoted.text)) != NULL;
    }
    return is_quoted;
}

bool chat_template_check_unneeded(const struct model_files *files, struct error *error)
{
    struct region scratch = {0};
    struct span template;
    struct error cause;
    bool is_read =
        read_template(files, &(struct sentence_settings){0}, &scratch, &template, &cause);
    bool is_for_pairs =
        is_read && quotes_role(template, "query") && quotes_role(template, "document");
    region_release(&scratch);
    if (is_for_pairs) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "its chat template lays out a query and a document, and no modules.json says "
                    "whether to use it. To use it, run CrossEncoder(folder).save(folder) with "
                    "sentence-transformers. Otherwise remove the template");
    }
    return is_read || had_memory(&cause, error);
}

static struct span text_of(const struct chat_piece *piece, struct span first, struct span second)
{
    if (piece->kind == PIECE_FIXED) {
        return piece->fixed_text;
    }
    return piece->kind == PIECE_FIRST_TEXT ? first : second;
}

static bool encode_pieces(const struct chat_pieces *pieces, const struct tokenizer *tokenizer,
                          struct span first, struct span second, int64_t max_token_count,
                          struct encoding *encoding, struct error *error)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < pieces->count; i++) {
        size_bytes += text_of(&pieces->items[i], first, second).size_bytes;
    }
    struct buffer *joined = BUFFER_CREATE(host_memory(), size_bytes, "a conversation", error);
    if (!joined) {
        return false;
    }
    char *end = joined->data;
    for (size_t i = 0; i < pieces->count; i++) {
        struct span text = text_of(&pieces->items[i], first, second);
        end = mempcpy(end, text.bytes, text.size_bytes);
    }
    bool is_encoded = tokenizer_encode(tokenizer, span_at(joined->data, size_bytes), NULL,
                                       max_token_count, encoding, error);
    buffer_release(joined);
    return is_encoded;
}

static bool check_pieces(const struct chat_layout *layout, struct error *error)
{
    size_t counts[PIECE_SECOND_TEXT + 1] = {0};
    size_t fixed_bytes = 0;
    for (size_t i = 0; i < layout->pieces.count; i++) {
        counts[layout->pieces.items[i].kind]++;
        fixed_bytes += layout->pieces.items[i].fixed_text.size_bytes;
    }
    if (counts[PIECE_FIRST_TEXT] == 0 || (layout->is_pair && counts[PIECE_SECOND_TEXT] == 0)) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION, "the chat template leaves out the %s",
                    layout->is_pair ? "query or the document" : "user's message");
    }
    return fixed_bytes <= MAX_FIXED_BYTES ||
           FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "the chat template and its prompt add over %d bytes to each text", MAX_FIXED_BYTES);
}

static size_t count_common_end(const struct encoding *one, const struct encoding *other)
{
    size_t most = MIN(one->token_count, other->token_count);
    size_t count = 0;
    while (count < most && one->tokens[one->token_count - 1 - count].id ==
                               other->tokens[other->token_count - 1 - count].id) {
        count++;
    }
    return count < most ? count : 0;
}

/* The library finds the template's last tokens by comparing these two conversations. */
static bool find_last_ids(struct chat_layout *layout, const struct tokenizer *tokenizer,
                          struct region *region, struct error *error)
{
    const struct span fillers[] = {SPAN("0"), SPAN("1 2 3 4")};
    struct encoding encodings[2] = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < 2; i++) {
        ok = encode_pieces(&layout->pieces, tokenizer, fillers[i], fillers[i], INT32_MAX,
                           &encodings[i], error);
    }
    layout->last_count = ok ? count_common_end(&encodings[0], &encodings[1]) : 0;
    layout->last_ids = ok ? REGION_NEW(region, int32_t, layout->last_count, error) : NULL;
    for (size_t i = 0; layout->last_ids && i < layout->last_count; i++) {
        layout->last_ids[i] =
            encodings[0].tokens[encodings[0].token_count - layout->last_count + i].id;
    }
    encoding_release(&encodings[0]);
    encoding_release(&encodings[1]);
    return layout->last_ids != NULL;
}

const struct chat_layout *chat_layout_create(struct span template, struct span prompt,
                                             const struct sentence_settings *settings,
                                             const struct tokenizer *tokenizer,
                                             struct region *region, struct error *error)
{
    struct chat_layout *layout = REGION_NEW(region, struct chat_layout, 1, error);
    if (!layout) {
        return NULL;
    }
    layout->is_pair = settings->is_cross_encoder;
    struct conversation conversation = {prompt, layout->is_pair, settings->chat.has_typed_parts,
                                        settings->chat.adds_generation_prompt};
    bool is_made =
        chat_template_arrange(template, conversation, region, &layout->pieces, error) &&
        check_pieces(layout, error) &&
        (!settings->chat.keeps_last_tokens || find_last_ids(layout, tokenizer, region, error));
    return is_made ? layout : NULL;
}

bool chat_layout_encode(const struct chat_layout *layout, const struct tokenizer *tokenizer,
                        struct span first, const struct span *second, int64_t max_token_count,
                        struct encoding *encoding, struct error *error)
{
    if (layout->is_pair != (second != NULL)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the model's chat template takes %s",
                    layout->is_pair ? "a pair: send a text and its text_pair" : "one text");
    }
    if (!encode_pieces(&layout->pieces, tokenizer, first, second ? *second : first, max_token_count,
                       encoding, error)) {
        return false;
    }
    bool is_full = (int64_t)encoding->token_count == max_token_count;
    for (size_t i = 1; is_full && i <= MIN(layout->last_count, encoding->token_count); i++) {
        encoding->tokens[encoding->token_count - i].id = layout->last_ids[layout->last_count - i];
    }
    return true;
}
