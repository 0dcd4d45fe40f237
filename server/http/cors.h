/* Lets pages from the origins in --cors-origin call the server. */
#pragma once

#include "server/call/route.h"

/* The value for Access-Control-Allow-Origin, or NULL if the request's origin is not listed. */
const char *cors_allowed_origin(const struct call *call);

/* NULL unless this is a browser's question whether it may send a request. */
const struct route *cors_preflight_route(const struct call *call, const char *method);
