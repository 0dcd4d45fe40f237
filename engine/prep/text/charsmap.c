#include "engine/prep/text/charsmap.h"

#include "engine/core/text/base64.h"
#include "engine/prep/text/component.h"
#include "engine/prep/text/unicode/character_classes.h"

#include <string.h>
#include <utf8proc.h>

enum {
    MAX_CODE_BYTES = 4,
    MAX_WHOLE_GRAPHEME_BYTES = 5,
    MAX_KEY_CHARACTERS = 64, /* a damaged map may have a cycle */
};

static const uint32_t value_flag = UINT32_C(1) << 31;
static const uint32_t has_value_flag = 1 << 8;

/* Returns the index of the unit that holds a node's value. The node's child for a byte is at that
 * index XOR the byte. */
static size_t children_of(const struct charsmap *map, size_t node)
{
    uint32_t unit = map->units[node];
    return node ^ (unit >> 10 << (unit & 1 << 9 ? 8 : 0));
}

static bool is_sound_node(const struct charsmap *map, size_t node)
{
    size_t children = children_of(map, node);
    if ((children | UINT8_MAX) >= map->unit_count) {
        return false;
    }
    size_t offset_bytes = map->units[children] & ~value_flag;
    return !(map->units[node] & has_value_flag) ||
           (offset_bytes < map->replacements.size_bytes &&
            !utf8_is_continuation(map->replacements.bytes[offset_bytes]));
}

/* The trie's size in bytes comes first, then the trie, then the replacements. */
static bool lay_out(struct charsmap *map, const uint32_t *words, size_t size_bytes)
{
    size_t trie_bytes = words[0];
    if (trie_bytes == 0 || trie_bytes % sizeof *words || sizeof *words + trie_bytes > size_bytes) {
        return false;
    }
    map->units = words + 1;
    map->unit_count = trie_bytes / sizeof *words;
    map->replacements = (struct span){(const char *)(map->units + map->unit_count),
                                      size_bytes - sizeof *words - trie_bytes};
    for (size_t i = 0; i < map->unit_count; i++) {
        bool is_node = i == 0 || !(map->units[i] & value_flag);
        if (is_node && !is_sound_node(map, i)) {
            return false;
        }
    }
    return utf8_valid_bytes(map->replacements) == map->replacements.size_bytes;
}

static bool decode(struct charsmap *map, struct span text, bool is_raw, struct region *region,
                   struct error *error)
{
    /* This allocates more than is decoded, so that zero bytes follow the last replacement. */
    uint32_t *words = REGION_NEW(region, uint32_t, text.size_bytes / sizeof *words + 2, error);
    if (!words) {
        return false;
    }
    struct base64_decoder decoder = {(uint8_t *)words, .size_bytes = is_raw ? text.size_bytes : 0};
    memcpy(words, text.bytes, decoder.size_bytes);
    return ((is_raw || base64_decode(&decoder, text)) && lay_out(map, words, decoder.size_bytes)) ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "precompiled_charsmap is damaged");
}

bool charsmap_read(struct charsmap *map, struct json_field component, struct region *region)
{
    bool is_raw = json_get(component, RAW_CHARSMAP_KEY).value;
    struct span text =
        component_text(component, is_raw ? RAW_CHARSMAP_KEY : "precompiled_charsmap");
    return json_attribute(component, json_is_sound(component) &&
                                         decode(map, text, is_raw, region, component.source.error));
}

/* False if no key goes on with `byte`. */
static bool step(const struct charsmap *map, size_t *node, uint8_t byte)
{
    *node = children_of(map, *node) ^ byte;
    return byte != 0 && (map->units[*node] & (value_flag | UINT8_MAX)) == byte;
}

/* NULL if no key ends at the node. */
static const char *replacement_at(const struct charsmap *map, size_t node)
{
    return map->units[node] & has_value_flag
               ? map->replacements.bytes + (map->units[children_of(map, node)] & ~value_flag)
               : NULL;
}

const char *charsmap_find_longest(const struct charsmap *map, struct characters text, size_t *count)
{
    const char *longest = NULL;
    *count = 1;
    size_t node = 0;
    for (size_t i = 0; i < text.count; i++) {
        char bytes[UTF8_MAX_BYTES];
        size_t size_bytes = utf8_encode(text.codes[i], bytes);
        for (size_t j = 0; j < size_bytes; j++) {
            if (map->unit_count == 0 || i == MAX_KEY_CHARACTERS ||
                !step(map, &node, (uint8_t)bytes[j])) {
                return longest;
            }
        }
        if (replacement_at(map, node)) {
            longest = replacement_at(map, node);
            *count = i + 1;
        }
    }
    *count = text.is_open ? 0 : *count;
    return longest;
}

