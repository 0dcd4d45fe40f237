#include "engine/prep/text/siglip_text.h"

#include "engine/prep/text/unicode/character_classes.h"

#include <ctype.h>
#include <utf8proc.h>
#include <wchar.h>

enum {
    SPACE_MARK = 0x2581,
    CAPITAL_SIGMA = 0x3A3,
    FINAL_SIGMA = 0x3C2,
};

/* Unicode's Case_Ignorable. */
static bool is_case_ignorable(int32_t code)
{
    static const wchar_t inside_words[] = L"'.:\u00B7\u0387\u055F\u05F4\u2018\u2019\u2024\u2027"
                                          L"\uFE13\uFE52\uFE55\uFF07\uFF0E\uFF1A";
    utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
           category == UTF8PROC_CATEGORY_SK || (code != 0 && wcschr(inside_words, code));
}

/* Unicode's Cased. */
static bool is_cased(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    bool is_boxed_capital = code >= 0x1F130 && code <= 0x1F189 && (code - 0x1F130) % 32 < 26;
    return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL ||
           category == UTF8PROC_CATEGORY_LT || utf8proc_tolower(code) != utf8proc_toupper(code) ||
           code == L'\u00AA' || code == L'\u00BA' || is_boxed_capital;
}

/* A sigma is final if a cased letter comes before it, and none after it. */
bool siglip_lower_case(struct characters input, struct character_list *output, struct error *error)
{
    bool follows_cased = false;
    for (size_t i = 0; i < input.count; i++) {
        int32_t code = input.codes[i];
        if (code == CAPITAL_SIGMA && follows_cased) {
            size_t next = i + 1;
            while (next < input.count && is_case_ignorable(input.codes[next])) {
                next++;
            }
            if (next == input.count && input.is_open) {
                break;
            }
            code = next < input.count && is_cased(input.codes[next]) ? code : FINAL_SIGMA;
        }
        follows_cased = is_case_ignorable(code) ? follows_cased : is_cased(code);
        if (!character_list_add_lowered(output, code, input.origins[i], error)) {
            return false;
        }
    }
    return true;
}

/* Python counts ASCII's four separators too, and the class turns each mark into a space. */
static bool is_space(int32_t code)
{
    return character_is_whitespace(code) || (code >= 0x1C && code <= 0x1F) || code == SPACE_MARK;
}

bool siglip_canonicalise(struct characters input, struct span decoy, struct character_list *output,
                         struct error *error)
{
    int32_t first_origin = input.origins[0];
    bool has_begun = first_origin == 0;
    bool is_done = character_list_add_text(output, decoy, first_origin, error) &&
                   (!has_begun || character_list_add(output, SPACE_MARK, first_origin, error));
    bool owes_space = false;
    for (size_t i = 0; is_done && i < input.count; i++) {
        int32_t code = input.codes[i];
        if (is_space(code)) {
            owes_space = has_begun;
        } else if (code > 0x7F || !ispunct(code)) {
            is_done = (!owes_space || character_list_add(output, ' ', input.origins[i], error)) &&
                      character_list_add(output, code, input.origins[i], error);
            owes_space = false;
            has_begun = true;
        }
    }
    return is_done;
}

/* A replacement loses its leading spaces if a space came before it. */
static bool add_replacement(struct span text, int32_t origin, bool *follows_space,
                            struct character_list *output, struct error *error)
{
    while (*follows_space && span_skip(&text, SPAN(" "))) {
    }
    while (text.size_bytes > 0) {
        int32_t code = utf8_take(&text);
        *follows_space = code == ' ';
        if (!character_list_add(output, code == ' ' ? SPACE_MARK : code, origin, error)) {
            return false;
        }
    }
    return true;
}

bool siglip_normalise(const struct charsmap *map, bool adds_space, struct characters input,
                      size_t max_count, struct character_list *output, struct error *error)
{
    bool follows_space = true;
    bool is_done = !adds_space || character_list_add(output, SPACE_MARK, input.origins[0], error);
    for (size_t i = 0, count; is_done && i < input.count && output->codes.count <= max_count;
         i += count) {
        struct characters rest = characters_slice(input, i, input.count);
        rest.is_open = input.is_open;
        const char *replacement = charsmap_find_longest(map, rest, &count);
        if (count == 0) {
            break;
        }
        char bytes[UTF8_MAX_BYTES];
        struct span text =
            replacement ? span_of(replacement) : span_at(bytes, utf8_encode(rest.codes[0], bytes));
        is_done = add_replacement(text, rest.origins[0], &follows_space, output, error);
    }
    const int32_t *codes = output->codes.items;
    size_t kept_count = output->codes.count;
    while (is_done && kept_count > 0 && codes[kept_count - 1] == SPACE_MARK) {
        kept_count--;
    }
    if (is_done) {
        character_list_shorten(output, kept_count);
    }
    return is_done;
}
