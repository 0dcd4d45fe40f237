/* The cases that tests/data/tasks/peer_cases.py has recorded. They last as long as the test. */
#pragma once

#include "tests/server/harness/tasks.h"

const json_t *peer_cases(void);

/* The reply of the case with this name. */
const json_t *peer_reply(const char *name);
