/* A simulated cluster around the real leader and member: agents, their workers and a network, on one clock
 * and from one seed. Links behave as TCP does: in order, late, and silent while a host is cut off. */
#pragma once

#include "job/leader.h"
#include "job/member.h"

#define SIM_NODE_TIMEOUT (2 * SECOND)
#define SIM_GRACE SECOND

enum {
    MAX_AGENTS = 16,
    MAX_ATTEMPTS = 64
};

typedef struct Agent Agent;

/* What an agent knows of one connection. Its number is the peer number on the leader. */
typedef struct {
    Agent *member;
    Agent *leader;
    bool open[2];     /* at the member, and at the leader */
    Nanos arrival[2]; /* of the last thing sent to that end */
} Wire;

typedef struct {
    const Agent *leader;
    int number;
    int restarts;
    int node_count;
    unsigned ranks_taken; /* a bit for each node rank */
    int nodes_running;
    bool broken; /* one of its nodes has stopped, so the others' ranks can never finish */
} Attempt;

struct Agent {
    JobConfig config;
    Leader *leader;
    Member *member;
    bool alive;
    bool disturbed; /* a fault has struck it, so it may have dropped out of the job */
    bool froze;

    Nanos cut_until;
    Nanos frozen_until;
    Nanos time_frozen;
    Nanos leader_due;
    bool dialing;
    int wire; /* 0 for none */

    Attempt *attempt; /* that has processes here */
    bool ranks_ended;
    const Attempt *last_attempt;
    int last_node_rank;
    int last_wire;

    int exit_code; /* -1 unless it has exited by itself */
    json_t *report;
};

typedef enum {
    HAPPENS_TICK,
    HAPPENS_LEADER_DUE,
    HAPPENS_TO_LEADER,
    HAPPENS_TO_MEMBER,
    HAPPENS_WORK_DONE,
    HAPPENS_TREE_EMPTY,
} HappeningKind;

typedef struct {
    Nanos at;
    uint64_t order;
    HappeningKind kind;
    Agent *agent;
    int wire;
    const Attempt *attempt; /* it is void unless that still runs there */
    JobEvent event;
} Happening;

typedef struct {
    uint64_t seed;
    uint64_t random;
    bool verbose;
    Nanos now;
    Nanos longest_delay;
    JobConfig config;

    Agent agents[MAX_AGENTS];
    int agent_count;
    Agent *leader; /* the last to have had the job's address */
    Wire *wires;
    size_t wire_count;
    size_t wire_capacity;
    Attempt attempts[MAX_ATTEMPTS];
    int attempt_count;

    Happening *queue; /* latest first */
    size_t queue_count;
    size_t queue_capacity;
    uint64_t next_order;
} World;

/* world.c */
int64_t world_random(World *world, int64_t below);
void world_release(World *world);
Agent *world_start_agent(World *world, int node_rank, bool leads);
void world_tell_member(World *world, Agent *agent, JobEvent event);
void world_end_rank(World *world, Agent *agent, int signal);
void world_end_agent(World *world, Agent *agent);
void world_reset_wire(World *world, int number);

/* Runs up to `until`. */
void world_run(World *world, Nanos until);

/* invariants.c */
void require(const World *world, bool condition, const char *what);
Attempt *check_start(World *world, Agent *agent, const json_t *start);
void check_refusal(const World *world, const Agent *agent);
void check_ending(const World *world);
