#include "engine/prep/text/unicode/characters.h"

#include "engine/prep/text/unicode/character_classes.h"

#include <sys/param.h>

struct characters characters_slice(struct characters characters, size_t start, size_t end)
{
    return (struct characters){characters.codes + start, characters.origins + start, end - start,
                               false};
}

struct characters character_list_view(const struct character_list *list, bool is_open)
{
    return (struct characters){list->codes.items, list->origins.items, list->codes.count, is_open};
}

bool character_list_reset(struct character_list *list, size_t capacity, struct error *error)
{
    character_list_shorten(list, 0);
    return array_reserve(&list->codes, capacity, sizeof(int32_t), error) &&
           array_reserve(&list->origins, capacity, sizeof(int32_t), error);
}

bool character_list_add_all(struct character_list *list, struct characters characters,
                            struct error *error)
{
    for (size_t i = 0; i < characters.count; i++) {
        if (!character_list_add(list, characters.codes[i], characters.origins[i], error)) {
            return false;
        }
    }
    return true;
}

bool character_list_add_lowered(struct character_list *list, int32_t code, int32_t origin,
                                struct error *error)
{
    /* I with a dot above is the only letter whose lower case is two characters. */
    if (code == 0x130) {
        return character_list_add(list, 'i', origin, error) &&
               character_list_add(list, 0x307, origin, error);
    }
    return character_list_add(list, character_lower_case(code), origin, error);
}

bool character_list_add_text(struct character_list *list, struct span text, int32_t origin,
                             struct error *error)
{
    while (text.size_bytes > 0) {
        if (!character_list_add(list, utf8_take(&text), origin, error)) {
            return false;
        }
    }
    return true;
}

bool character_list_decode(struct character_list *list, struct span text, struct error *error)
{
    size_t count = utf8_count(text);
    bool is_done = character_list_reset(list, count, error);
    for (size_t i = 0; is_done && i < count; i++) {
        is_done = character_list_add(list, utf8_take(&text), (int32_t)i, error);
    }
    return is_done;
}

void character_list_shorten(struct character_list *list, size_t count)
{
    list->codes.count = count;
    list->origins.count = count;
}

void character_list_align(struct character_list *list, struct characters source)
{
    int32_t *origins = list->origins.items;
    size_t used_count = 0;
    for (size_t i = 0; i < list->origins.count; i++) {
        bool is_inserted = origins[i] == 0 && used_count > 0;
        size_t position = used_count - is_inserted;
        used_count += (size_t)origins[i];
        origins[i] = source.origins[MIN(position, source.count - 1)];
    }
}

void character_list_release(struct character_list *list)
{
    array_release(&list->codes);
    array_release(&list->origins);
}
