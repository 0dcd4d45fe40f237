#include "server/http/cors.h"

#include "server/config/origins.h"

const char *cors_allowed_origin(const struct call *call)
{
    const struct origins *origins = &call->service->options->cors_origins;
    const char *origin = origins->count > 0 ? call_header(call, "Origin") : NULL;
    return origin && !call->is_on_probe_port ? origins_match(origins, origin) : NULL;
}

static bool answer_preflight(struct call *call, struct error *error)
{
    if (!cors_allowed_origin(call)) {
        return FAIL(error, ERROR_UNAUTHORIZED,
                    "pages from %.200s may not call this server: list that in --cors-origin",
                    call_header(call, "Origin"));
    }
    call_add_header(call, "Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, DELETE");
    /* The wildcard does not stand for Authorization. */
    call_add_header(call, "Access-Control-Allow-Headers", "*, Authorization");
    call_add_header(call, "Access-Control-Max-Age", "600");
    return true;
}

/* A browser sends no key with a preflight. The answer is the same for every path, so that no name
 * can be probed. */
const struct route *cors_preflight_route(const struct call *call, const char *method)
{
    static const struct handler handler = {.answer = answer_preflight};
    static const struct route route = {&handler, "OPTIONS", "*", .access = ACCESS_ANYONE};
    bool is_preflight = strcmp(method, "OPTIONS") == 0 && call_header(call, "Origin") &&
                        call_header(call, "Access-Control-Request-Method");
    return is_preflight ? &route : NULL;
}
