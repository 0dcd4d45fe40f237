#include "server/config/peers/peer.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"

#include <stdio.h>

/* Triton comes first, as it has a --model-store too. */
static const struct peer *const peers[] = {&triton_peer, &torchserve_peer};

const struct peer *peer_named(const char *program)
{
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        if (strcmp(last_component(program), peers[i]->command) == 0) {
            return peers[i];
        }
    }
    return NULL;
}

const struct peer *peer_owning(char *const *arguments)
{
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        for (char *const *next = arguments; *next && strcmp(*next, "--") != 0; next++) {
            if (matches_any(*next, peers[i]->own_flags)) {
                return peers[i];
            }
        }
    }
    return NULL;
}

const struct flag *peer_find_flag(const struct peer *peer, struct span name, bool may_be_short)
{
    char text[100];
    snprintf(text, sizeof text, "%.*s", (int)name.size_bytes, name.bytes);
    const struct flag *longer = NULL;
    size_t longer_count = 0;
    for (const struct flag *flag = peer->flags; flag < peer->flags + peer->flag_count; flag++) {
        if (matches_any(text, STRINGS(flag->name))) {
            return flag;
        }
        if (may_be_short && starts_with(flag->name, text)) {
            longer = flag;
            longer_count++;
        }
    }
    return longer_count == 1 ? longer : NULL;
}

bool peer_pass_over(struct options *options, const struct flag *flag, struct span name,
                    const char *value, struct error *error)
{
    if (flag && flag->help && !matches_any(value, STRINGS("[Ff]alse", "FALSE", "0", "off"))) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION, "%.*s: %s", (int)name.size_bytes,
                    name.bytes, flag->help);
    }
    const char *copy =
        region_format(peer_region(), error, "%.*s", (int)name.size_bytes, name.bytes);
    return copy && flag_as_list_item(copy, &options->peer.idle_settings, error);
}

struct region *peer_region(void)
{
    static struct region region;
    return &region;
}

bool peer_add_source(struct options *options, struct source source, struct error *error)
{
    struct peer_options *peer = &options->peer;
    if (!source.path || !REGION_GROW(peer_region(), peer->sources, peer->source_count, error)) {
        return false;
    }
    peer->sources[peer->source_count++] = source;
    return true;
}

void peer_log_idle_settings(const struct options *options)
{
    const struct text_list *names = &options->peer.idle_settings;
    for (size_t i = 0; i < names->count; i++) {
        log_info("%s: %s has no effect", options->peer.server->command, names->items[i]);
    }
}

bool flag_as_list_item(const char *text, void *field, struct error *error)
{
    struct text_list *list = field;
    return REGION_GROW(peer_region(), list->items, list->count, error) &&
           flag_as_text(text, &list->items[list->count++], error);
}