/* As in the library, the shortest key that begins the characters replaces them all, and only a
 * short grapheme is looked up whole. NULL if nothing replaces them. */
static const char *find_replacement(const struct charsmap *map, struct characters part)
{
    uint8_t bytes[MAX_WHOLE_GRAPHEME_BYTES + MAX_CODE_BYTES];
    ptrdiff_t size_bytes = 0;
    for (size_t i = 0; i < part.count; i++) {
        size_bytes += utf8proc_encode_char(part.codes[i], bytes + size_bytes);
        if (size_bytes > MAX_WHOLE_GRAPHEME_BYTES) {
            return NULL;
        }
    }
    size_t node = 0;
    for (ptrdiff_t i = 0; i < size_bytes && step(map, &node, bytes[i]); i++) {
        if (replacement_at(map, node)) {
            return replacement_at(map, node);
        }
    }
    return NULL;
}

/* Each new character uses up an old one while any are left, and the last uses up the rest. So a
 * removal at the very start is lost, which shifts every origin, in the library too. */
static bool add_replacement(const char *replacement, size_t old_count,
                            struct character_list *output, struct error *error)
{
    for (struct span rest = span_of(replacement); rest.size_bytes > 0;) {
        if (!character_list_add(output, utf8_take(&rest), old_count > 0, error)) {
            return false;
        }
        old_count -= old_count > 0;
    }
    if (output->origins.count > 0) {
        ((int32_t *)output->origins.items)[output->origins.count - 1] += (int32_t)old_count;
    }
    return true;
}

static bool add_grapheme(const struct charsmap *map, struct characters grapheme, size_t max_count,
                         struct character_list *output, struct error *error)
{
    const char *replacement = grapheme.count > 1 ? find_replacement(map, grapheme) : NULL;
    if (replacement) {
        return add_replacement(replacement, grapheme.count, output, error);
    }
    bool is_added = true;
    for (size_t i = 0; is_added && i < grapheme.count && output->codes.count <= max_count; i++) {
        replacement = find_replacement(map, characters_slice(grapheme, i, i + 1));
        is_added = replacement ? add_replacement(replacement, 1, output, error)
                               : character_list_add(output, grapheme.codes[i], 1, error);
    }
    return is_added;
}

/* Returns a character that utf8proc groups into graphemes as the tokenizers library groups
 * `code`. */
static int32_t stand_in(int32_t code)
{
    enum {
        ACUTE_ACCENT = 0x301,
        ARABIC_NUMBER_SIGN = 0x600
    };
    if (code < DIRECT_CODE_COUNT) {
        return code;
    }
    int class = utf8proc_get_property(code)->boundclass;
    bool extends = class == UTF8PROC_BOUNDCLASS_EXTEND || class == UTF8PROC_BOUNDCLASS_ZWJ ||
                   class == UTF8PROC_BOUNDCLASS_SPACINGMARK;
    if (character_has_property(code, EXTENDS_GRAPHEME)) {
        return extends ? code : ACUTE_ACCENT;
    }
    if (character_has_property(code, BEGINS_GRAPHEME)) {
        return ARABIC_NUMBER_SIGN;
    }
    return extends || class == UTF8PROC_BOUNDCLASS_PREPEND ? 'a' : code;
}

static size_t grapheme_end(struct characters text, size_t start)
{
    int32_t state = 0;
    size_t end = start + 1;
    while (end < text.count &&
           !utf8proc_grapheme_break_stateful(stand_in(text.codes[end - 1]),
                                             stand_in(text.codes[end]), &state)) {
        end++;
    }
    return end;
}

bool charsmap_apply(const struct charsmap *map, struct characters input, size_t max_count,
                    struct character_list *output, struct error *error)
{
    for (size_t start = 0; start < input.count && output->codes.count <= max_count;) {
        size_t end = grapheme_end(input, start);
        if (input.is_open && end == input.count) {
            /* The grapheme may go on, and removing it would move the origin before it. */
            character_list_shorten(output, output->codes.count - (output->codes.count > 0));
            break;
        }
        if (!add_grapheme(map, characters_slice(input, start, end), max_count, output, error)) {
            return false;
        }
        start = end;
    }
    character_list_align(output, input);
    return true;
}
