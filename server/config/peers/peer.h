/* The command lines of TorchServe and Triton, so that a container's command can stay as it is. */
#pragma once

#include "engine/serving/repository/sources.h"
#include "server/config/command_line.h"
#include "server/config/flag_values.h"

/* A flag with no `parse` has no effect or, if it has `help`, is refused for that reason unless its
 * value is false. Its name may be a shell wildcard. */
struct peer {
    const char *command;
    const char *const *own_flags; /* any of these among the arguments stands for the command */
    const struct flag *flags;
    size_t flag_count;
    int usual_port;
    /* Turns what the flags have set into Brine's own options. `given` is true at the offset of each
     * field that an argument has set. */
    bool (*apply)(struct options *options, const bool *given, struct error *error);
};

extern const struct peer torchserve_peer, triton_peer;

/* The peer whose program this path or word names, or NULL. */
const struct peer *peer_named(const char *program);

/* The peer that has one of these arguments to itself, or NULL. They end with NULL. */
const struct peer *peer_owning(char *const *arguments);

/* Both peers take the start of a flag's name for the whole, if it is that of no other. */
const struct flag *peer_find_flag(const struct peer *peer, struct span name, bool may_be_short);

/* For a flag with no `parse`. */
bool peer_pass_over(struct options *options, const struct flag *flag, struct span name,
                    const char *value, struct error *error);

/* Holds what the options point to, for as long as the process lasts. */
struct region *peer_region(void);

bool peer_add_source(struct options *options, struct source source, struct error *error);

void peer_log_idle_settings(const struct options *options);

flag_parser flag_as_list_item; /* struct text_list */
