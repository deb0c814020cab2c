/* What the options and the leader decide about the workers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/string_list.h"
#include "model/model.h"

typedef enum {
    PROGRAM_SCRIPT,
    PROGRAM_MODULE,
    PROGRAM_RUN_PATH,
    PROGRAM_EXECUTABLE,
    PROGRAM_COMMAND /* run as typed, and given no rank */
} ProgramKind;

/* What a command would have had from the user's shell, and a worker is not given. */
typedef struct {
    Numbers fds;
    uint64_t ignored_signals; /* bit N - 1 for signal N */
    bool shares_terminal; /* it stays in the shell's session and job, where the keyboard's signals reach it */
} Surroundings;

typedef struct {
    ProgramKind kind;
    StringList arguments; /* the script, module or executable, then its arguments */
    Surroundings surroundings;
    int workers; /* on this node */
    const char *role;
    const char *run_id;
    int max_restarts;
    const char *signals_to_handle; /* as the user wrote them */
    bool virtual_local_rank;
    const char *numa_binding; /* NULL for none */
    bool hooks;
    bool stays_cold; /* no worker is forked from a server */
    bool seeded;
    int64_t seed;
    StringList variables;          /* NAME=VALUE that options set for every worker */
    StringList withheld_variables; /* names that workers do not inherit */
} LaunchConfig;

/* Where one worker stands in one attempt. */
typedef struct {
    int rank;
    int local_rank;
    int world_size;
    int node_rank;
    int node_count;
    int restart_count;
    const char *master_address;
    int master_port;
    bool agent_store;
    const char *error_file;
} Placement;
