/* A simulated cluster around the real leader and member: agents, their workers and a network, on one clock
 * and from one seed. Links behave as TCP does: in order, late, and silent while a host is cut off. */
#pragma once

#include "core/job/leader.h"
#include "core/job/member.h"
#include "core/job/shelf.h"

/* Each node has limits of its own, up to these. */
#define SIM_NODE_TIMEOUT (4 * SECOND)
#define SIM_GRACE (6 * SECOND)
#define SIM_SAVE (20 * SECOND)

enum {
    MAX_AGENTS = 16,
    MAX_ATTEMPTS = 128
};

enum {
    AT_MEMBER,
    AT_LEADER
};

typedef struct Agent Agent;
typedef struct Attempt Attempt;
typedef struct World World;
typedef void AgentFunction(World *world, Agent *agent);

typedef enum {
    FLAW_NONE,
    FLAW_CANNOT_START,
    FLAW_CRASHES,
    FLAW_DIES,
    FLAW_COUNT
} Flaw;

/* What an agent knows of one connection. Its number is the peer number on the leader. */
typedef struct {
    Agent *member;
    Agent *leader;
    int reign;      /* of that leader */
    bool is_envoys; /* the caller is a leader too */
    bool is_severed;
    bool is_led;      /* a leader has spoken over it */
    bool open[2];     /* at the member, and at the leader */
    Nanos arrival[2]; /* of the last thing sent to that end */
} Wire;

/* From one host to another. */
typedef struct {
    Nanos cut_until;
    Nanos slow_until;
    Nanos spacing; /* of messages until then */
} Lane;

/* What a piece's memory has in it. */
typedef struct {
    const Attempt *writer; /* NULL while it is torn */
    int64_t step;
} Content;

typedef struct {
    Shelf shelf;
    Content memory[SHELF_SLOTS][MAX_AGENTS + 1];
    int rank;
    int world_size;
    int64_t session;
    Edition restore;
    bool is_served;
    int64_t round;
    int slot;
    int64_t due;
    int64_t copying; /* the last round for which it began to */
    int64_t copied_step;
    RoundResult result;
    int64_t fetched;
    bool has_fetch_failed;
} SimulatedKeep;

struct Attempt {
    const Agent *leader;
    int reign;
    int number;
    int restarts;
    int node_count;
    unsigned ranks_taken; /* a bit for each node rank */
    int nodes_running;
    int nodes_succeeded;
    bool broken;          /* one of its nodes has stopped, so the others' ranks can never finish */
    Nanos training_since; /* 0 until a rank has its kept state */
    Content restored;
};

struct Agent {
    JobConfig config;
    Leader *leader;
    Member *member;
    bool alive;
    bool disturbed; /* a fault has struck it, so it may have dropped out of the job */
    bool has_endpoint;
    bool is_behind_proxy;
    bool is_listed; /* among the other endpoints */
    int reigns;
    int serial;        /* of the last charter that it made */
    bool has_resigned; /* and its member has yet to hear */
    bool was_refused;
    Flaw flaw;  /* which shows whenever it starts its ranks */
    int signal; /* that told it to stop, or 0 */

    Lane routes[MAX_AGENTS];
    Nanos cut_until;
    Nanos frozen_until; /* its agent, at least: its ranks may run on */
    Nanos time_frozen;
    Nanos leader_due;
    bool dialing;
    int calls; /* a seat's port */
    int wire;  /* 0 for none */

    Attempt *attempt; /* that has processes here */
    Nanos deadline;   /* past which they are held still, on the world's clock */
    bool woke_ranks;  /* by a signal to stop, in spite of that */
    bool ranks_ended;
    bool ranks_succeeded;
    Nanos saves_until; /* its tree will not end sooner, unless it is killed at once */
    const Attempt *last_attempt;
    int last_node_rank;
    int last_wire;

    SimulatedKeep keep;

    int exit_code; /* -1 unless it has exited by itself */
    Report *report;
};

