/* Starts from single characters, and merges neighbours: the earliest listed merge first, and the
 * leftmost of equals. A heap of the possible merges keeps a long word from taking quadratic time.
 */
#include "engine/prep/text/component.h"
#include "engine/prep/text/models/word_model.h"

#include <stdlib.h>

enum {
    NONE = -1
};

struct merge {
    uint64_t pair; /* first, for compare_pairs() */
    int32_t rank;
    int32_t id;
};

/* A piece's neighbours. A piece that was merged into another has no `next`. */
struct link {
    int32_t previous;
    int32_t next;
};

struct candidate {
    int32_t rank;
    int32_t left;
    int32_t id;
};

static uint64_t pair_of(int32_t left_id, int32_t right_id)
{
    return (uint64_t)left_id << 32 | (uint32_t)right_id;
}

static int compare_pairs(const void *left, const void *right)
{
    uint64_t left_pair = *(const uint64_t *)left;
    uint64_t right_pair = *(const uint64_t *)right;
    return (left_pair > right_pair) - (left_pair < right_pair);
}

static bool precedes(struct candidate first, struct candidate second)
{
    return first.rank != second.rank ? first.rank < second.rank : first.left < second.left;
}

static bool heap_push(struct array *heap, struct candidate candidate, struct error *error)
{
    if (!ARRAY_ADD(heap, error, struct candidate, 0)) {
        return false;
    }
    struct candidate *items = heap->items;
    size_t hole = heap->count - 1;
    for (; hole > 0 && precedes(candidate, items[(hole - 1) / 2]); hole = (hole - 1) / 2) {
        items[hole] = items[(hole - 1) / 2];
    }
    items[hole] = candidate;
    return true;
}

static struct candidate heap_pop(struct array *heap)
{
    struct candidate *items = heap->items;
    struct candidate first = items[0];
    struct candidate last = items[--heap->count];
    size_t hole = 0;
    for (size_t child = 1; child < heap->count; child = 2 * hole + 1) {
        child += child + 1 < heap->count && precedes(items[child + 1], items[child]);
        if (!precedes(items[child], last)) {
            break;
        }
        items[hole] = items[child];
        hole = child;
    }
    items[hole] = last;
    return first;
}

/* Finds the merge of the piece at `left` with the next one. NULL if there is none. */
static const struct merge *find_merge(const struct word_model *model,
                                      const struct word_scratch *scratch, int32_t left)
{
    const struct piece *pieces = scratch->pieces.items;
    const struct link *links = scratch->nodes.items;
    if (left == NONE || links[left].next == NONE) {
        return NULL;
    }
    uint64_t pair = pair_of(pieces[left].id, pieces[links[left].next].id);
    return bsearch(&pair, model->bpe.merges.items, model->bpe.merges.count, sizeof(struct merge),
                   compare_pairs);
}

static bool offer_merge(const struct word_model *model, struct word_scratch *scratch, int32_t left,
                        struct error *error)
{
    const struct merge *merge = find_merge(model, scratch, left);
    return !merge ||
           heap_push(&scratch->queue, (struct candidate){merge->rank, left, merge->id}, error);
}

static bool apply_merge(const struct word_model *model, struct word_scratch *scratch,
                        struct candidate candidate, struct error *error)
{
    int32_t left = candidate.left;
    const struct merge *merge = find_merge(model, scratch, left);
    bool is_stale = !merge || merge->id != candidate.id;
    if (is_stale) {
        return true;
    }
    struct piece *pieces = scratch->pieces.items;
    struct link *links = scratch->nodes.items;
    int32_t right = links[left].next;
    pieces[left].id = merge->id;
    pieces[left].end = pieces[right].end;
    if (pieces[right].spelling == SPELT_WITH_SUFFIX) {
        pieces[left].spelling = SPELT_WITH_SUFFIX;
    }
    links[left].next = links[right].next;
    links[right].next = NONE;
    if (links[left].next != NONE) {
        links[links[left].next].previous = left;
    }
    return offer_merge(model, scratch, links[left].previous, error) &&
           offer_merge(model, scratch, left, error);
}

/* Until place_pieces(), a piece's start and end count bytes. */
static bool add_piece(struct array *pieces, int32_t id, size_t size_bytes, enum spelling spelling,
                      struct error *error)
{
    int32_t start = pieces->count > 0 ? ((struct piece *)pieces->items)[pieces->count - 1].end : 0;
    return size_bytes == 0 ||
           ARRAY_ADD(pieces, error, struct piece, id, start, start + (int32_t)size_bytes, spelling);
}

static int32_t find_character(const struct word_model *model, int32_t code, bool has_suffix)
{
    struct characters suffix = character_list_view(&model->bpe.suffix, false);
    int32_t node = trie_step(&model->vocabulary, TRIE_ROOT, code);
    for (size_t i = 0; has_suffix && i < suffix.count; i++) {
        node = trie_step(&model->vocabulary, node, suffix.codes[i]);
    }
    return trie_value(&model->vocabulary, node);
}

