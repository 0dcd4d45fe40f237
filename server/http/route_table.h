/* Which handler answers which path. The rows are in route_rows.h. */
#pragma once

#include "server/call/route.h"

extern const struct route http_routes[];
extern const size_t http_route_count;

/* NULL if no route has the path, which is already unescaped. `model` starts empty. The
 * repository knows the names with a slash, and may be NULL. */
const struct route *http_route_find(const char *method, const char *path,
                                    const struct repository *repository,
                                    struct model_reference *model);
