#include "engine/prep/text/trie.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Nodes lie in breadth-first order, so a node's children end where the next node's begin. */
struct trie_node {
    int32_t code;
    int32_t value;
    int32_t first_child;
};

/* The sorted entries whose keys pass through a node. */
struct entry_range {
    uint32_t start;
    uint32_t end;
};

static int compare_entries(const void *left_entry, const void *right_entry)
{
    const struct trie_entry *left = left_entry;
    const struct trie_entry *right = right_entry;
    int order =
        memcmp(left->key.bytes, right->key.bytes, MIN(left->key.size_bytes, right->key.size_bytes));
    return order ? order : (int)left->key.size_bytes - (int)right->key.size_bytes;
}

/* Takes a code point off each key in the node's range. */
static bool add_children(struct trie *trie, size_t index, struct trie_entry *entries,
                         struct array *ranges, struct error *error)
{
    struct entry_range range = ((struct entry_range *)ranges->items)[index];
    struct trie_node *node = (struct trie_node *)trie->nodes.items + index;
    node->first_child = (int32_t)trie->nodes.count;
    uint32_t i = range.start;
    for (; i < range.end && entries[i].key.size_bytes == 0; i++) {
        node->value = MAX(node->value, entries[i].value);
    }
    for (int32_t previous_code = -1; i < range.end; i++) {
        int32_t code = utf8_take(&entries[i].key);
        if (code != previous_code &&
            !(ARRAY_ADD(&trie->nodes, error, struct trie_node, code, NOT_IN_TRIE, 0) &&
              ARRAY_ADD(ranges, error, struct entry_range, i, i))) {
            return false;
        }
        ((struct entry_range *)ranges->items)[ranges->count - 1].end++;
        previous_code = code;
    }
    return true;
}

/* The count includes the root, and a last node that only marks where the children before it end. */
static size_t count_nodes(const struct trie_entry *entries, size_t entry_count)
{
    size_t node_count = 2;
    struct span previous = {"", 0};
    for (size_t i = 0; i < entry_count; i++) {
        bool is_shared = true;
        for (struct span key = entries[i].key; key.size_bytes > 0;) {
            int32_t code = utf8_take(&key);
            is_shared = is_shared && previous.size_bytes > 0 && utf8_take(&previous) == code;
            node_count += !is_shared;
        }
        previous = entries[i].key;
    }
    return node_count;
}

bool trie_build(struct trie *trie, struct array *entries, struct error *error)
{
    struct trie_entry *items = entries->items;
    for (size_t i = 0; i < entries->count; i++) {
        trie->longest_key_bytes = MAX(trie->longest_key_bytes, items[i].key.size_bytes);
    }
    if (trie->longest_key_bytes > MAX_TRIE_KEY_BYTES) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "a token of more than %d bytes is not supported", MAX_TRIE_KEY_BYTES);
    }
    if (entries->count > 0) {
        qsort(items, entries->count, sizeof *items, compare_entries);
    }

    size_t node_count = count_nodes(items, entries->count);
    struct array ranges = {0};
    bool is_built = array_reserve(&trie->nodes, node_count, sizeof(struct trie_node), error) &&
                    array_reserve(&ranges, node_count, sizeof(struct entry_range), error) &&
                    ARRAY_ADD(&trie->nodes, error, struct trie_node, 0, NOT_IN_TRIE, 0) &&
                    ARRAY_ADD(&ranges, error, struct entry_range, 0, (uint32_t)entries->count);
    for (size_t i = 0; is_built && i < trie->nodes.count; i++) {
        is_built = add_children(trie, i, items, &ranges, error);
    }
    array_release(&ranges);
    int32_t end = (int32_t)trie->nodes.count;
    return is_built && ARRAY_ADD(&trie->nodes, error, struct trie_node, 0, NOT_IN_TRIE, end);
}

void trie_release(struct trie *trie)
{
    array_release(&trie->nodes);
}

int32_t trie_step(const struct trie *trie, int32_t node, int32_t code)
{
    if (node == NOT_IN_TRIE) {
        return NOT_IN_TRIE;
    }
    const struct trie_node *nodes = trie->nodes.items;
    int32_t low = nodes[node].first_child;
    int32_t high = nodes[node + 1].first_child;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (nodes[middle].code == code) {
            return middle;
        }
        if (nodes[middle].code < code) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return NOT_IN_TRIE;
}

int32_t trie_walk(const struct trie *trie, int32_t node, struct span text)
{
    while (node != NOT_IN_TRIE && text.size_bytes > 0) {
        node = trie_step(trie, node, utf8_take(&text));
    }
    return node;
}

int32_t trie_value(const struct trie *trie, int32_t node)
{
    return node == NOT_IN_TRIE ? NOT_IN_TRIE
                               : ((const struct trie_node *)trie->nodes.items)[node].value;
}

int32_t trie_find_text(const struct trie *trie, struct span text)
{
    return trie_value(trie, trie_walk(trie, TRIE_ROOT, text));
}

int32_t trie_find(const struct trie *trie, struct characters characters)
{
    size_t end = 0;
    int32_t value = trie_longest(trie, TRIE_ROOT, characters, 0, &end);
    return end == characters.count ? value : NOT_IN_TRIE;
}

int32_t trie_longest(const struct trie *trie, int32_t node, struct characters characters,
                     size_t start, size_t *end)
{
    int32_t longest = NOT_IN_TRIE;
    for (size_t i = start; node != NOT_IN_TRIE && i < characters.count; i++) {
        node = trie_step(trie, node, characters.codes[i]);
        if (trie_value(trie, node) != NOT_IN_TRIE) {
            longest = trie_value(trie, node);
            *end = i + 1;
        }
    }
    return longest;
}

bool trie_index_values(const struct trie *trie, size_t count, struct array *index,
                       struct error *error)
{
    const struct trie_node *nodes = trie->nodes.items;
    if (!array_reserve(index, count, sizeof(int32_t), error)) {
        return false;
    }
    index->count = count;
    int32_t *places = memset(index->items, TRIE_ROOT, count * sizeof *places);
    for (size_t i = 0; i < trie->nodes.count; i++) {
        if (nodes[i].value != NOT_IN_TRIE && (size_t)nodes[i].value < count) {
            places[nodes[i].value] = (int32_t)i;
        }
    }
    return true;
}

/* It is the last node whose children begin no later than this one. */
static int32_t parent_of(const struct trie_node *nodes, int32_t node)
{
    int32_t low = TRIE_ROOT;
    for (int32_t high = node; high - low > 1;) {
        int32_t middle = low + (high - low) / 2;
        *(nodes[middle].first_child <= node ? &low : &high) = middle;
    }
    return low;
}

struct span trie_key_of(const struct trie *trie, const struct array *index, int32_t value,
                        char room[MAX_TRIE_KEY_BYTES])
{
    const struct trie_node *nodes = trie->nodes.items;
    char *start = room + MAX_TRIE_KEY_BYTES;
    int32_t node = (size_t)value < index->count ? ((int32_t *)index->items)[value] : TRIE_ROOT;
    for (; node != TRIE_ROOT; node = parent_of(nodes, node)) {
        char bytes[UTF8_MAX_BYTES];
        size_t size_bytes = utf8_encode(nodes[node].code, bytes);
        start = memcpy(start - size_bytes, bytes, size_bytes);
    }
    return span_between(start, room + MAX_TRIE_KEY_BYTES);
}
