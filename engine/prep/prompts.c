#include "engine/prep/prompts.h"

#include "engine/core/allocate.h"
#include "engine/json/json_reader.h"
#include "engine/prep/chat/chat_layout.h"

#include <string.h>

/* sentence-transformers gives every embedder these prompts, empty unless its files fill them. */
static const char *const usual_names[] = {"query", "document"};

static bool is_special(const struct tokenizer *tokenizer, const struct token *token)
{
    bool has_role = false;
    for (size_t i = 0; i < TOKEN_ROLE_COUNT; i++) {
        has_role |= tokenizer_traits(tokenizer)->role_ids[i] == token->id;
    }
    return has_role;
}

/* The library counts the prompt's tokens alone, without a special one at the end. */
static bool count_tokens(struct prompt *prompt, const struct tokenizer *tokenizer,
                         int64_t max_token_count, struct error *error)
{
    struct encoding encoding = {0};
    bool is_encoded =
        tokenizer_encode(tokenizer, prompt->text, NULL, max_token_count, &encoding, error);
    size_t count = encoding.token_count;
    if (count > 0) {
        prompt->unpooled_token_count =
            (int64_t)count - is_special(tokenizer, &encoding.tokens[count - 1]);
    }
    encoding_release(&encoding);
    return is_encoded;
}

static struct prompt *add_prompt(struct prompts *prompts, const char *name, const json_t *text,
                                 struct region *region, struct error *error)
{
    struct prompt *prompt = &prompts->items[prompts->count++];
    prompt->name = region_format(region, error, "%s", name);
    prompt->text.bytes = region_format(region, error, "%s", json_span(text).bytes);
    prompt->text.size_bytes = json_span(text).size_bytes;
    return prompt->name && prompt->text.bytes ? prompt : NULL;
}

bool prompts_read(struct prompts *prompts, const struct sentence_settings *settings,
                  const struct tokenizer *tokenizer, int64_t max_token_count, struct region *region,
                  struct error *error)
{
    size_t capacity = json_object_size(settings->prompts) + COUNT_OF(usual_names);
    prompts->items = REGION_NEW(region, struct prompt, capacity, error);
    if (!prompts->items) {
        return false;
    }
    const char *name;
    const json_t *text;
    json_object_foreach((json_t *)settings->prompts, name, text)
    {
        struct prompt *prompt = add_prompt(prompts, name, text, region, error);
        if (!prompt || (settings->pools_without_prompt && prompt->text.size_bytes > 0 &&
                        !count_tokens(prompt, tokenizer, max_token_count, error))) {
            return false;
        }
        if (settings->default_prompt_name && strcmp(name, settings->default_prompt_name) == 0) {
            prompts->default_name = prompt->name;
        }
    }
    bool is_embedder = settings->has_modules_file && !settings->is_cross_encoder;
    for (size_t i = 0; is_embedder && i < COUNT_OF(usual_names); i++) {
        if (!json_object_get(settings->prompts, usual_names[i]) &&
            !add_prompt(prompts, usual_names[i], NULL, region, error)) {
            return false;
        }
    }
    return true;
}

bool prompts_lay_out_chats(struct prompts *prompts, const struct model_files *files,
                           const struct sentence_settings *settings,
                           const struct tokenizer *tokenizer, struct region *region,
                           struct error *error)
{
    struct span template;
    if (!settings->chat.is_used) {
        return true;
    }
    bool ok = chat_template_find(files, settings, region, &template, error);
    for (size_t i = 0; ok && i <= prompts->count; i++) {
        struct prompt *prompt = i < prompts->count ? &prompts->items[i] : &prompts->none;
        prompt->chat_layout =
            chat_layout_create(template, prompt->text, settings, tokenizer, region, error);
        ok = prompt->chat_layout != NULL;
    }
    return ok;
}

bool prompts_find(const struct prompts *prompts, const char *name, struct prompt *prompt,
                  struct error *error)
{
    *prompt = prompts->none;
    name = name ? name : prompts->default_name;
    if (!name) {
        return true;
    }
    for (size_t i = 0; i < prompts->count; i++) {
        if (strcmp(name, prompts->items[i].name) == 0) {
            *prompt = prompts->items[i];
            return true;
        }
    }
    RAISE(error, ERROR_INVALID_ARGUMENT, "'prompt_name' is \"%.100s\", but the model has %s", name,
          prompts->count > 0 ? "only these prompts:" : "no prompts");
    for (size_t i = 0; i < prompts->count; i++) {
        error_append(error, "%s %s", i > 0 ? "," : "", prompts->items[i].name);
    }
    return false;
}
