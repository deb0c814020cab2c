/* What Slurm, mpirun or Kubernetes says about the job, for the options that the user did not give. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum {
    HOST_SIZE = 256
};

typedef struct {
    const char *scheduler; /* "Slurm", "Open MPI", ...; NULL where none placed this node among several */

    bool joins_output; /* it shows what all the nodes print in one place */

    /* With a scheduler, these describe a static rendezvous. */
    int nodes;
    int task;             /* the scheduler's own number for this node */
    int node_rank;        /* the same, unless `host` would then not have node 0 */
    char host[HOST_SIZE]; /* of node 0; "" if the scheduler does not tell, so that the user must */
    const char *hosts;    /* all of them, as in host_list.h; NULL if the scheduler does not tell */
    int port;
    char run_id[128]; /* "" if the scheduler has none */

    /* Signals that announce the time limit, with or without `scheduler`: bit N - 1 for signal N. */
    uint64_t warning_signals;
} SchedulerPlacement;

/* Reads the process's environment. `nodes_given` is the user's --nnodes (its maximum), or 0. Where that
 * differs from the scheduler's count, the user is laying the job out by hand and there is no placement. */
int scheduler_place(int nodes_given, SchedulerPlacement *placement, Error *error);

/* Another port, on which all who know this one agree. */
int scheduler_port_beside(int port);