/* A character that the vocabulary lacks becomes its bytes, or else the unknown token, or else
 * nothing. As in the library, an unknown token waits until after any bytes that follow it. */
static bool list_characters(const struct word_model *model, struct characters word,
                            struct array *pieces, struct error *error)
{
    bool is_listed = array_reserve(pieces, word.count, sizeof(struct piece), error);
    size_t unknown_bytes = 0;
    for (size_t i = 0; is_listed && i < word.count; i++) {
        char bytes[UTF8_MAX_BYTES];
        size_t size_bytes = utf8_encode(word.codes[i], bytes);
        bool has_suffix = i + 1 == word.count && !word.is_open && model->bpe.suffix.codes.count > 0;
        int32_t id = find_character(model, word.codes[i], has_suffix);
        if (id != NOT_IN_TRIE) {
            is_listed =
                add_piece(pieces, model->unknown_id, unknown_bytes, SPELT_AS_UNKNOWN, error) &&
                add_piece(pieces, id, size_bytes, has_suffix ? SPELT_WITH_SUFFIX : SPELT_AS_IN_TEXT,
                          error);
            unknown_bytes = 0;
        } else if (word_model_has_bytes(model, characters_slice(word, i, i + 1))) {
            for (size_t j = 0; is_listed && j < size_bytes; j++) {
                is_listed = add_piece(pieces, model->byte_ids[(uint8_t)bytes[j]], 1,
                                      SPELT_AS_UNKNOWN, error);
            }
        } else if (model->unknown_id != NOT_IN_TRIE && model->bpe.fuses_unknown) {
            unknown_bytes += size_bytes;
        } else if (model->unknown_id != NOT_IN_TRIE) {
            is_listed =
                add_piece(pieces, model->unknown_id, unknown_bytes, SPELT_AS_UNKNOWN, error);
            unknown_bytes = size_bytes;
        }
    }
    return is_listed &&
           add_piece(pieces, model->unknown_id, unknown_bytes, SPELT_AS_UNKNOWN, error);
}

/* Turns the pieces' bytes into the characters that hold them. A character that was left out moves
 * all those after it, in the library too. */
static void place_pieces(struct characters word, struct array *pieces)
{
    int32_t taken_count = 0;
    int32_t taken_bytes = 0;
    for (size_t i = 0; i < pieces->count; i++) {
        struct piece *piece = (struct piece *)pieces->items + i;
        piece->start = taken_count - (piece->start < taken_bytes);
        while (taken_bytes < piece->end) {
            char bytes[UTF8_MAX_BYTES];
            taken_bytes += (int32_t)utf8_encode(word.codes[taken_count++], bytes);
        }
        piece->end = taken_count;
    }
}

static bool merge_pieces(const struct word_model *model, struct word_scratch *scratch,
                         struct error *error)
{
    int32_t count = (int32_t)scratch->pieces.count;
    if (!array_reserve(&scratch->nodes, scratch->pieces.count, sizeof(struct link), error)) {
        return false;
    }
    struct link *links = scratch->nodes.items;
    for (int32_t i = 0; i < count; i++) {
        links[i] = (struct link){i > 0 ? i - 1 : NONE, i + 1 < count ? i + 1 : NONE};
    }
    bool is_merged = true;
    for (int32_t i = 0; is_merged && i < count; i++) {
        is_merged = offer_merge(model, scratch, i, error);
    }
    while (is_merged && scratch->queue.count > 0) {
        is_merged = apply_merge(model, scratch, heap_pop(&scratch->queue), error);
    }

    struct piece *pieces = scratch->pieces.items;
    scratch->pieces.count = 0;
    for (int32_t i = count > 0 ? 0 : NONE; i != NONE; i = links[i].next) {
        pieces[scratch->pieces.count++] = pieces[i];
    }
    return is_merged;
}

static bool split(const struct word_model *model, struct characters word,
                  struct word_scratch *scratch, struct error *error)
{
    bool may_be_whole = model->bpe.prefers_whole_word && !word.is_open;
    int32_t id = may_be_whole ? trie_find(&model->vocabulary, word) : NOT_IN_TRIE;
    if (id != NOT_IN_TRIE) {
        return ARRAY_ADD(&scratch->pieces, error, struct piece, id, 0, (int32_t)word.count,
                         SPELT_AS_IN_TEXT);
    }
    if (!list_characters(model, word, &scratch->pieces, error) ||
        !merge_pieces(model, scratch, error)) {
        return false;
    }
    place_pieces(word, &scratch->pieces);
    return true;
}

/* A merge is a list of two tokens, or one string with a space between them. */
static bool read_sides(const json_t *merge, struct span *left, struct span *right)
{
    if (json_is_array(merge)) {
        *left = json_span(json_array_get(merge, 0));
        *right = json_span(json_array_get(merge, 1));
        return json_array_size(merge) == 2 && left->size_bytes > 0 && right->size_bytes > 0;
    }
    *right = json_span(merge);
    return span_split(right, SPAN(" "), left);
}

