/* What the options of `heeler run` fill, shared by the files that hold their groups. */
#pragma once

#include "cli/option.h"
#include "node/agent/config.h"

#define UNUSED __attribute__((unused))

enum {
    NOT_GIVEN = -1
};

/* What the user said about nodes. It becomes configuration only as a whole. */
typedef struct {
    int min_nodes;
    int max_nodes;
    int node_rank;
    bool standalone;
    bool dynamic; /* the c10d backend */
    const char *run_id;
    const char *master_address;
    int master_port;
    const char *endpoint_host;
    int endpoint_port;
    Leadership leadership;
    Nanos timeout;
    Nanos join_timeout;
    Nanos keep_alive_interval;
    int keep_alive_attempts;
} Rendezvous;

typedef struct {
    const char *kinds; /* NULL if not given */
    int steps;         /* 0 if not given */
    bool json;
    bool in_place;
    bool allow_network;
} DrillSettings;

struct Settings {
    AgentConfig *config;
    Rendezvous rendezvous;
    DrillSettings drill;
    bool watches;
    bool module;
    bool no_python;
    bool run_path;
};

extern const Option RUN_WORKER_OPTIONS[];
extern const Option RUN_HOOK_OPTIONS[];
extern const Option RUN_HANG_OPTIONS[];
extern const Option RUN_STOP_OPTIONS[];
extern const Option RUN_LOG_OPTIONS[];
extern const Option RUN_NODE_OPTIONS[];
extern const Option RUN_FAULT_OPTIONS[];
extern const Option RUN_COMPATIBILITY_OPTIONS[];

/* clang-format off */
#define RUN_OPTION_GROUPS \
    {"Workers", RUN_WORKER_OPTIONS}, \
    {"Hooks", RUN_HOOK_OPTIONS}, \
    {"Stalls and hangs", RUN_HANG_OPTIONS}, \
    {"Restarting and stopping", RUN_STOP_OPTIONS}, \
    {"Logs", RUN_LOG_OPTIONS}, \
    {"Nodes", RUN_NODE_OPTIONS}, \
    {"Rehearsing failures", RUN_FAULT_OPTIONS}, \
    {"Accepted for torchrun's sake", RUN_COMPATIBILITY_OPTIONS}
/* clang-format on */

/* As run_options_parse, for a table that has RUN_OPTION_GROUPS. It leaves the help to its caller, and returns
 * OPTIONS_ASK_FOR_HELP. */
int settings_parse(const OptionGroup *table, int argc, char **argv, Settings *settings, Error *error);

/* Takes allocated text, and returns a copy that lasts as long as the configuration. */
const char *settings_keep(Settings *settings, char *text);

/* For a setter whose option does not work with --no-hooks. */
int settings_require_hooks(const Settings *settings, Error *error);

void rendezvous_init(Rendezvous *rendezvous);

/* Fills the job's nodes and the cluster's address, once every option has been read. */
int rendezvous_resolve(Settings *settings, Error *error);

/* Checks the faults against the size of the job. */
int faults_resolve(Settings *settings, Error *error);

/* Read a token as people save them, and put it in the configuration. */
int token_read_file(Settings *settings, const char *path, Error *error);
int token_read_variable(Settings *settings, Error *error);
