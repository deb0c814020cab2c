/* Turns the arguments of `heeler run`, and the environment, into the agent's configuration. */
#pragma once

#include "cli/option.h"
#include "node/agent/config.h"

extern const OptionGroup RUN_OPTIONS[];
extern const OptionGroup WATCH_OPTIONS[];
extern const OptionGroup DRILL_OPTIONS[]; /* its own group, and then run's */

/* `argv[0]` is "run". Returns 0, OPTIONS_ASK_FOR_HELP, or a negative errno for bad usage. Only after 0
 * is there anything to release, though releasing is always safe. */
int run_options_parse(int argc, char **argv, AgentConfig *config, Error *error);
void run_options_release(AgentConfig *config);