static bool add_merge(struct word_model *model, struct span left, struct span right,
                      struct error *error)
{
    const struct trie *vocabulary = &model->vocabulary;
    int32_t rank = (int32_t)model->bpe.merges.count;
    int32_t left_node = trie_walk(vocabulary, TRIE_ROOT, left);
    int32_t left_id = trie_value(vocabulary, left_node);
    int32_t right_id = trie_find_text(vocabulary, right);
    int32_t id = trie_value(vocabulary, trie_walk(vocabulary, left_node, right));
    if (left_id == NOT_IN_TRIE || right_id == NOT_IN_TRIE || id == NOT_IN_TRIE) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "merge %d needs a token that is not in the vocabulary", rank);
    }
    return ARRAY_ADD(&model->bpe.merges, error, struct merge, pair_of(left_id, right_id), rank, id);
}

/* SentencePiece lists no merges. transformers merges any two tokens that spell a third, the
 * earliest third first, and of its splits the leftmost. `vocabulary` is in order of id. */
static bool infer_merges(struct word_model *model, struct json_field vocabulary,
                         struct error *error)
{
    const struct trie *trie = &model->vocabulary;
    struct array *merges = &model->bpe.merges;
    JSON_FOR_EACH (token, vocabulary) {
        int32_t id = component_token_id(token);
        int32_t node = TRIE_ROOT;
        for (struct span right = span_of(token.key); right.size_bytes > 0;) {
            int32_t left_id = node == TRIE_ROOT ? NOT_IN_TRIE : trie_value(trie, node);
            int32_t right_id = left_id == NOT_IN_TRIE ? left_id : trie_find_text(trie, right);
            int32_t rank = (int32_t)merges->count;
            if (right_id != NOT_IN_TRIE &&
                !ARRAY_ADD(merges, error, struct merge, pair_of(left_id, right_id), rank, id)) {
                return false;
            }
            node = trie_step(trie, node, utf8_take(&right));
        }
    }
    return true;
}

/* The merges are a list, or packed as tokenizer_json.c says, or are to be inferred. */
static bool read_merges(struct word_model *model, struct json_field component, struct error *error)
{
    if (json_is_text(json_get(component, "merges").value, INFERRED_MERGES)) {
        return infer_merges(model, json_get(component, "vocab"), error);
    }
    struct span packed = json_span(json_get(component, "merges").value);
    bool is_packed = packed.size_bytes > 0 && span_end(packed)[-1] == '\0';
    const json_t *list =
        is_packed ? NULL : json_required(json_get(component, "merges"), JSON_ARRAY).value;
    bool is_read = json_is_sound(component);
    struct span left;
    struct span right;
    while (is_read && span_split(&packed, SPAN("\0"), &left) &&
           span_split(&packed, SPAN("\0"), &right)) {
        is_read = add_merge(model, left, right, error);
    }
    for (size_t i = 0; is_read && i < json_array_size(list); i++) {
        is_read = read_sides(json_array_get(list, i), &left, &right)
                      ? add_merge(model, left, right, error)
                      : FAIL(error, ERROR_INVALID_ARGUMENT, "merge %zu is not two tokens", i);
    }
    return is_read;
}

/* A pair that is listed twice takes its later rank. */
static void sort_merges(struct array *merges)
{
    struct merge *items = merges->items;
    qsort(items, merges->count, sizeof *items, compare_pairs);
    size_t count = 0;
    for (size_t i = 0; i < merges->count; i++) {
        if (count == 0 || items[i].pair != items[count - 1].pair) {
            items[count++] = items[i];
        } else if (items[i].rank > items[count - 1].rank) {
            items[count - 1] = items[i];
        }
    }
    merges->count = count;
}

/* An option that is null, 0 or "" is not in use. */
static bool check_unused(struct json_field component, const char *key, struct error *error)
{
    const json_t *value = json_get(component, key).value;
    bool is_unused = !value || (json_is_number(value) && json_number_value(value) == 0) ||
                     (json_is_string(value) && json_string_length(value) == 0);
    return is_unused || FAIL_UNSUPPORTED(error, "BPE's %s", key);
}

bool bpe_read(struct word_model *model, struct json_field component, struct error *error)
{
    model->split = split;
    model->can_split_open_words = true;
    model->bpe.fuses_unknown = json_as_flag(json_get(component, "fuse_unk"), false);
    model->bpe.prefers_whole_word = json_as_flag(json_get(component, "ignore_merges"), false);
    const char *suffix = json_as_string(json_get(component, "end_of_word_suffix"), "");
    if (*suffix && model->falls_back_to_bytes) {
        return FAIL_UNSUPPORTED(error, "BPE's %s with byte_fallback", "end_of_word_suffix");
    }
    if (!json_is_sound(component) || !check_unused(component, "dropout", error) ||
        !check_unused(component, "continuing_subword_prefix", error) ||
        !character_list_add_text(&model->bpe.suffix, span_of(suffix), 0, error) ||
        !array_reserve(&model->bpe.merges, model->token_count, sizeof(struct merge), error) ||
        !read_merges(model, component, error)) {
        return false;
    }
    sort_merges(&model->bpe.merges);
    return true;
}
