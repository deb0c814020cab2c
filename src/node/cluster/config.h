/* Where a job's nodes meet, and how they know each other. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

typedef enum {
    LEADS_IF_LOCAL,
    LEADS_ALWAYS,
    LEADS_NEVER
} Leadership;

enum {
    MAX_OTHER_HOSTS = 15
};

typedef struct {
    bool alone;                /* the job has one node at most, so no other is let in */
    const char *host;          /* where the leader is; NULL if the user named none */
    const char *other_hosts;   /* at which to ask for it, at the same port, with commas between; or NULL */
    int port;                  /* 0 picks a free one */
    const char *local_address; /* --local-addr, or NULL */
    Leadership leadership;     /* IF_LOCAL: lead where `host` is this machine and the port is free */
    const char *job_name;      /* the same on all nodes, where any can take over as leader; otherwise NULL */
    bool agent_store;          /* false where rank 0 hosts the store */
    const char *token;         /* NULL for none */
    bool token_is_optional;    /* it is the home folder's, which other nodes may not have */
    bool token_is_exposed;     /* it is still shown to nodes that read it earlier, but earns no trust */
    Nanos join_timeout;        /* IF_LOCAL: how long `host` may take to resolve; 0 for ever */
} ClusterConfig;
