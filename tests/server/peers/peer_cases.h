/* What the tests of the peers' routes and flags share. */
#pragma once

#include "server/config/command_line.h"
#include "tests/server/harness/tasks.h"

/* The cases that tests/data/tasks/peer_cases.py has recorded. They last as long as the test. */
const json_t *peer_cases(void);

/* The reply of the case with this name. */
const json_t *peer_reply(const char *name);

/* These only parse, so nothing listens on the ports. */
#define PARSE(...) parse_arguments((char *[]){"brine", __VA_ARGS__, NULL})
struct options parse_arguments(char **arguments);