typedef enum {
    HAPPENS_TICK,
    HAPPENS_LEADER_DUE,
    HAPPENS_TO_LEADER,
    HAPPENS_TO_MEMBER,
    HAPPENS_FLAW,
    HAPPENS_WORK_DONE,
    HAPPENS_TREE_EMPTY,
    HAPPENS_CALL,
} HappeningKind;

typedef struct {
    Nanos at;
    uint64_t order;
    HappeningKind kind;
    Agent *agent;
    int wire;
    int reign;              /* unless 0, it is void for any other leader */
    const Attempt *attempt; /* it is void unless that still runs there */
    JobEvent event;
    AgentFunction *call;
} Happening;

struct World {
    uint64_t seed;
    uint64_t random;
    bool verbose;
    Nanos now;
    Nanos longest_delay;
    Nanos longest_verdict;
    bool encodes; /* each message, as a real link does; that is slow */
    JobConfig config;
    Nanos work;            /* that an attempt needs */
    bool firewall_refuses; /* calls, where a route is cut */
    Nanos calm_from;
    AgentFunction *ambush;           /* strikes the next leader to order a start, just before that is sent */
    AgentFunction *ambush_at_pledge; /* strikes the next to ask for pledges, just after that is sent */
    int starts_before_death;         /* unless 0, the leader that orders the last of these is killed there */
    int turning_points;              /* orders to start, requests for pledges and new leaders */
    bool may_begin_afresh;           /* a node may come to the endpoint when no old one can reach it */
    bool has_saves;                  /* a stop may find a node in the middle of a long one */
    int saves_cut_short;
    bool keeps; /* the ranks keep their state */
    int64_t committed_step;
    int64_t steps_lost; /* that had been committed */
    int resumptions;

    Agent agents[MAX_AGENTS];
    int agent_count;
    Agent *endpoint; /* the last to have had the job's address */
    Agent *leader;   /* that, or a later one to have started an attempt */
    Wire *wires;
    size_t wire_count;
    size_t wire_capacity;
    Attempt attempts[MAX_ATTEMPTS];
    int attempt_count;

    Happening *queue; /* latest first */
    size_t queue_count;
    size_t queue_capacity;
    uint64_t next_order;
};

/* world.c */
int64_t world_random(World *world, int64_t below);
uint64_t number_from(const char *variable, uint64_t fallback);
void world_begin(World *world, uint64_t seed);
void world_release(World *world);
Agent *world_start_agent(World *world, int node_rank, bool leads);

/* Takes over what the event owns. */
void world_tell_member(World *world, Agent *agent, JobEvent event);
void world_end_rank(World *world, Agent *agent, int signal);
void world_end_agent(World *world, Agent *agent, Departure departure);
void world_freeze(World *world, Agent *agent, Nanos length);
bool world_runs_ranks(const World *world, const Agent *agent);
void world_schedule(World *world, Agent *agent, Nanos delay, Happening happening);

/* It is void once the agent's ranks have gone. */
void world_call_later(World *world, Agent *agent, Nanos delay, AgentFunction *call);

/* Runs up to `until`. */
void world_run(World *world, Nanos until);

/* network.c */
void world_reset_wire(World *world, int number);
void network_sever(World *world, int number, int end); /* only that end hears of it */
void network_close(World *world, int number, int end, Departure departure);
void network_close_members(World *world, const Agent *leader, Departure departure);
void network_send(World *world, Agent *from, int number, int end, Message *message);
void network_dial(World *world, Agent *agent);
void network_call(World *world, Agent *caller, const CallAction *call);
void network_tell_of_no_answer(World *world, Agent *agent, bool nobody_listens);

/* keeping.c */
void keep_start_ranks(World *world, Agent *agent, const StartOrder *start);
void keep_obey(World *world, Agent *agent, const KeepDirective *directive);

/* invariants.c */
void require(const World *world, bool condition, const char *what);
Attempt *check_start(World *world, Agent *agent, const StartOrder *start);
void check_alone(const World *world, const Agent *agent);
void check_refusal(const World *world, Agent *agent, const Agent *leader, const JobActions *step);
void check_ending(const World *world);
