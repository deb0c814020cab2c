/* The limits and policies of a job. A duration of 0 is off. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"
#include "base/string_list.h"
#include "model/message.h"

#define DURATION_AUTO INT64_C(-1)

typedef struct {
    const char *run_id; /* nodes with different ones belong to different jobs */
    const char *host;
    TextList command;    /* for the report, with its secrets hidden */
    int workers;         /* on this node */
    bool watches;        /* the one worker is a command as the user typed it */
    bool shares_console; /* with the leader's node, so that what the leader says is shown there alone */
    int min_nodes;
    int max_nodes;
    int node_rank; /* -1 where the leader chooses */
    Nanos join_timeout;
    Nanos last_call; /* how long to wait for more nodes once there are enough */
    Nanos node_timeout;
    bool has_other_endpoints; /* at which a node can ask for the leader */
    bool has_no_other_nodes;  /* than the MAX that a scheduler starts */
    bool home_is_networked;   /* so the other nodes are expected to prove its secret */

    Nanos stall_after;  /* or DURATION_AUTO */
    Nanos hang_timeout; /* or DURATION_AUTO */
    Nanos startup_timeout;

    int stop_signal;
    Nanos grace;              /* 0 kills at once */
    Nanos shutdown_timeout;   /* 0 kills at once */
    Nanos save_timeout;       /* how long a stop may be put off for saves */
    Nanos leftover_timeout;   /* for what successful ranks leave at work */
    uint64_t handled_signals; /* bit N - 1 for signal N */
    uint64_t warning_signals; /* the same, for those by which a scheduler announces the time limit */

    bool stops_on_nonfinite;

    const char *node_check; /* these two are shell commands, or NULL */
    const char *before_restart;
    Nanos check_timeout; /* for each of them */

    int max_restarts;
    Nanos restart_backoff;
    bool no_restart_on[256]; /* by exit code */

    bool keeps_frameworks;
    int keep_every;       /* steps; 0 for auto */
    const char *keep_dir; /* NULL for none */
    Nanos keep_flush;

    StringList faults;  /* the specs of --inject */
    int64_t fault_seed; /* for a random one that names none */
} JobConfig;

static inline bool job_handles_signal(const JobConfig *config, int number) {
    return number >= 1 && number <= 64 && (config->handled_signals >> (number - 1) & 1);
}

#define PULSE_GAP_MIN (20 * MILLISECOND)

/* The options that the leader's node decides for the whole job, by name, each with its value as text. */
LimitSettingList job_describe_limits(const JobConfig *config);

/* Beyond the grace, for a node whose loss would end the job, so that its ranks need not make way. */
static inline Nanos job_time_for_last_stop(const JobConfig *config) {
    return config->save_timeout + config->shutdown_timeout;
}

/* Whether a node that gives this id means this job. */
bool job_has_id(const JobConfig *config, const char *run_id);
bool job_is_named(const JobConfig *config, const char *run_id, int min_nodes, int max_nodes);

/* How often progress is sampled and passed on: a tenth of the shortest limit, within bounds. */
Nanos job_pulse_gap(const JobConfig *config);

/* In a large job, the longer gap between the pulses of a node that has only progress to tell. Otherwise 0. */
Nanos job_calm_gap(const JobConfig *config);

static inline bool job_is_warned_by(const JobConfig *config, int number) {
    return number >= 1 && number <= 64 && (config->warning_signals >> (number - 1) & 1);
}
