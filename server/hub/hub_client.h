/* GET requests to the hub. Only this module knows libcurl. */
#pragma once

#include "engine/core/text/span.h"
#include "server/hub/hub_settings.h"

struct hub_client;

/* Borrows `settings`. NULL on failure. */
struct hub_client *hub_client_create(const struct hub_settings *settings, struct error *error);

/* Accepts NULL. */
void hub_client_destroy(struct hub_client *client);

struct transfer {
    const char *url;
    uint64_t offset_bytes; /* where the body is wanted from */
    /* Takes each piece of a successful reply's body, with its place in the whole. A server may
     * start from 0 whatever was asked. */
    bool (*take)(void *context, uint64_t offset_bytes, struct span bytes, struct error *error);
    void *context;

    /* The request sets these. */
    char next_url[2048]; /* a list's next page, or "" */
    bool is_worth_retrying;
    bool lacks_revision;
};

/* Follows redirects, and sends the token only to the endpoint. A failure says what the user can do
 * about it. It also fails once stop_is_asked(). */
bool hub_get(struct hub_client *client, struct transfer *transfer, struct error *error);

/* Percent-encodes `text` for a URL, but for the characters in `kept`. NULL on failure. */
const char *url_escape(const char *text, const char *kept, struct region *region,
                       struct error *error);

/* Raises the error for a model whose terms the token's account has not accepted. */
bool refuse_gated_model(const struct hub_settings *settings, struct error *error);

/* True if SIGINT or SIGTERM is blocked and waiting. */
bool stop_is_asked(void);

const char *download_library_version(void);
