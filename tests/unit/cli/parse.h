/* Parses command lines for `heeler run` in an environment of the test's own. */
#pragma once

#include "cli/run_options.h"

/* `line` is split at spaces, and the NAME=VALUE words that it starts with are the whole environment. A result
 * lasts until the next call. */
const AgentConfig *parsed(const char *line);

/* The line must be refused, with `expected` in the message. */
void assert_refused(const char *line, const char *expected);

/* Writes a temporary file, and returns its path, which lasts until the next call. */
const char *temporary_file(const char *bytes, size_t length);

int parse_teardown(void **state);
