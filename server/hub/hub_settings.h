/* The environment variables that huggingface_hub reads, with its defaults. */
#pragma once

#include "engine/import/hub/hub_home.h"

struct hub_settings {
    const char *endpoint; /* with no slash at its end */
    const char *cache_folder;
    const char *token; /* or NULL */
    long stall_seconds;
    bool is_offline;
    bool hides_progress;
};

/* The strings live in `region`, or in the environment. */
bool hub_settings_read(struct hub_settings *settings, struct region *region, struct error *error);
